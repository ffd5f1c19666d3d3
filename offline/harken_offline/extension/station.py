"""Retrain from the names and reviews in state folders, and judge the result on held-out ones."""

import hashlib
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harken.errors import AudioError, HarkenError
from harken.names import name_key
from harken.species import SoundClass
from harken.species.extended import ExtendedPart
from harken.species.stage import AnySpecies, score_signal
from harken.store.sounds import StoredClip, training_clips
from harken_offline.datasets import Clip, Event, clip_samples
from harken_offline.extension.examples import EmbeddingCache, LabelledClip, extended
from harken_offline.extension.fitting import fit_heads
from harken_offline.progress import progress

HELD_OUT_SHARE = 0.25
MAX_UNCHECKED_CLIPS = 300
# Clips this close in one recording share audio, so they are held out together.
_GROUP_S = 20
# An earlier retraining is done again, not built upon, if this share of its clips is still here.
_SUPERSEDED_SHARE = 0.8

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Mistakes:
    """On held-out lessons, by label."""

    missed: Counter[str]
    false: Counter[str]

    @property
    def total(self) -> int:
        return self.missed.total() + self.false.total()


@dataclass(frozen=True)
class Retraining:
    candidate: ExtendedPart
    n_taught: int
    held_out: list[LabelledClip]
    before: Mistakes
    after: Mistakes

    @property
    def is_no_worse(self) -> bool:
        return self.after.total <= self.before.total

    def comparison(self) -> str:
        examples = Counter(label for each in self.held_out for label in each.clip.labels)
        labels = sorted({*examples, *self.before.false, *self.after.false})
        rows = [("label", "examples", "missed", "false detections")] + [
            (
                label,
                str(examples[label]),
                f"{self.before.missed[label]} -> {self.after.missed[label]}",
                f"{self.before.false[label]} -> {self.after.false[label]}",
            )
            for label in labels
        ]
        width = max(len(row[0]) for row in rows)
        return "\n".join(
            [
                f"taught from {self.n_taught} checked clips; {len(self.held_out)} are held out",
                *(f"{name:<{width}}  {a:>8}  {b:>8}  {c:>16}" for name, a, b, c in rows if labels),
                f"mistakes: current model {self.before.total}, candidate {self.after.total}",
            ]
        )


def retrain(current: AnySpecies, states: Sequence[Path], *, seed: int) -> Retraining:
    stored = _playable_clips(states)
    spellings = _spellings(current.classes, stored)
    lessons = _lessons(stored, spellings, np.random.default_rng(seed))
    if not any(each.is_checked for each in lessons):
        raise HarkenError("nothing to learn from yet: name a cluster or review some detections")
    taught, held_out = _split(lessons)

    heads = list(extended(current).heads)
    here = set(map(_clip_name, stored))
    while heads and heads[-1].taught_by:
        if len(here.intersection(heads[-1].taught_by)) < _SUPERSEDED_SHARE * len(
            heads[-1].taught_by
        ):
            break
        heads.pop()
    ear = EmbeddingCache(extended(current, heads=tuple(heads)))
    for lesson in progress(taught, "listening", unit="clip"):
        ear.embed(lesson.clip)

    named = {each.label: each for each in current.classes}
    labels = dict.fromkeys(label for each in taught for label in each.clip.labels)
    has_noise = any(each.is_complete for each in taught)
    doubted = {label for each in taught for label in each.absent}
    labels |= dict.fromkeys(
        each.label for each in ear.part.classes if has_noise or each.label in doubted
    )
    checked = tuple(each.clip.name for each in taught if each.is_checked)
    classes = [named.get(label) or SoundClass(label=label) for label in labels]
    candidate = fit_heads(ear, taught, classes, keep_base=True, seed=seed, taught_by=checked)
    before, after = (_mistakes(part, held_out) for part in (current, candidate))
    return Retraining(candidate, len(checked), held_out, before, after)


def _playable_clips(states: Sequence[Path]) -> list[StoredClip]:
    found = (training_clips(state, n_archived=MAX_UNCHECKED_CLIPS) for state in states)
    clips = {each.key: each for some in found for each in some}.values()
    for reason, n in Counter(each.missing for each in clips if each.verdict or each.name).items():
        if reason:
            log.warning("%d checked clip(s) are left out. %s.", n, reason)
    return [each for each in clips if each.path]


def _clip_name(stored: StoredClip) -> str:
    """As a head's `taught_by` has it."""
    return stored.path.name if stored.path and not stored.is_original else stored.key


def _spellings(classes: Sequence[SoundClass], stored: Sequence[StoredClip]) -> dict[str, str]:
    """The label for each name that people typed: one name in two spellings is one class."""
    typed = [name for each in stored for name in (each.new_label, each.name) if name]
    labels = {each.label for each in classes}
    first: dict[str, str] = {}
    for name in [*(each.label for each in classes), *typed]:
        first.setdefault(name_key(name) or name, name)
    return {name: name if name in labels else first[name_key(name) or name] for name in typed}


def _lessons(
    stored: Sequence[StoredClip], spellings: dict[str, str], rng: np.random.Generator
) -> list[LabelledClip]:
    """Every checked clip, and a sample of the rest to show what else the station hears."""
    checked = [each for each in stored if each.verdict or each.name or each.noise]
    places: dict[tuple[str, int], list[float]] = {}
    for each in checked:
        places.setdefault((each.recording, each.channel), []).append(each.offset_s + each.start_s)

    def is_apart(clip: StoredClip) -> bool:
        """Audio near a checked sound may hold it too, so it is no counter-example."""
        times_s = np.array(places.get((clip.recording, clip.channel), []))
        return not (np.abs(times_s - clip.offset_s - clip.start_s) < _GROUP_S / 4).any()

    others = [
        each for each in stored if not (each.verdict or each.name or each.noise) and is_apart(each)
    ]
    sample = [others[index] for index in sorted(rng.permutation(len(others))[:MAX_UNCHECKED_CLIPS])]
    return list(filter(None, (_lesson(each, spellings) for each in checked + sample)))


def _lesson(stored: StoredClip, spellings: dict[str, str]) -> LabelledClip | None:
    try:
        samples, rate_hz = stored.read(keep_speech=True)
    except AudioError as error:
        log.warning("left out: %s", error)
        return None
    proposed = stored.label or spellings.get(stored.name or "")
    label, absent = proposed if stored.name or stored.verdict else None, set()
    if stored.verdict in ("rejected", "relabelled"):
        label = spellings.get(stored.new_label or "")
        absent = {proposed} - {label, None}
    assert stored.path
    start_s, _, channel = stored.place
    clip = Clip(
        stored.path,
        _clip_name(stored),
        rate_hz,
        start_s,
        start_s + len(samples) / rate_hz,
        channel,
        labels=(label,) if label else (),
        events=(Event(stored.start_s, stored.end_s, label or ""),),
    )
    # Without the file's folder, so that moving an archive does not change what is held out.
    group = f"{Path(stored.recording).name} {(stored.offset_s + stored.start_s) // _GROUP_S}"
    is_noise = stored.noise and not stored.verdict
    return LabelledClip(clip, group, is_complete=is_noise, absent=frozenset(filter(None, absent)))


def _split(lessons: Sequence[LabelledClip]) -> tuple[list[LabelledClip], list[LabelledClip]]:
    """A group's fate follows from its name, so no later retraining learns what this one held out.

    The exception is a label whose every example would be held out.
    """
    groups = {each.group for each in lessons if each.is_checked}
    held = {g for g in groups if hashlib.sha256(g.encode()).digest()[0] < 256 * HELD_OUT_SHARE}
    for label in dict.fromkeys(label for each in lessons for label in each.clip.labels):
        if (own := {each.group for each in lessons if label in each.clip.labels}) <= held:
            held.remove(min(own))
    taught = [each for each in lessons if each.group not in held]
    return taught, [each for each in lessons if each.group in held and each.is_checked]


def _mistakes(part: AnySpecies, lessons: Sequence[LabelledClip]) -> Mistakes:
    """A checked clip is taken to hold its label and nothing else."""
    thresholds = np.array([each.threshold for each in part.classes], np.float32)
    mistakes = Mistakes(Counter(), Counter())
    for lesson in lessons:
        scores = score_signal(part, clip_samples(lesson.clip), rate_hz=lesson.clip.rate_hz).scores
        detected = {part.classes[at].label for at in np.flatnonzero((scores >= thresholds).any(0))}
        mistakes.missed.update(set(lesson.clip.labels) - detected)
        mistakes.false.update(detected - set(lesson.clip.labels))
    return mistakes
