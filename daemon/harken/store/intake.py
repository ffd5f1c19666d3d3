"""Turn the findings of one pass over a recording into entries for the store.

This is also how every analysis resumes. A file that was interrupted, has grown or gets other
settings is analysed from its start. A finding that the store holds already is kept, and is neither
published nor clustered again. A stored event that the new pass does not find is removed.
"""

import hashlib
import json
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from functools import cache
from typing import Self

from harken.audio.fingerprint import Fingerprint
from harken.audio.signal_meter import Span, joined_spans, no_signal_problem
from harken.messages import Detection, Level
from harken.model.file import Model, fingerprint
from harken.pipeline.analysis import Finding, UnclusteredUnit, model_needs, score_floor
from harken.pipeline.clusterer import mixture_id
from harken.pipeline.selection import Place, Selection
from harken.pipeline.sketches import SketchSpace
from harken.species.range import pack_expected
from harken.store.claims import Claim
from harken.store.entries import (
    Analysis,
    AnalysisSettings,
    Batch,
    Begun,
    Finished,
    LevelMeasured,
    Outdated,
    ReportedClass,
)
from harken.store.known import EarlierEvent
from harken.store.ledger import SettingsAt
from harken.window_scores import WindowScores


def settings_of(model: Model, selection: Selection) -> AnalysisSettings:
    chosen, model_id = selection.chosen_classes(model), fingerprint(model)
    options = repr(replace(selection, top=0))  # rankings are not stored
    # `classes` has the common names, and each class's own threshold.
    given = {each.name: getattr(selection, each.name) for each in fields(selection)}
    given |= {"top": None, "common_names": None, "thresholds": None, "levels": None}
    expected = chosen.expected
    return AnalysisSettings(
        key=hashlib.sha256(f"{model_id} {options}".encode()).hexdigest()[:16],
        model=model.name,
        model_id=model_id,
        mixture=mixture_id(model),
        band_hz=model_needs(model).band_hz,
        score_floor=score_floor(chosen.classes),
        classes=[
            ReportedClass(*names, each.threshold)
            for names, each in zip(chosen.names, chosen.classes, strict=True)
        ],
        left_out=_left_out(model, selection),
        options=json.dumps({name: value for name, value in given.items() if value}),
        expected=None if expected is None else pack_expected(expected, week=selection.week),
        space=SketchSpace.of(model.species).as_json() if model.species else None,
    )


def _left_out(model: Model, selection: Selection) -> list[tuple[str, str | None, str | None]]:
    if not (selection.species or selection.exclude):
        return []
    reported = set(selection.chosen_classes(model).names)
    every = replace(selection, species=(), exclude=(), place=None).chosen_classes(model)
    return [names for names in every.names if names not in reported]


def settings_by_place(model: Model, selection: Selection) -> SettingsAt:
    """The settings for a site at any position. Sites that they would not differ for share them."""
    everywhere = settings_of(model, selection)

    @cache
    def settings_at(place: Place | None) -> AnalysisSettings:
        local = selection.at(place, model)
        return everywhere if local is selection else settings_of(model, local)

    return settings_at


class Intake:
    """Follows one analysis: `take` its findings and `hear` its effort, then `finish`."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self._claim: Claim | None = None
        self._heard_s: list[Span] = []
        self._earlier: dict[tuple[int, str | None], deque[EarlierEvent]] = defaultdict(deque)

    @classmethod
    def of_file(cls, claim: Claim, earlier: Iterable[EarlierEvent], batch: Batch) -> Self:
        intake = cls(claim.analysis)
        intake._claim = claim
        for event in earlier:
            intake._earlier[event.channel, event.label].append(event)
        batch.entries += [Begun(claim.analysis), claim.seen._replace(n_filled=None)]
        return intake

    def take(
        self, findings: Sequence[Finding], start_time: float | None, batch: Batch
    ) -> list[Finding]:
        """Put window scores and levels in the batch, and return the findings not stored before."""
        unseen: list[Finding] = []
        outdated: list[int] = []
        for finding in findings:
            if isinstance(finding, WindowScores):
                batch.scores.setdefault((self.analysis, start_time), []).append(finding)
            elif isinstance(finding, Level):
                batch.entries.append(LevelMeasured(self.analysis, finding))
                unseen.append(finding)
            elif not (self._earlier and self._is_repeat(finding, outdated)):
                unseen.append(finding)
        if outdated:
            batch.entries.append(Outdated(self.analysis, outdated))
        return unseen

    def hear(self, spans: Sequence[Span], start_time: float | None, batch: Batch) -> None:
        """Put spans of effort in the batch."""
        for start_s, end_s in spans:
            batch.effort[self.analysis, start_time, start_s] = end_s
        if self._claim:
            self._heard_s[-1:] = joined_spans([*self._heard_s[-1:], *spans])

    def finish(
        self,
        batch: Batch,
        *,
        duration_s: float,
        samples: Fingerprint | None = None,
        read_whole: bool = True,
    ) -> str | None:
        """A file needs the fingerprint of the `samples` that were read. Returns any problem."""
        claim, analysis, problem = self._claim, self.analysis, None
        if claim is None:
            batch.entries.append(Finished(analysis, duration_s))
        elif samples is None or (not read_whole and samples.n_filled < (claim.known.n_filled or 0)):
            # An earlier pass could read more of the file, so what it found there is kept.
            batch.entries.append(Finished(analysis, duration_s, read_whole=False))
        else:
            if left := [event.id for events in self._earlier.values() for event in events]:
                batch.entries.append(Outdated(analysis, left))
            is_dead = read_whole and not self._heard_s
            problem = no_signal_problem(claim.path, analysis.recording.name) if is_dead else None
            batch.entries += [
                Finished(analysis, duration_s, self._heard_s, samples, read_whole, problem),
                *claim.copies,
                claim.seen._replace(n_filled=samples.n_filled),
            ]
        return problem

    def _is_repeat(self, finding: Finding, outdated: list[int]) -> bool:
        """Whether the store has this finding already.

        The findings of one label come in order of time. So a stored event that lies before this one
        and has not been repeated never will be, and its id is added to `outdated`.
        """
        found: tuple[object, ...]
        if isinstance(finding, Detection):
            key: tuple[int, str | None] = (finding.channel, finding.label)
            found = (finding.start_s, finding.end_s, finding.score, finding.peak_start_s)
            found += (finding.common_name,)
        elif isinstance(finding, UnclusteredUnit):
            key = (finding.where["channel"], None)
            found = (finding.where["start_s"], finding.end_s, None, None, None)
        else:
            return False
        earlier = self._earlier.get(key)
        while earlier and earlier[0].start_s < finding.end_s:
            event = earlier.popleft()
            if event[2:-1] == found:
                return True
            outdated.append(event.id)
        return False
