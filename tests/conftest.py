import os

# One thread for each test process: several run at once.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import settings

import harken  # noqa: F401  (turns onnxruntime's telemetry off before any test imports it)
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
