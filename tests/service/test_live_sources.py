"""Microphones through real PortAudio, and streams through real ffmpeg."""

import os
from datetime import datetime

import numpy as np
import soundfile

from tests.rigs import SoundServer
from tests.support import exported, free_port, json_lines, run_harken


def best_label(rankings):
    return max((each["species"][0] for each in rankings), key=lambda s: s["score"])["label"]


def test_a_clip_played_into_the_microphone_gives_its_species(start_daemon, sound_server, clip):
    daemon = start_daemon("mic:VMic", env=sound_server.environment)
    daemon.wait_for("ranking")
    sound_server.play(clip).wait(60)
    daemon.wait_for("ranking", after=daemon.seq())
    assert daemon.stop() == 0
    from_file = best_label(json_lines(run_harken("analyze", clip).stdout, "ranking"))
    assert best_label(daemon.messages("ranking")) == from_file == "Sylmel_song"
    assert {each["channel"] for each in daemon.messages("ranking")} == {1}


def test_a_stereo_microphone_is_not_averaged(start_daemon, clip, tmp_path):
    samples = soundfile.read(clip, dtype="int16")[0]
    soundfile.write(tmp_path / "opposed.wav", np.stack([samples, -samples], axis=1), 44_100)
    with SoundServer(channels=2) as server:
        daemon = start_daemon("mic:vmic", env=server.environment)
        daemon.wait_for("ranking")
        server.play(tmp_path / "opposed.wav").wait(60)
        assert daemon.stop() == 0
    second = [each for each in daemon.messages("ranking") if each["channel"] == 2]
    assert best_label(second) == "Sylmel_song"


def test_a_microphone_comes_goes_and_returns(start_daemon, sound_server, chorus_file, tmp_path):
    sound_server.unplug()
    state = tmp_path / "state"
    daemon = start_daemon("mic:vmic", "--demo", "--state", state, env=sound_server.environment)
    for _ in range(2):
        assert daemon.wait_for_source("absent")["problem"]
        sound_server.plug_in()
        player = sound_server.play(chorus_file)
        daemon.wait_for("cluster", lambda each: each["source"] == "mic:vmic", after=daemon.seq())
        sound_server.unplug()
        player.wait(30)
    assert daemon.stop() == 0

    effort = exported(state, "--type", "effort")
    heard = [each for each in effort if each["source"] == "mic:vmic"]
    starts = [datetime.fromisoformat(each["time"]).timestamp() for each in heard]
    assert starts[-1] - (starts[0] + heard[0]["end_s"] - heard[0]["start_s"]) > 1
    assert len(effort) - len(heard) == 1  # the other source never noticed


def test_a_frozen_microphone_is_reported_and_cannot_hold_up_a_stop(start_daemon, sound_server):
    daemon = start_daemon("mic:vmic", env=sound_server.environment)
    daemon.wait_for("ranking")
    sound_server.freeze()
    assert "no audio" in daemon.wait_for_source("stalled")["problem"]
    assert daemon.stop() == 0
    assert daemon.messages()[-1]["state"] == "stopped"


def test_a_sleeping_source_opens_nothing(start_daemon, sound_server, tmp_path):
    hour = datetime.now().astimezone().utctimetuple().tm_hour
    period = f'start = "{(hour + 5) % 24}:00"\nend = "{(hour + 6) % 24}:00"'
    (tmp_path / "harken.toml").write_text(f'timezone = "utc"\n[[schedule]]\n{period}')
    config = ("--config", tmp_path / "harken.toml")
    daemon = start_daemon("mic:vmic", *config, env=sound_server.environment)
    daemon.wait_for_source("asleep")
    assert daemon.wait_for_source("asleep")["analysed_s"] == 0


def test_devices_lists_the_microphone(sound_server):
    assert "mic:vmic " in run_harken("devices", env=sound_server.environment).stdout


def test_a_crash_in_portaudio_is_named(start_daemon, tmp_path):
    # PortAudio aborts like this when ALSA's configuration is empty.
    (tmp_path / "sounddevice.py").write_text("import os\nos.abort()")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    listing = run_harken("devices", env=environment)
    assert listing.returncode == 1 and "PortAudio ended unexpectedly" in listing.stderr
    source = start_daemon("mic", env=environment).wait_for_source("absent")
    assert "PortAudio ended unexpectedly" in source["problem"]


def test_doctor_passes_a_working_station_and_fails_a_mute_one(sound_server, chorus_file, tmp_path):
    endpoint = f"tcp://127.0.0.1:{free_port()}"
    doctor = ("doctor", "mic:vmic", "--state", tmp_path / "state", "--bind", endpoint)
    mute = run_harken(*doctor, env=sound_server.environment)
    assert mute.returncode == 1 and "FAIL  mic:vmic" in mute.stdout and "unmute" in mute.stdout
    assert mute.stdout.count("FAIL") == 1
    sound_server.play(chorus_file)
    working = run_harken(*doctor, env=sound_server.environment)
    assert working.returncode == 0, working.stdout
    assert all(f"ok    {part}:" in working.stdout for part in ("model", "store", "socket"))
    assert not list((tmp_path / "state").iterdir())
