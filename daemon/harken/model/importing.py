"""Wrap someone else's network as a species part."""

from collections import Counter
from pathlib import Path

from harken.errors import HarkenError
from harken.runtime.graph import Graph
from harken.runtime.lite_graph import LiteGraph
from harken.species import SoundClass
from harken.species.waveform import Activation, WaveformPart
from harken.species_list import read_lines

BIRDNET_RATE_HZ = 48_000
BIRDNET_HIGH_HZ = 15_000
MAX_NETWORK_BYTES = 1 << 30


def read_labels(path: Path, *, threshold: float) -> tuple[SoundClass, ...]:
    """One label a line. `Scientific name_Common name` gives both names."""
    labels = read_lines(path)
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        raise HarkenError(f"{path}: the label {repeated[0]!r} stands more than once")
    # In a list like bird_1, bird_2 the underscore separates no names.
    has_names = sum(" " in label.partition("_")[0] and "_" in label for label in labels)
    classes = []
    for label in labels:
        scientific, _, common = label.partition("_") if has_names and "_" in label else ("", "", "")
        names = {"scientific_name": scientific or None, "common_name": common or None}
        classes.append(SoundClass(label=label, threshold=threshold, **names))
    return tuple(classes)


def birdnet_part(
    path: Path, classes: tuple[SoundClass, ...], *, hop_s: float | None, range_path: Path | None
) -> WaveformPart:
    network = LiteGraph(_with_embedding_output(_read_tflite(path)))
    window_samples = int(network.interpreter.get_input_details()[0]["shape"][-1])
    if window_samples < BIRDNET_RATE_HZ:
        raise ValueError("it does not take audio; if it is the range model, use --range-model")
    return WaveformPart(
        classes=classes,
        rate_hz=BIRDNET_RATE_HZ,
        high_hz=BIRDNET_HIGH_HZ,
        window_samples=window_samples,
        hop_samples=round(hop_s * BIRDNET_RATE_HZ) if hop_s else window_samples,
        activation="sigmoid",
        litert=network,
        embedding_output=1,
        range_model=LiteGraph(_read_tflite(range_path)) if range_path else None,
    )


def onnx_part(
    path: Path,
    classes: tuple[SoundClass, ...],
    *,
    rate_hz: int,
    window_s: float | None,
    hop_s: float | None,
    activation: Activation,
    scores: str | None,
    embedding: str | None,
) -> WaveformPart:
    """Outputs that are not named are told apart by width: the scores have one for each label."""
    network = Graph(_read_network(path))
    try:
        inputs, outputs = network.session.get_inputs(), network.session.get_outputs()
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise ValueError(f"onnxruntime cannot load it: {' '.join(str(error).split())}") from error
    if len(inputs) != 1 or not inputs[0].shape:
        raise ValueError("it must take one input, the waveform")
    fixed_length = inputs[0].shape[-1]
    if not (window_s or isinstance(fixed_length, int)):
        raise ValueError("it takes audio of any length, so give --window")
    window_samples = round(window_s * rate_hz) if window_s else fixed_length

    names = [output.name for output in outputs]
    if unknown := {scores, embedding} - {None, *names}:
        raise ValueError(f"it has no output {unknown.pop()!r}, only {', '.join(names)}")
    fitting = [each.name for each in outputs if each.shape[-1:] == [len(classes)]]
    candidates = [name for name in fitting or names if name != embedding] or names
    if scores is None and len(fitting) > 1 and len(candidates) > 1:
        raise ValueError(f"say with --scores which output to use: {', '.join(fitting)}")
    scores = scores or candidates[0]
    others = [name for name in names if name != scores]
    embedding = embedding or (others[0] if len(others) == 1 else None)
    return WaveformPart(
        classes=classes,
        rate_hz=rate_hz,
        high_hz=rate_hz / 2,
        window_samples=window_samples,
        hop_samples=round(hop_s * rate_hz) if hop_s else window_samples,
        activation=activation,
        onnx=network,
        input_rank=len(inputs[0].shape),
        score_output=names.index(scores),
        embedding_output=names.index(embedding) if embedding else None,
    )


def _read_network(path: Path) -> bytes:
    if path.stat().st_size > MAX_NETWORK_BYTES:
        raise HarkenError(f"{path}: a network may have {MAX_NETWORK_BYTES >> 30} GiB at most")
    return path.read_bytes()


def _read_tflite(path: Path) -> bytes:
    if (content := _read_network(path))[4:8] != b"TFL3":
        raise HarkenError(f"{path}: not a TensorFlow Lite model")
    return content


def _with_embedding_output(content: bytes) -> bytes:
    """Make the input of the last dense layer a second output.

    Otherwise LiteRT shows it only with its optimised kernels turned off.
    """
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    LiteGraph(content).interpreter.get_input_details()  # LiteRT verifies it; the parser would not
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    graph, codes = model.subgraphs[0], [each.builtinCode for each in model.operatorCodes]
    dense = schema.BuiltinOperator.FULLY_CONNECTED
    layers = [each for each in graph.operators if codes[each.opcodeIndex] == dense]
    if not layers:
        raise ValueError("it has no classifier layer")
    graph.outputs = [int(graph.outputs[0]), int(layers[-1].inputs[0])]
    builder = flatbuffers.Builder(len(content) + (1 << 20))
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
