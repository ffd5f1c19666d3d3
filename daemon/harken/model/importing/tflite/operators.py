"""TensorFlow Lite's operators as ONNX nodes, one for one.

An image is (rows, height, width, channels) in the source. In ONNX its channels come second.
"""

from typing import Any

import numpy as np

from harken.arrays import Booleans, Floats
from harken.model.importing.tflite.source import Operator, SourceGraph, UnrecognisedError
from harken.model.importing.tflite.writer import PIECE_BYTES, GraphWriter

_ELEMENTWISE = {
    "ADD": "Add",
    "SUB": "Sub",
    "MUL": "Mul",
    "DIV": "Div",
    "GREATER": "Greater",
    "LESS": "Less",
    "SELECT_V2": "Where",
    "LOGISTIC": "Sigmoid",
    "RELU": "Relu",
    "SIN": "Sin",
}
_POOLS = {"AVERAGE_POOL_2D": "AveragePool", "MAX_POOL_2D": "MaxPool"}
_PADDINGS = ("SAME_UPPER", "VALID")  # by the source's code
_FUSED_RELU = 1
_CHANNELS_FIRST = [0, 3, 1, 2]
# onnxruntime's fast kernels take channels in blocks of up to 16, and it leaves their layout to pool
# any other number. So narrower layers are padded to this width with channels of zeros.
_MIN_CHANNELS = 32


class Translation:
    """Writes the operators that follow the tensors `given`, whose ONNX names are its values."""

    def __init__(self, source: SourceGraph, writer: GraphWriter, given: dict[int, str]) -> None:
        self._source = source
        self._writer = writer
        self._node = writer.node
        self._names = dict(given)
        self._is_real: dict[int, Booleans] = {}  # which channels of a padded tensor are its own

    def name_of(self, wanted: int) -> str:
        for operator in self._source.between(self._names, wanted):
            name = self._write(operator)
            if activation := getattr(operator.options, "fusedActivationFunction", 0):
                if activation != _FUSED_RELU:
                    raise UnrecognisedError("a fused activation other than ReLU")
                name = self._node("Relu", name)
            self._names[operator.output] = name
        return self._names[wanted]

    def _write(self, operator: Operator) -> str:
        kind, inputs, output, options = operator
        source, node = self._source, self._node
        if kind in ("CONV_2D", "DEPTHWISE_CONV_2D"):
            return self._convolution(operator)
        is_image, takes_rows = len(source.shape(output)) == 4, len(source.shape(inputs[0])) == 2
        first = self._operand(inputs[0], is_image)
        if kind == "RESHAPE":
            # A mean that becomes an image again; flattening it would cost two changes of layout.
            producer = source.producer(inputs[0])
            if is_image and producer and producer.kind == "MEAN":
                return node("GlobalAveragePool", self._names[producer.inputs[0]])
            raise UnrecognisedError("the operator RESHAPE")
        if kind == "CONCATENATION":
            if is_image:
                self._is_real[output] = np.concatenate([self._channels(each) for each in inputs])
            return node("Concat", *(self._operand(each, is_image) for each in inputs), axis=1)
        if inputs[0] in self._is_real:
            self._is_real[output] = self._is_real[inputs[0]]
        if kind in _ELEMENTWISE:
            return node(_ELEMENTWISE[kind], *(self._operand(each, is_image) for each in inputs))
        if kind in _POOLS:
            size = (options.filterHeight, options.filterWidth)
            return node(_POOLS[kind], first, **_sliding(options, size))
        if kind == "PAD" and is_image:
            return node("Pad", first, source.constant(inputs[1])[_CHANNELS_FIRST].T.ravel())
        if kind == "MEAN" and source.constant(inputs[1]).tolist() == [1, 2]:
            pooled = node("GlobalAveragePool", first)
            return pooled if is_image else node("Flatten", pooled)
        if kind == "FULLY_CONNECTED" and takes_rows:
            return self._dense(first, *map(source.constant, inputs[1:]))
        if kind == "EXPAND_DIMS" and not is_image:
            return node("Unsqueeze", first, source.constant(inputs[1]).reshape(1))
        if kind == "STRIDED_SLICE" and takes_rows and options.shrinkAxisMask == 0b10:
            return node("Gather", first, source.constant(inputs[1])[1], axis=1)  # one column
        raise UnrecognisedError(f"the operator {kind}")

    def _convolution(self, operator: Operator) -> str:
        kind, (image, *constants), output, options = operator
        weights, bias = map(self._source.constant, constants)
        settings = _sliding(options, weights.shape[1:3])
        settings["dilations"] = [options.dilationHFactor, options.dilationWFactor]
        producer = self._source.producer(image)
        if producer and producer.kind == "PAD" and settings["auto_pad"] == "VALID":
            image, edges = producer.inputs[0], self._source.constant(producer.inputs[1])[1:3]
            settings |= {"auto_pad": "NOTSET", "pads": edges.T.ravel().tolist()}
        is_real = self._channels(image)
        _, _, height, width = self._writer.shape(self._names[image])
        is_dense = settings["strides"] == settings["dilations"] == [1, 1]
        is_plain = is_dense and settings["auto_pad"] == "VALID"
        if kind == "CONV_2D" and is_plain and is_real.all() and height == weights.shape[1] > 1:
            return self._full_height_convolution(self._names[image], width, weights, bias)
        if kind == "DEPTHWISE_CONV_2D":
            weights, settings["group"] = weights.transpose(3, 0, 1, 2), len(is_real)
        else:
            self._is_real[output] = np.arange(max(len(bias), _MIN_CHANNELS)) < len(bias)
            filled = np.zeros((len(self._is_real[output]), len(is_real), *weights.shape[1:3]))
            filled[: len(bias), is_real] = weights.transpose(_CHANNELS_FIRST)
            weights, bias = filled, np.pad(bias, (0, len(filled) - len(bias)))
        return self._node("Conv", self._names[image], weights, bias, **settings)

    def _full_height_convolution(
        self, image: str, width: int, weights: Floats, bias: Floats
    ) -> str:
        """Each weight serves few outputs, so one product for the whole batch is quicker."""
        node, n_outputs = self._node, width - weights.shape[2] + 1
        columns = np.arange(n_outputs)[:, None] + np.arange(weights.shape[2])
        patches = node("Gather", node("Transpose", image, perm=[0, 3, 2, 1]), columns, axis=1)
        matrix = weights.transpose(0, 2, 1, 3).reshape(len(weights), -1)
        product = self._dense(node("Reshape", patches, [-1, matrix.shape[1]]), matrix, bias)
        pixels = node("Reshape", product, [-1, 1, n_outputs, len(weights)])
        return node("Transpose", pixels, perm=_CHANNELS_FIRST)

    def _dense(self, rows: str, weights: Floats, *bias: Floats) -> str:
        """A wide layer is written as several side by side, which can lie in different pieces."""
        step = max(1, PIECE_BYTES // weights[0].nbytes)
        blocks = [
            self._node("Gemm", rows, *(each[at : at + step] for each in (weights, *bias)), transB=1)
            for at in range(0, len(weights), step)
        ]
        return self._node("Concat", *blocks, axis=1)

    def _channels(self, image: int) -> Booleans:
        return self._is_real.get(image, np.ones(self._source.shape(image)[-1], np.bool_))

    def _operand(self, tensor: int, is_image: bool) -> Any:
        if tensor in self._names:
            return self._names[tensor]
        values = self._source.constant(tensor)
        return np.array(values, ndmin=4).transpose(_CHANNELS_FIRST) if is_image else values


def _sliding(options: Any, size: tuple[int, ...]) -> dict[str, Any]:
    strides = [options.strideH, options.strideW]
    return {"kernel_shape": list(size), "strides": strides, "auto_pad": _PADDINGS[options.padding]}
