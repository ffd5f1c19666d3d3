"""Scoring timed events in uncut recordings, which go through `analyze`'s own code."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from harken.archive.plan import PlannedFile, Section
from harken.archive.section import Job, SectionResult, decode_result
from harken.arrays import Booleans
from harken.audio.files import AudioFile
from harken.errors import AudioError
from harken.messages import Detection
from harken.model.file import Model
from harken.pipeline.selection import Selection
from harken.species.stage import AnySpecies
from harken_offline.datasets.records import Event, LabelledFile
from harken_offline.progress import progress


@dataclass
class EventCounts:
    """Totals over recordings. The counters are by the data's label."""

    n_recordings: int = 0
    listened_s: float = 0.0
    n_detections: int = 0
    n_false_alarms: int = 0
    n_other_detections: int = 0  # of the model's classes that the data does not label
    events: Counter[str] = field(default_factory=Counter)
    found: Counter[str] = field(default_factory=Counter)
    detections: Counter[str] = field(default_factory=Counter)
    false_alarms: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)

    def score(
        self,
        part: AnySpecies,
        recordings: Sequence[LabelledFile],
        model_labels_of: Mapping[str, Collection[str]],
    ) -> None:
        """Analyse the recordings and add their counts.

        `model_labels_of` maps each label of the data to the model's labels that stand for it.
        """
        job = Job(Model(name="evaluated", species=part), Selection(top=0))
        for recording in progress(recordings, "listening", unit="file"):
            try:
                result, n_channels = _analyse(job, recording)
            except AudioError as error:
                self.problems.append(f"{error}; it does not count as listening")
                continue
            self.n_recordings += 1
            self.listened_s += sum(end_s - start_s for start_s, end_s in result.heard_s)
            detections = [each for each in result.findings if isinstance(each, Detection)]
            events = recording.events
            if n_channels == 1:  # as it is for a stereo file whose sides are equal
                events = list(dict.fromkeys(replace(event, channel=None) for event in events))
            self.add(events, detections, model_labels_of)

    def add(
        self,
        events: Iterable[Event],
        detections: Iterable[Detection],
        model_labels_of: Mapping[str, Collection[str]],
    ) -> None:
        """Match one recording's events with its detections."""
        events_of, detections_of = defaultdict(list), defaultdict(list)
        for event in events:
            events_of[event.label].append(event)
        for detection in detections:
            detections_of[detection.label].append(detection)
        # One of the model's classes may stand for several of the data's, as for a call and a song.
        labels_of = defaultdict(list)
        for label, model_labels in model_labels_of.items():
            claimed = [each for name in model_labels for each in detections_of.get(name, ())]
            self.events[label] += len(events_of[label])
            self.found[label] += int(_overlaps(events_of[label], claimed).any(axis=1).sum())
            for name in model_labels:
                labels_of[name].append(label)
        for name, claimed in detections_of.items():
            if not (labels := labels_of[name]):
                self.n_other_detections += len(claimed)
                continue
            truth = [event for label in labels for event in events_of[label]]
            n_false = int((~_overlaps(truth, claimed).any(axis=0)).sum())
            self.n_detections += len(claimed)
            self.n_false_alarms += n_false
            self.detections.update(dict.fromkeys(labels, len(claimed)))
            self.false_alarms.update(dict.fromkeys(labels, n_false))


def _analyse(job: Job, recording: LabelledFile) -> tuple[SectionResult, int]:
    """The result, and the number of channels that were analysed."""
    with AudioFile(recording.path, time_expansion=recording.time_expansion) as audio:
        file = PlannedFile(recording.path, audio.recording(recording.name), n_sections=1)
    result = decode_result(job.run([Section(file, 0)])[0])
    if result.problem:
        raise AudioError(result.problem)
    return result, file.recording.channels


def _overlaps(events: Sequence[Event], detections: Sequence[Detection]) -> Booleans:
    """Shaped (events, detections). An event with no channel is on every channel."""
    marked = [(e.start_s, e.end_s, 0 if e.channel is None else e.channel + 1) for e in events]
    start_s, end_s, channel = np.array(marked).reshape(-1, 3).T[:, :, None]
    claimed = [(each.start_s, each.end_s, each.channel) for each in detections]
    from_s, to_s, on_channel = np.array(claimed).reshape(-1, 3).T
    # A point label at the very start of a detection lies in it; a span that ends there does not.
    reaches = (from_s < end_s) | (from_s <= start_s)
    return (start_s < to_s) & reaches & ((channel == 0) | (channel == on_channel))
