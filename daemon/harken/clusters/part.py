"""The cluster part of a model: how sound becomes vectors, and the mixture found among them."""

import functools
from typing import Any, cast

import msgspec
import numpy as np

from harken.clusters.calls import CallSettings
from harken.clusters.components import NormalInverseWishart, Statistics
from harken.clusters.description import description_size
from harken.clusters.segmenter import SegmenterSettings
from harken.features import FrontEndSettings
from harken.identity import fingerprint
from harken.runtime.graph import Graph


class UnitSpace(msgspec.Struct, frozen=True, kw_only=True):
    """How units are cut, and the affine map from their descriptions to their vectors."""

    segmenter: SegmenterSettings | None
    projection: np.ndarray  # (description, dimensions)
    offset: np.ndarray  # (dimensions,)
    calls: CallSettings | None = None  # for ultrasound, in place of the segmenter

    def __post_init__(self) -> None:
        if (self.segmenter is None) == (self.calls is None):
            raise ValueError("units are cut by a segmenter or as calls")

    @property
    def cutting(self) -> SegmenterSettings | CallSettings:
        return self.calls or cast("SegmenterSettings", self.segmenter)


class Variants(msgspec.Struct, frozen=True, kw_only=True):
    """The Gaussians of a mixture of stereotyped sounds, of which a cluster may have several."""

    components: Statistics
    numbers: np.ndarray  # the cluster of each component


class Mixture(msgspec.Struct, frozen=True, kw_only=True):
    """The clusters that the online CRP starts from, and its prior for those still to come.

    Row `k` of `clusters` is cluster number `k + 1`.
    """

    clusters: Statistics
    prior: NormalInverseWishart
    concentration: float
    # A variance. Differences finer than this neither split a cluster nor keep two apart.
    resolution: float
    variants: Variants | None = None  # without them, each cluster is one Gaussian

    def __post_init__(self) -> None:
        clusters, prior = self.clusters, self.prior
        n_clusters, size = clusters.mean.shape
        shapes = (clusters.count.shape, clusters.scatter.shape, prior.mean.shape, prior.scale.shape)
        if shapes != ((n_clusters,), (n_clusters, size, size), (size,), (size, size)):
            raise ValueError("the arrays of the mixture do not fit together")
        if min(self.concentration, prior.mean_weight, prior.dof - size - 1, *clusters.count) <= 0:
            raise ValueError("the weights of the mixture must be positive")
        if not np.isfinite(prior.posterior(clusters).predictive().log_peak).all():
            raise ValueError("the mixture is not finite")
        if self.variants:
            numbers, components = self.component_numbers, self.by_component().clusters
            if (
                numbers.shape != components.count.shape
                or numbers.dtype.kind != "i"
                or set(numbers.tolist()) != set(range(1, n_clusters + 1))
            ):
                raise ValueError("the variants do not fit the clusters")

    def by_component(self) -> "Mixture":
        """The mixture in which each Gaussian is a cluster of its own."""
        if self.variants is None:
            return self
        return msgspec.structs.replace(self, clusters=self.variants.components, variants=None)

    @property
    def component_numbers(self) -> np.ndarray:
        """The cluster that each Gaussian belongs to."""
        if self.variants is None:
            return np.arange(1, len(self.clusters.count) + 1)
        return self.variants.numbers

    @property
    def n_dimensions(self) -> int:
        return len(self.prior.mean)


class ClusterPart(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    """A mixture of sound units or, when `units` is None, of MFCC frames.

    graph: (vectors, dimensions) -> (vectors, clusters + 1), the probabilities that the online CRP
    gives before it has learned anything. The last column is for a new cluster.
    """

    front_end: FrontEndSettings
    units: UnitSpace | None
    mixture: Mixture
    graph: Graph

    def __post_init__(self) -> None:
        size = self.mixture.n_dimensions
        if self.units is None:
            fits = self.front_end.n_mfcc == size
        else:
            shapes = (self.units.projection.shape, self.units.offset.shape)
            fits = shapes == ((description_size(self.front_end.n_bands), size), (size,))
            if calls := self.units.calls:
                fits &= len(calls.edge_db) == len(calls.peak_db) == self.front_end.n_bands
        if not fits:
            raise ValueError("the mixture does not fit the front end")

    @functools.cached_property
    def id(self) -> str:
        """Cluster numbers mean the same wherever this is the same.

        The model file stores it. It is not a field, so a changed copy gets an id of its own.
        """
        return fingerprint(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return (*super().__reduce__(), {"id": self.id})

    @property
    def lead_in_s(self) -> float:
        """A cutter that starts on a hop this long before a unit ends cuts it like any other."""
        floor_frames = self.front_end.floor_hops * self.front_end.hop_frames
        unit_frames = 0
        if self.units and self.units.calls:
            unit_frames = self.front_end.hop_frames + self.units.calls.margin_frames
        elif self.units and self.units.segmenter:
            unit_frames = self.units.segmenter.memory_frames
        return self.front_end.frames_to_seconds(floor_frames + unit_frames)
