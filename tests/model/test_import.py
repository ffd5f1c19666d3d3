"""Other people's models, through the same doors as our own."""

import csv
import json
import os
import signal
import sys

import numpy as np
import onnx.parser
import pytest
import soundfile
import soxr
from ai_edge_litert.interpreter import Interpreter

import harken
from harken.pipeline.selection import Selection
from harken.species.stage import score_signal
from tests.model.stand_ins import GEOMODEL, V3, write_perch, write_v3
from tests.support import json_lines, run_harken
from tests.test_pipeline import hear, only


@pytest.fixture(scope="module")
def marsh_tit(shared_data):
    return shared_data / "xeno-canto/xc26578.flac"


def test_scores_equal_the_bare_interpreters(birdnet, birdnet_files, marsh_tit):
    samples, rate_hz = soundfile.read(marsh_tit, dtype="float32")
    samples = soxr.resample(samples, rate_hz, 48_000)[: 7 * 48_000]
    interpreter = Interpreter(str(birdnet_files["network"]), num_threads=1)
    interpreter.allocate_tensors()
    expected = []
    for window in np.pad(samples, (0, 2 * 48_000)).reshape(3, 1, -1):
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], window)
        interpreter.invoke()
        logits = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])[0]
        expected.append(1 / (1 + np.exp(-logits)))

    model = harken.load_model(birdnet)
    scored = score_signal(model.species, samples, rate_hz=48_000)
    assert scored.spans_s == [(0, 3), (3, 6), (6, 7)] and scored.features.shape == (3, 1024)
    np.testing.assert_allclose(scored.scores, expected, atol=1e-5)
    messages = hear(model, samples, rate_hz=48_000, cuts=[1, 100_000, 144_000])
    published = [each.species[0] for each in only(harken.Ranking, messages)]
    np.testing.assert_allclose([each.score for each in published], np.max(expected, 1), atol=1e-4)
    assert (published[0].scientific_name, published[0].common_name) == (
        "Poecile palustris",
        "Marsh Tit",
    )
    assert only(harken.Cluster, messages) and only(harken.Detection, messages)


def test_place_week_and_language(birdnet, shared_data, tmp_path):
    with (shared_data / "xeno-canto/recordings.csv").open() as table:
        files = {row["scientific_name"]: row["file"] for row in csv.DictReader(table)}
    oriole = tmp_path / "20270110_060000Z.flac"
    oriole.symlink_to(shared_data / "xeno-canto" / files["Oriolus oriolus"])
    (tmp_path / "fr.txt").write_text("Oriolus oriolus_Loriot d'Europe\n", encoding="utf-8-sig")

    def detected(*options):
        result = run_harken(
            "analyze", oriole, "--model", birdnet, "--names", tmp_path / "fr.txt", *options
        )
        return {each["common_name"] for each in json_lines(result.stdout, "detection")}

    france = ("--latitude", 47, "--longitude", 2)
    assert "Loriot d'Europe" in detected(*france, "--week", 20)
    assert "Loriot d'Europe" not in detected(*france)  # in January it is in Africa
    assert "Loriot d'Europe" not in detected("--latitude", 42, "--longitude", -76, "--week", 20)


def test_each_source_chooses_its_model_and_reloads(start_daemon, birdnet, tmp_path):
    config = tmp_path / "harken.toml"
    sources = '[[sources]]\ninput = "demo:"\nname = "a"\n[[sources]]\ninput = "demo:"\nname = "b"\n'
    config.write_text(f"{sources}model = {json.dumps(str(birdnet))}")
    daemon = start_daemon("--config", config, "--state", tmp_path / "state")

    def wait_for_models(**models):
        after = daemon.seq()
        for source, model in models.items():
            pair = (source, model)
            daemon.wait_for(
                "ranking", lambda m, p=pair: (m["source"], m["model"]) == p, after=after
            )

    wait_for_models(a="birds", b="birdnet")
    config.write_text(f'model = {json.dumps(str(birdnet))}\n{sources}model = "birds"')
    daemon.process.send_signal(signal.SIGHUP)
    wait_for_models(a="birdnet", b="birds")


@pytest.mark.parametrize(
    ("network", "n_labels", "complaint"),
    [
        ("network", 6521, "6521 labels, but the network has 6522"),
        ("range", 6522, "--range-model"),
        ("labels", 1, "not a TensorFlow Lite or ONNX"),
    ],
)
def test_the_wrong_files_are_refused(birdnet_files, tmp_path, network, n_labels, complaint):
    lines = birdnet_files["labels"].read_bytes().splitlines(keepends=True)
    (tmp_path / "labels.txt").write_bytes(b"".join(lines[:n_labels]))
    files = (birdnet_files[network], "--labels", tmp_path / "labels.txt", "-o", tmp_path / "m")
    result = run_harken("import", "birdnet", *files)
    assert result.returncode == 1 and complaint in result.stderr and not (tmp_path / "m").exists()


@pytest.fixture
def level_meter(tmp_path):
    """An ONNX network whose two logits are a window's highest and lowest sample."""
    graph = """<ir_version: 8, opset_import: ["" : 13]>
    meter (float[n, t] audio) => (float[n, 3] summary, float[n, 2] logits) {
        high = ReduceMax<axes = [1]>(audio)
        low = ReduceMin<axes = [1]>(audio)
        logits = Concat<axis = 1>(high, low)
        summary = Concat<axis = 1>(high, low, high)
    }"""
    onnx.save(onnx.parser.parse_model(graph), tmp_path / "meter.onnx")
    (tmp_path / "labels.txt").write_text("class_high\r\n\r\nclass_low\r\n")
    files = (tmp_path / "meter.onnx", "--labels", tmp_path / "labels.txt", "-o", tmp_path / "m")
    return lambda *options: run_harken("import", "onnx", *files, "--rate", 8000, *options)


@pytest.mark.parametrize(
    ("activation", "expected"),
    [("sigmoid", 1 / (1 + np.exp(-0.5))), ("softmax", 1 / (1 + np.exp(-0.75)))],
)
def test_an_onnx_network_with_overlapping_windows(level_meter, tmp_path, activation, expected):
    options = ("--window", 2, "--hop", 1, "--activation", activation, "--clusters", "none")
    assert level_meter(*options).returncode == 0
    model, samples = harken.load_model(tmp_path / "m"), np.zeros(44_000, np.float32)
    samples[20_000:20_002] = 0.5, -0.25
    rankings = only(harken.Ranking, hear(model, samples, rate_hz=8000, cuts=[7, 19_000, 20_001]))
    assert [(each.start_s, each.end_s) for each in rankings] == [
        (0, 2),
        (1, 3),
        (2, 4),
        (3, 5),
        (4, 5.5),
    ]
    scores = [each.species[0].score for each in rankings]
    assert scores == pytest.approx([0.5, expected, expected, 0.5, 0.5], abs=1e-4)
    assert rankings[1].species[0] == harken.messages.Score("class_high", None, None, scores[1])
    assert score_signal(model.species, samples, rate_hz=8000).features[1].tolist() == [
        0.5,
        -0.25,
        0.5,
    ]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--window", 1], "--activation"),
        (["--activation", "sigmoid"], "give --window"),
        (["--window", 1, "--activation", "none"], "needs an activation"),
        (["--window", 1, "--activation", "sigmoid", "--scores", "summary"], "2 labels"),
        (["--window", 1, "--activation", "sigmoid", "--scores", "x"], "only summary, logits"),
    ],
)
def test_an_onnx_import_says_what_it_lacks(level_meter, options, complaint):
    result = level_meter(*options)
    assert result.returncode == 1 and complaint in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_model_is_saved_under_a_name_that_is_not_unicode(level_meter, tmp_path):
    path = tmp_path / os.fsdecode(b"for\xeat.harken")
    assert level_meter("--window", 2, "--activation", "sigmoid", "-o", path).returncode == 0
    assert harken.load_model(path).name == "for\ufffdt"


def test_v3_as_its_makers_publish_it(tmp_path):
    folder = write_v3(tmp_path / "v3")
    files = (
        folder / f"{V3}FP16.onnx",
        "--labels",
        folder / f"{V3}Labels.csv",
        "-o",
        tmp_path / "m",
    )
    result = run_harken(
        "import", "onnx", *files, "--rate", 32_000, "--window", 3, "--activation", "sigmoid"
    )
    assert result.returncode == 1 and "already from 0 to 1" in result.stderr
    result = run_harken("import", "birdnet", *files, "--range-model", folder / f"{GEOMODEL}.zip")
    assert result.returncode == 0, result.stderr
    model = harken.load_model(tmp_path / "m")
    scored = score_signal(model.species, np.zeros(6 * 32_000, np.float32), rate_hz=32_000)
    assert scored.spans_s == [(0, 3), (3, 6)] and scored.features.shape == (2, 2)
    np.testing.assert_allclose(scored.scores[0], 1 / (1 + np.exp([5, 6, 7, 8])), rtol=1e-3)
    catalogue = Selection(place=(-30, 150), language="pt-PT").chosen_classes(model)
    assert [name for *_, name in catalogue.names[:2]] == ["Chapim-real", "Lyrebird, Albert's"]
    whole_year, week_1 = catalogue.expected[:2].tolist()
    assert (whole_year, week_1) == ([False, True, True, True], [False, True, False, True])


@pytest.mark.parametrize("kind", [["perch"], ["onnx", "--rate", 32_000, "--activation", "softmax"]])
def test_perch_keeps_its_embedding(tmp_path, kind):
    result = run_harken("import", kind[0], *write_perch(tmp_path), *kind[1:], "-o", tmp_path / "m")
    assert result.returncode == 0, result.stderr
    part = harken.load_model(tmp_path / "m").species
    assert [each.scientific_name for each in part.classes] == ["Parus major", None]
    scored = score_signal(part, np.tile(np.float32([0.5, -0.25]), 80_000), rate_hz=32_000)
    assert scored.spans_s == [(0, 5)] and scored.features.tolist() == [[0.5, -0.25, 0.5]]
    assert scored.scores[0, 0] == pytest.approx(1 / (1 + np.exp(-0.75)))


@pytest.mark.parametrize("length_s", [601.1, 640])
def test_sections_give_the_windows_of_an_unbroken_run(level_meter, tmp_path, length_s):
    options = ("--window", 2, "--hop", 0.7, "--activation", "sigmoid", "--threshold", 0.6)
    assert level_meter(*options, "--clusters", "none").returncode == 0
    times_s = np.arange(int(length_s * 8000)) / 8000
    samples = (np.sin(900 * times_s) * np.cos(times_s / 3) ** 2 * 0.9).astype(np.float32)
    soundfile.write(tmp_path / "a.wav", samples, 8000, "FLOAT")
    cut = run_harken("analyze", tmp_path / "a.wav", "--model", tmp_path / "m", "--workers", 1)
    whole = hear(harken.load_model(tmp_path / "m"), samples, rate_hz=8000)
    for name, kind in (("ranking", harken.Ranking), ("detection", harken.Detection)):
        spans_s = [(each["start_s"], each["end_s"]) for each in json_lines(cut.stdout, name)]
        assert spans_s == [(each.start_s, each.end_s) for each in only(kind, whole)] != []
