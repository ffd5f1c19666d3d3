import numpy as np
import onnx
import pytest
import torch

from harken_offline.export import OPSET, ExportError, GraphBuilder, check_graph, export_module

EXAMPLES = [np.ones((2, 3), np.float32), np.arange(15, dtype=np.float32).reshape(5, 3)]


def test_a_module_is_exported_without_dropout_and_for_any_length():
    layer = torch.nn.Linear(3, 2)
    graph = export_module(torch.nn.Sequential(layer, torch.nn.Dropout()), EXAMPLES, name="test")
    wanted = layer(torch.ones(9, 3)).detach()
    np.testing.assert_allclose(graph(np.ones((9, 3), np.float32)), wanted, atol=1e-6)
    assert onnx.load_from_string(graph.content).opset_import[0].version == OPSET


def test_a_length_frozen_by_tracing_is_refused():
    class Frozen(torch.nn.Module):
        def forward(self, rows):
            return rows / len(rows)

    with pytest.raises(ExportError, match="encoder differs"):
        export_module(Frozen(), EXAMPLES, name="encoder")


@pytest.mark.parametrize(
    ("reference", "message"),
    [(np.negative, "differs"), (np.transpose, "gives"), (lambda rows: rows * np.nan, "finite")],
)
def test_a_mismatch_is_refused(reference, message):
    builder = GraphBuilder(3)
    graph = builder.graph(builder.op("Mul", builder.input, np.float32(2)))
    assert check_graph(graph, lambda rows: 2 * rows, EXAMPLES, name="test") is graph
    with pytest.raises(ExportError, match=message):
        check_graph(graph, reference, EXAMPLES, name="test")
