"""`harken web` over HTTP: who gets in, bad requests, the live stream and the metrics."""

import base64
import json
from datetime import UTC, datetime

import numpy as np
import pytest
import soundfile
from prometheus_client.parser import text_string_to_metric_families

from harken.access import AccessControl
from harken.audio.recording import Recording
from harken.audio.sources.feed import Block
from harken.messages import Numbering, Status
from harken.outputs.publisher import Publisher
from harken.service import spectrograms
from tests.outputs.stores import MIXTURE, writing
from tests.support import run_harken, wait_until
from tests.web.rigs import RunningDashboard


@pytest.fixture(scope="module")
def dashboard(tmp_path_factory):
    state = tmp_path_factory.mktemp("state")
    with writing(state, datetime(2027, 5, 1, tzinfo=UTC)) as scribe:
        scribe.detect(0, '../é"\r\nx')
        scribe.unit(10, 1)
        scribe.listen(0, 20)
    with RunningDashboard("--state", state) as dashboard:
        yield dashboard


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:9000", "origin": "http://localhost:9000"}, 200),
        ({"host": "[::1]"}, 200),
        ({"host": "example.invalid"}, 403),
        ({"host": "127.0.0.1.example.invalid:80"}, 403),
        ({"origin": "http://example.invalid"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
        ({"content-type": "text/plain"}, 415),
    ],
)
def test_only_its_own_pages_get_in(dashboard, headers, status):
    body = {"event": 1, "verdict": None}
    assert dashboard.request("/api/verdict", body=body, headers=headers)[0] == status
    assert dashboard.request("/api/history", headers=headers)[0] == (403 if status == 403 else 200)


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("history?days=999", None, 400),
        ("history?zone=Mars", None, 400),
        ("history?until=0001-01-01", None, 400),
        ("detections?show=x'--", None, 400),
        ("review?event=" + "9" * 30, None, 400),
        ("clips/99/sound", None, 404),
        ("clips/x/picture", None, 400),
        ("verdict", {"event": 99, "verdict": "confirmed"}, 400),
        ("verdict", {"event": 1, "verdict": "relabelled"}, 400),
        ("verdict", b'{"event": 1, "label": "\xff"}', 400),
        ("verdict", b'{"x":' + b"[" * 8000, 400),
        ("mark", {"mixture": MIXTURE, "cluster": 7, "name": "x"}, 400),
        ("mark", {"mixture": MIXTURE, "cluster": 1, "name": "x" * 40_000}, 413),
    ],
    ids=lambda each: str(each)[:30],
)
def test_a_bad_request_is_explained(dashboard, path, body, status):
    answer = dashboard.request(f"/api/{path}", body=body)
    assert answer[0] == status and json.loads(answer[1])["error"]


def test_a_download_has_a_safe_name_and_sound_comes_in_parts(dashboard):
    _, content, headers = dashboard.request("/api/clips/1/download")
    assert content.startswith(b"fLaC")
    assert headers["content-disposition"].endswith("''-%C3%A9-x_meadow_ch1_20270501T000000Z.flac")
    part = dashboard.request("/api/clips/1/sound", headers={"range": "bytes=8-11"})
    assert part[:2] == (206, b"WAVE")


def test_a_token_guards_every_datum(start_dashboard, tmp_path):
    refused = run_harken("web", "--host", "0.0.0.0", "--port", "0", timeout=60)
    assert refused.returncode == 1 and "--token-file" in refused.stderr
    dashboard = start_dashboard("--token-file", tmp_path / "token")
    token = (tmp_path / "token").read_text().strip()
    assert (tmp_path / "token").stat().st_mode & 0o077 == 0 and token not in dashboard.log()
    for path in ("/metrics", "/api/station", "/api/live?source=x", "/api/clips/1/download"):
        assert dashboard.request(path, headers={"authorization": "Bearer wrong"})[0] == 401
    assert dashboard.request("/api/mark", body={})[0] == 401
    assert dashboard.request("/api/session", body={"token": "é"})[0] == 403
    cookie = dashboard.request("/api/session", body={"token": token})[2]["set-cookie"]
    for proof in ({"cookie": cookie.split(";")[0]}, {"authorization": f"Bearer {token}"}):
        assert dashboard.request("/metrics", headers=proof | {"host": "station.invalid"})[0] == 200


def test_a_port_in_use_is_named(dashboard):
    result = run_harken("web", "--port", dashboard.url.rpartition(":")[2], timeout=60)
    assert result.returncode == 1 and "already in use" in result.stderr


@pytest.fixture
def publishers():
    gate = AccessControl(keys=None, allow_unencrypted=False)
    pair = [Publisher(gate, "tcp://127.0.0.1:*") for _ in range(2)]
    yield pair
    for publisher in pair:
        publisher.close(0)
    gate.close()


def test_nothing_is_drawn_for_a_channel_that_nobody_watches(publishers, monkeypatch):
    publisher, made = publishers[0], []
    painter = spectrograms._ChannelSpectrogram
    monkeypatch.setattr(
        spectrograms, "_ChannelSpectrogram", lambda *given: made.append(given[1]) or painter(*given)
    )
    drawer = spectrograms.Spectrograms(publisher, run="run")
    block = Block(
        Recording(source="a", rate_hz=8000, channels=2), 0, np.ones((8000, 2), np.float32)
    )
    for subscriptions, channels in (
        ([], []),
        ([b"spectrogram/b/"], []),
        ([b"spectrogram/a/2/"], [2]),
    ):
        publisher.subscriptions = set(subscriptions)
        drawer.draw(block, model="m", band_hz=(0, 4000))
        assert made == channels


def test_the_dashboard_subscribes_only_while_a_page_is_open(publishers, start_dashboard):
    (main, pictures), numbering = publishers, Numbering()
    dashboard = start_dashboard(endpoint=main.endpoint)

    def subscriptions():
        status = Status(
            time=datetime.now(UTC), state="ok", sources=[], spectrograms=pictures.endpoint
        )
        numbering.stamp(status)
        main.send(status)
        pictures.has_new_subscriber()
        return {each for each in pictures.subscriptions if each.startswith(b"spectrogram")}

    wait_until(lambda: not subscriptions() and dashboard.get("station")["state"] == "ok")
    with dashboard.stream("a", 2):
        assert wait_until(subscriptions) == {b"spectrogram/a/2/"}
    wait_until(lambda: not subscriptions())


@pytest.mark.parametrize("rate_hz", [100, 2000, 48_000, 1_000_000])
@pytest.mark.parametrize("band_hz", [(0, 15_000), (10, 100), (15_000, 125_000)])
def test_any_rate_and_band_can_be_drawn(rate_hz, band_hz):
    samples = np.random.default_rng(0).normal(size=(rate_hz + 40_000, 1)).astype(np.float32)
    block = Block(Recording(source="a", rate_hz=rate_hz), 0, samples[: 10 * rate_hz])
    picture = spectrograms._ChannelSpectrogram(block, 1, band_hz).push(block, "m")
    assert any(picture.levels) and picture.bands_hz[-1] < rate_hz / 2


def metrics(dashboard):
    families = text_string_to_metric_families(dashboard.request("/metrics")[1].decode())
    return {(each.name, *each.labels.values()): each.value for f in families for each in f.samples}


def test_the_stream_and_the_metrics_follow_an_encrypted_daemon(
    start_daemon, start_dashboard, tmp_path
):
    times_s = np.arange(60 * 44_100) / 44_100
    whistles = np.sin(2 * np.pi * 3000 * times_s) * (abs(times_s % 1 - 0.6) < 0.1)
    noise = np.random.default_rng(0).normal(0, 1e-3, len(times_s))
    soundfile.write(tmp_path / "a.wav", 0.02 * whistles + noise, 44_100)
    source, config = 'pond/"1"', tmp_path / "harken.toml"
    config.write_text(
        f"keys = 'keys'\n[[sources]]\ninput = 'a.wav'\nname = '{source}'\nrealtime = true"
    )
    run_harken("keys", tmp_path / "keys", "web")
    daemon = start_daemon("--config", config)
    dashboard = start_dashboard("--config", config, endpoint=daemon.endpoint)

    def pictures(stream):
        messages = (json.loads(line[5:]) for line in stream if line.startswith(b"data:"))
        return (each for each in messages if each["type"] == "spectrogram")

    with dashboard.stream(source) as stream:
        for picture in pictures(stream):
            levels = np.frombuffer(base64.b64decode(picture["levels"]), np.uint8)
            levels = levels.reshape(-1, len(picture["bands_hz"]))
            if picture["seq"] > 1 and (levels == 255).any(axis=1).sum() >= 6:
                break
        column, band = np.median(np.argwhere(levels == levels.max()), axis=0).astype(int)
        at_s = np.interp(column + 0.5, [0, len(levels)], [picture["start_s"], picture["end_s"]])
        assert abs(at_s % 1 - 0.6) <= 0.1 and abs(picture["bands_hz"][band] - 3000) < 100

        values = wait_until(
            lambda: ("harken_units_total", "", source) in (now := metrics(dashboard)) and now
        )
        assert values["harken_up",] == values["harken_source_state", source, "listening"] == 1
        assert daemon.stop() == 0
        assert [each["seq"] for each in daemon.messages()] == list(range(1, daemon.seq() + 1))
        wait_until(lambda: metrics(dashboard)["harken_up",] == 0)
        assert ("harken_source_lag_seconds", source) not in metrics(dashboard)

        start_daemon("--config", config, endpoint=daemon.endpoint)
        assert next(each for each in pictures(stream) if each["run"] != picture["run"])
        dashboard.process.terminate()
        assert dashboard.process.wait(30) == 0
