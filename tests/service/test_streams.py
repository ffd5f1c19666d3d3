"""Network streams, through real ffmpeg."""

import base64
import http.server
import io
import itertools
import re
import socketserver
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import numpy as np
import pytest
import soundfile

from tests.store.rigs import heard_s
from tests.support import exported, json_lines, require_program, run_harken, wait_until

PASSWORD = "hunter2#/?@'hunter2"


@contextmanager
def serving(handler):
    require_program("ffmpeg")
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"127.0.0.1:{server.server_address[1]}"
        server.shutdown()


def http_server(answer):
    """`answer(path, authorization)` gives pieces of audio, or None for a missing page."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if "private" in self.path and not self.headers["Authorization"]:
                self.send_response(401)
                self.send_header("WWW-Authenticate", 'Basic realm="camera"')
                self.end_headers()
                return
            pieces = answer(self.path, self.headers["Authorization"])
            self.send_response(404 if pieces is None else 200)
            self.end_headers()
            with suppress(OSError):
                for piece in pieces or ():
                    self.wfile.write(piece)

        def log_message(self, *arguments):
            pass

    return serving(Handler)


def as_stream(samples):
    """Sun AU of unknown length."""
    header = np.array([0x2E736E64, 24, 0xFFFFFFFF, 3, 44_100, 1], ">u4")
    return header.tobytes() + samples.astype(">i2").tobytes()


def as_file(samples):
    soundfile.write(content := io.BytesIO(), samples, 44_100, format="WAV")
    return content.getvalue()


def command_lines(pid):
    """What `ps` shows of a process and its children."""
    listing = [require_program("ps"), "-ww", "-o", "args", "--pid", str(pid), "--ppid", str(pid)]
    return subprocess.check_output(listing, text=True)


def test_streams_are_heard_and_fail_alone_and_show_no_password(start_daemon, clip, tmp_path):
    release = threading.Event()
    login = "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()

    def hanging():
        yield as_stream(np.tile(soundfile.read(clip, dtype="int16")[0], 3))
        release.wait(60)

    with http_server(lambda path, given: hanging() if given == login else None) as host:
        urls = [f"http://me:{PASSWORD}@{host}/{path}?key=hunter3" for path in ("private", "wrong")]
        daemon = start_daemon(*urls, "--state", tmp_path / "state")
        assert "404 Not Found" in daemon.wait_for_source("absent", index=1)["problem"]
        assert daemon.wait_for_source("stalled")["rate_hz"] == 44_100
        processes = command_lines(daemon.process.pid)
        assert daemon.stop() == 0
        release.set()
    assert "ffmpeg" in processes and daemon.endpoint in processes
    stored = [each.read_bytes() for each in (tmp_path / "state").rglob("*") if each.is_file()]
    assert not re.search("hunter[23]", f"{processes} {daemon.log()} {daemon.messages()} {stored}")
    assert {each["source"] for each in daemon.messages("ranking")} == {host}
    assert daemon.log().count("Not Found") == 1  # however often it was tried


@pytest.mark.parametrize(
    "command",
    [
        ["listen", "rtmp://me:hunter2@127.0.0.1/s"],
        ["listen", "me:hunter2@127.0.0.1/s"],
        ["listen", "--config", "station.toml"],
        ["doctor", "--config", "station.toml"],
        ["analyze", "rtsp://me:a hunter2@127.0.0.1/s"],
        ["devices", "rtsp://me:hunter2@127.0.0.1/s"],
    ],
)
def test_a_refused_address_is_not_repeated(command, tmp_path):
    (tmp_path / "station.toml").write_text('[[sources]]\ninput = "rtmp://me:hunter2@127.0.0.1/s"')
    bind = ["--bind", f"ipc://{tmp_path}/s"] if command[0] in ("listen", "doctor") else []
    result = run_harken(*command, *bind, cwd=tmp_path)
    assert result.returncode and "hunter2" not in result.stdout + result.stderr


def test_a_served_file_is_stored_once_as_it_grows_and_the_daemon_restarts(
    start_daemon, chorus, chorus_file, tmp_path
):
    state, served = tmp_path / "state", [as_file(chorus[: 40 * 44_100])]

    def listen_until_replayed(host):
        daemon = start_daemon(f"http://{host}/dawn.wav", "--state", state)
        assert "has been analysed" in daemon.wait_for_source("stalled")["problem"]
        assert daemon.stop() == 0
        return sum(each["end_s"] - each["start_s"] for each in exported(state, "--type", "effort"))

    with http_server(lambda *_: served) as host:
        assert listen_until_replayed(host) == pytest.approx(40, abs=0.01)
        assert listen_until_replayed(host) == pytest.approx(40, abs=0.01)
        served[0] = as_file(chorus)
        assert listen_until_replayed(host) == pytest.approx(len(chorus) / 44_100, abs=0.01)
    in_file = json_lines(run_harken("analyze", chorus_file).stdout, "detection")
    assert 0 < len(exported(state, "--type", "detection")) <= len(in_file) + 2  # cut at 40 s


def paced(content):
    """As fast as it plays."""
    for start in range(0, len(content), 8820):
        time.sleep(0.1)
        yield content[start : start + 8820]


def test_a_file_that_is_served_slowly_is_stored_once(start_daemon, chorus, tmp_path):
    with http_server(lambda *_: paced(as_file(chorus[: 5 * 22_050]))) as host:
        daemon = start_daemon(f"http://{host}/dawn.wav", "--state", tmp_path / "state")
        daemon.wait_for("status", lambda s: "analysed" in (s["sources"][0]["problem"] or ""))
        assert daemon.stop() == 0
    assert heard_s(tmp_path / "state") == pytest.approx(2.5, abs=0.01)


@pytest.mark.parametrize("gain", [1, 0])  # a dead input gives the same samples each time
def test_a_live_stream_that_ends_is_opened_again(start_daemon, chorus, gain):
    pieces = itertools.cycle(np.split(gain * chorus[: 40 * 44_100], 20))
    with http_server(lambda *_: paced(as_stream(next(pieces)))) as host:
        daemon = start_daemon(f"http://{host}/live")
        daemon.wait_for("status", lambda status: status["sources"][0]["analysed_s"] >= 3.9)


@pytest.mark.parametrize("insists_on_video", [False, True])
def test_a_camera_is_asked_for_video_only_if_it_insists(start_daemon, insists_on_video):
    tracks = "m=video 0 RTP/AVP 26\r\na=control:video\r\nm=audio 0 RTP/AVP 8\r\na=control:audio\r\n"
    description = f"v=0\r\ns=camera\r\nc=IN IP4 127.0.0.1\r\nt=0 0\r\n{tracks}"
    played = []

    class Camera(socketserver.StreamRequestHandler):
        def handle(self):
            set_up = []
            while request := b"".join(iter(lambda: self.rfile.readline().strip(b"\r\n"), b"")):
                verb, url = request.decode().split()[:2]
                number = re.search(rb"CSeq: (\d+)", request)[1].decode()
                code, headers, body = 200, "", ""
                if verb == "DESCRIBE":
                    headers, body = f"Content-Length: {len(description)}\r\n", description
                elif verb == "SETUP":
                    set_up.append(url.rpartition("/")[2])
                    headers = "Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n"
                elif verb == "PLAY" and insists_on_video and "video" not in set_up:
                    code = 455
                elif verb == "PLAY":
                    played.append(set_up)
                reply = f"RTSP/1.0 {code} -\r\nCSeq: {number}\r\nSession: 1\r\n{headers}\r\n{body}"
                self.wfile.write(reply.encode())

    with serving(Camera) as host:
        start_daemon(f"rtsp://{host}/live")
        assert wait_until(lambda: played)[0] == ["video"] * insists_on_video + ["audio"]
