"""The one rule for replacing files, which every command that writes a result follows.

harken replaces only a file that it wrote itself and that nobody has changed since, and never
replaces a complete result with a partial one. A command calls `check_replaceable` before it starts
work, and writes through `writing`, which checks again.
"""

import itertools
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, Literal

from harken.atomic import replacing
from harken.errors import HarkenError
from harken.receipts import Receipt, issue_receipt, receipts_of, recording_ids, valid_receipt

REFUSAL_ADVICE = "choose another output, or move or delete this file"


@dataclass
class Coverage:
    """The recordings that a result is made from, each named by any text that is unique to it.

    `may_lose` says how many of an earlier result's recordings may be missing from the result that
    replaces it. With "all or none", a result of quite other recordings may replace it, as that is
    another job, but a result of just some of them may not. A recording that turns out to be
    damaged is added to `damaged`, and then counts as missing.
    """

    recordings: set[str]
    may_lose: Literal["none", "all or none", "any"] = "all or none"
    damaged: set[str] = field(default_factory=set)

    @property
    def whole_recordings(self) -> set[str]:
        return self.recordings - self.damaged


def check_replaceable(
    path: Path, coverage: Coverage | None = None, *, inputs: Iterable[Path | str | None] = ()
) -> None:
    """Raise `HarkenError` unless a result may be written to `path`.

    `inputs` are the command's other arguments; those that name no file are passed over.
    """
    check_unprotected(path, inputs=inputs)
    if not (path.is_file() and path.stat().st_size):  # a pipe or an empty file has nothing to lose
        return
    if not (receipt := valid_receipt(path)):
        if receipts_of(path):
            raise HarkenError(f"{path}: has been changed since harken wrote it; {REFUSAL_ADVICE}")
        raise HarkenError(
            f"{path}: exists, and harken has no record of writing it; {REFUSAL_ADVICE}"
        )
    _check_coverage(path, receipt, coverage)


def check_unprotected(path: Path, *, inputs: Iterable[Path | str | None] = ()) -> None:
    """Refuse a folder, a read-only file or one of the inputs, even if harken wrote it."""
    if path.is_dir():
        raise HarkenError(f"{path}: is a folder; name a file")
    if not path.is_file():
        return
    if any(each and os.path.isfile(each) and path.samefile(each) for each in inputs):  # noqa: PTH113
        raise HarkenError(f"{path}: is one of the inputs; choose another output")
    if not path.stat().st_mode & stat.S_IWUSR:
        raise HarkenError(f"{path}: is read-only; {REFUSAL_ADVICE}")


@contextmanager
def writing(
    path: Path, coverage: Coverage | None = None, *, draft: Path | None = None
) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` once the block ends without an error.

    `coverage` is read again at the end, so the block can note a damaged recording. If the
    rule then forbids the replacement, the work is kept under another name, which the error gives.
    """

    def approve(written: Path) -> None:
        recordings = coverage.whole_recordings if coverage else ()
        try:
            check_replaceable(path, coverage)
        except HarkenError as error:
            issue_receipt(spare := _free_name(path), recordings, draft=written)
            written.rename(spare)
            raise HarkenError(f"{error}. This run's result is in {spare}") from None
        issue_receipt(path, recordings, draft=written)

    check_replaceable(path, coverage)
    with replacing(path, draft=draft, before_replacing=approve) as file:
        yield file


@contextmanager
def covering(paths: Iterable[Path], coverage: Coverage) -> Iterator[None]:
    """Check and note the `coverage` of `paths`, for a block that writes them without knowing it."""
    paths = list(paths)
    for path in paths:
        if receipt := valid_receipt(path):
            _check_coverage(path, receipt, coverage)
    yield
    for path in filter(Path.is_file, paths):
        issue_receipt(path, coverage.whole_recordings)


def _check_coverage(path: Path, receipt: Receipt, coverage: Coverage | None) -> None:
    if coverage is None or coverage.may_lose == "any":
        return
    held = receipt.recordings
    if not (lost := held - recording_ids(coverage.whole_recordings)):
        return
    if coverage.may_lose == "none" or held & recording_ids(coverage.recordings):
        cause = (
            f"this run lacks {len(lost)} of its {len(held)} recordings"
            if len(held) > 1
            else "it holds the results of a recording that this run lacks, or cannot read whole"
        )
        raise HarkenError(f"{path}: is kept, since {cause}; {REFUSAL_ADVICE}")


def _free_name(path: Path) -> Path:
    path = path.resolve()
    names = (path.with_name(f"new-{number}-{path.name}") for number in itertools.count(1))
    return next(name for name in names if not name.exists())
