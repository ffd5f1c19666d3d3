"""Turn a trained network and head into the species part that the daemon runs."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor, nn

from harken.arrays import Integers
from harken.features import Frames, FrontEndSettings
from harken.species import SpeciesPart, WindowPool
from harken_offline.datasets import Clip, clip_frames
from harken_offline.datasets.noises import white_frames
from harken_offline.encoders.field import N_BANDS, pooling_part
from harken_offline.encoders.supervised import (
    END_PADDING_FRAMES,
    N_CHANNELS,
    SPAN_FRAMES,
    SupervisedEncoder,
    SupervisedNetwork,
)
from harken_offline.export import export_module
from harken_offline.recipes.field.classifier import MAX_REFERENCES, EmbeddingLayer
from harken_offline.recipes.field.space import (
    fit_sound_projection,
    fit_spectrum_projection,
    split_pooled,
)
from harken_offline.recipes.supervised.places import PlaceEvidence, fit_place_evidence
from harken_offline.recipes.supervised.taxa import Taxa
from harken_offline.recipes.supervised.training import SpeciesHead

_N_SAMPLED_CLIPS, _WINDOWS_PER_CLIP = 1200, 4
# A class that is half as likely as its species' first has its odds halved this many times.
_KIND_CONTRAST = 3.0


class _SupervisedClassifier(nn.Module):
    """Pooled steps to a probability for each class. A species' likeliest class has its score.

    `places` has a column for every class, so it is given only when every class is `kept`.
    """

    def __init__(
        self, head: SpeciesHead, taxa: Taxa, kept: Integers, places: PlaceEvidence | None = None
    ) -> None:
        super().__init__()
        self.places = places
        self.head, self._kept = head, torch.tensor(kept)
        self._species = torch.tensor(taxa.species[kept])
        siblings = [np.flatnonzero(taxa.species == each) for each in taxa.species[kept]]
        width = max(map(len, siblings))
        self._siblings = torch.tensor(np.array([np.resize(each, width) for each in siblings]))

    def forward(self, pooled: Tensor) -> Tensor:
        steps = pooled.reshape(-1, 2, pooled.shape[1] // 2)
        species, kinds = self.head(steps[:, :, :N_CHANNELS].flatten(1))
        shortfalls = kinds[:, self._kept] - kinds[:, self._siblings].amax(2)
        log_odds = species[:, self._species] + _KIND_CONTRAST * shortfalls
        if self.places:
            log_odds = self.places(pooled, log_odds)
        # onnxruntime's own sigmoid rounds small probabilities too coarsely to keep their order.
        return 1 / (1 + (-log_odds).clamp(max=80).exp())


def build_part(
    network: SupervisedNetwork,
    head: SpeciesHead,
    taxa: Taxa,
    settings: FrontEndSettings,
    *,
    window_hops: int,
    clips: Sequence[Clip],
    frames_of: Callable[[Clip, FrontEndSettings], Frames] = clip_frames,
    with_places: bool = False,
) -> SpeciesPart:
    """A part whose thresholds are still to be set.

    A sample of `clips` gives the space of its embedding. With `with_places`, their labels also
    train a kernel head, which adds evidence at places like theirs.
    """
    sampled = clips[:: -(-len(clips) // _N_SAMPLED_CLIPS)]
    examples = [frames_of(each, settings) for each in (sampled[0], sampled[-1])]
    part = pooling_part(SupervisedEncoder(network), SPAN_FRAMES, settings, window_hops, examples)
    part = replace(part, end_padding_frames=END_PADDING_FRAMES)
    rows = []
    for clip in sampled:
        windows = WindowPool(part).push(frames_of(clip, settings), last=True).features
        rows.append(windows[::-window_hops][:_WINDOWS_PER_CLIP])
    pooled = np.concatenate(rows)
    features, spectra = split_pooled(torch.from_numpy(pooled))
    sound = fit_sound_projection(features, n_top_channels=N_CHANNELS)
    embedder = EmbeddingLayer(sound=sound, spectrum=fit_spectrum_projection(spectra))
    checks = [pooled[:: len(pooled) // 20 + 1], pooled[:1]]
    graph = export_module(embedder, checks, name="embedder")
    places = fit_place_evidence(part, clips, taxa, sound) if with_places else None
    classifier = _SupervisedClassifier(head, taxa, np.arange(len(taxa.classes)), places)
    return replace(
        part,
        classes=taxa.classes,
        classifier=export_module(classifier, checks, name="classifier", tolerance=0.01),
        embedder=graph,
        background_width=N_BANDS,
        references=graph(pooled[:: -(-len(pooled) // MAX_REFERENCES)].copy()),
    )


def only_classes(part: SpeciesPart, head: SpeciesHead, taxa: Taxa, kept: Integers) -> SpeciesPart:
    """A part from `build_part`, with just these of its classes."""
    pooled = WindowPool(part).push(white_frames(part.front_end), last=True).features
    graph = export_module(
        _SupervisedClassifier(head, taxa, kept), [pooled, pooled[:1]], name="classifier"
    )
    return replace(part, classes=tuple(part.classes[at] for at in kept), classifier=graph)
