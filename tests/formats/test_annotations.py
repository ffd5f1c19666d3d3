import pytest

from harken.formats import annotations
from harken.formats.annotations import LabelledBox
from harken_offline.datasets.events import read_annotations

SPANS = [
    LabelledBox(0.5, 1.25, 100, 4000, "wren"),
    LabelledBox(2, 3, 0, 80.5, "two\tline\nname", 2),
]


@pytest.mark.parametrize(
    ("suffix", "lines"),
    [
        (annotations.RAVEN_SUFFIX, annotations.raven_lines),
        (annotations.AUDACITY_SUFFIX, annotations.audacity_lines),
    ],
)
def test_labels_read_back_whatever_their_text(tmp_path, suffix, lines):
    path = tmp_path / f"dawn{suffix}"
    path.write_text("".join(lines(SPANS)))
    events = read_annotations(path).events["dawn"]
    assert [(e.start_s, e.end_s, e.low_hz, e.high_hz, e.label) for e in events] == [
        (0.5, 1.25, 100, 4000, "wren"),
        (2, 3, 0, 80.5, "two line name"),
    ]


def test_raven_counts_selections_and_channels_from_one():
    rows = [line.split("\t")[:3] for line in annotations.raven_lines(SPANS)]
    assert rows[1:] == [["1", "Spectrogram 1", "1"], ["2", "Spectrogram 1", "2"]]
