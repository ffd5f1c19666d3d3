"""The scale on which the learners see features, and the RBF kernel on that scale."""

from dataclasses import dataclass

import numpy as np
from sklearn.utils.extmath import randomized_svd

from harken.arrays import Doubles, Floats
from harken_offline.export import GraphBuilder

_N_DAMPED = 32
_REFERENCE_COMPONENT = 5


@dataclass(frozen=True)
class FeatureScale:
    """Standardises, then damps the leading principal components to about the size of the sixth.

    Undamped, loudness holds nine tenths of the variance and decides nearly every random test.
    """

    mean: Doubles
    factor: Doubles
    components: Doubles
    damping: Doubles
    gain: float

    @classmethod
    def fit(cls, features: Floats) -> "FeatureScale":
        mean = features.mean(axis=0, dtype=np.float64)
        spread = features.std(axis=0, dtype=np.float64)
        factor = 1 / (spread + 1e-3 * spread.mean() + 1e-12)
        standard = (features - mean) * factor
        _, sizes, components = randomized_svd(standard, _N_DAMPED, random_state=0)
        # Among a few clips, the leading components are the classes themselves.
        reference = sizes[min(_REFERENCE_COMPONENT, len(features) // 40, len(sizes) - 1)] + 1e-12
        damping = 1 - reference / np.hypot(sizes, reference)
        gain = 1 / (float(cls(mean, factor, components, damping, 1.0)(features).std()) + 1e-12)
        return cls(mean, factor, components, damping, gain)

    def __call__(self, features: Floats) -> Floats:
        standard = (features - self.mean) * self.factor
        excess = (standard @ self.components.T * self.damping) @ self.components
        return ((standard - excess) * self.gain).astype(np.float32)

    def add_to(self, builder: GraphBuilder, features: str) -> str:
        # In double precision, so that no rounding sends a window down another branch of a tree.
        op, components = builder.op, builder.constant(self.components)
        standard = op("Mul", op("Sub", builder.cast(features, np.float64), self.mean), self.factor)
        along = op("Mul", op("Gemm", standard, components, transB=1), self.damping)
        damped = op("Sub", standard, op("MatMul", along, components))
        return builder.cast(op("Mul", damped, self.gain), np.float32)


@dataclass(frozen=True)
class Distances:
    """Squared distances to the training clips, as multiples of the mean one between two of them."""

    clips: Floats

    def __call__(self, scaled: Floats) -> Doubles:
        rows, clips = scaled.astype(np.float64), self.clips.astype(np.float64)
        squares = np.square(rows).sum(axis=1)[:, None] + np.square(clips).sum(axis=1)
        return (squares - 2 * rows @ clips.T) * self._unit

    def add_to(self, builder: GraphBuilder, scaled: str) -> str:
        op, rows = builder.op, builder.cast(scaled, np.float64)
        clips = builder.cast(builder.constant(self.clips), np.float64)
        squares = np.square(self.clips, dtype=np.float64).sum(axis=1)
        products = op("Gemm", rows, clips, squares, alpha=-2.0, transB=1)
        return op("Mul", op("Add", products, op("ReduceSumSquare", rows, [1])), self._unit)

    @property
    def _unit(self) -> float:
        return 1 / (2 * self.clips.shape[1])  # scaled features have unit variance on average
