"""Cutting recordings into clips, so that no step of training holds a long file."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from harken.audio.recording import path_text
from harken_offline.datasets.audio import Probe
from harken_offline.datasets.records import Clip, Event, LabelledFile

MAX_UNCUT_S = 60.0
UNTIMED_CLIP_S = 30.0
# A piece of an event that is under this share of both the event and the clip loses its label.
_MIN_LABELLED_SHARE = 0.2


def cut_recording(recording: LabelledFile, audio: Probe, *, clip_s: float) -> Iterator[Clip]:
    """The clips of a file. A short file that is labelled as a whole is one clip.

    Any other is cut into clips, each of which has the labels of the events in it.
    """
    channels = sorted({event.channel for event in recording.events if event.channel is not None})
    name = path_text(recording.name)
    stays_whole = not recording.is_timed and audio.duration_s <= MAX_UNCUT_S
    for channel in channels or [audio.loudest_channel]:
        events = [event for event in recording.events if event.channel in (None, channel)]
        times_s = np.array([(event.start_s, event.end_s) for event in events]).reshape(-1, 2)
        if stays_whole:
            cuts_s, labels = [0.0, audio.duration_s], set(recording.labels)
        else:
            piece_s = clip_s if events or recording.is_timed else UNTIMED_CLIP_S
            cuts_s = _cuts(times_s, audio.duration_s, piece_s)
            labels = set(recording.labels) - {event.label for event in events}
        for start_s, end_s in pairwise(cuts_s):
            touching = np.flatnonzero((times_s[:, 0] < end_s) & (times_s[:, 1] >= start_s))
            pieces = [_piece(events[index], start_s, end_s) for index in touching]
            inside = sorted(filter(None, pieces), key=lambda event: event.start_s)
            timed = {event.label for event in inside}
            # The labels of a whole file are the truth for it, even where its events differ.
            own = labels if stays_whole and labels else labels | timed
            fragment = [f"t={start_s:.3f},{end_s:.3f}"] * (len(cuts_s) > 2)
            fragment += [f"channel={channel + 1}"] * (len(channels) > 1)
            yield Clip(
                path=recording.path,
                name="#".join([name, "&".join(fragment)]) if fragment else name,
                rate_hz=audio.rate_hz,
                start_s=start_s,
                end_s=end_s,
                channel=channel,
                labels=tuple(sorted(own - {""})),
                events=tuple(inside),
                has_other_sounds="" in timed,
                columns=recording.columns,
            )


def _cuts(times_s: np.ndarray, duration_s: float, piece_s: float) -> list[float]:
    """Cut about every `piece_s`. A cut moves by up to half of that to split the fewest events."""
    cuts_s = [0.0]
    while duration_s - cuts_s[-1] > 1.5 * piece_s:
        ideal_s = cuts_s[-1] + piece_s
        earliest_s, latest_s = (
            ideal_s - piece_s / 2,
            min(ideal_s, duration_s - piece_s) + piece_s / 2,
        )
        near = times_s[(times_s[:, 1] >= earliest_s) & (times_s[:, 0] <= latest_s)]
        edges_s = near[(near >= earliest_s) & (near <= latest_s)]
        choices_s = np.append(ideal_s, edges_s)[:, None]
        n_split = ((near[:, 0] < choices_s) & (choices_s < near[:, 1])).sum(axis=1)
        best = np.lexsort((abs(choices_s[:, 0] - ideal_s), n_split))[0]
        cuts_s.append(float(choices_s[best, 0]))
    return [*cuts_s, duration_s]


def _piece(event: Event, start_s: float, end_s: float) -> Event | None:
    """The part of the event inside the clip. A sliver is too little to carry the label."""
    first_s, last_s = max(event.start_s, start_s), min(event.end_s, end_s)
    length_s = event.end_s - event.start_s
    if length_s and math.isclose(first_s, last_s, abs_tol=1e-6):
        return None
    is_sliver = last_s - first_s < _MIN_LABELLED_SHARE * min(length_s, end_s - start_s)
    label = "" if is_sliver else event.label
    return replace(event, start_s=first_s - start_s, end_s=last_s - start_s, label=label)
