"""Labelled spans as Raven selection tables and Audacity label tracks, one line at a time."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

RAVEN_SUFFIX = ".selections.txt"
AUDACITY_SUFFIX = ".audacity.txt"
RAVEN_HEADER = (
    "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)"
    "\tAnnotation\n"
)


class LabelledBox(NamedTuple):
    """A box on one recording's spectrogram. Channels count from 1."""

    start_s: float
    end_s: float
    low_hz: float
    high_hz: float
    label: str
    channel: int = 1


def raven_line(selection: int, span: LabelledBox) -> str:
    """The row for selection number `selection`, counting from 1."""
    return (
        f"{selection}\tSpectrogram 1\t{span.channel}\t{span.start_s:.4f}\t{span.end_s:.4f}"
        f"\t{span.low_hz:.1f}\t{span.high_hz:.1f}\t{_cell(span.label)}\n"
    )


def audacity_line(span: LabelledBox) -> str:
    """A label in Audacity's extended style, whose second line holds the frequencies."""
    return (
        f"{span.start_s:.4f}\t{span.end_s:.4f}\t{_cell(span.label)}\n"
        f"\\\t{span.low_hz:.1f}\t{span.high_hz:.1f}\n"
    )


def raven_lines(spans: Iterable[LabelledBox]) -> Iterator[str]:
    yield RAVEN_HEADER
    for selection, span in enumerate(spans, start=1):
        yield raven_line(selection, span)


def audacity_lines(spans: Iterable[LabelledBox]) -> Iterator[str]:
    return map(audacity_line, spans)


def _cell(text: str) -> str:
    """Neither format has quoting, so tabs and line breaks become spaces."""
    return " ".join(text.split())
