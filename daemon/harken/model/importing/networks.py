"""Work out how a network that takes a waveform is to be run."""

import logging
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from harken.model.importing.probes import probe_windows
from harken.runtime.graph import Graph
from harken.runtime.lite_graph import LiteGraph
from harken.runtime.network import Network, running
from harken.species import SoundClass
from harken.species.waveform import Activation, WaveformPart

NO_EMBEDDING = "none"
V2_RATE_HZ, _V2_HIGH_HZ = 48_000, 15_000
_V3_RATE_HZ = 32_000
_BIRDNET_WINDOW_S = 3
_RANGE_MODEL_INPUTS = 3

log = logging.getLogger(__name__)


class NetworkOptions(NamedTuple):
    """What the user says of a network. What is None is worked out, where it can be."""

    rate_hz: int | None = None
    window_s: float | None = None
    hop_s: float | None = None
    activation: Activation | None = None
    scores: str | None = None
    embedding: str | None = None


class _Port(NamedTuple):
    name: str
    shape: list[int | None]  # None where the size is not fixed


def birdnet_part(
    network: Network, classes: tuple[SoundClass, ...], given: NetworkOptions
) -> WaveformPart:
    """BirdNET V2.4 or V3.0, or a custom classifier on one. The input's length tells the version."""
    length = _ports(network)[0].shape[-1]
    rate_hz = given.rate_hz or (length // _BIRDNET_WINDOW_S if length else _V3_RATE_HZ)
    if not given.rate_hz and rate_hz not in (V2_RATE_HZ, _V3_RATE_HZ):
        raise ValueError(f"it takes {length} samples, as no known BirdNET does, so give --rate")
    if isinstance(network, LiteGraph) and len(_ports(network)) == 2:
        from harken.model.importing.tflite.translation import with_embedding_output

        network = with_embedding_output(network)
    window_s = given.window_s or (None if length else _BIRDNET_WINDOW_S)
    part = waveform_part(network, classes, given._replace(rate_hz=rate_hz, window_s=window_s))
    return replace(part, high_hz=_V2_HIGH_HZ) if rate_hz == V2_RATE_HZ else part


def waveform_part(
    network: Network, classes: tuple[SoundClass, ...], given: NetworkOptions
) -> WaveformPart:
    """Wrap any network. Its default activation is a sigmoid, or none if its scores are 0 to 1."""
    (source, *outputs), rate_hz = _ports(network), given.rate_hz
    assert rate_hz
    if not (window_samples := round((given.window_s or 0) * rate_hz) or source.shape[-1]):
        raise ValueError("it takes audio of any length, so give --window")
    scores, embedding = _choose_outputs(outputs, len(classes), given)
    part = WaveformPart(
        classes=classes,
        rate_hz=rate_hz,
        high_hz=rate_hz / 2,
        window_samples=window_samples,
        hop_samples=round(given.hop_s * rate_hz) if given.hop_s else window_samples,
        activation=given.activation or "sigmoid",
        onnx=network if isinstance(network, Graph) else None,
        litert=network if isinstance(network, LiteGraph) else None,
        input_rank=len(source.shape),
        score_output=scores,
        embedding_output=embedding,
    )
    part.check()
    windows = probe_windows(window_samples, rate_hz)
    with running("its network does not run"):
        values = part.outputs(windows)[0]
    if np.nanmin(values) >= 0 and np.nanmax(values) <= 1 + 1e-3:
        if given.activation not in (None, "none"):
            raise ValueError(
                f"its scores are already from 0 to 1, which a {given.activation} would spoil; "
                "give --activation none"
            )
        part = replace(part, activation="none")
    if part.onnx and source.shape[0] is None:
        with suppress(ValueError), running("it takes no batch"):
            batched = replace(part, takes_batches=True)
            # Results must not depend on which windows happen to come together.
            if np.array_equal(batched.outputs(windows)[0], values, equal_nan=True):
                return batched
    return part


def _ports(network: Network) -> list[_Port]:
    """Its input, and then its outputs."""
    with running("it cannot be loaded"):
        if isinstance(network, Graph):
            sides = (network.session.get_inputs(), network.session.get_outputs())
            described = [[(each.name, each.shape) for each in side] for side in sides]
        else:
            assert isinstance(network, LiteGraph)
            sides = (
                network.interpreter.get_input_details(),
                network.interpreter.get_output_details(),
            )
            described = [
                [(each["name"], each["shape_signature"].tolist()) for each in side]
                for side in sides
            ]
    inputs, outputs = described
    if len(inputs) != 1 or not inputs[0][1]:
        raise ValueError("it must take one input, the waveform")
    if inputs[0][1][-1] == _RANGE_MODEL_INPUTS:
        raise ValueError("it does not take audio; if it is the range model, use --range-model")
    return [
        _Port(name, [size if isinstance(size, int) and size > 0 else None for size in shape])
        for name, shape in inputs + outputs
    ]


def _choose_outputs(
    outputs: list[_Port], n_labels: int, given: NetworkOptions
) -> tuple[int, int | None]:
    """The indices of the outputs that hold the scores and the embedding.

    Unless the user has named them, the scores are the output with a value for each label, and the
    embedding is the one that is named so, or else the only other one.
    """
    names, scores, embedding = [each.name for each in outputs], given.scores, given.embedding
    if unknown := {scores, embedding} - {None, NO_EMBEDDING, *names} or {scores} - {None, *names}:
        raise ValueError(f"it has no output {unknown.pop()!r}, only {', '.join(names)}")
    fitting = [each.name for each in outputs if each.shape[-1:] == [n_labels]]
    candidates = [name for name in fitting or names if name != embedding] or names
    if scores is None and len(fitting) > 1 and len(candidates) > 1:
        raise ValueError(f"say with --scores which output to use: {', '.join(fitting)}")
    scores = scores or candidates[0]
    if embedding is None and (others := [each for each in outputs if each.name != scores]):
        named = [each for each in others if each.name.lower() in ("embedding", "embeddings")]
        vectors = [each for each in others if len(each.shape) == 2]
        if only := next((each for each in (named, others, vectors) if len(each) == 1), None):
            embedding = only[0].name
        else:
            choices = ", ".join(each.name for each in others)
            log.warning("it gets no embedding, unless --embedding names one of %s", choices)
    return names.index(scores), names.index(embedding) if embedding in names else None
