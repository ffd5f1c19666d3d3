"""BirdNET V2.4's two spectrograms as matrix products.

V2.4 keeps only the real part of each frame's FFT before its mel matrix, so the window, the FFT and
the mel matrix are one constant matrix. The signal is cut into rows of one step, so a frame is a few
rows, and no frame is ever copied out. The low spectrogram sees only an eighth of the band, so its
rows are first projected on the few directions that matter, which cuts its product to a third.
"""

from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from harken.arrays import Doubles, Floats
from harken.model.importing.tflite.source import Operator, SourceGraph, UnrecognisedError
from harken.model.importing.tflite.writer import GraphWriter

WINDOW_SAMPLES = 144_000
_STEP_SAMPLES = {2048: 278, 1024: 280}  # by the length of a frame
_NEGLIGIBLE = 3e-8  # a singular value under this share of the largest is lost in float32 anyway
_SPECTROGRAM = "MUL RFFT2D CAST FULLY_CONNECTED MUL POW REVERSE_V2 TRANSPOSE"
_OTHER_FRONT_END = "another front end than V2.4's"


class _SpectrogramLayer(NamedTuple):
    """|(frames * window) @ basis| ** exponent"""

    window: Floats
    basis: Doubles  # (frame samples, bands), with the highest band first
    exponent: float


class _Signal(NamedTuple):
    """Names in the graph. The scaled samples are 2 * (`silence` + `sound`)."""

    silence: str  # (rows, 1): what a sample of digital silence is scaled to
    sound: str


def write_spectrograms(source: SourceGraph, writer: GraphWriter) -> dict[int, str]:
    """Returns the name of each of the source's tensors that holds a spectrogram."""
    joins = [each for each in source.operators if each.kind == "CONCATENATION"]
    join = next((each for each in joins if len(source.shape(each.output)) == 4), None)
    if join is None or source.shape(source.input)[1:] != [WINDOW_SAMPLES]:
        raise UnrecognisedError(_OTHER_FRONT_END)
    signal = _write_scaling(writer, _range_epsilon(source))
    return {each: _write(writer, signal, _recognise(source, each)) for each in join.inputs}


def _recognise(source: SourceGraph, tensor: int) -> _SpectrogramLayer:
    path: list[Operator] = []
    while (
        producer := source.producer(tensor)
    ) and producer.kind != "GATHER":  # which cuts the frames
        tensor = next(each for each in producer.inputs if not source.is_constant(each))
        if producer.kind not in ("RESHAPE", "EXPAND_DIMS", "SQUEEZE"):
            path.insert(0, producer)
    if " ".join(each.kind for each in path).replace("SQUARE", "MUL") != _SPECTROGRAM:
        raise UnrecognisedError(_OTHER_FRONT_END)
    window, mel, power = (source.constant(path[at].inputs[1]) for at in (0, 3, 5))
    if window.size not in _STEP_SAMPLES or power.size != 1:
        raise UnrecognisedError(_OTHER_FRONT_END)
    phases = np.outer(np.arange(window.size), np.arange(mel.shape[1])) * (2 * np.pi / window.size)
    return _SpectrogramLayer(window.ravel(), np.cos(phases) @ mel[::-1].T, 2 * power.item())


def _range_epsilon(source: SourceGraph) -> float:
    """What it adds to a window's range before it divides by that. The FP16 file has it rounded."""
    division = next((each for each in source.operators if each.kind == "DIV"), None)
    addition = source.producer(division.inputs[1]) if division else None
    if not addition or addition.kind != "ADD":
        raise UnrecognisedError(_OTHER_FRONT_END)
    return source.constant(addition.inputs[1]).item()


def _write_scaling(writer: GraphWriter, epsilon: float) -> _Signal:
    """Scale each window to -1..1 by the source's own steps, so that it is rounded alike."""
    node = writer.node
    low, high = (node(kind, writer.INPUT, axes=[1]) for kind in ("ReduceMin", "ReduceMax"))
    extent = node("Add", node("Sub", high, low), epsilon)

    def half_scaled(samples: str) -> str:
        return node("Sub", node("Div", node("Sub", samples, low), extent), 0.5)

    silence = half_scaled(node("Min", node("Max", low, 0.0), high))
    sound = node("Sub", half_scaled(writer.INPUT), silence)
    return _Signal(silence, sound)


def _write(writer: GraphWriter, signal: _Signal, spectrogram: _SpectrogramLayer) -> str:
    node, (window, basis, exponent) = writer.node, spectrogram
    basis = 2 * basis  # the signal is at half scale
    bands = _write_product(writer, signal.sound, window[:, None] * basis)
    offset = _write_silent_bands(writer, signal.silence, window, basis)
    levels = node(
        "Exp", node("Mul", node("Log", node("Abs", node("Add", bands, offset))), exponent)
    )
    return node("Unsqueeze", node("Transpose", levels, perm=[0, 2, 1]), [1])


def _write_silent_bands(writer: GraphWriter, silence: str, window: Floats, basis: Doubles) -> str:
    """The product for a frame of digital silence, shaped (rows, 1, bands).

    Most of its bands hold nothing but the source's rounding of sample * window, which the exponent
    magnifies until it moves scores. So that rounding is worked out in double precision and added.
    """
    node = writer.node
    rounded, level = (
        node("Cast", each, to=TensorProto.DOUBLE)
        for each in (node("Mul", silence, window), silence)
    )
    exact = node("Mul", level, writer.constant(window.astype(np.float64)))
    rounding = node("Cast", node("Sub", rounded, exact), to=TensorProto.FLOAT)
    bands = node("Add", node("Mul", silence, window @ basis), node("MatMul", rounding, basis))
    return node("Unsqueeze", bands, [1])


def _write_product(writer: GraphWriter, samples: str, kernel: Doubles) -> str:
    """frames @ kernel, shaped (rows, frames, bands)."""
    node, step = writer.node, _STEP_SAMPLES[len(kernel)]
    n_frames, n_pieces = (WINDOW_SAMPLES - len(kernel)) // step + 1, -(-len(kernel) // step)
    length = (n_frames + n_pieces - 1) * step
    rows = node("Reshape", node("Pad", samples, [0, 0, 0, length - WINDOW_SAMPLES]), [0, -1, step])
    pieces = np.pad(kernel, ((0, n_pieces * step - len(kernel)), (0, 0))).reshape(
        n_pieces, step, -1
    )
    directions, sizes, _ = np.linalg.svd(np.hstack(list(pieces)), full_matrices=False)
    directions = directions[:, sizes > _NEGLIGIBLE * sizes[0]]
    if directions.shape[1] < step / 2:
        rows, pieces = node("MatMul", rows, directions), directions.T @ pieces
    products = []
    for first, weights in enumerate(pieces):
        weights = weights[: len(kernel) - first * step] if len(weights) == step else weights
        piece = node("Slice", rows, [first, 0], [first + n_frames, len(weights)], [1, 2])
        products.append(node("MatMul", piece, weights))
    return node("Sum", *products)
