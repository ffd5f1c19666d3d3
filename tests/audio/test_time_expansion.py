import struct
from itertools import islice

import numpy as np
import pytest
import soundfile

from harken.audio import soundscape
from harken.audio.files import AudioFile
from harken.cli import main
from harken.store.database import reading
from harken.store.sounds import ClipFinder
from harken_offline.datasets import load_dataset
from harken_offline.datasets.audio import clip_samples
from harken_offline.discovery.tracks import open_tracks
from tests.store.rigs import RATE_HZ, analyse, events, heard_s
from tests.support import json_lines, run_harken

NAME = "20270501_050000Z.wav"


def write(path, samples, rate_hz, guano=b""):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate_hz)
    if guano:
        with path.open("ab") as file:
            file.write(b"guan" + struct.pack("<I", len(guano)) + guano)
    return path


@pytest.mark.parametrize(
    ("header_hz", "guano", "option", "true_hz"),
    [
        (48_000, b"Samplerate: 480000\nTE: 10\n", None, 480_000),
        (44_100, b"Samplerate: 44100\r\nTE:10\r\n", 20, 441_000),
        (384_000, b"Samplerate: 384000\nTE: 10\n", None, 384_000),
        (48_000, b"TE: 10\n", 1, 48_000),
        (48_000, b"TE: 1\n", 10, 48_000),
        (48_000, b"NOTE: 10\nTE:\n", 5, 240_000),
    ],
)
def test_the_true_rate(tmp_path, header_hz, guano, option, true_hz):
    path = write(tmp_path / NAME, np.ones(10) / 2, header_hz, guano)
    with AudioFile(path, time_expansion=option) as audio:
        assert audio.rate_hz == true_hz


@pytest.mark.parametrize(("guano", "option"), [(b"TE: 10", None), (b"", 10)])
def test_slowed_sound_gives_the_results_and_clips_of_the_real(tmp_path, chorus, guano, option):
    song, state = chorus[: 6 * RATE_HZ], tmp_path / "state"
    assert analyse(write(tmp_path / "real" / NAME, song, RATE_HZ), state=tmp_path / "truth")
    slow = write(tmp_path / "card" / NAME, song, RATE_HZ // 10, guano)
    assert analyse(slow, state=state, time_expansion=option)
    found, truth = (
        [(each.start_s, each.end_s, each.low_hz) for each in events(folder, "cluster")]
        for folder in (state, tmp_path / "truth")
    )
    assert found == truth != []

    # The store remembers the factor, also for a copy that does not state it.
    write(tmp_path / "card/copy.flac", song, RATE_HZ // 10)
    assert analyse(slow.parent, state=state, threshold=0.11)
    assert not analyse(slow.parent, state=state, time_expansion=1)
    assert heard_s(state) == pytest.approx(6)
    with reading(state) as database:
        (event,) = database.execute("SELECT max(id) FROM events WHERE change IS NULL").fetchone()
        clip = ClipFinder(database, state).of_event(event)
    samples, rate_hz = clip.read()
    expected = song[round(clip.offset_s * RATE_HZ) :][: len(samples)]
    assert rate_hz == RATE_HZ and np.array_equal(samples * 2**15, expected)


def test_training_and_discovery_read_at_the_true_rate(tmp_path, chorus):
    write(tmp_path / "bat/a.wav", chorus[:44_100], 44_100)
    (clip,) = load_dataset(tmp_path, time_expansion=10).clips
    (track,) = open_tracks([tmp_path], time_expansion=10)
    assert (clip.rate_hz, clip.end_s) == (track.rate_hz, track.duration_s) == (441_000, 0.1)
    assert len(clip_samples(clip)) == len(track.samples(0, 0.1)) == 44_100


@pytest.mark.parametrize(
    "command",
    [
        "listen {} --json --bind tcp://127.0.0.1:*",
        "search {} --start 1 --end 2 --in {} --workers 1",
    ],
)
def test_listen_and_search_hear_slowed_sound_as_the_real(tmp_path, command):
    song = np.concatenate(list(islice(soundscape.synthesise(), 5)))

    def spans(path, *options):
        result = run_harken(*(each.format(path) for each in command.split()), *options)
        assert result.returncode == 0, result.stderr
        found = [each for each in json_lines(result.stdout) if "start_s" in each]
        return [(each["start_s"], each["end_s"], each["time"], each.get("score")) for each in found]

    real = spans(write(tmp_path / "real" / NAME, song, RATE_HZ))
    slow = write(tmp_path / "slow" / NAME, song, RATE_HZ // 10)
    assert spans(slow, "--time-expansion", 10) == real != []


def test_evaluate_scores_slowed_sound_as_the_real(tmp_path):
    scenes = list(islice(soundscape.synthesise(), 4))
    for speed, factor in [("real", 1), ("slow", 10)]:
        for number, scene in enumerate(scenes):
            label = ("Parmaj_song", "noise")[number % 2]
            write(tmp_path / speed / label / f"{number}.wav", scene, RATE_HZ // factor)
        options = f"--model birds --time-expansion {factor} --scores".split()
        assert main(["evaluate", str(tmp_path / speed), *options, f"{tmp_path / speed}.csv"]) == 0
    assert (tmp_path / "slow.csv").read_text() == (tmp_path / "real.csv").read_text()
    assert len(set((tmp_path / "real.csv").read_text().splitlines())) == 1 + len(scenes)
