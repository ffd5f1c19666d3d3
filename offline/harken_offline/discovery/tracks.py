"""The audio to discover from, as single channels, with any boundaries that the user gave."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from harken.arrays import Floats
from harken.audio.copies import first_copies
from harken.audio.files import AudioFile, read_span
from harken.audio.recording import path_text
from harken.audio.resample import finite_samples
from harken.audio.scanning import find_audio
from harken.clusters.cutter import centre_lag_frames
from harken.clusters.segmenter import Span
from harken.errors import AudioError, HarkenError
from harken.features import Frames, FrontEnd, FrontEndSettings
from harken.paths import distinguishing_paths
from harken_offline.datasets.audio import probe
from harken_offline.datasets.events import read_annotations
from harken_offline.datasets.locate import AudioLocator, AudioNotFoundError, locate_in_any
from harken_offline.datasets.profile import common_rate_hz

log = logging.getLogger(__name__)

SpanS = tuple[float, float]
# A header that claims nothing, or more than this, is checked by reading the file.
_MAX_CLAIMED_S = 86_400


@dataclass(frozen=True, slots=True)
class Track:
    """One channel of a file. `name` is the file's path from the folder that all files share."""

    path: Path
    name: str
    channel: int  # from 0
    n_channels: int
    rate_hz: int
    duration_s: float  # as the header claims
    spans_s: list[SpanS] | None = None  # in order of start

    def samples(self, start_s: float, end_s: float) -> Floats:
        """What the file really holds of that stretch, which may be nothing."""
        span = read_span(self.path, start_s, end_s, channel=self.channel, rate_hz=self.rate_hz)
        return finite_samples(span)

    def frames(self, settings: FrontEndSettings) -> Iterator[Frames]:
        """The daemon's frames, a block at a time. Of a damaged file, those that can be read."""
        front_end = FrontEnd(settings, source_rate_hz=self.rate_hz)
        try:
            with AudioFile(self.path, rate_hz=self.rate_hz) as audio:
                for block in audio.blocks():
                    if len(frames := front_end.push(block[:, self.channel])):
                        yield frames
                audio.log_flaws()
        except AudioError as error:
            log.warning("%s", error)
        if len(frames := front_end.finish()):
            yield frames


def open_tracks(
    paths: Sequence[Path], *, events: Path | None = None, time_expansion: int | None = None
) -> list[Track]:
    """Every channel of every readable file; with `events`, those that the table has a unit for."""
    files = find_audio(paths)
    absolute = [Path(os.path.abspath(file)) for file in files]  # noqa: PTH100
    names = distinguishing_paths(absolute)
    tracks, errors = [], []
    for file, name in zip(files, map(path_text, names), strict=True):
        try:
            with AudioFile(file, time_expansion=time_expansion) as audio:
                rate_hz, n_channels = audio.rate_hz, audio.recording(name).channels
                duration_s = _duration_s(audio)
        except AudioError as error:
            errors.append(error)
            continue
        tracks += [
            Track(file, name, channel, n_channels, rate_hz, duration_s)
            for channel in range(n_channels)
        ]
    if not tracks:
        raise errors[0]
    for skipped in errors:
        log.warning("skipped %s", skipped)
    root = absolute[0].parents[min(names[0].count("/"), len(absolute[0].parents) - 1)]
    return tracks if events is None else _with_events(tracks, events, root)


def distinct_tracks(tracks: Sequence[Track]) -> list[Track]:
    """Each sound once: the first of a file's copies, with the boundaries that any of them has."""
    first_of = first_copies(track.path for track in tracks)
    if n_copies := len(first_of) - len(set(first_of.values())):
        log.warning("%d files are copies of others, and count with them", n_copies)
    kept: dict[tuple[Path, int], Track] = {}
    for track in tracks:
        first = kept.get(key := (first_of[track.path], track.channel), track)
        spans_s = sorted({*(first.spans_s or ()), *(track.spans_s or ())})
        kept[key] = replace(first, spans_s=spans_s or None)
    return list(kept.values())


def tracks_rate_hz(tracks: Sequence[Track]) -> int:
    """The rate at which to look for clusters: one that three tracks in four reach."""
    return common_rate_hz((track.rate_hz for track in tracks), share=0.75)


def spans_in_frames(spans_s: Sequence[SpanS], settings: FrontEndSettings) -> list[Span]:
    """The frames that stand for each span; at least one."""
    frames = np.reshape(spans_s, (-1, 2)) * settings.frame_rate_hz - centre_lag_frames(settings)
    return [
        (first, max(stop, first + 1))
        for first, stop in frames.round().clip(min=0).astype(int).tolist()
    ]


def _duration_s(audio: AudioFile) -> float:
    if 0 < audio.n_samples <= _MAX_CLAIMED_S * audio.rate_hz:
        return audio.n_samples / audio.rate_hz
    return sum(map(len, audio.blocks())) / audio.rate_hz


def _with_events(tracks: Sequence[Track], table: Path, root: Path) -> list[Track]:
    by_file: dict[Path, list[Track]] = defaultdict(list)
    for track in tracks:
        by_file[track.path.resolve()].append(track)
    locators = [AudioLocator(table.parent), AudioLocator(root)]
    spans_s: dict[tuple[Path, int], list[SpanS]] = defaultdict(list)
    unmatched = []
    annotations = read_annotations(table, locate=lambda name: locate_in_any(locators, name))
    for name, events in annotations.events.items():
        file = next((found for found in _located(name, locators) if found in by_file), None)
        if file is None:
            unmatched.append(name)
            continue
        channels = by_file[file]
        loudest = probe(file).loudest_channel if len(channels) > 1 else 0
        for event in events:
            channel = loudest if event.channel is None or len(channels) == 1 else event.channel
            if not 0 <= channel < len(channels):
                raise HarkenError(f"{table}: {name} has only {len(channels)} channels")
            if event.start_s >= channels[0].duration_s:
                raise HarkenError(
                    f"{table}: an event starts at {event.start_s:g} s, "
                    f"and {name} ends at {channels[0].duration_s:g} s"
                )
            spans_s[file, channel].append((event.start_s, event.end_s))
    if not spans_s:
        example = f", such as {tracks[0].name}" + (
            f"; it names {unmatched[0]}" if unmatched else ""
        )
        raise HarkenError(f"{table}: has no events for the audio given{example}")
    if unmatched:
        log.warning(
            "%s: ignored the events of %d files that were not given, such as %s",
            *(table, len(unmatched), unmatched[0]),
        )
    return [
        replace(track, spans_s=sorted(spans_s[file, track.channel]))
        for file, channels in by_file.items()
        for track in channels
        if (file, track.channel) in spans_s and track.path == channels[0].path
    ]


def _located(name: str, locators: Sequence[AudioLocator]) -> Iterator[Path]:
    for locator in locators:
        try:
            yield locator.locate(name)
        except AudioNotFoundError:
            continue
