"""Check, before any audio is analysed, that a run may write where it is asked to."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harken.archive.plan import Plan
from harken.audio.fingerprint import read_head
from harken.config import Config
from harken.errors import AudioError
from harken.formats.destination import Contents, check_destination
from harken.formats.tables import Table
from harken.results import check_replaceable, covering


@contextmanager
def claim_outputs(
    plan: Plan, kind: type[Table], output: str | None, report: Path | None, config: Config
) -> Iterator[Contents]:
    """Yields what the tables will hold. The report is to be written within the block."""
    if config.state:
        recordings = [each.recording for each in plan.recordings]
        marks = [each.head.hex() if each.head else each.key for each in plan.recordings]
    else:
        recordings = [each.recording for each in plan.files]
        marks = [_mark(plan, each.path) if output or report else "" for each in plan.files]
    contents = Contents(recordings, marks)
    if plan.problems:  # what cannot be read may be just what the earlier result holds
        contents.whole.may_lose = "none"
    inputs = [*config.species, *config.exclude, config.thresholds, config.names, config.sites]
    check_destination(kind, output, contents, inputs=inputs)
    pages = [report / "index.html"] if report else []
    for page in pages:
        check_replaceable(page)
    with covering(pages, contents.whole):
        yield contents


def _mark(plan: Plan, path: Path) -> str:
    with suppress(AudioError):  # the analysis will report it
        return (plan.claims[path].known.head or read_head(path)).hex()
    return ""
