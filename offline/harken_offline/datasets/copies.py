"""Make one recording of the files that hold the same audio, with the labels of them all.

Otherwise a copy in another fold teaches the answers, and a copy without a label contradicts it.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache
from operator import attrgetter
from pathlib import Path

from harken.audio.copies import first_copies
from harken.audio.files import AudioFile
from harken_offline.datasets.records import Clip, Dataset, LabelledFile

_Channel = tuple[Path, int]


def without_copies(dataset: Dataset, names: Mapping[Path, str]) -> Dataset:
    """The first copy stands for them all, with its own columns and the labels of every copy."""
    paths = [clip.path for clip in dataset.clips] + [each.path for each in dataset.timed]
    first_of = first_copies(paths)
    timed: dict[Path, LabelledFile] = {}
    for each in dataset.timed:
        path = first_of[each.path]
        kept = timed.get(path, each)
        timed[path] = replace(kept, path=path, events=[*dict.fromkeys(kept.events + each.events)])

    # A label without times in any copy would make its right detections count as false alarms.
    for path in {clip.path for clip in dataset.clips} - {each.path for each in dataset.timed}:
        timed.pop(first_of[path], None)

    columns = {clip.path: clip.columns for clip in dataset.clips}
    # Copies may be labelled on different channels, so each channel has its own first copy.
    owners: dict[_Channel, _Channel] = {}
    is_mono = cache(_is_mono)
    kept_clips = []
    repeats: dict[_Channel, dict[_Channel, list[Clip]]] = defaultdict(dict)  # by first copy
    for clip in dataset.clips:
        path, own = first_of[clip.path], (clip.path, clip.channel)
        channel = 0 if clip.channel and is_mono(path) else clip.channel
        if owners.setdefault((path, channel), own) == own:
            kept_clips.append(replace(clip, path=path, channel=channel, columns=columns[path]))
        else:
            repeats[path, channel].setdefault(own, []).append(clip)
    clips = tuple(
        _with_labels_of(clip, repeats[clip.path, clip.channel].values()) for clip in kept_clips
    )
    problems = dataset.problems + tuple(
        f"{names[path]}: is the same audio as {names[first]}, and counts with it"
        for path, first in first_of.items()
        if path != first
    )
    return replace(dataset, clips=clips, timed=tuple(timed.values()), problems=problems)


def _is_mono(path: Path) -> bool:
    """The sides of a stereo file can be copies too."""
    with AudioFile(path) as audio:
        return audio.recording(path.name).channels == 1


def _with_labels_of(clip: Clip, copies: Collection[Sequence[Clip]]) -> Clip:
    """Copies whose events differ were cut in different places, so clips are matched by time."""
    if not copies:
        return clip
    labels, events, has_other_sounds = set(clip.labels), list(clip.events), clip.has_other_sounds
    for other in (each for clips in copies for each in _overlapping(clips, clip)):
        shift_s = other.start_s - clip.start_s
        inside = [
            replace(event, start_s=max(0, start_s), end_s=min(end_s, clip.duration_s))
            for event in other.events
            for start_s, end_s in [(event.start_s + shift_s, event.end_s + shift_s)]
            if start_s < clip.duration_s and (start_s >= 0 or end_s > 0)
        ]
        heard = {event.label for event in inside}
        elsewhere = {event.label for event in other.events} - heard
        labels |= set(other.labels) - elsewhere
        has_other_sounds |= other.has_other_sounds and "" not in elsewhere
        events += inside
    distinct = dict.fromkeys(replace(event, channel=None) for event in events)
    return replace(
        clip,
        labels=tuple(sorted(labels)),
        events=tuple(sorted(distinct, key=lambda event: event.start_s)),
        has_other_sounds=has_other_sounds,
    )


def _overlapping(clips: Sequence[Clip], clip: Clip) -> Sequence[Clip]:
    """`clips` are those of one channel, which follow each other."""
    first = bisect_right(clips, clip.start_s, key=attrgetter("end_s"))
    return clips[first : bisect_left(clips, clip.end_s, key=attrgetter("start_s"))]
