"""One search from paths or a store to hits, for the command and for Python."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from harken.archive.job import progress_bar
from harken.archive.plan import Plan, PlannedFile, plan_files
from harken.archive.workers import available_cores
from harken.audio.copies import first_copies
from harken.config import Config
from harken.errors import HarkenError
from harken.model.file import Model
from harken.pipeline.selection import Selection
from harken.result_files import Coverage
from harken.retrieval.files import SearchedFile, scan_files
from harken.retrieval.hits import Search, Searched, pool_size
from harken.retrieval.pool import Pool
from harken.retrieval.query import SearchQuery
from harken.retrieval.ranking import Ranker
from harken.retrieval.stored import search_store
from harken.store.database import reading
from harken.store.intake import settings_by_place
from harken.store.ledger import Ledger
from harken.store.sounds import ClipFinder

log = logging.getLogger(__name__)


def plan_search(paths: Sequence[Path], config: Config, model: Model) -> Plan:
    """Each recording once, with the site and time that `analyze` would give it."""
    with closing(Ledger(config, archived=True)) as ledger:
        plan = plan_files(paths, ledger, settings_by_place(model, Selection()))
    if not plan.files:
        raise HarkenError("\n".join(plan.problems))
    return plan


def search_files(
    query: SearchQuery,
    plan: Plan,
    *,
    top: int,
    workers: int | None,
    coverage: Coverage | None = None,
) -> Search:
    """`coverage`, from `coverage_of`, is told of any file that cannot be read to its end."""
    pool, files = Pool(query, pool_size(top)), _without_undated_copies(plan.files)
    numbered = [
        SearchedFile(n, f.path, f.recording.channels, f.recording.rate_hz)
        for n, f in enumerate(files)
    ]
    usable = [n for n in numbered if files[n.source].recording.rate_hz / 2 > query.band_hz[0]]
    too_low = f"too low a sample rate to hold {query.band_hz[0]:.0f} Hz"
    if not usable:
        raise HarkenError(f"every file has {too_low}")
    if n_left_out := len(files) - len(usable):
        log.warning("%d file(s) are left out: they have %s", n_left_out, too_low)
    with ExitStack() as stack:
        on_progress = progress_bar(stack, sum(files[each.source].duration_s for each in usable))
        n_threads = workers or available_cores()
        problems = scan_files(query, usable, pool, n_threads=n_threads, on_progress=on_progress)
    if coverage:
        coverage.damaged |= {str(files[source].path) for source in problems}
    return Search(
        Ranker(query, pool.kept()),
        lambda n, _: Searched(files[n].recording, files[n].duration_s, files[n].path),
        plan.problems + list(problems.values()),
    )


def _without_undated_copies(files: list[PlannedFile]) -> list[PlannedFile]:
    """Without a store, a plan knows a copy only by its start time."""
    if all(each.clock_time for each in files):
        return files
    first_of = first_copies(each.path for each in files)
    return [each for each in files if each.clock_time or first_of[each.path] == each.path]


def coverage_of(plan: Plan) -> Coverage:
    files = {str(each.path) for each in plan.files}
    return Coverage(files, may_lose="none" if plan.problems else "all or none")


@contextmanager
def searched_state(query: SearchQuery, state: Path, *, top: int) -> Iterator[Search]:
    """The search can describe its hits only while the store is open."""
    with reading(state) as database:
        yield search_store(query, database, ClipFinder(database, state), top=top)
