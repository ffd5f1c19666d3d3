"""Replace a species part's LiteRT graphs with ONNX graphs that are checked to give the same."""

import itertools
import logging
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from msgspec.structs import replace
from onnx.shape_inference import InferenceError

from harken.arrays import Floats
from harken.model.importing.probes import probe_windows
from harken.model.importing.tflite.operators import Translation
from harken.model.importing.tflite.source import SourceGraph, UnrecognisedError
from harken.model.importing.tflite.spectrogram import write_spectrograms
from harken.model.importing.tflite.writer import GraphWriter
from harken.runtime.lite_graph import LiteGraph
from harken.runtime.network import running
from harken.species.range import RangeModel
from harken.species.waveform import WaveformPart

MAX_SCORE_GAP = 0.001
# A sigmoid's slope is at most 1/4, so this keeps to MAX_SCORE_GAP however high a score is.
_MAX_LOGIT_GAP = 4 * MAX_SCORE_GAP
_MAX_EMBEDDING_GAP = 0.002  # as a share of its largest value

log = logging.getLogger(__name__)


def with_embedding_output(network: LiteGraph) -> LiteGraph:
    """Make the input of its first dense layer after the convolutions a second output."""
    source = SourceGraph(network)
    tail = itertools.takewhile(lambda each: each.kind != "CONV_2D", reversed(source.operators))
    dense = [each for each in tail if each.kind == "FULLY_CONNECTED"]
    if not dense:
        return network
    has_convolutions = any(each.kind == "CONV_2D" for each in source.operators)
    return source.with_outputs([source.outputs[0], dense[-1 if has_convolutions else 0].inputs[0]])


def translated(part: WaveformPart, recorded: Floats | None = None) -> WaveformPart:
    """A graph that is not recognised stays as it is. `recorded` are more windows to check on.

    Raises `ValueError` if a translation gives other values than its source.
    """
    if (ranges := part.ranges()) and isinstance(ranges.network, LiteGraph):
        try:
            part = replace(part, range_model=None, occurrence=_range_model(ranges, ranges.network))
        except UnrecognisedError as error:
            log.warning("the range model has %s, so it will need LiteRT", error)
    if part.litert:
        try:
            fast = _network(part, part.litert)
        except UnrecognisedError as error:
            log.warning("the network has %s, so it will run in LiteRT, at its own speed", error)
            return part
        probes = probe_windows(part.window_samples, part.rate_hz)
        _compare(part, fast, probes if recorded is None else np.vstack([probes, recorded]))
        return fast
    return part


@contextmanager
def _recognising() -> Iterator[None]:
    """Familiar operators in an unfamiliar arrangement fail in many ways, with one meaning."""
    try:
        yield
    except (LookupError, StopIteration, ValueError, InferenceError) as error:
        raise UnrecognisedError("layers in an unknown arrangement") from error


@_recognising()
def _network(part: WaveformPart, network: LiteGraph) -> WaveformPart:
    source, writer = SourceGraph(network), GraphWriter(part.window_samples)
    translation = Translation(source, writer, write_spectrograms(source, writer))
    graph = writer.finish(*map(translation.name_of, source.outputs))
    return replace(part, litert=None, onnx=graph, takes_batches=True)


def _compare(original: WaveformPart, fast: WaveformPart, windows: Floats) -> None:
    with running("its translation to ONNX does not run"):
        scores, embeddings = fast.outputs(windows)
    true_scores, true_embeddings = original.outputs(windows)
    limit = MAX_SCORE_GAP if original.activation == "none" else _MAX_LOGIT_GAP
    _require_close(scores, true_scores, limit)
    _require_close(embeddings, true_embeddings, _MAX_EMBEDDING_GAP * np.abs(true_embeddings).max())


def _range_model(ranges: RangeModel, network: LiteGraph) -> RangeModel:
    source, writer = SourceGraph(network), GraphWriter(3)
    with _recognising():
        translation = Translation(source, writer, {source.input: writer.INPUT})
        graph = writer.finish(translation.name_of(source.outputs[0]))
    rows = np.array(list(itertools.product((-34, 5, 52), (-75, 10, 140), (-1, 1, 24))), np.float32)
    with running("the range model's translation to ONNX does not run"):
        occurrence = graph.run_once(rows)[0]
    _require_close(occurrence, network.run_rows(rows)[0], MAX_SCORE_GAP)
    return replace(ranges, network=graph)


def _require_close(values: Floats, expected: Floats, limit: float) -> None:
    if not (gap := np.abs(values - expected).max()) <= limit:
        raise ValueError(
            f"its translation to ONNX is out by {gap:.2g}, where {limit:.2g} is allowed; "
            "import it with --no-translation to run it in LiteRT"
        )
