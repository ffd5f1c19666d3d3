"""Retrain from the names and reviews in state folders, and judge the result on held-out ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harken.errors import HarkenError
from harken.species import SoundClass
from harken.species.extended import ExtendedPart
from harken.species.stage import AnySpecies, with_heads
from harken.store.embeddings import embedder_id
from harken_offline.datasets.records import ClipKey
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
from harken_offline.extension.fitting import Fitted, fit_heads
from harken_offline.extension.stored import GROUP_S, stored_examples
from harken_offline.progress import progress

# An earlier retraining is done again, not built upon, if this share of its clips is still here.
_SUPERSEDED_SHARE = 0.8
_MAX_FOLDS = 4
_TOO_FEW = f"to be learnt and tested, it needs examples that are {GROUP_S} s or more apart"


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
    cache: EmbeddingCache
    without_audio: set[ClipKey]

    def summary(self) -> str:
        counts = f"taught from {self.n_taught} checked clips; {len(self.held_out)} are held out"
        reasons = [f"{label!r} is left out: {why}" for label, why in self.left_out.items()]
        return "\n".join([counts, *reasons])

    def compare(self, current: AnySpecies) -> Comparison:
        part, cache, held_out = with_heads(current), self.cache, self.held_out
        if embedder_id(part) != embedder_id(self.candidate):
            cache = EmbeddingCache(part)
            held_out = [each for each in held_out if each.clip.key not in self.without_audio]
        before = count_mistakes(cache, part, held_out)
        after = count_mistakes(self.cache, self.candidate, held_out)
        return Comparison(count_examples(held_out), before, after)


def retrain(base: AnySpecies, states: Sequence[Path], *, seed: int) -> Retraining:
    examples, embedded, without_audio, here = stored_examples(states, base)
    if not any(each.is_checked for each in examples):
        raise HarkenError(
            "nothing to learn from yet: teach a search, name a cluster or review detections"
        )

    cache = EmbeddingCache(_without_superseded_heads(base, here), embedded)
    known = {each.label for each in cache.part.classes}
    # A new class from a search is cross-validated instead, so it learns from every answer.
    searched = searched_labels(examples) - known
    answers = [each for each in examples if searched & {*each.clip.labels, *each.absent}]
    taught, held_out = split([e for e in examples if not searched & {*e.clip.labels, *e.absent}])
    taught += answers
    for example in progress(taught, "listening", unit="clip"):
        cache.embed(example.clip)
    fit = partial(_fit, cache, named=base.classes, seed=seed)

    new = [label for label in count_examples(taught) if label not in known]
    left_out = {label: _TOO_FEW for label in new if len(groups_of(label, examples)) < 2}
    taught = [each for each in taught if not left_out.keys() & each.clip.labels]
    if not any(each.is_checked for each in taught):
        raise HarkenError(f"nothing to learn from yet: {min(left_out)!r}: {_TOO_FEW}")
    (candidate, useless), tested = fit(taught), [label for label in new if label not in left_out]

    def is_found(label: str) -> bool:
        if label in searched:
            return label not in useless
        if groups_of(label, held_out):
            return finds(cache, candidate, label, held_out)
        return _is_found_by_cross_validation(label, taught, cache, fit)

    unfound = [label for label in tested if not is_found(label)]
    if 0 < len(unfound) < len(tested):  # what cannot be learnt yet must not hold back the rest
        left_out |= dict.fromkeys(unfound, "it was found in no held-out clip, or in wrong ones too")
        taught = [each for each in taught if not left_out.keys() & each.clip.labels]
        candidate, unfound = fit(taught).part, []
    n_taught = sum(each.is_checked for each in taught)
    return Retraining(candidate, n_taught, held_out, left_out, unfound, cache, without_audio)


def _is_found_by_cross_validation(
    label: str,
    examples: Sequence[LabelledClip],
    cache: EmbeddingCache,
    fit: Callable[[Sequence[LabelledClip]], Fitted],
) -> bool:
    """Test a label that has no held-out example, by holding out each of a few groups in turn."""
    for group in sorted(groups_of(label, examples))[:_MAX_FOLDS]:
        part = fit([each for each in examples if each.group != group]).part
        if finds(cache, part, label, [each for each in examples if each.group == group]):
            return True
    return False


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
) -> Fitted:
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
