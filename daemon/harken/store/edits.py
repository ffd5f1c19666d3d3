"""A person's changes to the store: reviews, thresholds, and the names and merges of clusters.

Each takes a `token`, by which `journal.undo` takes it back. Where one takes `seen`, that is what
the person was shown: if the store now says something else, it raises `ConflictError`.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import msgspec
from msgspec import UNSET, UnsetType

from harken.errors import ConflictError, HarkenError
from harken.names import name_key
from harken.store.annotations import SoundSpan, Verdict, is_answer_to, read_answers
from harken.store.database import Database
from harken.store.edit_effects import examples_of, unmarked_examples
from harken.store.journal import Edit, editing
from harken.store.labels import Labels, tidy_name
from harken.store.model_classes import class_of
from harken.store.naming import Group, Groups, Note, read_groups

T = TypeVar("T")

# An example of a named cluster, or a reviewed clip, stays when its event has been replaced.
_SELECT_SOUND = """
SELECT events.recording, time, coalesce(score, probability) AS score, model,
    channel, start_s, end_s, label, scientific_name
FROM events JOIN analyses ON analyses.id = analysis JOIN settings ON settings.id = settings
WHERE events.id = ?1 AND change IS NULL
UNION ALL SELECT recording, time, score, model, channel, start_s, end_s, label, scientific_name
FROM annotations WHERE event = ?1
UNION ALL SELECT recording, time, score, '', channel, start_s + sound_start_s,
    start_s + sound_end_s, label, NULL
FROM clips WHERE event = ?1
"""


class Review(msgspec.Struct):
    """The verdict on one sound, as the dashboard shows it."""

    verdict: Verdict | None = None
    new_label: str | None = None


class ClusterMark(msgspec.Struct):
    """A cluster that is marked as noise keeps its `name`, though nothing uses it."""

    name: str | None = None
    noise: bool = False

    @staticmethod
    def of(group: Group) -> "ClusterMark":
        return ClusterMark(group.name or group.unused_name, group.noise)


def review(
    database: Database,
    event: int,
    verdict: Verdict | None,
    *,
    label: str = "",
    seen: Review | UnsetType = UNSET,
    token: str | None = None,
) -> None:
    """Judge a sound; `label` goes with `relabelled`. A verdict of None takes the answer back."""
    with editing(database, token) as edit:
        if edit.is_repeat:
            return
        if not (row := database.execute(_SELECT_SOUND, (event,)).fetchone()):
            raise HarkenError("this sound is no longer there: its file has been analysed again")
        sound, labels = SoundSpan(*row[4:]), Labels(database)
        wanted = Review(verdict, labels.meant_by(label) if verdict == "relabelled" else None)
        if wanted.new_label and wanted.new_label == sound.label:
            wanted = Review("confirmed")
        query = """SELECT id, verdict, new_label FROM verdicts JOIN annotations ON id = annotation
            WHERE verdicts.event = ?"""
        holding, *said = database.execute(query, (event,)).fetchone() or [None]
        present = Review(*said)
        done = f"{present.verdict} this clip" if present.verdict else "taken back its answer"
        done += f" as “{labels.title(present.new_label)}”" * bool(present.new_label)
        if not _is_needed(wanted, present, seen, done):
            return

        answers = read_answers(database, row["recording"], sound.start_s, sound.end_s).annotations
        own = [each for each in answers if each.event == event or is_answer_to(each, sound)]
        if not (verdict or own):  # it was given for an overlapping detection of an earlier analysis
            own = [each for each in answers if each.id == holding]
        for each in own:
            key = (each.recording, each.channel, each.start_s, each.end_s, each.label)
            edit.put("annotations", key, [])
        if verdict:
            answer = msgspec.structs.asdict(wanted) | {"review_time": time.time(), "event": event}
            edit.put("annotations", (row["recording"], *sound[:4]), [dict(row) | answer])


def apply_threshold(
    database: Database,
    label: str,
    threshold: float | None,
    *,
    model_id: str | None = None,
    seen: float | UnsetType | None = UNSET,
    token: str | None = None,
) -> None:
    """From now on, count only the detections of a class that reach it. None takes it back."""
    with editing(database, token) as edit:
        of = class_of(database, label, model_id)
        present = next((row["threshold"] for row in edit.rows("thresholds", of)), None)
        done = f"applied a threshold of {present:g}" if present else "removed the threshold"
        if not edit.is_repeat and _is_needed(threshold, present, seen, done):
            row = {"threshold": threshold, "applied_time": time.time()}
            edit.put("thresholds", of, [row] if threshold else [])


def mark_cluster(
    database: Database,
    mixture: str,
    cluster: int,
    *,
    name: str | None = None,
    noise: bool = False,
    seen: ClusterMark | UnsetType = UNSET,
    token: str | None = None,
) -> None:
    """Set a cluster's noise mark and, if one is given, its name. An empty name removes it."""
    with _changing_clusters(database, token, mixture, cluster) as (edit, groups):
        if edit.is_repeat:
            return
        group, labels = groups.of(mixture, cluster), Labels(database)
        present = ClusterMark.of(group)
        wanted, is_respelt = ClusterMark(present.name, noise), False
        if name is not None:
            typed = tidy_name(name) if name.strip() else None
            is_respelt = _is_respelling(typed, present.name, labels)
            wanted.name = typed if is_respelt else typed and labels.meant_by(typed)
        if not _is_needed(wanted, present, seen, _what_was_done(group, labels)):
            return
        # The change goes to the members that were marked, so that each has its own when separated.
        notes = [groups.notes.get((mixture, each)) for each in group.members]
        marked = [note for note in notes if note and (note.name or note.noise)]
        for note in marked or [_note(groups, mixture, group.cluster)]:
            _put(edit, note._replace(name=note.name if name is None else wanted.name, noise=noise))
        if is_respelt:
            _respell(edit, present.name, wanted.name)


def merge_clusters(
    database: Database,
    mixture: str,
    cluster: int,
    *,
    into: int,
    seen: tuple[ClusterMark, ClusterMark] | UnsetType = UNSET,
    token: str | None = None,
) -> None:
    with _changing_clusters(database, token, mixture, cluster, into) as (edit, groups):
        group, target = groups.of(mixture, cluster), groups.of(mixture, into)
        if edit.is_repeat or group.cluster == target.cluster:
            return
        for each, shown in zip((group, target), seen or (), strict=False):
            _expect(shown, ClusterMark.of(each), _what_was_done(each, Labels(database)))
        if group.disagrees_with(target):
            raise HarkenError("these clusters are marked differently: change one of them first")
        _put(edit, _note(groups, mixture, group.cluster)._replace(merged_into=target.cluster))


def separate_cluster(
    database: Database, mixture: str, cluster: int, *, token: str | None = None
) -> None:
    """Take back a person's merge of this cluster into another."""
    with _changing_clusters(database, token, mixture, cluster) as (edit, groups):
        if not edit.is_repeat:
            _put(edit, _note(groups, mixture, cluster)._replace(merged_into=None))


def accept_examples(
    database: Database,
    mixture: str,
    cluster: int,
    events: Iterable[int],
    *,
    seen: ClusterMark | UnsetType = UNSET,
    token: str | None = None,
) -> None:
    """Let retraining learn these examples, which came after their cluster was named or marked."""
    with editing(database, token) as edit:
        group = read_groups(database).of(mixture, cluster)
        if not edit.is_repeat:
            _expect(seen, ClusterMark.of(group), _what_was_done(group, Labels(database)))
            edit.set_accepted(set(events) & set(examples_of(database, group)), group.is_marked)


def _expect(seen: T | UnsetType, present: T, done: str) -> None:
    """Raise `ConflictError` if the store differs from what was `seen`. `done` says what changed."""
    if seen is not UNSET and seen != present:
        raise ConflictError(f"someone else has {done} in the meantime")


def _is_needed(wanted: T, present: T, seen: T | UnsetType, done: str) -> bool:
    """Whether to make an edit. Raises `ConflictError` if someone else has made a different one.

    If they have made the same one, it is not made again, so that an undo leaves theirs alone.
    """
    if wanted != present:
        _expect(seen, present, done)
    return seen is UNSET or seen == present


def _what_was_done(group: Group, labels: Labels) -> str:
    if group.name:
        return f"named cluster {group.cluster} “{labels.title(group.name)}”"
    if group.noise:
        return f"marked cluster {group.cluster} as noise"
    return f"removed the name or mark of cluster {group.cluster}"


@contextmanager
def _changing_clusters(
    database: Database, token: str | None, mixture: str, *clusters: int
) -> Iterator[tuple[Edit, Groups]]:
    """A cluster's examples are accepted when it gains a mark, and released when it has none."""
    with editing(database, token) as edit:
        before = read_groups(database)
        query = "SELECT 1 FROM clusters WHERE mixture = ? AND cluster = ?"
        for each in clusters:
            members = before.of(mixture, each).members
            if not any(database.execute(query, (mixture, n)).fetchone() for n in members):
                raise HarkenError(f"there is no cluster {each}")
        yield edit, before
        if not edit.entry.replacements:
            return
        after = read_groups(database)
        # A change of name can also join or part clusters that the CRP has merged.
        touched = {
            (mixture, member)
            for each in clusters
            for old in before.of(mixture, each).members
            for new in after.of(mixture, old).members
            for member in before.of(mixture, new).members
        }
        for key in sorted(touched):  # so that an undo notices a later change to any of them
            edit.put("cluster_notes", key, edit.rows("cluster_notes", key))
        for group in (before.of(mixture, each) for each in clusters):
            if not group.is_marked and after.of(mixture, group.cluster).is_marked:
                edit.set_accepted(examples_of(database, group), True)
        edit.set_accepted(unmarked_examples(database, touched), False)


def _note(groups: Groups, mixture: str, cluster: int) -> Note:
    return groups.notes.get((mixture, cluster)) or Note(mixture, cluster, None, False, None)


def _put(edit: Edit, note: Note) -> None:
    says_anything = note.name or note.noise or note.merged_into is not None
    edit.put("cluster_notes", note[:2], [note._asdict()] if says_anything else [])


def _is_respelling(typed: str | None, name: str | None, labels: Labels) -> bool:
    """Whether a name that a person gave is being written another way. A model's cannot be."""
    if not (typed and name) or typed == name or labels.is_class(name):
        return False
    return name_key(typed) == name_key(name)


def _respell(edit: Edit, old: str | None, new: str | None) -> None:
    """Change the spelling of a name wherever it is used, since one class has one spelling."""
    execute = edit.database.execute
    for note in read_groups(edit.database).notes.values():
        if note.name == old:
            _put(edit, note._replace(name=new))
    query = "SELECT recording, channel, start_s, end_s, label FROM annotations WHERE new_label = ?"
    for key in map(tuple, execute(query, (old,)).fetchall()):
        rows = edit.rows("annotations", key)
        edit.put("annotations", key, [row | {"new_label": new} for row in rows])
    query = "SELECT DISTINCT recording FROM examples WHERE label = ?"
    for (recording,) in execute(query, (old,)).fetchall():
        rows = edit.rows("examples", (old, recording)) + edit.rows("examples", (new, recording))
        edit.put("examples", (old, recording), [])
        edit.put("examples", (new, recording), rows)
