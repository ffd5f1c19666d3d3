"""Retrain from the names and reviews in state folders, and judge the result on held-out ones."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from scipy.stats import fisher_exact

from harken.errors import AudioError, HarkenError
from harken.species import SoundClass
from harken.species.extended import ExtendedPart
from harken.species.stage import AnySpecies
from harken.store.examples import taught_clips
from harken.store.labels import LabelNames, NameMatcher
from harken.store.sounds import StoredClip, training_clips
from harken_offline.datasets import Clip, Event
from harken_offline.extension.comparison import (
    Comparison,
    count_examples,
    count_mistakes,
    finds,
    groups_of,
    split,
)
from harken_offline.extension.examples import (
    EmbeddingCache,
    LabelledClip,
    extended,
    searched_labels,
)
from harken_offline.extension.fitting import fit_heads
from harken_offline.progress import progress

MAX_UNCHECKED_CLIPS = 300
# Clips this close in one recording share audio, so they are held out together.
_GROUP_S = 20
# An earlier retraining is done again, not built upon, if this share of its clips is still here.
_SUPERSEDED_SHARE = 0.8
_MAX_TURNS = 4
_MOST_CHANCE = 0.05  # that a useless class would tell its yes from its no so well
_TOO_FEW = f"to be learnt and tested, it needs examples that are {_GROUP_S} s or more apart"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Retraining:
    """`left_out` says why each name that did not become a class did not.

    `unfound` are the candidate's new classes, if it found none of them in clips that it had not
    learnt from, or as often where a person had said no. Such a candidate is no use.
    """

    candidate: ExtendedPart
    n_taught: int
    held_out: list[LabelledClip]
    left_out: dict[str, str]
    unfound: list[str]

    def summary(self) -> str:
        counts = f"taught from {self.n_taught} checked clips; {len(self.held_out)} are held out"
        reasons = [f"{label!r} is left out: {why}" for label, why in self.left_out.items()]
        return "\n".join([counts, *reasons])

    def compare(self, current: AnySpecies) -> Comparison:
        before, after = (count_mistakes(each, self.held_out) for each in (current, self.candidate))
        return Comparison(count_examples(self.held_out), before, after)


def retrain(base: AnySpecies, states: Sequence[Path], *, seed: int) -> Retraining:
    stored = _playable_clips(states)
    spellings = _spellings(base.classes, stored)
    lessons = _lessons(stored, spellings, np.random.default_rng(seed))
    if not any(each.is_checked for each in lessons):
        raise HarkenError(
            "nothing to learn from yet: teach a search, name a cluster or review detections"
        )

    here = set(map(_clip_name, stored))
    cache = EmbeddingCache(_without_superseded_heads(base, here))
    known = {each.label for each in cache.part.classes}
    # A new class with both yes and no is cross-validated instead, so it learns from every answer.
    searched = searched_labels(lessons) - known
    answers = [each for each in lessons if searched & {*each.clip.labels, *each.absent}]
    taught, held_out = split([e for e in lessons if not searched & {*e.clip.labels, *e.absent}])
    taught += answers
    for example in progress(taught, "listening", unit="clip"):
        cache.embed(example.clip)
    fit = partial(_fit, cache, named=base.classes, seed=seed)

    new = [label for label in count_examples(taught) if label not in known]
    left_out = {label: _TOO_FEW for label in new if len(groups_of(label, lessons)) < 2}
    taught = [each for each in taught if not left_out.keys() & each.clip.labels]
    if not any(each.is_checked for each in taught):
        raise HarkenError(f"nothing to learn from yet: {min(left_out)!r}: {_TOO_FEW}")
    candidate, tested = fit(taught), [label for label in new if label not in left_out]

    def is_found(label: str) -> bool:
        if label in searched:
            return _tells_apart(label, taught, fit)
        if groups_of(label, held_out):
            return finds(candidate, label, held_out)
        return _is_found_by_turns(label, taught, fit)

    unfound = [label for label in tested if not is_found(label)]
    if 0 < len(unfound) < len(tested):  # what cannot be learnt yet must not hold back the rest
        left_out |= dict.fromkeys(unfound, "it was found in no held-out clip, or in wrong ones too")
        taught = [each for each in taught if not left_out.keys() & each.clip.labels]
        candidate, unfound = fit(taught), []
    n_taught = sum(each.is_checked for each in taught)
    return Retraining(candidate, n_taught, held_out, left_out, unfound)


def _is_found_by_turns(
    label: str,
    examples: Sequence[LabelledClip],
    fit: Callable[[Sequence[LabelledClip]], ExtendedPart],
) -> bool:
    """Test a label that has no held-out example, by holding out each of a few groups in turn."""
    for group in sorted(groups_of(label, examples))[:_MAX_TURNS]:
        part = fit([each for each in examples if each.group != group])
        if finds(part, label, [each for each in examples if each.group == group]):
            return True
    return False


def _tells_apart(
    label: str,
    examples: Sequence[LabelledClip],
    fit: Callable[[Sequence[LabelledClip]], ExtendedPart],
) -> bool:
    """Cross-validate a label that has both yes and no answers, since a hit alone may be luck."""
    answered = [each for each in examples if label in (*each.clip.labels, *each.absent)]
    answered.sort(key=lambda each: (label in each.absent, each.group))
    groups = list(dict.fromkeys(each.group for each in answered))
    n_yes, n_missed, n_false = count_examples(answered)[label], 0, 0
    for turn in range(min(_MAX_TURNS, len(groups))):
        held = set(groups[turn::_MAX_TURNS])
        part = fit([each for each in examples if each.group not in held])
        mistakes = count_mistakes(part, [each for each in answered if each.group in held])
        n_missed, n_false = n_missed + mistakes.missed[label], n_false + mistakes.false[label]
    counts = [[n_yes - n_missed, n_missed], [n_false, len(answered) - n_yes - n_false]]
    return bool(fisher_exact(counts, alternative="greater").pvalue <= _MOST_CHANCE)


def _without_superseded_heads(part: AnySpecies, clip_names: set[str]) -> ExtendedPart:
    heads = list(part.heads)
    while heads and (taught_by := heads[-1].taught_by):
        if len(clip_names.intersection(taught_by)) < _SUPERSEDED_SHARE * len(taught_by):
            break
        heads.pop()
    return extended(part, heads=tuple(heads))


def _fit(
    cache: EmbeddingCache,
    examples: Sequence[LabelledClip],
    *,
    named: Sequence[SoundClass],
    seed: int,
) -> ExtendedPart:
    """Fit the labels that the examples hold, and the model's classes that they speak against."""
    labels = dict.fromkeys(count_examples(examples))
    has_noise = any(each.is_complete for each in examples)
    doubted = {label for each in examples for label in each.absent}
    labels |= dict.fromkeys(
        each.label for each in cache.part.classes if has_noise or each.label in doubted
    )
    by_label = {each.label: each for each in named}
    classes = [by_label.get(label) or SoundClass(label=label) for label in labels]
    checked = tuple(each.clip.name for each in examples if each.is_checked)
    return fit_heads(cache, examples, classes, keep_base=True, seed=seed, taught_by=checked)


def checked_clips(states: Sequence[Path], classes: Sequence[SoundClass]) -> list[LabelledClip]:
    """Every clip that a person has named or reviewed."""
    stored = [each for each in _playable_clips(states) if each.verdict or each.name or each.noise]
    return _lessons(stored, _spellings(classes, stored), np.random.default_rng(0))


def _playable_clips(states: Sequence[Path]) -> list[StoredClip]:
    found = (
        training_clips(state, n_archived=MAX_UNCHECKED_CLIPS) + taught_clips(state)
        for state in states
    )
    clips = {each.key: each for some in found for each in some}.values()
    reasons = Counter(each.missing for each in clips if each.verdict or each.name)
    if reasons and all(reasons):
        raise HarkenError(f"no checked clip can be heard. {reasons.most_common(1)[0][0]}.")
    for reason, n in reasons.items():
        if reason:
            log.warning("%d checked clip(s) are left out. %s.", n, reason)
    return [each for each in clips if each.path]


def _clip_name(stored: StoredClip) -> str:
    """As a head's `taught_by` has it."""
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
