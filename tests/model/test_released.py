"""The files in `released/` were written by commit ce7e208, which also gave the values here."""

import json
import os
import pickle
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from harken import load_model
from harken.clusters.state import mixture_digest
from harken.model.file import fingerprint, save_model
from harken.pipeline.clusterer import mixture_id
from harken.species.stage import score_signal
from tests.support import REPOSITORY

RELEASED = Path(__file__).with_name("released")
MIXTURE = ["9e262c48a6b5f863", "200ec3e5f316d45f"]  # its id, and the digest in saved cluster state
# The fingerprint, and the scores of the first and last window of a chirp.
MODELS = {
    "frames": ("9e1e2ba530a9e8dc", [[0.20613, 0.56966], [0.33354, 0.64783]]),
    "waveform": ("bc78299030552956", [[0.59866, 0.4014], [0.71083, 0.28947]]),
    "extended": ("d0a34e7ed260253a", [[0.59866, 0.4014, 0.47815], [0.71083, 0.28947, 0.47804]]),
}


def ids(model):
    return [fingerprint(model), mixture_id(model), mixture_digest(model.clusters.mixture)]


def manifest_of(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("manifest.json"))


@pytest.mark.parametrize("kind", MODELS)
def test_a_released_model_keeps_its_scores_and_ids(kind, tmp_path):
    times_s = np.arange(36_000) / 8000
    chirp = (np.sin(2 * np.pi * 300 * times_s**2) * times_s / 5).astype(np.float32)
    released, (expected_id, expected_scores) = RELEASED / f"{kind}.harken", MODELS[kind]
    save_model(load_model(released), tmp_path / "again")
    for model in map(load_model, (released, tmp_path / "again")):
        scored = score_signal(model.species, chirp, rate_hz=8000)
        np.testing.assert_allclose(scored.scores[[0, -1]], expected_scores, atol=1e-4)
        assert scored.features.shape[1] == model.species.space.width
        assert ids(model) == [expected_id, *MIXTURE]
    assert manifest_of(tmp_path / "again") == manifest_of(released) | {"mixture_id": MIXTURE[0]}


def test_the_shipped_mixtures_keep_their_released_ids():
    assert ids(load_model("birds"))[1:] == ["d55e648e25a14956", "ef42697d9df12ea5"]
    assert ids(load_model("humpback"))[1:] == ["0d1414b01b61d8a7", "ac5e543abdaf962f"]


def test_fields_added_with_a_default_change_no_id(tmp_path):
    """Runs a copy of the package in which every stored struct has one more field."""
    package = shutil.copytree(REPOSITORY / "daemon/harken", tmp_path / "harken")
    last_fields = {
        "features/settings.py": "    floor_hops: int = 8\n",
        "clusters/part.py": "    resolution: float\n",
        "species/embedder.py": "    threshold: float = 0.5\n",
        "model/file.py": "    clusters: ClusterPart | None = None\n",
    }
    for name, field in last_fields.items():
        source = (package / name).read_text()
        assert field in source
        (package / name).write_text(source.replace(field, f"{field}    added: float = 1.5\n"))
    program = f"""
from msgspec.structs import replace
from tests.model.test_released import ids, load_model
model = load_model({str(RELEASED / "extended.harken")!r})
clusters = replace(model.clusters, front_end=replace(model.clusters.front_end, added=2.0))
print(*ids(model), *ids(replace(model, clusters=clusters)))
"""
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{REPOSITORY}"}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    kept, changed = printed.split()[:3], printed.split()[3:]
    assert kept == [MODELS["extended"][0], *MIXTURE]
    assert changed[0] != kept[0] and changed[1] != kept[1]


def test_a_stored_id_holds_until_the_cluster_part_changes(tmp_path):
    with (
        zipfile.ZipFile(RELEASED / "frames.harken") as source,
        zipfile.ZipFile(tmp_path / "m", "w") as copy,
    ):
        manifest = manifest_of(source.filename) | {"mixture_id": "stored"}
        copy.writestr("manifest.json", json.dumps(manifest))
        for name in set(source.namelist()) - {"manifest.json"}:
            copy.writestr(name, source.read(name))
    model = load_model(tmp_path / "m")
    save_model(replace(model, species=None), tmp_path / "again")
    copies = (model, load_model(tmp_path / "again"), pickle.loads(pickle.dumps(model)))
    assert {mixture_id(each) for each in copies} == {"stored"}
    mixture = replace(model.clusters.mixture, concentration=2.0)
    assert replace(model.clusters, mixture=mixture).id not in ("stored", MIXTURE[0])


def test_a_space_is_named_by_the_embedder_alone():
    frames, waveform, extended = (load_model(RELEASED / f"{k}.harken").species for k in MODELS)
    assert replace(frames, classes=frames.classes[::-1]).space == frames.space
    assert replace(extended, joined=None).space == waveform.space
    others = (frames, replace(frames, window_hops=3), waveform, extended)
    assert len({each.space.id for each in others}) == 4
