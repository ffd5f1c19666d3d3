"""What a store counts: the events and effort of one analysis of each recording.

This is the view that exports and reports read, with people's answers and names applied.
"""

import heapq
import json
from collections.abc import Collection, Iterable, Iterator
from math import inf

from msgspec.structs import asdict

from harken.errors import HarkenError
from harken.messages import Cluster, Detection, Event, Level, Numbering
from harken.store.annotations import LONGEST_SOUND_S, Annotation, SoundSpan, Verdict, read_answers
from harken.store.clusters import accepted_units
from harken.store.counted import CountedAnalysis, Effort, read_counted_analyses, read_effort
from harken.store.database import Database
from harken.store.entries import ReportedClass
from harken.store.events import EventReader, utc_time
from harken.store.labels import Labels
from harken.store.levels import read_levels
from harken.store.naming import read_groups
from harken.store.query import Query
from harken.store.thresholds import REACHES_THRESHOLD, Applied, read_thresholds

_Answered = tuple[Event, Annotation | None]  # an event, and the answer that holds for it
_FORMAT_1_THRESHOLD = 0.5  # that release's default


class ReviewedDetection(Detection, kw_only=True, tag="detection"):
    """`original_label` is the model's, after a relabelling."""

    verdict: Verdict
    original_label: str | None = None


class ReviewedUnit(Cluster, kw_only=True, tag="cluster"):
    verdict: Verdict


class Results:
    """The results that a query selects. Give it a snapshot, as from `database.reading`."""

    def __init__(self, database: Database, query: Query) -> None:
        self._database = database
        self._query = query
        self._reader = EventReader(database)
        self._labels = Labels(database)
        self._groups = read_groups(database)
        self._numbering = Numbering()
        self._classes: dict[int, tuple[list[ReportedClass], float | None]] = {}
        rows = database.execute(
            "SELECT verdicts.event, annotations.* FROM verdicts "
            "JOIN annotations ON annotations.id = annotation"
        )
        self._verdicts = {row[0]: Annotation(*row[1:]) for row in rows}
        self._model_ids = dict(database.execute("SELECT id, model_id FROM settings"))
        self.applied_thresholds = self._read_applied_thresholds()
        kinds = [
            f"type GLOB '{each}*'" for each in query.types if each.isalpha() and each != "level"
        ]
        self._is_wanted = f"({' OR '.join(kinds) or 0}) AND {self._threshold_condition()}"
        self._accepted = accepted_units(database) if query.reviews == "only" else set()

    @property
    def is_timed(self) -> bool:
        """Whether only a range of times is asked for."""
        return self._query.is_timed

    def analyses(self, keys: Collection[str] | None = None) -> list[CountedAnalysis]:
        """Those that reach into the range: all, as stored, or those of `keys`, in that order."""
        found = {each.key: each for each in read_counted_analyses(self._database, self._query)}
        return [found[key] for key in (found if keys is None else keys) if key in found]

    def effort(self) -> Iterator[Effort]:
        return read_effort(self._database, self._query)

    def events(self) -> Iterator[Event]:
        """All events in the order of publishing; with a range of times, in order of time.

        At a new threshold, or with only the reviewed ones, they come recording by recording.
        """
        query = self._query
        if query.rethreshold or query.reviews == "only":
            return (event for each in self.analyses() for event in self.events_of(each))
        clauses = f"WHERE counted AND {self._is_wanted}"
        if not query.is_timed:
            return self._corrected(self._stored(f"{clauses} ORDER BY id"))
        clauses += " AND time >= ? AND time < ? ORDER BY time, id"
        return self._corrected(self._stored(f"INDEXED BY events_by_time {clauses}", query.bounds))

    def events_of(self, analysis: CountedAnalysis) -> Iterator[Event]:
        query, (earliest, latest) = self._query, self._query.bounds
        clauses = f"WHERE recording = ? AND analysis = ? AND {self._is_wanted}"
        parameters: tuple[float, ...] = (analysis.recording_id, analysis.id)
        if query.is_timed:  # a station's one capture may last months
            assert analysis.first_time is not None and analysis.last_time is not None
            clauses += " AND start_s BETWEEN ? AND ? AND +time >= ? AND +time < ?"
            from_s, to_s = earliest - analysis.last_time, latest - analysis.first_time
            parameters += (from_s - LONGEST_SOUND_S, to_s + LONGEST_SOUND_S, earliest, latest)
        if not ((query.rethreshold or query.each_window) and "detection" in query.types):
            events = self._stored(f"{clauses} ORDER BY id", parameters)
        elif self._settings(analysis)[1] is None:
            events = self._filtered(analysis, self._stored(f"{clauses} ORDER BY id", parameters))
        else:
            units = self._stored(f"{clauses} AND label IS NULL ORDER BY id", parameters)
            events = heapq.merge(self._redetected(analysis), units, key=lambda e: e[0].end_s)
        if query.reviews == "only" and "detection" in query.types:
            events = self._with_unmatched_answers(analysis, events)
        return self._corrected(events)

    def levels_of(self, analysis: CountedAnalysis) -> Iterator[Level]:
        """Its sound levels, if the query asks for them. They get a new `run` and `seq`."""
        query = self._query
        if "level" not in query.types or query.reviews == "only":
            return
        for level in read_levels(
            self._database,
            analysis.recording_id,
            analysis.recording,
            model=analysis.model,
            bounds=query.bounds if query.is_timed else None,
        ):
            self._numbering.stamp(level)
            yield level

    def check_thresholds(self) -> list[str]:
        """Refuse a threshold under the scores that were kept. Returns warnings."""
        if not ((rethreshold := self._query.rethreshold) and "detection" in self._query.types):
            return []
        warnings = []
        for analysis in {each.settings: each for each in self.analyses()}.values():
            classes, floor = self._settings(analysis)
            if floor is None:
                warnings = [
                    "an earlier harken kept no window scores, so its detections are only filtered "
                    "by their best score; analyse those files again to set any threshold"
                ]
                floor = self._least_score_without_windows()
            if (lowest := min(filter(None, map(rethreshold, classes)), default=1)) < floor:
                raise HarkenError(
                    f"the store kept no scores under {floor:g}; "
                    f"analyse the audio again with --threshold {lowest:g}"
                )
        return warnings

    def _stored(self, clauses: str, parameters: tuple[float, ...] = ()) -> Iterator[_Answered]:
        events = self._reader.select(clauses, parameters)
        for event_id, event in events:
            answer = self._verdicts.get(event_id)
            if not answer and event_id in self._accepted and isinstance(event, Cluster):
                event = ReviewedUnit(**asdict(event), verdict="confirmed")
            yield event, answer

    def _redetected(self, analysis: CountedAnalysis) -> Iterator[_Answered]:
        from harken.store.redetection import redetect  # loads the model's libraries

        (classes, _), (earliest, latest) = self._settings(analysis), self._query.bounds
        answers = read_answers(self._database, analysis.recording_id)
        labels = {each.label for each in classes}
        given = list(map(self._query.rethreshold or (lambda _: None), classes))
        each_window = self._query.each_window
        applied = self.applied_thresholds.get(self._model_ids[analysis.settings], {})
        for each in redetect(self._database, analysis, classes, given, each_window=each_window):
            if not self._query.is_timed or (
                each.time and earliest <= each.time.timestamp() < latest
            ):
                self._numbering.stamp(each)
                sound = SoundSpan(
                    each.channel, each.start_s, each.end_s, each.label, each.scientific_name
                )
                answer = answers.for_sound(sound, model=analysis.model, model_labels=labels)
                if answer or each.score >= applied.get(each.label, 0):
                    yield each, answer

    def _filtered(
        self, analysis: CountedAnalysis, events: Iterable[_Answered]
    ) -> Iterator[_Answered]:
        """Apply a new threshold to detections of format 1, which kept no window scores."""
        rethreshold = self._query.rethreshold or (lambda _: None)
        least = {each.label: rethreshold(each) or 0 for each in self._settings(analysis)[0]}
        for event, answer in events:
            if not isinstance(event, Detection) or event.score >= least.get(event.label, 0):
                yield event, answer

    def _with_unmatched_answers(
        self, analysis: CountedAnalysis, events: Iterable[_Answered]
    ) -> Iterator[_Answered]:
        """Add the sounds that a person has answered for, and that this analysis did not find."""
        matched = set()
        for event, answer in events:
            matched.add(answer and answer.id)
            yield event, answer
        (earliest, latest), recording = self._query.bounds, analysis.recording
        for answer in read_answers(self._database, analysis.recording_id).annotations:
            in_range = not self._query.is_timed or earliest <= (answer.time or -inf) < latest
            if answer.label and in_range and answer.id not in matched:
                detection = Detection(
                    source=recording.source,
                    site=recording.site,
                    file=recording.file,
                    channel=answer.channel,
                    start_s=answer.start_s,
                    end_s=answer.end_s,
                    time=utc_time(answer.time),
                    time_source=recording.time_source,
                    model=answer.model,
                    **self._labels.names(answer.label)._asdict(),
                    score=answer.score,
                    peak_start_s=answer.start_s,
                    peak_end_s=answer.end_s,
                )
                self._numbering.stamp(detection)
                yield detection, answer

    def _corrected(self, events: Iterable[_Answered]) -> Iterator[Event]:
        """Apply people's answers and the clusters' names, and drop what `reviews` leaves out."""
        reviews = self._query.reviews
        for event, answer in events:
            if reviews == "ignore":
                yield event
            elif answer or reviews != "only" or isinstance(event, ReviewedUnit):
                if isinstance(event, Cluster):
                    if reviews == "only" and answer and answer.verdict == "rejected":
                        continue
                    self._groups.name_stored(event, follow_crp=self._query.follow_merges)
                    if answer:
                        event = ReviewedUnit(**asdict(event), verdict=answer.verdict)
                    if answer and answer.verdict != "confirmed":
                        event.name, event.noise = answer.new_label, False
                elif answer and isinstance(event, Detection):
                    if answer.verdict == "rejected" and reviews != "all":
                        continue
                    event = ReviewedDetection(**asdict(event), verdict=answer.verdict)
                    if answer.new_label:
                        names = self._labels.names(answer.new_label)
                        event.original_label, event.first = event.label, None
                        event.label, event.scientific_name, event.common_name = names
                yield event

    def _threshold_condition(self) -> str:
        """For a query of `events`: whether no applied threshold leaves one out."""
        labels = {label for each in self.applied_thresholds.values() for label in each}
        rows = self._database.execute("SELECT rowid, label FROM thresholds")
        if not (rowids := [str(rowid) for rowid, label in rows if label in labels]):
            return "1"
        return f"""({REACHES_THRESHOLD} OR events.id IN (SELECT event FROM verdicts)
            OR label NOT IN (SELECT label FROM thresholds WHERE rowid IN ({", ".join(rowids)})))"""

    def _read_applied_thresholds(self) -> Applied:
        """A threshold that the query sets for a class comes before the one that was applied."""
        rethreshold = self._query.rethreshold or (lambda each: each.threshold)
        applied: Applied = {}
        for model_id, thresholds in read_thresholds(self._database).items():
            for label, threshold in thresholds.items():
                given = rethreshold(ReportedClass(*self._labels.names(label), threshold=0))
                if self._query.reviews != "ignore" and not given:
                    applied.setdefault(model_id, {})[label] = threshold
        return applied

    def _settings(self, analysis: CountedAnalysis) -> tuple[list[ReportedClass], float | None]:
        """Its classes, and the floor of its window scores if it has any."""
        if analysis.settings not in self._classes:
            query = "SELECT classes, score_floor FROM settings WHERE id = ?"
            classes, floor = self._database.execute(query, (analysis.settings,)).fetchone()
            self._classes[analysis.settings] = (
                [ReportedClass(*c) for c in json.loads(classes)],
                floor,
            )
        return self._classes[analysis.settings]

    def _least_score_without_windows(self) -> float:
        """Format 1 did not note its thresholds, but they were no higher than this."""
        query = """SELECT min(score) FROM events WHERE label IS NOT NULL AND counted AND analysis IN
            (SELECT analyses.id FROM analyses JOIN settings ON settings.id = analyses.settings
            WHERE score_floor IS NULL)"""
        return min(self._database.execute(query).fetchone()[0] or 0, _FORMAT_1_THRESHOLD)
