"""From tracks to the cluster part of a model, and to the cluster of everything heard in them."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from harken.arrays import Doubles, Floats, Integers
from harken.clusters.calls import CallSettings
from harken.clusters.cutter import project
from harken.clusters.part import ClusterPart, UnitSpace
from harken.clusters.segmenter import SegmenterSettings
from harken.errors import HarkenError
from harken.features import FrontEndSettings, speech_features
from harken_offline.discovery.export import export_mixture
from harken_offline.discovery.fitting import Fit, FitSettings, fit_frames, fit_units
from harken_offline.discovery.observations import (
    Observations,
    frame_observations,
    unit_observations,
)
from harken_offline.discovery.sample import RowSample
from harken_offline.discovery.scale import (
    call_front_end,
    call_settings,
    front_end_for,
    segmenter_for,
)
from harken_offline.discovery.scale_search import find_scale
from harken_offline.discovery.space import fit_projection
from harken_offline.discovery.tracks import Track, tracks_rate_hz
from harken_offline.progress import progress

log = logging.getLogger(__name__)

MIN_OBSERVATIONS = 3
MAX_FITTED_UNITS = 10_000
MAX_FITTED_FRAMES = 200_000
_SAMPLED_RUN_UNITS = 16  # drawn together, so that a unit keeps its neighbours
_Observe = Callable[[Track], Iterator[Observations]]


@dataclass(frozen=True, slots=True)
class Labelled:
    """The units of one track, or its runs of frames, in order of time."""

    track: Track
    boxes: Doubles  # (n, 5): start_s, end_s, low_hz, high_hz, and peak_hz or NaN
    clusters: Integers
    distances: Doubles  # from the centre of its variant; the smallest are the most typical


@dataclass(frozen=True, slots=True)
class Discovery:
    part: ClusterPart
    fit: Fit
    observe: Callable[[], Iterator[tuple[Track, Iterator[Observations]]]]

    def labelled(self) -> list[Labelled]:
        """Everything heard, each in the most probable of the model's clusters."""
        results = []
        for track, blocks in self.observe():
            pieces = [self._label(block) for block in blocks]
            pieces = pieces or [(np.empty((0, 5)), np.empty(0, np.int64), np.empty(0))]
            columns = [np.concatenate(column) for column in zip(*pieces, strict=True)]
            results.append(Labelled(track, *(columns if self.part.units else _runs(*columns))))
        return results

    def _label(self, block: Observations) -> tuple[Doubles, Integers, Doubles]:
        vectors = project(block.rows, self.part.units) if self.part.units else block.rows
        rows, mixture = self.fit.components_of(vectors), self.part.mixture
        distances = np.linalg.norm(vectors - mixture.by_component().clusters.mean[rows], axis=1)
        return block.boxes, mixture.component_numbers[rows], distances


def discover_units(
    tracks: Sequence[Track], settings: FitSettings, *, front_end: FrontEndSettings | None = None
) -> Discovery:
    """Cluster sound units. Without a `front_end`, one is made to suit the audio."""
    scale = find_scale(tracks, front_end=front_end)
    cutting: SegmenterSettings | CallSettings
    if front_end is None and scale.is_echolocation:
        front_end = call_front_end(source_rate_hz=tracks_rate_hz(tracks))
        cutting, sought = call_settings(front_end), "echolocation calls"
    else:
        front_end = front_end or front_end_for(scale, source_rate_hz=tracks_rate_hz(tracks))
        cutting = segmenter_for(scale.unit_s, front_end)
        sought = f"units of about {scale.unit_s:.2g} s"
    log.info("listening from %.0f to %.0f Hz for %s", front_end.low_hz, front_end.high_hz, sought)
    observe = partial(unit_observations, front_end=front_end, cutting=cutting)
    sample = RowSample(MAX_FITTED_UNITS, seed=settings.seed, run_rows=_SAMPLED_RUN_UNITS)
    observed = _ObservedAudio(tracks, observe, sample, noun="sound units")
    projection, offset = fit_projection(observed.rows, n_bands=front_end.n_bands)
    if isinstance(cutting, CallSettings):
        space = UnitSpace(segmenter=None, calls=cutting, projection=projection, offset=offset)
    else:
        space = UnitSpace(segmenter=cutting, projection=projection, offset=offset)
    vectors = project(observed.rows, space)
    return observed.discovery(
        front_end, space, fit_units(vectors, observed.follows, settings), vectors
    )


def discover_frames(
    tracks: Sequence[Track], settings: FitSettings, *, front_end: FrontEndSettings | None = None
) -> Discovery:
    """Cluster MFCC frames: those of `front_end` if it has any, else 13 every 10 ms."""
    if front_end is None or not front_end.n_mfcc:
        front_end = speech_features(tracks_rate_hz(tracks))
    observe = partial(frame_observations, front_end=front_end)
    observed = _ObservedAudio(
        tracks, observe, RowSample(MAX_FITTED_FRAMES, seed=settings.seed), noun="frames"
    )
    return observed.discovery(front_end, None, fit_frames(observed.rows, settings), observed.rows)


class _ObservedAudio:
    """Observes all the audio once. If that gives too much to keep, labelling reads it again."""

    def __init__(
        self, tracks: Sequence[Track], observe: _Observe, sample: RowSample, *, noun: str
    ) -> None:
        self._tracks, self._observe = tracks, observe
        self._kept: list[list[Observations]] = [[] for _ in tracks]
        for index, track in enumerate(progress(tracks, "listening", unit="track")):
            sample.start_sequence()
            for block in observe(track):
                sample.add(block.rows)
                if sample.n_seen > sample.limit:
                    self._kept = []
                else:
                    self._kept[index].append(block)
        if sample.n_seen < MIN_OBSERVATIONS:
            raise HarkenError(
                f"found {sample.n_seen} {noun} in the audio; clusters need at least "
                f"{MIN_OBSERVATIONS}, and are worth having from a few hundred"
            )
        self.rows, self.follows = sample.rows(), sample.follows()
        log.info("fitting %d of %d %s", len(self.rows), sample.n_seen, noun)

    def discovery(
        self, front_end: FrontEndSettings, space: UnitSpace | None, fit: Fit, vectors: Floats
    ) -> Discovery:
        graph = export_mixture(fit.mixture, vectors)
        part = ClusterPart(front_end=front_end, units=space, mixture=fit.mixture, graph=graph)
        return Discovery(part, fit, self._again)

    def _again(self) -> Iterator[tuple[Track, Iterator[Observations]]]:
        for index, track in enumerate(progress(self._tracks, "labelling", unit="track")):
            yield track, iter(self._kept[index]) if self._kept else self._observe(track)


def _runs(
    boxes: Doubles, clusters: Integers, distances: Doubles
) -> tuple[Doubles, Integers, Doubles]:
    """Join touching frames of one cluster."""
    if not len(boxes):
        return boxes, clusters, distances
    breaks = (clusters[1:] != clusters[:-1]) | (boxes[1:, 0] != boxes[:-1, 1])
    firsts = np.flatnonzero(np.r_[True, breaks])
    stops = np.r_[firsts[1:], len(boxes)]
    runs = boxes[firsts]
    runs[:, 1] = boxes[stops - 1, 1]
    return runs, clusters[firsts], np.add.reduceat(distances, firsts) / (stops - firsts)
