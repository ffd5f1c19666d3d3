"""`harken models`, against a local server that answers as Zenodo does."""

import hashlib
import json
import os
import resource
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import numpy as np
import pytest
import soundfile

from harken.model import catalogue
from tests.model.stand_ins import V3, write_v3
from tests.support import json_lines, run_harken


class Zenodo(BaseHTTPRequestHandler):
    def do_GET(self):
        server, (*_, name) = self.server, unquote(self.path).split("/")
        server.asked.append(self.path)
        files = {each.name: each.read_bytes() for each in server.folder.iterdir()}
        if self.path.startswith("/api/records/"):
            sums = {name: f"md5:{hashlib.md5(each).hexdigest()}" for name, each in files.items()}
            record = {"files": [{"key": key, "checksum": md5} for key, md5 in sums.items()]}
            body = b"<html>" if server.fault == "portal" else json.dumps(record).encode()
        else:
            body = files[name][::-1] if server.fault == "checksum" else files[name]
        self.send_response(503 if server.fault == "busy" else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:-9] if server.fault == "cut" and name.endswith(".zip") else body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def zenodo(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Zenodo) as server:
        server.folder, server.fault, server.asked = write_v3(tmp_path / "record"), None, []
        server.address = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def installed(tmp_path, monkeypatch):
    monkeypatch.setenv("HARKEN_MODELS", str(tmp_path / "installed"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "installed"


def state_of(name):
    lines = run_harken("models").stdout.splitlines()
    return next(line.split()[1] for line in lines if line.split()[:1] == [name])


def test_v3_is_fetched_once_then_used_by_name(zenodo, installed, tmp_path):
    assert (state_of("birdnet-3"), state_of("birds")) == ("available", "shipped")
    result = run_harken("models", "get", "birdnet-3", "--from", zenodo.address, umask=0o077)
    assert result.returncode == 0 and "Apache 2.0" in result.stderr and "100%" in result.stderr
    assert zenodo.asked[:2] == ["/api/records/24362980", f"/records/24362980/files/{V3}FP16.onnx"]
    assert [each.name for each in installed.iterdir()] == ["birdnet-3.harken"]
    assert all(each.stat().st_mode & 0o004 for each in (installed, *installed.iterdir()))
    n_asked = len(zenodo.asked)
    assert run_harken("models", "get", "birdnet-3", "--from", zenodo.address).returncode == 0
    assert len(zenodo.asked) == n_asked and state_of("birdnet-3") == "fetched"

    soundfile.write(tmp_path / "a.wav", np.repeat([0.001, 0.9], 96_000), 32_000)
    options = ("--model", "birdnet-3", "--latitude", 47, "--longitude", 5, "--language", "fr")
    result = run_harken("analyze", tmp_path / "a.wav", *options, "--type", "detection")
    assert {(m["common_name"], m["start_s"]) for m in json_lines(result.stdout)} == {
        (name, 3) for name in ("Mésange charbonnière", "Loriot d'Europe", "Moteur")
    }
    limits = "3 species are limited to 1 to 2, depending on the week (2 for undated audio); 1 other"
    assert limits in result.stderr
    assert run_harken("models", "remove", "BirdNET-3").returncode == 0
    assert not list(installed.iterdir())


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ("cut", "the connection failed"),
        ("checksum", "wrong checksum"),
        ("busy", "answered 503"),
        ("portal", "not a Zenodo record"),
        (300, "nothing was installed"),  # the disk is full during the download
        (20_000, "nothing was installed"),  # or as the model is written
    ],
)
def test_a_failure_leaves_nothing(zenodo, installed, fault, complaint):
    zenodo.fault = fault
    limit = fault if isinstance(fault, int) else resource.RLIM_INFINITY
    result = run_harken(
        *("models", "get", "birdnet-3", "--from", zenodo.address),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert result.returncode == 1 and complaint in result.stderr
    assert not list(installed.iterdir())


def test_v2_from_a_folder_then_runs_without_litert(birdnet_files, shared_data, installed, tmp_path):
    labels = birdnet_files["labels"].read_text(encoding="utf-8")
    with zipfile.ZipFile(tmp_path / "BirdNET_v2.4_tflite.zip", "w") as archive:
        archive.write(birdnet_files["network"], "audio-model.tflite")
        archive.write(birdnet_files["range"], "meta-model.tflite")
        archive.writestr("labels/en_us.txt", labels)
        archive.writestr("labels/de.txt", labels.replace("_Marsh Tit", "_Sumpfmeise"))
    result = run_harken("models", "get", "birdnet", "--from", tmp_path)
    assert result.returncode == 0 and "no commercial use" in result.stderr

    hide = "import sys\nsys.modules.update(ai_edge_litert=None, onnx=None, requests=None)"
    (tmp_path / "sitecustomize.py").write_text(hide)
    options = ("--latitude", 47.3, "--longitude", 5, "--language", "de", "--top", 200)
    for model in ("birdnet", "birds"):
        result = run_harken(
            *("analyze", shared_data / "xeno-canto/xc26578.flac", "--model", model, *options),
            env=os.environ | {"PYTHONPATH": str(tmp_path)},
        )
        assert result.returncode == 0 and "Sumpfmeise" in result.stdout, result.stderr


def test_a_folder_with_other_files_is_refused(installed, tmp_path):
    (folder := tmp_path / "stick").mkdir()
    assert "found no audio-model" in run_harken("models", "get", "birdnet", "--from", folder).stderr
    for name in ("audio-model.tflite", "meta-model.tflite", "en_us.txt"):
        (folder / name).write_text("other")
    assert "wrong checksum" in run_harken("models", "get", "birdnet", "--from", folder).stderr
    assert not list(installed.iterdir())


def test_root_fetches_to_where_a_service_looks(monkeypatch):
    for name in ("HARKEN_MODELS", "XDG_DATA_HOME", "XDG_DATA_DIRS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", "/home/someone")
    folders = {}
    for user in (0, 1000):
        monkeypatch.setattr(os, "geteuid", lambda user=user: user)
        folders[user] = str(catalogue.install_folder())
    assert folders == {
        0: "/usr/local/share/harken/models",
        1000: "/home/someone/.local/share/harken/models",
    }
