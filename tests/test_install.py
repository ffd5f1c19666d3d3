"""harken as a user installs it: outside the checkout, with no extras."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import venv

import pytest
import soundfile

from harken.audio import soundscape
from tests.support import REPOSITORY, free_port, require_program

pytestmark = pytest.mark.timeout(600)


def run(*command, **options):
    return subprocess.run([*map(str, command)], capture_output=True, text=True, **options)


@pytest.fixture
def clone(tmp_path):
    """A repository of the working tree's own files, with nothing beside it."""
    git, folder = require_program("git"), tmp_path / "clone"
    listing = run(git, "ls-files", "-co", "--exclude-standard", cwd=REPOSITORY, check=True)
    for name in listing.stdout.splitlines():
        if (REPOSITORY / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, folder / name)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for arguments in (["init"], ["add", "."], [*author, "commit", "-m", "Copy"]):
        run(git, *arguments, cwd=folder, check=True)
    return folder


def test_installed_from_a_git_url_and_from_a_wheel(clone, tmp_path):
    soundfile.write(tmp_path / "dawn.wav", next(soundscape.synthesise()), soundscape.RATE_HZ)
    venv.create(tmp_path / "env")
    harken = tmp_path / "env/bin/harken"
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "env/bin/python"]
    run(*pip, "wheel", "--no-deps", "-w", tmp_path, clone, check=True)
    for target in (f"git+{clone.as_uri()}", next(tmp_path.glob("*.whl"))):
        run(*pip, "uninstall", "--yes", "harken")
        run(*pip, "install", "--no-compile", target, check=True)
        for model in ("birds", "humpback"):
            options = ("--json", "--model", model, "--bind", "tcp://127.0.0.1:*")
            result = run(harken, "listen", "dawn.wav", *options, cwd=tmp_path)
            assert result.returncode == 0, result.stderr
            assert "ranking" in {json.loads(line)["type"] for line in result.stdout.splitlines()}

    for command in ("train", "discover"):
        result = run(harken, command, tmp_path, "-o", tmp_path / "new.harken")
        assert result.returncode == 1 and "Traceback" not in result.stderr
        assert "pip install 'harken[offline]'" in result.stderr


def test_make_demo_on_a_fresh_clone(clone):
    port = free_port()
    settings = (f"DEMO_PORT={port}", f"DEMO_ENDPOINT=tcp://127.0.0.1:{free_port()}")
    python = f"PYTHON={sys._base_executable}"
    command = [require_program("make"), "demo", python, *settings]
    result = run(*command, "DEMO_SECONDS=1", cwd=clone)
    assert result.returncode == 0, result.stderr
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    awaited = {"synthetic", " ranking ", " cluster "}
    with subprocess.Popen(
        [*command, "DEMO_SECONDS=120"], cwd=clone, start_new_session=True, **pipes
    ) as demo:
        while awaited and (line := demo.stdout.readline()):
            awaited -= {word for word in awaited if word in line}
        os.killpg(demo.pid, signal.SIGTERM)
        demo.communicate()
    assert not awaited
    assert not list(clone.glob(".venv/lib/*/site-packages/torch"))

    with socket.create_server(("127.0.0.1", port)):
        result = run(*command, "DEMO_SECONDS=120", cwd=clone)
    assert result.returncode and f"make demo DEMO_PORT={port + 1}" in result.stderr


@pytest.mark.parametrize("command", [["devices"], ["listen", "--bind", "tcp://127.0.0.1:*"]])
def test_missing_portaudio_names_its_package(tmp_path, command):
    # Hides the library from the search that sounddevice makes, in child processes too.
    hide = "import ctypes.util as u\nfind = u.find_library\n"
    hide += "u.find_library = lambda name: None if 'portaudio' in name else find(name)"
    (tmp_path / "sitecustomize.py").write_text(hide)
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    result = run(sys.executable, "-m", "harken", *command, env=environment, timeout=60)
    assert result.returncode == 1 and "apt-get install libportaudio2" in result.stderr
    assert "Traceback" not in result.stderr
