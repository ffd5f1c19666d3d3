import numpy as np
import pytest
import soundfile

from tests.speech.voices import RATE_HZ, TALK_S, load, over, readers
from tests.web.conftest import browser, page, start_dashboard  # noqa: F401


@pytest.fixture(scope="session")
def garden_file(shared_data, chorus_file, tmp_path_factory):
    """About 45 s of birds, under which people talk for a part of the time."""
    talk = np.concatenate(readers(shared_data)[:7])[: (TALK_S[1] - TALK_S[0]) * RATE_HZ]
    path = tmp_path_factory.mktemp("garden") / "20270501_060000.flac"
    soundfile.write(path, over(talk, load(chorus_file), snr_db=-3, at_s=TALK_S[0]), RATE_HZ)
    return path
