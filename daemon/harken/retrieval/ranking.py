"""Rank candidates by the examples and by a person's answers, and choose which to ask about."""

from collections.abc import Iterator, Mapping

import numpy as np

from harken.arrays import Booleans, Doubles, Floats, Integers
from harken.retrieval.query import Candidates, SearchQuery
from harken.retrieval.regression import ExponentialKernel, Regression, distinct_windows, smoothed

MAX_ANSWERS = 500
_PATCH_DECAY, _EMBEDDING_DECAY = 1.5, 2.5
_RIDGE = 0.7
# Below this `claim` a match is mostly noise, and its window's embedding counts less for it.
_FULL_CLAIM = 0.4
_EMBEDDING_WEIGHTS = (0.03, 0.75)  # the least and the most, before any answer
# A sound that has near copies is stereotyped, and its patch tells more than any embedding.
# The embedding's weight falls to the least as the best copies' correlation rises between these.
_STEREOTYPED = (0.8, 0.92)
_N_COPIES = 10
# Answers move that weight. This is the standard deviation of its prior, in log odds.
_WEIGHT_PRIOR_SD = 1.5
_DEVIATIONS = np.linspace(-2.5, 2.5, 11)
_CUTOFFS = np.linspace(0, 5, 11)  # standard scores at which a yes may be as likely as a no
# Query expansion: the best unanswered hits count as weak examples, which averages noise away.
# An embedding's best hits too often come from one site, so it is done only if its weight is low.
_N_EXPANDING, _EXPANSION_RIDGE, _EXPANDS_BELOW_WEIGHT = 20, 4.0, 0.35
_CANDIDATES_PER_EXPANDING = 50  # among few candidates, the best are too often wrong
# Animals repeat themselves, so hits this near each other are a bout, and are mostly one caller's.
_BOUT_S = 30.0
_BOUT_WEIGHT = 0.85  # of the box's share of a score, what depends on the best other hit in its bout
_REFUSED_BOUT = 0.5  # what is left of a score in a bout that has a no and no yes
_ANSWERED_BOUT = 0.25  # what is left of the worth of a question in a bout that has an answer

Answers = Mapping[int, bool]  # by candidate: whether it is the sound


class Ranker:
    """Scores candidates. In its kernels the first rows are the examples, and candidates follow."""

    def __init__(self, query: SearchQuery, candidates: Candidates) -> None:
        self.query, self.candidates = query, candidates
        self._n_examples = len(query.patches)
        self._bouts = _Bouts(candidates)
        self._kernels = [
            ExponentialKernel(np.concatenate([query.patches, candidates.patch]), _PATCH_DECAY)
        ]
        self._prior_weight = 0.0
        if query.embedder and len(candidates.claim):
            embeddings = np.concatenate([query.embeddings, candidates.embedding])
            windows, window_of = distinct_windows(embeddings, query.embedder.space)
            gains = np.pad(
                (candidates.claim / _FULL_CLAIM).clip(max=1),
                (self._n_examples, 0),
                constant_values=1,
            )
            self._kernels.append(
                ExponentialKernel(smoothed(windows)[window_of], _EMBEDDING_DECAY, gains)
            )
            least, most = _EMBEDDING_WEIGHTS
            self._prior_weight = max(least, most * query.trust * self._variability())

    def scores(self, answers: Answers) -> Floats:
        """At most 1 for each candidate: 1 for a yes, and minus infinity for a no."""
        answered = np.array(list(answers), np.int64)
        is_yes = np.array(list(answers.values()), np.bool_)
        rows = np.append(np.arange(self._n_examples), self._n_examples + answered)
        targets: Doubles = np.append(np.ones(self._n_examples), is_yes.astype(float))
        ridges = np.full(len(rows), _RIDGE)
        regressions = [each.regress(rows, targets, ridges) for each in self._kernels]
        weight = self._embedding_weight(regressions, is_yes)
        scores = _mixed(regressions, weight)
        # The final scale: how the best candidate compares with the examples, before expansion.
        level = scores[self._n_examples :].max(initial=0)
        n_best = min(_N_EXPANDING, len(scores) // _CANDIDATES_PER_EXPANDING)
        if n_best and self._prior_weight < _EXPANDS_BELOW_WEIGHT:
            best = np.setdiff1d(np.argsort(-scores)[: n_best + len(rows)], rows, True)[:n_best]
            rows, targets = np.append(rows, best), np.append(targets, np.ones(len(best)))
            ridges = np.append(ridges, np.full(len(best), _EXPANSION_RIDGE))
            expanded = [each.regress(rows, targets, ridges) for each in self._kernels]
            scores = _mixed(expanded, weight)
        scores = scores[self._n_examples :]
        scores /= max(scores.max(initial=0), 1e-3)

        is_refused = self._bouts.around(answered[~is_yes]) & ~self._bouts.around(answered[is_yes])
        scores[is_refused & (scores > 0)] *= _REFUSED_BOUT
        scores[answered] = is_yes
        support = self._bouts.best_other(scores.clip(min=0))
        scores *= 1 - _BOUT_WEIGHT * (1 - weight) * (1 - support) * (scores > 0)
        scores *= max(level, 1e-3) / max(scores.max(initial=0), 1e-3)
        scores[answered] = np.where(is_yes, 1, -np.inf)
        return scores

    def best(self, answers: Answers) -> Iterator[tuple[int, float]]:
        """Rows and scores, best first, without those refused. One sound gives one row."""
        scores = self.scores(answers)
        return self._distinct(scores, scores, answers)

    def questions(self, answers: Answers) -> Iterator[tuple[int, float]]:
        """Unanswered rows and their scores, in the order in which answers would teach most.

        A repeat of an answered call teaches little, so bouts without an answer mostly come first.
        """
        scores, answered = self.scores(answers), np.array(list(answers), np.int64)
        worth = np.where(self._bouts.around(answered), _ANSWERED_BOUT * scores.clip(min=0), scores)
        worth[answered] = np.inf
        return (each for each in self._distinct(worth, scores, answers) if each[0] not in answers)

    def _distinct(
        self, order_by: Floats, scores: Floats, answers: Answers
    ) -> Iterator[tuple[int, float]]:
        candidates, duration_s = self.candidates, self.query.pattern.duration_s
        taken: dict[tuple[int, int], float] = {}
        refused = [row for row, answer in answers.items() if not answer]
        for row in refused + np.argsort(-order_by, stable=True).tolist():
            source, position = int(candidates.source[row]), candidates.centre_s[row] / duration_s
            near = (taken.get((source, int(position) + step), np.inf) for step in (-1, 0, 1))
            if all(abs(other - position) >= 0.999 for other in near):
                taken[source, int(position)] = position
                if answers.get(row, True):
                    yield row, round(max(0.0, float(scores[row])), 4)

    def _variability(self) -> float:
        correlations = self.query.correlations(self.candidates)
        copies = np.sort(correlations)[-_N_COPIES - self._n_examples : -self._n_examples]
        return float(np.interp(copies.mean(), _STEREOTYPED, (1, 0))) if len(copies) else 1.0

    def _embedding_weight(self, regressions: list[Regression], is_yes: Booleans) -> float:
        """The prior weight, moved towards those that would best have foretold each answer."""
        if len(regressions) < 2 or not len(is_yes):
            return self._prior_weight
        box, embedding = (
            each.held_out[self._n_examples :] - each.predictions.mean() for each in regressions
        )
        prior_odds = self._prior_weight / (1 - self._prior_weight)
        odds = prior_odds * np.exp(_WEIGHT_PRIOR_SD * _DEVIATIONS)[:, None]
        agreement = np.cov([each.predictions for each in regressions])[0, 1].clip(0, 1)
        standard = (box + odds * embedding) / np.sqrt(1 + odds**2 + 2 * agreement * odds)
        margins = np.where(is_yes, 1, -1) * (standard - _CUTOFFS[:, None, None])
        log_posterior: Doubles = -np.logaddexp(0, -margins).sum(axis=2) - _DEVIATIONS**2 / 2
        posterior = np.exp(log_posterior - log_posterior.max()).sum(axis=0)
        learnt = prior_odds * np.exp(_WEIGHT_PRIOR_SD * np.average(_DEVIATIONS, weights=posterior))
        return float(learnt / (1 + learnt))


def _mixed(regressions: list[Regression], embedding_weight: float) -> Floats:
    """Scaled so that the best, which is mostly an example, has 1."""
    box, embedding = regressions[0].predictions, regressions[-1].predictions
    scores = box + np.float32(embedding_weight) * (embedding - box)
    return scores / max(scores.max(), np.float32(1e-9))


class _Bouts:
    """For each candidate, the others within `_BOUT_S` of it on its channel."""

    def __init__(self, candidates: Candidates) -> None:
        self._order = order = np.lexsort(
            (candidates.centre_s, candidates.channel, candidates.source)
        )
        is_new = np.diff(candidates.source[order]) | np.diff(candidates.channel[order])
        steps_s = np.where(is_new, 2 * _BOUT_S, np.diff(candidates.centre_s[order]))
        times_s = np.append(0, steps_s.cumsum())[: len(order)]
        self._firsts = np.searchsorted(times_s, times_s - _BOUT_S)
        self._stops = np.searchsorted(times_s, times_s + _BOUT_S)

    def best_other(self, scores: Floats) -> Floats:
        """The best score of another candidate in each one's bout, or 0. None may be negative."""
        order, best = self._order, np.zeros_like(scores)
        indices, padded = np.arange(len(order)), np.append(scores[order], np.float32(0))
        sides = ((self._firsts, indices), (indices + 1, self._stops))
        for first, stop in sides if len(order) else ():
            most = np.maximum.reduceat(padded, np.column_stack([first, stop]).ravel())[::2]
            best[order] = np.maximum(best[order], most * (first < stop))
        return best

    def around(self, rows: Integers) -> Booleans:
        """Whether each candidate shares a bout with another that is among these."""
        marks = np.zeros(len(self._order), np.float32)
        marks[rows] = 1
        return self.best_other(marks) > 0
