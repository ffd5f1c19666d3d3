"""The files of a cluster report that other programs read."""

import csv
import io
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from harken.arrays import Integers
from harken.errors import HarkenError
from harken.formats import annotations
from harken.formats.spreadsheet import text_cell
from harken.receipts import valid_receipt
from harken.result_files import check_unprotected, writing
from harken_offline.discovery.discover import Labelled

UNITS_NAME = "units.csv"
TRANSITIONS_NAME = "transitions.csv"
# Not plain "labels", where people keep the ones they made themselves.
LABELS_FOLDER = "cluster-labels"


def write_units(folder: Path, labelled: Sequence[Labelled]) -> None:
    """`channel` counts from 1, and is there only when some file has several."""
    has_channels = any(each.track.n_channels > 1 for each in labelled)
    rows = (
        (
            *(text_cell(each.track.name, prefix="./"), *span, cluster),
            *[each.track.channel + 1] * has_channels,
            *("" if math.isnan(value) else value for value in frequencies_hz),
        )
        for each in labelled
        for span, cluster, frequencies_hz in zip(
            _spans_s(each), each.clusters.tolist(), each.boxes[:, 2:].round(1).tolist(), strict=True
        )
    )
    header = ("file", "start_s", "end_s", "cluster", *["channel"] * has_channels)
    _write_csv(folder / UNITS_NAME, (*header, "low_hz", "high_hz", "peak_hz"), rows)


def write_transitions(folder: Path, counts: Integers) -> None:
    rows = [
        (first + 1, second + 1, count, round(count / counts[first].sum(), 4))
        for first, second in zip(*counts.nonzero(), strict=True)
        if (count := counts[first, second])
    ]
    _write_csv(folder / TRANSITIONS_NAME, ("from", "to", "count", "probability"), rows)


def write_labels(folder: Path, labelled: Sequence[Labelled]) -> None:
    """A Raven table and an Audacity track for each recording, named after it."""
    paths = label_files(folder, [each.track.name for each in labelled])
    for name, channels in itertools.groupby(labelled, key=lambda each: each.track.name):
        spans = sorted(itertools.chain.from_iterable(map(_annotations, channels)))
        contents = (annotations.raven_lines(spans), annotations.audacity_lines(spans))
        for path, lines in zip(paths[name], contents, strict=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            with writing(path) as file:
                file.write("".join(lines).encode())


def remove_other_labels(
    folder: Path, recordings: Iterable[str], *, inputs: Sequence[Path | None]
) -> None:
    """An earlier run's numbers mean other clusters. What may not be replaced is not removed."""
    current = itertools.chain.from_iterable(label_files(folder, recordings).values())
    for path in set((folder / LABELS_FOLDER).rglob("*.txt")).difference(current):
        if valid_receipt(path):
            with suppress(HarkenError):
                check_unprotected(path, inputs=inputs)
                path.unlink()


def label_files(folder: Path, recordings: Iterable[str]) -> dict[str, list[Path]]:
    """The Raven table and the Audacity track of each recording."""
    stems = {name: str(PurePosixPath(name).with_suffix("")) for name in recordings}
    uses = Counter(stems.values())
    return {
        name: [
            folder / LABELS_FOLDER / f"{stem if uses[stem] == 1 else name}{suffix}"
            for suffix in (annotations.RAVEN_SUFFIX, annotations.AUDACITY_SUFFIX)
        ]
        for name, stem in stems.items()
    }


def _spans_s(labelled: Labelled) -> list[list[float]]:
    """Boundaries that were given come back exactly, so that rows can be joined on them."""
    spans_s = labelled.boxes[:, :2]
    return (spans_s if labelled.track.spans_s else spans_s.round(4)).tolist()


def _annotations(labelled: Labelled) -> Iterator[annotations.LabelledBox]:
    for box, cluster in zip(
        labelled.boxes[:, :4].tolist(), labelled.clusters.tolist(), strict=True
    ):
        yield annotations.LabelledBox._make((*box, str(cluster), labelled.track.channel + 1))


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with writing(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", newline="")
        csv.writer(text, lineterminator="\n").writerows(itertools.chain([header], rows))
        text.detach()
