import numpy as np
import pytest
import soundfile

from harken.cli import main
from tests.speech.voices import RATE_HZ, load, over, readers

WITHHELD = "Withheld: someone may be speaking"


@pytest.fixture(scope="module")
def garden(shared_data, chorus_file, tmp_path_factory):
    """The same birds twice: once alone, and once with people talking all the while."""
    folder, song = tmp_path_factory.mktemp("garden"), load(chorus_file)[: 30 * RATE_HZ]
    talk = np.concatenate(readers(shared_data)[:7])
    soundfile.write(folder / "talk.flac", over(talk, song, snr_db=5), RATE_HZ)
    soundfile.write(folder / "song.flac", song, RATE_HZ)
    return folder


def report_of(command, audio, folder, *options):
    if command == "discover":
        options = ("-o", folder / "found.harken", "--sweeps", 4, "--runs", 1, *options)
    else:
        options = ("-o", folder / "found.jsonl", "--workers", 1, *options)
    assert main([command, *map(str, (audio, "--report", folder, *options))]) == 0
    return (folder / "index.html").read_text()


@pytest.mark.parametrize("command", ["discover", "analyze"])
def test_a_report_holds_no_sound_or_picture_of_speech_unless_asked(command, garden, tmp_path):
    page = report_of(command, garden / "talk.flac", tmp_path / "guarded")
    assert "data:audio" not in page
    assert "Spectrogram of" not in page
    assert "A spectrogram with" not in page
    kept = report_of(command, garden / "talk.flac", tmp_path / "kept", "--keep-speech")
    assert WITHHELD not in kept
    assert kept.count("data:audio") == page.count(WITHHELD) > 5


@pytest.mark.parametrize("command", ["discover", "analyze"])
def test_a_report_of_birds_alone_is_whole(command, garden, tmp_path):
    page = report_of(command, garden / "song.flac", tmp_path)
    assert page.count(WITHHELD) <= 0.03 * page.count("data:audio")
    assert page.count("data:audio") >= 5
