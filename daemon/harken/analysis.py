"""Everything before the CRP: samples into rankings, detections and sound units.

These stages have a finite memory and share nothing between recordings.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, timedelta
from typing import Any

import numpy as np

from harken.arrays import Floats
from harken.audio.recording import Recording
from harken.clusters import UnitCutter
from harken.errors import AudioError
from harken.features import FrontEnd, FrontEndSettings
from harken.messages import Detection, Ranking, Score
from harken.model.file import Model
from harken.species import Detector, Ranker, Stretch, Windows

DEFAULT_TOP = 5
# Longer blocks are taken in pieces, which bounds memory whatever a caller pushes.
_MAX_PIECE_S = 12
_MAX_UPSAMPLING = 16


@dataclass(slots=True)
class HeardUnit:
    """A sound unit on its way to the CRP. `where` holds the fields of `messages.Sound`."""

    where: dict[str, Any]
    low_hz: float
    high_hz: float
    vector: np.ndarray


Finding = Ranking | Detection | HeardUnit


def front_ends(model: Model) -> list[FrontEndSettings]:
    """The distinct front ends of a model: parts with equal settings share their frames."""
    return list(dict.fromkeys(part.front_end for part in (model.species, model.clusters) if part))


def band_warning(model: Model, recording: Recording) -> str | None:
    """Say if the recording's rate cuts off part of the model's band; refuse if it cuts off all."""
    covered_hz = recording.rate_hz / 2
    low_hz = min(settings.low_hz for settings in front_ends(model))
    high_hz = max(settings.high_hz for settings in front_ends(model))
    shortfall = (
        f"{recording.rate_hz} Hz audio holds nothing above {covered_hz:.0f} Hz, "
        f"and the model {model.name} listens from {low_hz:.0f} to {high_hz:.0f} Hz"
    )
    if covered_hz <= max(low_hz, high_hz / _MAX_UPSAMPLING):
        raise AudioError(f"{recording.name}: {shortfall}")
    return shortfall if covered_hz < 0.95 * high_hz else None


class _Channel:
    """The stages of one channel."""

    def __init__(self, model: Model, number: int, rate_hz: int) -> None:
        self.number = number
        self.front_ends = [FrontEnd(each, source_rate_hz=rate_hz) for each in front_ends(model)]
        self.ranker = Ranker(model.species) if model.species else None
        self.detector = Detector(model.species.classes if model.species else ())
        self.cutter = UnitCutter(model.clusters) if model.clusters else None


class Analyser:
    """Analyses each channel of one recording apart, from `offset_s` into it.

    Replace `recording` to correct its start time from then on.
    """

    def __init__(
        self, model: Model, recording: Recording, *, offset_s: float = 0.0, top: int = DEFAULT_TOP
    ) -> None:
        self.model = model
        self.recording = recording
        self.warning = band_warning(model, recording)
        self._offset_s = offset_s
        self._top = top
        self._n_samples = 0
        self._names: list[tuple[str, str | None, str | None]] = [
            (each.label, each.scientific_name, each.common_name)
            for each in (model.species.classes if model.species else ())
        ]
        self._channels = [
            _Channel(model, index + 1, recording.rate_hz) for index in range(recording.channels)
        ]

    @property
    def position_s(self) -> float:
        """How far into the recording the pushed samples reach."""
        return self._offset_s + self._n_samples / self.recording.rate_hz

    def seconds_to_next_hop(self) -> float:
        """How much more audio brings a result; pushing less than this only buffers it."""
        return min(each.seconds_to_next_hop() for each in self._channels[0].front_ends)

    def open_peaks_s(self) -> list[tuple[float, float]]:
        """The best windows of the detections that are yet to be reported."""
        return [
            (self._offset_s + start_s, self._offset_s + end_s)
            for channel in self._channels
            for start_s, end_s in channel.detector.open_peaks_s()
        ]

    def push(self, block: Floats) -> list[Finding]:
        """Take float32 samples shaped (samples, channels)."""
        piece_samples = _MAX_PIECE_S * self.recording.rate_hz
        findings: list[Finding] = []
        for first in range(0, len(block), piece_samples):
            findings += self._advance(block[first : first + piece_samples])
        return findings

    def finish(self) -> list[Finding]:
        """Report what the end of the recording completes."""
        return self._advance(None)

    def _advance(self, block: Floats | None) -> list[Finding]:
        self._n_samples += 0 if block is None else len(block)
        timed = [
            entry
            for index, channel in enumerate(self._channels)
            for entry in self._hear(channel, None if block is None else block[:, index])
        ]
        # In time order across channels, so that the CRP's input does not depend on block size.
        timed.sort(key=lambda entry: entry[0])
        return [finding for _, finding in timed]

    def _hear(self, channel: _Channel, samples: Floats | None) -> Iterator[tuple[float, Finding]]:
        last = samples is None
        frames = [
            each.finish() if samples is None else each.push(samples) for each in channel.front_ends
        ]
        if not (last or any(frames)):
            return
        if channel.ranker:
            yield from self._rank(channel, channel.ranker.push(frames[0], last=last), last=last)
        if channel.cutter:
            units = channel.cutter.push(frames[-1]) if len(frames[-1]) else []
            for unit in units + channel.cutter.finish() if last else units:
                where = self._where(channel, unit.start_s, unit.end_s)
                yield unit.end_s, HeardUnit(where, unit.low_hz, unit.high_hz, unit.vector)

    def _rank(
        self, channel: _Channel, windows: Windows, *, last: bool
    ) -> Iterator[tuple[float, Finding]]:
        spans_s, scores = windows
        duration_s = self.position_s - self._offset_s
        if last and spans_s:  # frames stop a little short of the samples
            spans_s[-1] = (spans_s[-1][0], duration_s)
        best = np.argsort(-scores, kind="stable")[:, : self._top]
        best_scores = np.take_along_axis(scores, best, axis=1).astype(float).round(4).tolist()
        for (start_s, end_s), row, indices, values in zip(
            spans_s, scores, best.tolist(), best_scores, strict=True
        ):
            species = [
                Score(*self._names[index], score)
                for index, score in zip(indices, values, strict=True)
            ]
            yield end_s, Ranking(**self._where(channel, start_s, end_s), species=species)
            for stretch in channel.detector.push(start_s, end_s, row):
                yield end_s, self._detection(channel, stretch)
        for stretch in channel.detector.finish() if last else ():
            yield duration_s, self._detection(channel, stretch)

    def _detection(self, channel: _Channel, stretch: Stretch) -> Detection:
        label, scientific_name, common_name = self._names[stretch.class_index]
        return Detection(
            **self._where(channel, stretch.start_s, stretch.end_s),
            label=label,
            scientific_name=scientific_name,
            common_name=common_name,
            score=round(stretch.score, 4),
            peak_start_s=round(self._offset_s + stretch.peak_span_s[0], 4),
            peak_end_s=round(self._offset_s + stretch.peak_span_s[1], 4),
        )

    def _where(self, channel: _Channel, start_s: float, end_s: float) -> dict[str, Any]:
        recording, start_s = self.recording, round(self._offset_s + start_s, 4)
        start_time = recording.start_time
        return {
            "source": recording.source,
            "file": recording.file,
            "channel": channel.number,
            "start_s": start_s,
            "end_s": round(min(self._offset_s + end_s, self.position_s), 4),
            "time": start_time and start_time.astimezone(UTC) + timedelta(seconds=start_s),
            "time_source": recording.time_source,
            "model": self.model.name,
        }
