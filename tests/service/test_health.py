"""`listening` and `ok` need recent evidence of a signal."""

import shutil
import threading
import time

import numpy as np
import pytest
import soundfile

from harken.audio.signal_meter import SignalMeter
from harken.audio.sources.feed import Feed
from harken.service.health import STALLED_AFTER_S, SourceHealth
from tests.service.test_streams import as_stream, http_server
from tests.support import run_harken


def test_a_watched_folder_is_deaf_until_a_file_has_a_signal(start_daemon, clip, tmp_path):
    kinds = ("silent", "garbage", "too slow")
    source = '[[sources]]\ninput = "{}"\nwatch = true\nsettle_s = 0\n'
    (tmp_path / "harken.toml").write_text('state = "state"\n' + "".join(map(source.format, kinds)))
    for kind in kinds:
        (tmp_path / kind).mkdir()
    soundfile.write(tmp_path / "silent/a.wav", np.zeros(441_000), 44_100)
    (tmp_path / "garbage/a.wav").write_bytes(b"not audio")
    soundfile.write(tmp_path / "too slow/a.wav", np.sin(np.arange(2000)) / 2, 200)

    def wait_for_all(state):
        return daemon.wait_for(
            "status", lambda status: {each["state"] for each in status["sources"]} == {state}
        )

    for _ in ("at first", "after a restart"):
        daemon = start_daemon("--config", tmp_path / "harken.toml")
        deaf = wait_for_all("no_signal")
        later = daemon.wait_for("status", after=deaf["seq"])
        assert later["state"] == "degraded"
        assert all("a.wav" in each["problem"] for each in later["sources"])
        assert daemon.log().count("gave no signal") == len(kinds)
        if _ == "at first":
            daemon.stop()
    for kind in kinds:
        shutil.copy(clip, tmp_path / kind)
    daemon.wait_for("status", lambda status: status["state"] == "ok", after=later["seq"])


def test_a_stream_of_zeros_is_never_listening_however_often_it_opens(start_daemon):
    openings = []

    def zeros(*_):
        openings.append(True)
        for piece in (as_stream(np.zeros(0)), *[bytes(8820)] * 20):
            yield piece
            time.sleep(0.1)

    with http_server(zeros) as host:
        daemon = start_daemon(f"http://{host}/live")
        daemon.wait_for("status", lambda status: status["sources"][0]["analysed_s"] >= 5)
    assert len(openings) >= 3
    assert "listening" not in {each["sources"][0]["state"] for each in daemon.messages("status")}


@pytest.fixture
def source(monkeypatch):
    """A feed and its health on a clock that the test moves."""
    now = [1000.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    feed = Feed("mic", live=True, stop=threading.Event(), on_due=lambda: None)
    return feed, SourceHealth(feed), now


def hear(health, samples):
    meter = SignalMeter(rate_hz=100, channels=1)
    has_signal = bool(meter.measure(np.float32(samples)[:, None]))
    health.hear(meter, duration_s=len(samples) / 100, has_signal=has_signal)


def test_a_dead_input_stays_dead_when_it_is_reopened_and_is_logged_once(source, caplog):
    feed, health, _ = source
    states = []
    for samples in ([0] * 200, [0] * 200, [0] * 10, range(100)):
        feed.report("listening")
        hear(health, samples)
        states.append(health.state()[0])
    assert states == ["starting", "no_signal", "no_signal", "listening"]
    assert caplog.text.count("do not change") == 1


@pytest.mark.parametrize("last_word", ["listening", "waiting"])
def test_a_source_that_hangs_is_stalled_whatever_it_said_last(source, last_word):
    feed, health, now = source
    feed.report(last_word)
    hear(health, range(100))
    assert health.state() == (last_word, None)
    now[0] += 10
    assert health.state()[0] != "listening"
    now[0] += STALLED_AFTER_S
    assert health.state()[0] == "stalled"


def test_a_lesser_problem_of_a_watched_folder_hides_no_deafness(source):
    feed, health, now = source
    feed.report("waiting", "convert old.wac")
    assert health.state() == ("waiting", "convert old.wac")
    feed.note_file(1, "a.wav is silent")
    state, problem = health.state()
    assert state == "no_signal" and "a.wav is silent" in problem and "old.wac" in problem
    now[0] += 2 * STALLED_AFTER_S
    assert health.state()[0] == "stalled"


def test_listen_fails_if_a_file_in_the_folder_cannot_be_read(clip, tmp_path):
    shutil.copy(clip, tmp_path)
    (tmp_path / "bats.wac").write_bytes(b"WAac")
    result = run_harken("listen", tmp_path, "--json", "--bind", "tcp://127.0.0.1:*")
    assert result.returncode == 1 and "bats.wac" in result.stdout and "ranking" in result.stdout
