"""BirdNET V2.4 and its relatives as ONNX, against LiteRT running the original."""

import gc
import pickle
import shutil
import weakref

import flatbuffers
import numpy as np
import pytest
import soundfile
import soxr
from ai_edge_litert import schema_py_generated as schema
from msgspec.structs import replace

from harken import HarkenError, load_model
from harken.model.file import Model, fingerprint, save_model
from harken.model.importing.assembly import imported_part, needs_litert, upgraded
from harken.model.importing.labels import LabelFile, read_labels
from harken.model.importing.networks import NetworkOptions
from harken.pipeline.selection import Selection
from harken.runtime.graph import Graph
from harken.runtime.lite_graph import LiteGraph
from harken.species import SoundClass
from harken.species.extended import ExtendedPart, Head
from harken.species.stage import score_signal
from tests.model.stand_ins import network
from tests.support import run_harken

OPERATOR, TYPE = schema.BuiltinOperator, schema.TensorType
TWO_LABELS = LabelFile((SoundClass(label="a"), SoundClass(label="b")), [], {})


class Editor:
    """Changes a TensorFlow Lite model as TensorFlow's converter would have."""

    def __init__(self, path=None):
        if path:
            self.model = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
            self.model.signatureDefs = None
        else:
            graphs = [schema.SubGraphT(tensors=[], operators=[])]
            self.model = schema.ModelT(3, [], graphs, buffers=[schema.BufferT()])
        self.graph = self.model.subgraphs[0]

    def tensor(self, shape, values=None, kind=TYPE.FLOAT32):
        data = None if values is None else np.frombuffer(values.tobytes(), np.uint8)
        self.model.buffers.append(schema.BufferT(data=data))
        buffer = len(self.model.buffers) - 1
        self.graph.tensors.append(schema.TensorT(shape, kind, buffer, f"added_{buffer}"))
        return len(self.graph.tensors) - 1

    def operator(self, code, inputs, output):
        self.model.operatorCodes.append(schema.OperatorCodeT(code, builtinCode=code))
        return schema.OperatorT(len(self.model.operatorCodes) - 1, inputs, [output])

    def dense(self, source, width, activation):
        n_inputs = int(self.graph.tensors[source].shape[-1])
        values = np.random.default_rng(0).normal(0, n_inputs**-0.5, (width, n_inputs))
        weights = self.tensor(values.shape, values.astype(np.float32))
        logits, output = self.tensor([1, width]), self.tensor([1, width])
        self.graph.operators += [
            self.operator(OPERATOR.FULLY_CONNECTED, [source, weights, -1], logits),
            self.operator(activation, [logits], output),
        ]
        return output

    def halve_precision(self):
        for number, tensor in enumerate(list(self.graph.tensors)):
            data = self.model.buffers[tensor.buffer].data
            if tensor.type == TYPE.FLOAT32 and data is not None and len(data):
                half = self.tensor(tensor.shape, data.view("f4").astype("f2"), TYPE.FLOAT16)
                self.model.buffers[tensor.buffer].data = None
                self.graph.operators.insert(0, self.operator(OPERATOR.DEQUANTIZE, [half], number))

    def imported(self, path, labels=TWO_LABELS):
        builder = flatbuffers.Builder(60 << 20)
        builder.Finish(self.model.Pack(builder), file_identifier=b"TFL3")
        path.write_bytes(builder.Output())
        return imported_part("birdnet", path, labels, NetworkOptions(), None)


@pytest.fixture(scope="module")
def windows(shared_data):
    """Real song; the same ending in silence, very quiet and from a telephone's band; silence."""
    samples, rate_hz = soundfile.read(shared_data / "xeno-canto/xc26578.flac", dtype="float32")
    song = soxr.resample(samples, rate_hz, 48_000)[:144_000]
    narrow = soxr.resample(soxr.resample(song, 48_000, 16_000), 16_000, 48_000)
    return np.stack([song, song * (np.arange(144_000) < 50_000), song * 1e-4, narrow, 0 * song])


def test_scores_keep_to_the_originals_in_any_batch(birdnet, birdnet_files, windows):
    part = load_model(birdnet).species
    logits = LiteGraph(birdnet_files["network"].read_bytes()).run_rows(windows)[0]
    assert not needs_litert(part) and logits.max() > 2
    # The slope of the sigmoid is at most 1/4, so no score can then be out by 0.001.
    np.testing.assert_allclose(part.outputs(windows)[0], logits, atol=0.004)
    alone = np.vstack([part.infer(window[None])[0] for window in windows])
    np.testing.assert_array_equal(part.infer(windows)[0], alone)


def test_a_custom_classifier_in_half_precision(birdnet_files, windows, tmp_path):
    editor = Editor(birdnet_files["network"])
    hidden = editor.dense(int(editor.graph.operators.pop().inputs[0]), 16, OPERATOR.RELU)
    editor.graph.outputs = [editor.dense(hidden, 2, OPERATOR.LOGISTIC)]
    editor.halve_precision()
    original = editor.imported(tmp_path / "custom.tflite")
    fast = upgraded(original)
    assert not needs_litert(fast) and (fast.activation, fast.space.width) == ("none", 1024)
    np.testing.assert_allclose(fast.infer(windows)[0], original.infer(windows)[0], atol=1e-3)


def test_a_graph_that_only_looks_like_v2_is_refused(birdnet_files, tmp_path):
    editor = Editor(birdnet_files["network"])
    centring = editor.graph.operators[5]
    centring.inputs = [centring.inputs[0], editor.tensor([], np.float32(0.4))]
    original = editor.imported(tmp_path / "other.tflite", read_labels(birdnet_files["labels"]))
    with pytest.raises(ValueError, match=r"is out by .* --no-translation"):
        upgraded(original)


def test_an_unknown_layer_after_v2_stays_in_litert(birdnet_files, tmp_path, caplog):
    editor = Editor(birdnet_files["network"])
    embedding = int(editor.graph.operators.pop().inputs[0])
    editor.graph.outputs = [editor.dense(embedding, 2, OPERATOR.TANH)]
    original = editor.imported(tmp_path / "custom.tflite")
    assert upgraded(original) is original and "the operator TANH" in caplog.text


def test_a_v3_classifier_runs_in_litert_at_32_khz_with_one_sigmoid(tmp_path):
    editor = Editor()
    editor.graph.inputs = [editor.tensor([1, 96_000])]
    editor.graph.outputs = [editor.dense(0, 2, OPERATOR.LOGISTIC)]
    part = upgraded(editor.imported(tmp_path / "v3.tflite"))
    assert needs_litert(part) and part.rate_hz == 32_000
    scored = score_signal(part, np.zeros(96_000, np.float32), rate_hz=32_000)
    assert scored.spans_s == [(0, 3)] and scored.scores.tolist() == [[0.5, 0.5]]


def test_an_earlier_import_is_upgraded_with_its_heads(birdnet_files, birds, windows, tmp_path):
    labels = read_labels(birdnet_files["labels"])
    base = imported_part("birdnet", birdnet_files["network"], labels, NetworkOptions(), None)
    base = replace(base, range_model=LiteGraph(birdnet_files["range"].read_bytes()))
    text = "head (float[n, 1024] x) => (float[n, 1] y) { z = MatMul(x, w) y = Sigmoid(z) }"
    head = Head(labels=("mine",), graph=Graph(network(text, w=np.full((1024, 1), 0.002))))
    part = ExtendedPart(classes=(*base.classes, SoundClass(label="mine")), base=base, heads=(head,))
    save_model(replace(birds, species=part), path := tmp_path / "old.harken")
    before = Model(name="before", species=part)

    assert run_harken("models", "upgrade", path).returncode == 0
    after = load_model(path)
    assert not needs_litert(after.species) and after.clusters.id == birds.clusters.id
    old, new = (score_signal(m.species, windows[0], rate_hz=48_000).scores for m in (before, after))
    np.testing.assert_allclose(new, old, atol=1e-4)
    old, new = (Selection(place=(47.3, 5.0)).chosen_classes(m).expected for m in (before, after))
    assert (old == new).all() and new[:, -1].all()
    assert "nothing to upgrade" in run_harken("models", "upgrade", path).stderr


def test_large_graphs_stay_in_the_file_yet_travel_and_are_freed(birdnet, windows, tmp_path):
    model = load_model(shutil.copy(birdnet, tmp_path / "m"))
    selection = Selection(place=(47.3, 5.0))
    selection.chosen_classes(model)
    copy = pickle.loads(pickle.dumps(model))
    (tmp_path / "m").unlink()
    assert fingerprint(copy) == fingerprint(model)
    assert (copy.species.infer(windows[:1])[0] == model.species.infer(windows[:1])[0]).all()
    with pytest.raises(HarkenError, match="replaced or removed"):
        save_model(model, tmp_path / "again")
    weights = weakref.ref(model.species.network)
    del model  # as at a reload, after which the daemon keeps its selection
    gc.collect()
    assert weights() is None
