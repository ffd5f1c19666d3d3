"""Dividing clips into folds."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.cluster.hierarchy import linkage

from harken.arrays import Doubles, Integers
from harken.errors import HarkenError
from harken.features import FrontEndSettings
from harken.formats.delimited import column_key
from harken_offline.datasets import Clip, Dataset, clip_frames
from harken_offline.datasets.profile import common_rate_hz
from harken_offline.datasets.records import LabelledFile
from harken_offline.progress import progress

MAX_FOLDS = 100
MAX_GROUPED_RECORDINGS = 20_000
_GROUPS_PER_FOLD = 8
# A class whose recordings all lie in one group has no training example when that group is scored.
# If more than this share of the classes are confined like that, the groups are made smaller.
_MAX_CONFINED_SHARE = 0.2


def column_folds(dataset: Dataset, column: str) -> list[str]:
    """Each clip's cell in a column of the table. Every distinct value is a fold."""
    folds = []
    for clip in dataset.clips:
        cells = {column_key(title): cell for title, cell in clip.columns.items()}
        if column_key(column) not in cells:
            others = ", ".join(filter(None, clip.columns)) or "no columns"
            raise HarkenError(f"{clip.name}: has no single {column!r}; it has {others}")
        if not (cell := cells[column_key(column)]):
            raise HarkenError(f"{clip.name}: its {column!r} is empty")
        folds.append(fold_name(cell))
    if not 2 <= len(set(folds)) <= MAX_FOLDS:
        raise HarkenError(f"{column!r} makes {len(set(folds))} folds; 2 to {MAX_FOLDS} are needed")
    return folds


def fold_name(cell: str) -> str:
    """`1`, `01` and `1.0` are one fold, as are `North` and `north`."""
    whole = re.fullmatch(r"0*(\d+)([.,]0+)?", cell)
    return whole[1] if whole else cell.casefold()


def whole_recordings(dataset: Dataset, folds: Sequence[str]) -> dict[str, list[LabelledFile]]:
    """For each fold, the timed recordings that no other fold has a clip of.

    A recording with no clips goes with those of its folder, which share its background. Where its
    folder has none, or has several folds, it takes them in turn.
    """
    folds_of: dict[Path, dict[str, None]] = defaultdict(dict)
    for clip, fold in zip(dataset.clips, folds, strict=True):
        folds_of[clip.path][fold] = folds_of[clip.path.parent][fold] = None
    recordings: dict[str, list[LabelledFile]] = {fold: [] for fold in folds}
    for number, each in enumerate(dataset.timed):
        choices = list(folds_of[each.path] or folds_of[each.path.parent] or recordings)
        if len(folds_of[each.path]) <= 1:
            recordings[choices[number % len(choices)]].append(each)
    return recordings


def automatic_folds(dataset: Dataset, n_folds: int = 5) -> list[str]:
    """Folds that keep each recording, and recordings with like backgrounds, together.

    There are fewer folds when there are fewer recordings. A lone recording is cut into
    consecutive stretches.
    """
    number = {path: at for at, path in enumerate(dict.fromkeys(c.path for c in dataset.clips))}
    recording = np.array([number[clip.path] for clip in dataset.clips])
    if len(dataset.clips) < 2:
        raise HarkenError("cross-validation needs at least two clips")
    if len(number) > MAX_GROUPED_RECORDINGS:
        raise HarkenError(f"over {MAX_GROUPED_RECORDINGS} recordings need a column for --folds")
    if len(number) == 1:
        starts_s = np.array([clip.start_s for clip in dataset.clips])
        return [str(int(share * n_folds)) for share in starts_s / (starts_s.max() + 1)]

    targets = dataset.targets()
    # Two more columns are balanced among the folds as the classes are: empty clips, and all clips.
    kinds = np.column_stack([targets, ~targets.any(axis=1), np.ones(len(targets))]).astype(
        np.float64
    )
    counts = _sum_by(recording, kinds)
    firsts = [dataset.clips[row] for row in np.unique(recording, return_index=True)[1]]
    n_groups = min(max(len(number) // 3, n_folds), _GROUPS_PER_FOLD * n_folds, len(number))
    merges = linkage(_backgrounds(firsts), "ward")[: len(number) - n_groups, :2].astype(np.int64)
    group = _group(merges, counts, confining=True)
    is_confined = (_sum_by(group, counts) > 0).sum(axis=0) == 1
    if (is_confined & ((counts > 0).sum(axis=0) > 1))[:-2].mean() > _MAX_CONFINED_SHARE:
        group = _group(merges, counts, confining=False)
    fold_of_group = _spread(_sum_by(group, counts), n_folds)
    return [str(fold) for fold in fold_of_group[group[recording]]]


def _sum_by(index: Integers, rows: Doubles) -> Doubles:
    sums = np.zeros((index.max() + 1, rows.shape[1]))
    np.add.at(sums, index, rows)
    return sums


def _backgrounds(clips: list[Clip]) -> Doubles:
    """Each clip's median spectrum, which short calls do not move."""
    rate_hz = common_rate_hz(clip.rate_hz for clip in clips)
    settings = FrontEndSettings(
        rate_hz=rate_hz,
        frame_samples=1024,
        step_samples=1024,
        hop_frames=256,
        n_bands=32,
        low_hz=0,
        high_hz=rate_hz / 2,
    )
    spectra = [
        np.median(clip_frames(clip, settings).log_bands, axis=0)
        for clip in progress(clips, "backgrounds", unit="file")
    ]
    return np.array(spectra, np.float64)


def _group(merges: Integers, counts: Doubles, *, confining: bool) -> Integers:
    """Follow a linkage. Unless `confining`, leave out merges that gather all of a class."""
    n_recordings, totals = len(counts), counts.sum(axis=0)
    group = np.arange(n_recordings)
    mergeable = dict(enumerate(counts))
    for merged, (first, second) in enumerate(merges, start=n_recordings):
        if first not in mergeable or second not in mergeable:
            continue
        one, other = mergeable.pop(first), mergeable.pop(second)
        if confining or not ((one > 0) & (other > 0) & (one + other == totals)).any():
            mergeable[merged] = one + other
            group[(group == first) | (group == second)] = merged
    return np.unique(group, return_inverse=True)[1]


def _spread(counts: Doubles, n_folds: int) -> Integers:
    """Largest first, put each group in the fold that has least of what it holds."""
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    shares[:, -1] *= np.sqrt(shares.shape[1])  # size weighs as much as all the classes
    filled = np.zeros((n_folds, shares.shape[1]))
    folds = np.zeros(len(shares), np.int64)
    for group in np.argsort(-shares[:, -1], kind="stable"):
        folds[group] = (filled @ shares[group]).argmin()
        filled[folds[group]] += shares[group]
    return folds
