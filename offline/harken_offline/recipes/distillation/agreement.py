"""How far a student agrees with its teacher on held-out audio, and the thresholds that suit it."""

from dataclasses import dataclass

import numpy as np

from harken.arrays import Booleans, Doubles, Integers
from harken.species import SoundClass, SpeciesPart
from harken.species.stage import score_signal
from harken_offline.datasets.noises import noise_peaks
from harken_offline.evaluation.metrics import average_precisions
from harken_offline.heads.thresholds import choose_thresholds
from harken_offline.progress import progress
from harken_offline.recipes.distillation.choice import StudentTargets
from harken_offline.recipes.distillation.scoring import FAINT, ScoredAudio

# A class with this many held-out detections is left out if its average precision is under this.
_ENOUGH_DETECTIONS, _LEAST_PRECISION = 4, 0.2


@dataclass(frozen=True)
class Agreement:
    """A value for each class. Detections are windows, as the teacher and people labelled them."""

    classes: tuple[SoundClass, ...]
    n_trained: Integers
    n_held_out: Integers
    average_precisions: Doubles  # NaN for a class with no held-out detection
    thresholds: Doubles

    @classmethod
    def measure(
        cls,
        student: SpeciesPart,
        audio: ScoredAudio,
        targets: StudentTargets,
        is_held_out: Booleans,
    ) -> "Agreement":
        scores = np.array(
            [
                score_signal(student, audio.samples(row), rate_hz=audio.rate_hz).scores.max(axis=0)
                for row in progress(np.flatnonzero(is_held_out).tolist(), "checking", unit="window")
            ],
            np.float64,
        )
        detected = targets.detected
        wanted = detected[is_held_out]
        # A faint score of the teacher's is neither a detection nor its denial.
        is_faint = (targets.scores >= FAINT) & ~targets.absent
        thresholds = choose_thresholds(
            scores * (wanted | ~is_faint[is_held_out]),
            wanted,
            is_empty=(is_faint | detected)[is_held_out].sum(axis=1) == 0,
            noise_scores=noise_peaks(student),
        )
        precisions = average_precisions(wanted, scores)
        return cls(
            targets.classes, detected[~is_held_out].sum(0), wanted.sum(0), precisions, thresholds
        )

    @property
    def is_learnt(self) -> Booleans:
        is_poor = (self.n_held_out >= _ENOUGH_DETECTIONS) & (
            self.average_precisions < _LEAST_PRECISION
        )
        return ~is_poor & (self.n_trained > 0)

    def table(self) -> str:
        names = [each.common_name or each.label for each in self.classes]
        width = max(map(len, [*names, "class"]))
        lines = [f"{'class':<{width}}  trained on  held out  average precision"]
        for at in np.argsort(-self.n_trained - self.n_held_out, kind="stable"):
            precision = f"{self.average_precisions[at]:.2f}" if self.n_held_out[at] else "unknown"
            lines.append(
                f"{names[at]:<{width}}  {self.n_trained[at]:>10}  {self.n_held_out[at]:>8}  "
                f"{precision:>17}{'' if self.is_learnt[at] else '  left out'}"
            )
        if (is_known := self.is_learnt & (self.n_held_out > 0)).any():
            mean = self.average_precisions[is_known].mean()
            lines.append(f"mean average precision {mean:.2f}, over {is_known.sum()} classes kept")
        return "\n".join(lines)
