"""The names, reviews and taught answers of state folders, as labelled clips."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harken.audio.signal_meter import Span, joined_spans, overlapping_spans
from harken.errors import AudioError, HarkenError
from harken.species import SoundClass
from harken.species.stage import AnySpecies, Scored
from harken.store.annotations import reviewed_spans
from harken.store.database import reading
from harken.store.embeddings import MAX_UNCHECKED_CLIPS, EmbeddedClip, read_embeddings, sample_of
from harken.store.examples import answered_recording, taught_clips
from harken.store.labels import LabelNames, NameMatcher
from harken.store.retraining import last_edited_first, recording_keys
from harken.store.sounds import OUT_OF_REACH, ClipFinder, StoredClip, training_clips
from harken_offline.datasets import Clip, Event
from harken_offline.datasets.records import ClipKey
from harken_offline.extension.examples import LabelledClip

# Clips this close in one recording share audio, so they are held out together.
GROUP_S = 20

log = logging.getLogger(__name__)


class StoredExamples(NamedTuple):
    examples: list[LabelledClip]  # every checked clip, and a sample of the rest
    embedded: dict[ClipKey, Scored]  # of those whose embeddings are stored
    without_audio: set[ClipKey]
    names: set[str]  # of clips whose audio or embedding is left, as a head's `taught_by` has them


def stored_examples(states: Sequence[Path], part: AnySpecies) -> StoredExamples:
    embeddings = read_embeddings(states, part)
    clips, from_searches = _usable_clips(states, embeddings)
    spellings = _spellings(part.classes, clips)
    learnt = (name for head in part.heads for name in head.taught_by)
    names = {*map(_clip_name, clips), *embeddings, *_with_original(states, learnt)}
    # A clip goes by its key while it is read from the original, and by its own file after that.
    found = StoredExamples([], {}, set(), names.union(each.key for each in clips))
    for stored in [each for each in clips if each.is_checked] + sample_of(_unrelated(clips)):
        embedded = embeddings.get(stored.key)
        if example := _labelled(stored, spellings, embedded):
            found.examples.append(replace(example, is_from_search=stored.key in from_searches))
            if embedded:
                found.embedded[example.clip.key] = embedded.windows
            if not stored.path:
                found.without_audio.add(example.clip.key)
    return found


def _with_original(states: Sequence[Path], clip_names: Iterable[str]) -> set[str]:
    """Those of a search's answers whose file is in reach, even if they have been removed since."""
    recordings = {name: answered_recording(name) for name in clip_names}
    wanted, in_reach = set(recordings.values()), set()
    for state in states:
        with reading(state) as database:
            finder = ClipFinder(database, state)
            for number, key in recording_keys(database).items():
                if key in wanted and finder.original(number):
                    in_reach.add(key)
    return {name for name, key in recordings.items() if key in in_reach}


def checked_clips(
    state: Path, classes: Sequence[SoundClass]
) -> list[tuple[StoredClip, LabelledClip]]:
    """Every clip that a person has named or reviewed, and whose audio is there."""
    clips = [each for each in _usable_clips([state], {})[0] if each.is_checked]
    spellings = _spellings(classes, clips)
    return [(each, found) for each in clips if (found := _labelled(each, spellings, None))]


def _usable_clips(
    states: Sequence[Path], embedded: Mapping[str, object]
) -> tuple[list[StoredClip], set[str]]:
    """The clips, and the keys of those that were taught from a search."""
    taught = {state: taught_clips(state) for state in last_edited_first(states)}
    found = (
        _without_mixed_noise(
            training_clips(state, n_archived=MAX_UNCHECKED_CLIPS) + taught[state], state
        )
        for state in taught
    )
    clips = _without_copies(each for some in found for each in some)
    checked = (each for each in clips if each.verdict or each.name)
    reasons = Counter(None if each.key in embedded else _why_missing(each) for each in checked)
    if reasons and all(reasons):
        raise HarkenError(f"no checked clip can be heard. {reasons.most_common(1)[0][0]}.")
    for reason, n in reasons.items():
        if reason:
            log.warning("%d checked clip(s) are left out. %s.", n, reason)
    usable = [each for each in clips if each.path or each.key in embedded]
    return usable, {each.key for some in taught.values() for each in some}


def _without_copies(clips: Iterable[StoredClip]) -> list[StoredClip]:
    """Of a clip that several state folders have, the first that is checked and has its audio."""
    copies: dict[str, list[StoredClip]] = defaultdict(list)
    for clip in clips:
        copies[clip.key].append(clip)
    return [
        max(same, key=lambda each: (each.is_checked, bool(each.path))) for same in copies.values()
    ]


def _without_mixed_noise(clips: Sequence[StoredClip], state: Path) -> list[StoredClip]:
    """A clip of noise teaches that no class sounds, so it must not hold one that a person heard."""
    heard_s: dict[int, list[Span]] = defaultdict(list)
    with reading(state) as database:
        # A detection's clip holds only its best window, but the verdict is on all of it.
        for recording, start_s, end_s, label, verdict in reviewed_spans(database):
            if label and verdict != "rejected":
                heard_s[recording].append((start_s, end_s))
    for each in clips:
        if each.is_checked and each.verdict != "rejected" and (each.new_label or not each.noise):
            span_s = (each.offset_s + each.start_s, each.offset_s + each.end_s)
            heard_s[each.recording_id].append(span_s)
    joined_s = {recording: joined_spans(spans_s) for recording, spans_s in heard_s.items()}

    def holds_a_class(clip: StoredClip) -> bool:
        span_s = (clip.offset_s, clip.offset_s + clip.duration_s)
        return bool(overlapping_spans(joined_s.get(clip.recording_id, []), span_s))

    return [each for each in clips if not (_is_noise(each) and holds_a_class(each))]


def _is_noise(clip: StoredClip) -> bool:
    return clip.noise and not clip.verdict


def _why_missing(clip: StoredClip) -> str | None:
    if clip.missing == OUT_OF_REACH:
        return f"{OUT_OF_REACH}, and no embedding by this model is stored; put the file back"
    return clip.missing


def _clip_name(stored: StoredClip) -> str:
    return stored.path.name if stored.path and not stored.is_original else stored.key


def _spellings(classes: Sequence[SoundClass], stored: Sequence[StoredClip]) -> dict[str, str]:
    """The label for each name that people typed: one name in two spellings is one class.

    A store knows only the classes that its station listened for, so a name that was new to it may
    still be one of the model's species.
    """
    typed = dict.fromkeys(name for each in stored for name in (each.new_label, each.name) if name)
    known = (LabelNames(each.label, each.scientific_name, each.common_name) for each in classes)
    matcher = NameMatcher(known, given=reversed(typed))  # the first spelling stands
    return {name: matcher.match(name).label for name in typed}


def _unrelated(clips: Sequence[StoredClip]) -> list[StoredClip]:
    """The unchecked clips, without those near a checked sound, which may hold it too."""
    places: dict[tuple[str, int], list[float]] = {}
    for each in clips:
        if each.is_checked:
            place = (each.recording, each.channel)
            places.setdefault(place, []).append(each.offset_s + each.start_s)

    def is_apart(clip: StoredClip) -> bool:
        times_s = np.array(places.get((clip.recording, clip.channel), []))
        return not (np.abs(times_s - clip.offset_s - clip.start_s) < GROUP_S / 4).any()

    return [each for each in clips if not each.is_checked and is_apart(each)]


def _labelled(
    stored: StoredClip, spellings: dict[str, str], embedded: EmbeddedClip | None
) -> LabelledClip | None:
    sound_s, rate_hz = (stored.start_s, stored.end_s), stored.rate_hz
    if embedded:
        _, duration_s, sound_s = embedded
    else:
        try:
            samples, rate_hz = stored.read(keep_speech=True)
        except AudioError as error:
            log.warning("left out: %s", error)
            return None
        duration_s = len(samples) / rate_hz
    proposed = stored.label or spellings.get(stored.name or "")
    label, absent = proposed if stored.name or stored.verdict else None, set()
    if stored.verdict in ("rejected", "relabelled"):
        label = spellings.get(stored.new_label or "")
        absent = {proposed} - {label, None}
    start_s, _, channel = stored.span_in_file
    clip = Clip(
        stored.path or Path(stored.key),
        _clip_name(stored),
        rate_hz,
        start_s,
        start_s + duration_s,
        channel,
        labels=(label,) if label else (),
        events=(Event(*sound_s, label or ""),),
    )
    # Without the file's folder, so that moving an archive does not change what is held out.
    group = f"{Path(stored.recording).name} {(stored.offset_s + stored.start_s) // GROUP_S}"
    is_noise = _is_noise(stored)
    return LabelledClip(clip, group, is_complete=is_noise, absent=frozenset(filter(None, absent)))
