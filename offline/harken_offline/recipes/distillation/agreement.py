"""How far a student agrees with its teacher on held-out audio, and the thresholds that suit it."""

from dataclasses import dataclass

import numpy as np

from harken.arrays import Booleans, Doubles, Floats, Integers
from harken.species import SoundClass, SpeciesPart
from harken.species.stage import score_signal
from harken.store.labels import LabelNames
from harken_offline.datasets.noises import noise_peaks
from harken_offline.evaluation.metrics import average_precisions
from harken_offline.heads.thresholds import choose_thresholds
from harken_offline.progress import progress
from harken_offline.recipes.distillation.choice import StudentTargets
from harken_offline.recipes.distillation.scoring import FAINT, ScoredAudio

# A class with this many held-out detections is left out if its average precision is under this.
_ENOUGH_DETECTIONS, _LEAST_PRECISION = 4, 0.2
# Where the teacher gives a class this much, a student that detects it is often right.
_LEAST_SUPPORT = 0.03


def student_thresholds(
    scores: Doubles, detected: Booleans, teacher_scores: Floats, noise_scores: Doubles
) -> Doubles:
    """All but `noise_scores` are shaped (held-out windows, classes).

    A teacher's score that gives support but no detection counts neither for nor against a student.
    """
    return choose_thresholds(
        scores * (detected | (teacher_scores < _LEAST_SUPPORT)),
        detected,
        is_empty=(detected | (teacher_scores >= FAINT)).sum(axis=1) == 0,
        noise_scores=noise_scores,
    )


def class_title(named: SoundClass) -> str:
    """It tells a species' song from its call."""
    return LabelNames(named.label, None, named.common_name).title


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
        teacher_scores = (targets.scores * ~targets.absent)[is_held_out]
        thresholds = student_thresholds(scores, wanted, teacher_scores, noise_peaks(student))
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
        names = list(map(class_title, self.classes))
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
