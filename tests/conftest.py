import os
from contextlib import ExitStack

# One thread for each test process: several run at once.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pytest
import soundfile
from hypothesis import settings

import harken  # turns onnxruntime's telemetry off before any test imports it
from tests.rigs import RunningDaemon, SoundServer
from tests.support import REPOSITORY, absent

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The real recordings, which lie beside the checkout."""
    folder = REPOSITORY.parent / "shared" / "data"
    if not folder.is_dir():
        absent("the recordings in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def birds():
    return harken.load_model("birds")


@pytest.fixture(scope="session")
def clip(shared_data):
    """Five seconds of a Sardinian warbler."""
    return shared_data / "nips4b/audio/nips4b_birds_trainfile002.flac"


@pytest.fixture(scope="session")
def chorus(shared_data):
    """About 45 s of real song at 44.1 kHz, as int16."""
    clips = sorted((shared_data / "nips4b/audio").iterdir())[:11]
    return np.concatenate([soundfile.read(path, dtype="int16")[0] for path in clips])


@pytest.fixture(scope="session")
def chorus_file(chorus, tmp_path_factory):
    path = tmp_path_factory.mktemp("chorus") / "chorus.wav"
    soundfile.write(path, chorus, 44_100)
    return path


@pytest.fixture
def start_daemon(tmp_path):
    """Starts real `harken listen` processes, and ends them after the test."""
    with ExitStack() as daemons:
        yield lambda *arguments, **options: daemons.enter_context(
            RunningDaemon(*arguments, folder=tmp_path, **options)
        )


@pytest.fixture
def sound_server():
    with SoundServer() as server:
        yield server
