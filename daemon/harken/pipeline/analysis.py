"""Everything before the CRP: samples into rankings, detections and sound units.

These stages have a finite memory and share nothing between recordings.
"""

from collections.abc import Iterator, Sequence
from datetime import UTC, timedelta
from functools import partial
from math import inf
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np

from harken.arrays import Floats
from harken.audio.recording import Recording
from harken.clusters import UnitCutter
from harken.errors import AudioError
from harken.features import FrontEnd
from harken.levels.message import level_fields
from harken.levels.meter import LevelMeter
from harken.messages import Detection, Level, Ranking, Score
from harken.model.file import Model
from harken.pipeline.selection import EVERYTHING, Selection
from harken.pipeline.sketches import Sketcher
from harken.runtime.interleaving import pause
from harken.species import Detector, SoundClass, Stretch
from harken.species.embedder import ALWAYS, Needs, Span
from harken.species.range import week_of
from harken.species.stage import Scored, open_stage
from harken.species.waveform import WaveformPart
from harken.window_scores import SCORE_FLOOR, WindowScores

# Longer blocks are taken in pieces, which bounds memory whatever a caller pushes.
_MAX_PIECE_S = 12
# Audio is refused if its highest frequency is this many times lower than the model's.
_MAX_UPSAMPLING = 16
_MIN_COVERED_SHARE = 0.95  # of the model's highest frequency; with less, the user is warned
_OUT_OF_RANGE = -1  # the score of a class that the range model rules out
_ROUNDING_S = 0.001  # slack for times that have been rounded
_MANY_CLASSES = 500  # above this, picking the best before sorting them is quicker


class UnclusteredUnit(msgspec.Struct, tag="unit", tag_field="type"):
    """A sound unit on its way to the CRP. `where` holds the fields of `messages.Sound`."""

    where: dict[str, Any]
    low_hz: float
    high_hz: float
    vector: np.ndarray
    peak_hz: float | None = None

    @property
    def end_s(self) -> float:
        return self.where["end_s"]


Finding = Ranking | Detection | Level | UnclusteredUnit | WindowScores


def model_needs(model: Model) -> Needs:
    """What both parts ask of the pipeline. Parts with equal front ends share their frames."""
    if "needs" not in model.derived:
        model.derived["needs"] = _joint_needs(model)
    return model.derived["needs"]


def _joint_needs(model: Model) -> Needs:
    needs = [model.species.needs] if model.species else []
    if model.clusters:
        settings, memory_s = model.clusters.front_end, model.clusters.lead_in_s
        band_hz = (settings.low_hz, settings.high_hz)
        needs.append(Needs((settings,), settings.rate_hz, band_hz, settings.hop_s, memory_s))
    return needs[0]._replace(
        front_ends=tuple(dict.fromkeys(each for part in needs for each in part.front_ends)),
        memory_s=max(part.memory_s for part in needs),
    )


def score_floor(classes: Sequence[SoundClass]) -> float:
    """The least window score that a store keeps."""
    return min([SCORE_FLOOR, *(each.threshold for each in classes)])


def lookahead_s(model: Model) -> float:
    """How much later audio a result can depend on. A unit ends only after a long enough pause."""
    hops_s = [each.hop_s for each in model_needs(model).front_ends]
    segmenter_s = 0.0
    if clusters := model.clusters:
        segmenter_s = clusters.lead_in_s - clusters.front_end.floor_hops * clusters.front_end.hop_s
    return segmenter_s + 2 * max(hops_s, default=model_needs(model).hop_s)


def band_warning(model: Model, recording: Recording) -> str | None:
    """Say if the recording's rate cuts off part of the model's band; refuse if it cuts off all."""
    covered_hz = recording.rate_hz / 2
    low_hz, high_hz = model_needs(model).band_hz
    shortfall = (
        f"{recording.rate_hz} Hz audio holds nothing above {covered_hz:.0f} Hz, "
        f"and the model {model.name} listens from {low_hz:.0f} to {high_hz:.0f} Hz"
    )
    if covered_hz <= max(low_hz, high_hz / _MAX_UPSAMPLING):
        raise AudioError(f"{recording.name}: {shortfall}")
    return shortfall if covered_hz < _MIN_COVERED_SHARE * high_hz else None


class _ChannelStages:
    """The stages of one channel."""

    def __init__(
        self,
        model: Model,
        number: int,
        rate_hz: int,
        detector: Detector,
        wanted_s: Span,
        *,
        sketches: bool,
    ) -> None:
        self.number = number
        settings = model_needs(model).front_ends
        self.front_ends = [FrontEnd(each, source_rate_hz=rate_hz) for each in settings]
        self.species = model.species and open_stage(
            model.species, source_rate_hz=rate_hz, embed=sketches, wanted_s=wanted_s
        )
        self.sketcher = Sketcher(model.species, rate_hz) if sketches and model.species else None
        self.detector = detector
        self.cutter = UnitCutter(model.clusters) if model.clusters else None
        self.level_meter: LevelMeter | None = None


class Analyser:
    """Analyses each channel of one recording apart, from `offset_s` into it.

    Replace `recording` to correct its start time from then on. With `keeps_scores`, the findings
    include every window's scores, from which a store can make detections at another threshold,
    and its sketch for searches.
    Windows that end outside `wanted_s` may be left out, which saves an imported model's work.

    Raises `AudioError` if the rate is too low for the model. If levels are wanted, it gives those
    alone instead and sets `refusal`; such audio is no listening effort.
    """

    def __init__(
        self,
        model: Model,
        recording: Recording,
        *,
        selection: Selection = EVERYTHING,
        offset_s: float = 0.0,
        keeps_scores: bool = False,
        wanted_s: Span = ALWAYS,
    ) -> None:
        self.model = model
        self.recording = recording
        self.warning = self.refusal = None
        try:
            self.warning = None if selection.only_levels else band_warning(model, recording)
        except AudioError as error:
            if not selection.levels:
                raise
            self.refusal = f"{error}; only its sound levels are measured"
        self._offset_s = offset_s
        self._piece_s = max(_MAX_PIECE_S, model_needs(model).batch_s)
        self._top = selection.top
        self._week = selection.week
        self._n_samples = 0
        self._chosen = selection.chosen_classes(model)
        self._score_floor = score_floor(self._chosen.classes) if keeps_scores else None
        detector = partial(Detector, self._chosen.thresholds, each_window=selection.each_window)
        # One window more is wanted, since `finish` extends its last window to the end of the audio.
        until_s = wanted_s[1] + model_needs(model).hop_s
        from_offset_s = (wanted_s[0] - offset_s - _ROUNDING_S, until_s - offset_s + _ROUNDING_S)
        self._channels = [
            _ChannelStages(
                model,
                index + 1,
                recording.rate_hz,
                detector(),
                from_offset_s,
                sketches=keeps_scores,
            )
            for index in range(recording.channels)
        ]
        self._sensitivity_db = recording.sensitivity_db
        self._only_levels = selection.only_levels or bool(self.refusal)
        for channel in self._channels if selection.levels else ():
            first_sample = round(offset_s * recording.rate_hz)
            channel.level_meter = LevelMeter(
                recording.rate_hz, first_sample=first_sample, wanted_s=wanted_s
            )

    @property
    def position_s(self) -> float:
        """How far into the recording the pushed samples reach."""
        return self._offset_s + self._n_samples / self.recording.rate_hz

    def seconds_to_next_hop(self) -> float:
        """How much more audio brings a result; pushing less than this only buffers it."""
        channel = self._channels[0]
        waits_s = [each.seconds_to_next_hop() for each in channel.front_ends]
        return min([*waits_s, channel.species.seconds_to_next_window() if channel.species else inf])

    def open_peaks_s(self) -> list[tuple[float, float]]:
        """The best windows of the detections that are yet to be reported."""
        return [span for channel in self._channels for span in channel.detector.open_peaks_s()]

    def push(self, block: Floats) -> list[Finding]:
        """Take float32 samples shaped (samples, channels)."""
        piece_samples = round(self._piece_s * self.recording.rate_hz)
        findings: list[Finding] = []
        for first in range(0, len(block), piece_samples):
            findings += self._advance(block[first : first + piece_samples], last=False)
        return findings

    def finish(self, block: Floats | None = None) -> list[Finding]:
        """Report what the end of the recording completes.

        Giving the last `block` here, not to `push`, spares a short file a pass through each stage.
        """
        nothing = np.empty((0, len(self._channels)), np.float32)
        block = nothing if block is None else block
        takes_waveforms = self.model.species and isinstance(self.model.species.base, WaveformPart)
        if takes_waveforms or len(block) > self._piece_s * self.recording.rate_hz:
            return self.push(block) + self._advance(nothing, last=True)
        return self._advance(block, last=True)

    def _advance(self, block: Floats, *, last: bool) -> list[Finding]:
        self._n_samples += len(block)
        timed = [
            entry
            for index, channel in enumerate(self._channels)
            for entry in self._run_stages(channel, block[:, index], last=last)
        ]
        # In time order across channels, so that the CRP's input does not depend on block size.
        timed.sort(key=itemgetter(0))
        return [finding for _, finding in timed]

    def _run_stages(
        self, channel: _ChannelStages, samples: Floats, *, last: bool
    ) -> Iterator[tuple[float, Finding]]:
        if meter := channel.level_meter:
            levels = meter.push(samples)
            for each in levels + meter.finish() if last else levels:
                where = self._where(channel, *self._rounded(each.start_s, each.end_s))
                if where["start_s"] < where["end_s"]:
                    bands_db = each.bands_db.tolist()
                    fields = level_fields(each.broadband_db, bands_db, self._sensitivity_db)
                    yield where["end_s"], Level(**where, **fields)
        if self._only_levels:
            return
        frames = {
            each.settings: each.finish(samples) if last else each.push(samples)
            for each in channel.front_ends
        }
        if channel.species:
            windows = channel.species.push(samples, frames, last=last)
            if channel.sketcher:
                channel.sketcher.push(samples, frames, last=last)
            # If the audio ends with a whole hop, a live stream has ranked that hop before it learns
            # of the end. A file must give the same result, so that window is not treated as final.
            is_final = last and (not len(samples) or channel.front_ends[0].is_inside_hop)
            yield from self._rank(channel, windows, last=is_final)
        for stretch in channel.detector.finish() if last else ():
            yield inf, self._detection(channel, stretch)
        if channel.cutter and self.model.clusters:
            pause()
            for unit in channel.cutter.push(frames[self.model.clusters.front_end], last=last):
                end_s = self._offset_s + unit.end_s
                where = self._where(channel, *self._rounded(self._offset_s + unit.start_s, end_s))
                yield (
                    end_s,
                    UnclusteredUnit(where, unit.low_hz, unit.high_hz, unit.vector, unit.peak_hz),
                )

    def _rank(
        self, channel: _ChannelStages, windows: Scored, *, last: bool
    ) -> Iterator[tuple[float, Finding]]:
        spans_s = [(self._offset_s + start, self._offset_s + end) for start, end in windows.spans_s]
        if not spans_s:
            return
        if last:  # frames stop a little short of the samples
            spans_s[-1] = (spans_s[-1][0], self.position_s)
        spans_s = [self._rounded(*each) for each in spans_s]
        scores = windows.scores[:, self._chosen.columns]
        if (expected := self._chosen.expected) is not None:
            scores[~expected[[self._week_at(start_s) for start_s, _ in spans_s]]] = _OUT_OF_RANGE
        ends_s = [end_s for _, end_s in spans_s]
        sketches = iter(channel.sketcher.sketches(windows, ends_s) if channel.sketcher else ())
        for (start_s, end_s), row, species in zip(
            spans_s, scores, self._top_scores(scores), strict=True
        ):
            if self._top:
                yield end_s, Ranking(**self._where(channel, start_s, end_s), species=species)
            if self._score_floor is not None:
                kept = WindowScores.of(channel.number, start_s, end_s, row, self._score_floor)
                kept.sketch = next(sketches)
                yield end_s, kept
            for stretch in channel.detector.push(start_s, end_s, row):
                yield end_s, self._detection(channel, stretch)

    def _week_at(self, time_s: float) -> int:
        start_time = self.recording.start_time
        return self._week or (week_of(start_time + timedelta(seconds=time_s)) if start_time else 0)

    def _top_scores(self, scores: Floats) -> list[list[Score]]:
        rows = np.arange(len(scores))[:, None]
        if scores.shape[1] > _MANY_CLASSES > self._top:
            best = (-scores).argpartition(self._top)[:, : self._top]
            best = best[rows, (-scores[rows, best]).argsort()]
        else:
            best = (-scores).argsort()[:, : self._top]
        best_scores = scores[rows, best].astype(float).round(4)
        names = self._chosen.names
        return [
            [Score(*names[int(at)], score) for at, score in zip(*row, strict=True) if score >= 0]
            for row in zip(best.tolist(), best_scores.tolist(), strict=True)
        ]

    def _detection(self, channel: _ChannelStages, stretch: Stretch) -> Detection:
        where = self._where(channel, stretch.start_s, stretch.end_s)
        return stretch.detection(self._chosen.names[stretch.class_index], where)

    def _rounded(self, start_s: float, end_s: float) -> tuple[float, float]:
        return round(start_s, 4), round(min(end_s, self.position_s), 4)

    def _where(self, channel: _ChannelStages, start_s: float, end_s: float) -> dict[str, Any]:
        """The fields of `messages.Sound`, for a span that is rounded already."""
        recording, start_time = self.recording, self.recording.start_time
        return {
            "source": recording.source,
            "site": recording.site,
            "file": recording.file,
            "channel": channel.number,
            "start_s": start_s,
            "end_s": end_s,
            "time": start_time and start_time.astimezone(UTC) + timedelta(seconds=start_s),
            "time_source": recording.time_source,
            "model": self.model.name,
        }
