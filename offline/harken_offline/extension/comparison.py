"""Hold out some checked clips, and judge a retrained model on them."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harken.species.extended import ExtendedPart
from harken_offline.extension.examples import EmbeddingCache, LabelledClip

HELD_OUT_SHARE = 0.25


@dataclass(frozen=True)
class Mistakes:
    """On held-out clips, by label."""

    missed: Counter[str]
    false: Counter[str]

    @property
    def total(self) -> int:
        return self.missed.total() + self.false.total()


@dataclass(frozen=True)
class Comparison:
    n_examples: Counter[str]
    before: Mistakes
    after: Mistakes

    @property
    def is_worse(self) -> bool:
        return self.after.total > self.before.total

    def table(self, current_name: str) -> str:
        labels = sorted({*self.n_examples, *self.before.false, *self.after.false})
        rows = [("label", "examples", "missed", "false detections")] + [
            (
                label,
                str(self.n_examples[label]),
                f"{self.before.missed[label]} -> {self.after.missed[label]}",
                f"{self.before.false[label]} -> {self.after.false[label]}",
            )
            for label in labels
        ]
        width = max(len(row[0]) for row in rows)
        lines = [f"{name:<{width}}  {a:>8}  {b:>8}  {c:>16}" for name, a, b, c in rows if labels]
        totals = f"current model ({current_name}) {self.before.total}, candidate {self.after.total}"
        return "\n".join([*lines, f"mistakes: {totals}"])


def split(examples: Sequence[LabelledClip]) -> tuple[list[LabelledClip], list[LabelledClip]]:
    """The examples to learn from, and those to hold out.

    A hash of its name decides for each group, so no later retraining learns what this one held out.
    The exception is a label whose every example would be held out.
    """
    groups = {each.group for each in examples if each.is_checked}
    held = {g for g in groups if hashlib.sha256(g.encode()).digest()[0] < 256 * HELD_OUT_SHARE}
    for label in count_examples(examples):
        if (own := groups_of(label, examples)) <= held:
            held.remove(min(own))
    learnt = [each for each in examples if each.group not in held]
    return learnt, [each for each in examples if each.group in held and each.is_checked]


def groups_of(label: str, examples: Sequence[LabelledClip]) -> set[str]:
    return {each.group for each in examples if label in each.clip.labels}


def count_examples(examples: Sequence[LabelledClip]) -> Counter[str]:
    return Counter(label for each in examples for label in each.clip.labels)


def count_mistakes(
    cache: EmbeddingCache, part: ExtendedPart, examples: Sequence[LabelledClip]
) -> Mistakes:
    """A checked clip is taken to hold its label, and at most those heard elsewhere in its group.

    Otherwise two confirmed singers would each count as a false detection in the other's clip, and
    a model that had lost both would seem the better.
    """
    heard = {(each.group, label) for each in examples for label in each.clip.labels}
    thresholds = np.array([each.threshold for each in part.classes], np.float32)
    mistakes = Mistakes(Counter(), Counter())
    for example in examples:
        clip = example.clip
        is_detected = (cache.scores(part, clip) >= thresholds).any(axis=0)
        detected = {part.classes[at].label for at in np.flatnonzero(is_detected)}
        mistakes.missed.update(set(clip.labels) - detected)
        mistakes.false.update(
            label
            for label in detected - set(clip.labels)
            if example.is_complete or label in example.absent or (example.group, label) not in heard
        )
    return mistakes


def finds(
    cache: EmbeddingCache, part: ExtendedPart, label: str, examples: Sequence[LabelledClip]
) -> bool:
    """Whether it detects the label in any of the examples that hold it."""
    own = [each for each in examples if label in each.clip.labels]
    return count_mistakes(cache, part, own).missed[label] < len(own)
