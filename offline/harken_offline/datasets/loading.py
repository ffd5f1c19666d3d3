"""From whatever DATA is to a checked `Dataset`, with its problems listed."""

import statistics
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from harken.audio.recording import path_text
from harken.audio.scanning import find_audio
from harken.errors import AudioError, HarkenError
from harken.species import SoundClass
from harken_offline.datasets.audio import Probe, probe
from harken_offline.datasets.copies import without_copies
from harken_offline.datasets.cutting import cut_recording
from harken_offline.datasets.label_table import read_classes
from harken_offline.datasets.layouts import Layout
from harken_offline.datasets.records import Clip, Dataset, LabelledFile
from harken_offline.datasets.spelling import is_background, likely_typos, settle_spellings
from harken_offline.progress import progress

DEFAULT_CLIP_S = 5.0
MAX_CLIP_S = 40.0
MAX_CLASSES = 10_000


def load_dataset(
    data: Path,
    *,
    events: Path | None = None,
    classes: Path | None = None,
    unlabelled: Path | None = None,
    audio_folder: Path | None = None,
    label_column: str | None = None,
    min_examples: int = 1,
    needs_labels: bool = True,
    clip_s: float | None = None,
    time_expansion: int | None = None,
) -> Dataset:
    """Read and check labelled audio; docs/training.md describes the layouts and options.

    With `min_examples` 0, as for scoring a finished model, a rare label is no problem. Without
    `needs_labels`, as for one of several inputs, the data may be all background.
    """
    listed = [] if classes is None else read_classes(classes)
    listed = [name for name in listed if not is_background(name.label)]
    layout = Layout(label_column=label_column, audio_folder=audio_folder)
    layout.read(data)
    if events is not None:
        layout.add_events(events)
    recordings, problems = list(layout.recordings.values()), layout.problems
    for recording in (*recordings, *layout.unlisted):
        recording.time_expansion = time_expansion
    _tidy_labels(recordings, [name.label for name in listed], problems)
    clip_s = clip_s or _clip_length_s(recordings)
    clips = _clips(recordings, clip_s, problems)
    if not clips:
        cause = f" ({problems[0]})" if problems else ""
        raise HarkenError(f"{data}: found no usable labelled audio{cause}")

    extra = [] if unlabelled is None else find_audio([unlabelled])
    others = [
        LabelledFile(path.resolve(), str(path), time_expansion=time_expansion) for path in extra
    ]
    extra_clips = _clips(others, clip_s, problems)
    extra_paths = {clip.path for clip in extra_clips}
    timed = _wholly_timed(recordings, clips)
    timed += [each for each in layout.unlisted if each.path not in extra_paths]
    dataset = Dataset(tuple(clips), (), tuple(extra_clips), tuple(problems), tuple(timed))
    names = {each.path: path_text(each.name) for each in (*recordings, *layout.unlisted)}
    dataset = without_copies(dataset, names)

    problems = list(dataset.problems)
    chosen = _choose_classes(dataset.clips, listed, layout.names, min_examples, problems)
    if needs_labels and not chosen:
        cause = " that is in --classes" if listed else ""
        cause += f" with {min_examples} examples" if min_examples > 1 else ""
        raise HarkenError(f"{data}: found no label{cause}; see --label-column")
    if len(chosen) > MAX_CLASSES:
        raise HarkenError(f"{data}: has over {MAX_CLASSES} labels; see --label-column")
    return replace(dataset, problems=tuple(problems)).restricted_to(chosen)


def _wholly_timed(recordings: list[LabelledFile], clips: list[Clip]) -> list[LabelledFile]:
    """The readable recordings in which every label has its events; none if nothing is timed."""
    is_all_timed = all(each.is_timed for each in recordings)
    if not (is_all_timed or any(each.events for each in recordings)):
        return []
    readable = {clip.path for clip in clips}
    return [
        each
        for each in recordings
        if each.path in readable and set(each.labels) <= {event.label for event in each.events}
    ]


def _tidy_labels(recordings: list[LabelledFile], listed: list[str], problems: list[str]) -> None:
    """Drop the names of background, and give each label one spelling."""
    for recording in recordings:
        recording.labels = [label for label in recording.labels if not is_background(label)]
        recording.events = [event for event in recording.events if not is_background(event.label)]
    settled, found = settle_spellings(_label_counts(recordings), listed=listed)
    for recording in recordings:
        recording.labels = [settled[label] for label in recording.labels]
        recording.events = [
            replace(event, label=settled.get(event.label, ""))
            for event in dict.fromkeys(recording.events)
        ]
    problems += found + likely_typos(_label_counts(recordings), listed=listed)
    n_unnamed = sum(not event.label for recording in recordings for event in recording.events)
    if n_unnamed:
        problems.append(f"{n_unnamed} events have no label; they count as other sounds")
    n_differing = sum(
        bool(each.labels and {event.label for event in each.events} - {"", *each.labels})
        for each in recordings
    )
    if n_differing:
        problems.append(f"{n_differing} files have an event whose label the file's own labels lack")


def _label_counts(recordings: list[LabelledFile]) -> Counter[str]:
    return Counter(
        label
        for recording in recordings
        for label in (*recording.labels, *(event.label for event in recording.events))
        if label
    )


def _clip_length_s(recordings: list[LabelledFile]) -> float:
    lengths_s = [event.end_s - event.start_s for each in recordings for event in each.events]
    return min(max(DEFAULT_CLIP_S, 2 * statistics.median(lengths_s or [0])), MAX_CLIP_S)


def _clips(recordings: Iterable[LabelledFile], clip_s: float, problems: list[str]) -> list[Clip]:
    clips: list[Clip] = []
    for recording in progress(list(recordings), "checking audio", unit="file"):
        try:
            audio = probe(recording.path, time_expansion=recording.time_expansion)
        except AudioError as error:
            problems.append(f"{error}; left out")
            continue
        if audio.is_silent and (recording.labels or recording.events):
            problems.append(f"{recording.name}: is labelled but silent; left out")
            continue
        _fit_events(recording, audio, problems)
        clips += cut_recording(recording, audio, clip_s=clip_s)
    return clips


def _fit_events(recording: LabelledFile, audio: Probe, problems: list[str]) -> None:
    events = recording.events
    if audio.n_channels == 1:
        events = [replace(event, channel=None) for event in events]
    recording.events = [
        event
        for event in events
        if event.start_s < audio.duration_s and 0 <= (event.channel or 0) < audio.n_channels
    ]
    if n_outside := len(events) - len(recording.events):
        problems.append(
            f"{recording.name}: {n_outside} events lie outside its {audio.duration_s:.1f} s "
            f"and {audio.n_channels} channel(s); left out"
        )


def _choose_classes(
    clips: Iterable[Clip],
    listed: list[SoundClass],
    names: dict[str, SoundClass],
    min_examples: int,
    problems: list[str],
) -> list[SoundClass]:
    """An example is an event, or a clip that has the label but no event of it."""
    examples: Counter[str] = Counter()
    for clip in clips:
        timed = Counter(event.label for event in clip.events)
        examples.update({label: timed[label] or 1 for label in clip.labels})
    offered = listed or [names.get(label, SoundClass(label=label)) for label in sorted(examples)]
    labels = [name.label for name in offered]
    chosen = [name for name in offered if examples[name.label] >= max(1, min_examples)]
    findings = {
        "not in --classes, so not learned": sorted(examples.keys() - set(labels)),
        "in --classes but never seen": [label for label in labels if not examples[label]],
        f"seen under {min_examples} times, so not learned": [
            label for label in labels if 0 < examples[label] < min_examples
        ],
        "seen only once": [label for label in labels if examples[label] == min_examples == 1],
    }
    problems += [
        f"labels {finding}: {', '.join(map(repr, found))}"
        for finding, found in findings.items()
        if found
    ]
    return chosen
