"""Tables that can be compared with BirdNET-Analyzer's, and `export`'s controls for each species."""

import csv
import io

import numpy as np
import pytest
import soundfile
import soxr

from harken.runtime.lite_graph import LiteGraph
from tests.support import json_lines, run_harken


def table(*arguments, delimiter=","):
    result = run_harken(*arguments)
    assert result.returncode == 0, result.stderr
    return list(csv.DictReader(io.StringIO(result.stdout), delimiter=delimiter))


@pytest.fixture(scope="module")
def stereo(chorus, tmp_path_factory):
    """24.7 s at BirdNET's rate, with other birds on each side."""
    samples = soxr.resample(chorus / 2**15, 44_100, 48_000)
    path, n_samples = tmp_path_factory.mktemp("stereo") / "a.wav", int(24.7 * 48_000)
    sides = np.stack([samples[:n_samples], samples[-n_samples:]], axis=1)
    soundfile.write(path, sides, 48_000, "FLOAT")
    return path


@pytest.fixture(scope="module")
def state(stereo, birdnet):
    result = run_harken("analyze", stereo, "--model", birdnet, "--state", stereo.with_name("state"))
    assert result.returncode == 0, result.stderr
    return stereo.with_name("state")


def analyzer_rows(birdnet_files, signals):
    """By the bare interpreter: whole windows, from 0.25, with the best of `signals`."""
    network = LiteGraph(birdnet_files["network"].read_bytes())
    labels = birdnet_files["labels"].read_text(encoding="utf-8").splitlines()
    logits = [network.run_rows(each[: 8 * 144_000].reshape(8, -1))[0] for each in signals]
    return [
        (3.0 * window, 3.0 * window + 3, *labels[at].split("_"), pytest.approx(row[at], abs=2e-4))
        for window, row in enumerate(1 / (1 + np.exp(-np.max(logits, axis=0))))
        for at in np.argsort(-row)
        if row[at] >= 0.25
    ]


def values(rows):
    cells = (list(row.values()) for row in rows)
    return [
        (float(start), float(end), *names, float(score)) for start, end, *names, score, _ in cells
    ]


def test_rows_are_those_of_birdnet_analyzer(stereo, state, birdnet, birdnet_files):
    sides = soundfile.read(stereo, dtype="float32")[0].T
    rows = values(table("analyze", stereo, "--model", birdnet, "--format", "birdnet"))
    assert rows == analyzer_rows(birdnet_files, [sides.mean(axis=0)])
    assert len(rows) > len({row[2] for row in rows}) and min(row[-1] for row in rows) < 0.5
    stored = table("export", "--state", state, "--format", "birdnet")
    assert values(stored) == analyzer_rows(birdnet_files, sides)
    again = ("analyze", stereo, "--model", birdnet, "--state", state, "--format", "birdnet")
    assert table(*again) == stored


def test_raven_has_what_the_segment_tool_reads(state):
    rows = table("export", "--state", state, "--format", "raven", delimiter="\t")
    assert rows and all(row["Confidence"] == row["Score"] for row in rows)


def test_export_gives_what_analyze_gives_for_each_species(stereo, state, birdnet, tmp_path):
    def found(*arguments):
        messages = json_lines(run_harken(*arguments, "--type", "detection").stdout)
        return sorted((m["common_name"], m["channel"], m["start_s"], m["end_s"]) for m in messages)

    usual = found("export", "--state", state)
    names = {name for name, *_ in usual}
    faint = {name for name, *_ in found("export", "--state", state, "--threshold", 0.06)} - names
    dropped, lowered = min(names), min(faint)
    (tmp_path / "t.csv").write_text(f"label,threshold\n{lowered},0.06\n", encoding="utf-8")
    options = ("--exclude", dropped, "--thresholds", tmp_path / "t.csv")
    changed = found("export", "--state", state, *options)
    assert changed == found("analyze", stereo, "--model", birdnet, *options)
    assert {name for name, *_ in changed} == names - {dropped} | {lowered}
