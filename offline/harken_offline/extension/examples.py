"""Clips with what is known of them, and their windows as the base model embeds them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from harken.arrays import Booleans, Floats, Integers
from harken.species import SpeciesPart
from harken.species.embedder import Space
from harken.species.extended import ExtendedPart, Head
from harken.species.stage import AnySpecies, Scored, score_signal, without_heads
from harken_offline.datasets import Clip, clip_samples
from harken_offline.datasets.noises import noise_signals
from harken_offline.datasets.records import ClipKey
from harken_offline.extension.space import FeatureBlock, Kind

_N_NOISES = 24
_NOISE_S = 6
MIN_NO_ANSWERS = 4


@dataclass(frozen=True)
class LabelledClip:
    """`clip.labels` sound in the clip. Clips of one `group` are held out together.

    Unless the example `is_complete`, only the labels in `absent` are known not to sound, and with
    neither labels nor `absent` it is just a sound that nobody has listened to.
    """

    clip: Clip
    group: str
    is_complete: bool = True
    absent: frozenset[str] = frozenset()
    is_from_search: bool = False

    @property
    def is_checked(self) -> bool:
        return self.is_complete or bool(self.clip.labels or self.absent)


def searched_labels(examples: Sequence[LabelledClip]) -> set[str]:
    """The labels that were taught from a search, or have several no answers as most of those do."""
    counts = Counter(label for each in examples for label in each.absent)
    taught = {label for each in examples if each.is_from_search for label in each.clip.labels}
    return taught | {label for label, n in counts.items() if n >= MIN_NO_ANSWERS}


@dataclass(frozen=True)
class LabelledWindows:
    """A row for each window. After the clips come synthetic noises, each a clip of its own."""

    features: Floats
    scores: Floats  # a column for each score that the base and its earlier heads give
    clip: Integers
    group: Integers
    present: Booleans  # (windows, labels)
    known: Booleans  # (windows, labels): whether `present` is a fact and not an assumption
    is_checked: Booleans
    is_noise: Booleans

    def __getitem__(self, rows: Integers) -> "LabelledWindows":
        return LabelledWindows(*(column[rows] for column in vars(self).values()))


class EmbeddingCache:
    """Runs each clip once through a base model. `embedded` has those that need no audio."""

    def __init__(
        self, part: ExtendedPart, embedded: Mapping[ClipKey, Scored] | None = None
    ) -> None:
        self.part = part
        self._embedded = dict(embedded or {})

    def blocks(self) -> list[FeatureBlock]:
        base, joined = self.part.base.space, self.part.joined
        if joined:
            return _blocks(base, 0)[:1] + _blocks(joined.space, base.width, "joined background")
        return _blocks(base, 0)

    def embed(self, clip: Clip) -> Scored:
        """With the scores of the base alone."""
        if clip.key not in self._embedded:
            self._embedded[clip.key] = self._embed(clip_samples(clip), clip.rate_hz)
        return self._embedded[clip.key]

    def scores(self, part: ExtendedPart, clip: Clip) -> Floats:
        """Shaped (windows, classes), for any part that has the same base."""
        _, scores, features = self.embed(clip)
        return part.all_scores(features, scores)[:, part.columns()]

    @cached_property
    def _noises(self) -> list[Scored]:
        rate_hz = self.part.needs.rate_hz
        signals = islice(noise_signals(rate_hz, _NOISE_S * rate_hz, seed=0), _N_NOISES)
        return [self._with_heads(self._embed(samples, rate_hz)) for samples in signals]

    def _embed(self, samples: Floats, rate_hz: int) -> Scored:
        return score_signal(without_heads(self.part), samples, rate_hz=rate_hz)

    def _with_heads(self, scored: Scored) -> Scored:
        return scored._replace(scores=self.part.all_scores(scored.features, scored.scores))

    def windows(self, examples: Sequence[LabelledClip], labels: Sequence[str]) -> LabelledWindows:
        groups = {
            name: at for at, name in enumerate(dict.fromkeys(each.group for each in examples))
        }
        parts = []
        for number, example in enumerate(examples):
            scored = self._with_heads(self.embed(example.clip))
            rows, present = _labelled_windows(scored.spans_s, example, labels)
            known = present | [example.is_complete or label in example.absent for label in labels]
            facts = (number, groups[example.group], example.is_checked, False)
            parts.append(_rows(scored, rows, present[rows], known[rows], *facts))
        for number, scored in enumerate(self._noises):
            nothing = np.zeros((1, len(labels)), np.bool_)
            facts = (len(examples) + number, len(groups) + number, True, True)
            parts.append(_rows(scored, np.array([-1]), nothing, ~nothing, *facts))
        references = self.part.base.reference_embeddings
        if references is not None and not self.part.joined:
            # The base's own audio, as sounds that nobody has checked for the new classes.
            numbers = len(examples) + len(self._noises) + np.arange(len(references))
            scores = np.zeros((len(numbers), self._noises[0].scores.shape[1]), np.float32)
            unknown, no = np.zeros((len(numbers), len(labels)), np.bool_), numbers < 0
            parts.append((references, scores, numbers, numbers, unknown, unknown, no, no))
        return LabelledWindows(*map(np.concatenate, zip(*parts, strict=True)))


def extended(
    part: AnySpecies, *, joined: SpeciesPart | None = None, heads: tuple[Head, ...] | None = None
) -> ExtendedPart:
    """Any part as an extended one. `heads` replaces its heads, and drops their own classes."""
    heads = part.heads if heads is None else heads
    scored = {each.label for each in part.base.classes}.union(*(head.labels for head in heads))
    classes = tuple(each for each in part.classes if each.label in scored) or part.base.classes
    return ExtendedPart(classes=classes, base=part.base, heads=heads, joined=part.joined or joined)


def _blocks(space: Space, start: int, background: Kind = "background") -> list[FeatureBlock]:
    stop = start + space.width
    if not space.is_prepared:
        return [FeatureBlock(slice(start, stop), "raw")]
    middle = stop - space.background_width
    blocks = [
        FeatureBlock(slice(start, middle), "prepared"),
        FeatureBlock(slice(middle, stop), background),
    ]
    return blocks[: 1 + bool(space.background_width)]


def _labelled_windows(
    spans_s: Sequence[tuple[float, float]], example: LabelledClip, labels: Sequence[str]
) -> tuple[Integers, Booleans]:
    """The windows worth learning from, and the labels that sound in each window."""
    clip, (starts_s, ends_s) = example.clip, np.array(spans_s).T
    present = np.zeros((len(spans_s), len(labels)), np.bool_)
    for column, label in enumerate(labels):
        if label in clip.labels:
            events = [each for each in clip.events if each.label == label]
            overlaps = [(starts_s < each.end_s) & (each.start_s < ends_s) for each in events]
            present[:, column] = np.any(overlaps, axis=0) if events else True
    # A window that is still growing at the start of a clip lies within a later one.
    is_grown = np.append(starts_s[1:] != starts_s[:-1], True)
    return np.flatnonzero(is_grown), present


def _rows(
    scored: Scored, rows: Integers, present: Booleans, known: Booleans, *facts: int
) -> tuple[np.ndarray, ...]:
    clip, group, is_checked, is_noise = (np.full(len(rows), fact) for fact in facts)
    features, scores = scored.features[rows], scored.scores[rows]
    return features, scores, clip, group, present, known, is_checked, is_noise
