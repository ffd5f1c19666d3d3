"""Notifications, through Apprise to a real HTTP server."""

import json
import subprocess
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from zoneinfo import ZoneInfo

import pytest
from msgspec.structs import replace

from harken.config import NotifyConfig
from harken.messages import SourceStatus, Status
from harken.outputs.notifications import output
from harken.outputs.notifications.rules import HealthRules, SpeciesRules
from harken.outputs.notifications.state import NotificationState
from tests.outputs.test_firsts import detection, running
from tests.store.rigs import RATE_HZ, write_song
from tests.support import run_harken, wait_until

SECRET = "s3cr3t"


class Service(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        status = server.status
        (server.received if status == 200 else server.refused).append(message)
        if "slow" in self.path:
            server.n_hanging += not server.may_answer.is_set()
            server.may_answer.wait()
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def service():
    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as server:
        server.status, server.received, server.refused = 200, [], []
        server.may_answer, server.n_hanging = threading.Event(), 0
        server.handle_error = lambda *_: None  # a daemon that has stopped reads no answer
        server.address = f"json://me:{SECRET}@127.0.0.1:{server.server_port}/{SECRET}"
        server.lines = lambda: [n for each in server.received for n in each["message"].split("\n")]
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.may_answer.set()
        server.shutdown()


@pytest.fixture
def hasty(monkeypatch):
    for name in ("_GATHER_S", "_BETWEEN_MESSAGES_S", "_FIRST_RETRY_S", "_LONGEST_RETRY_S"):
        monkeypatch.setattr(output, name, 0.02)


@contextmanager
def notifying(state, *addresses):
    with running(state, "Europe/Paris") as station:
        notifications = output.Notifications(NotifyConfig(addresses=addresses), station.store, [])
        try:
            yield notifications
        finally:
            notifications.close(20)


def first(label="Parmaj_song", kind="ever", when="2026-05-01T04:30", **fields):
    return replace(detection(when, label), first=kind, **fields)


def configure(folder, *addresses, more=""):
    text = 'state = "state"\ntimezone = "UTC"\nthreshold = 0.1\n'
    (folder / "c.toml").write_text(f"{text}[notify]\naddresses = {json.dumps(addresses)}\n{more}")
    return folder / "c.toml"


def test_a_card_is_told_of_once_whatever_comes_later(service, start_daemon, chorus, tmp_path):
    def listen(card, *options):
        daemon = start_daemon(tmp_path / card, "--config", config, *options)
        assert daemon.process.wait(60) == 0 and SECRET not in daemon.log()
        return daemon.messages("detection")

    config = configure(tmp_path, service.address)
    write_song(tmp_path / "wood/20260501_060000.wav", chorus)
    heard = listen("wood")
    species = {each["scientific_name"] or each["label"] for each in heard}
    wait_until(lambda: len(service.lines()) == len(species) > 0)
    assert all("first ever at wood, 2026-05-01 06:00 UTC" in each for each in service.lines())
    write_song(tmp_path / "wood/20250301_060000.wav", chorus)
    assert {each["first"] for each in listen("wood")} - {None} == {"year"}
    assert len(service.lines()) == len(species)
    assert SECRET not in (tmp_path / "state/notifications.json").read_text()


def test_a_deaf_source_is_told_of_once_and_a_hanging_service_delays_nothing(
    service, start_daemon, chorus, tmp_path
):
    more = 'firsts = "none"\ndeaf_minutes = 0.01'
    config = configure(tmp_path, f"{service.address}/slow", more=more)
    listen = ("-", "--rate", RATE_HZ, "--config", config)
    daemon = start_daemon(*listen, stdin=subprocess.PIPE)
    daemon.process.stdin.write(bytes(8 * RATE_HZ))
    daemon.process.stdin.flush()
    wait_until(service.lines)
    daemon.wait_for("status", after=daemon.seq())
    assert daemon.stop() == 0  # the service never answers
    assert "had not yet confirmed" in daemon.log()
    daemon.process.stdin.close()

    service.may_answer.set()
    daemon = start_daemon(*listen, stdin=subprocess.PIPE)

    def play():
        daemon.process.stdin.write(chorus[: RATE_HZ // 10].tobytes())
        return service.lines()[1:]

    wait_until(play)
    deaf, well = service.lines()
    assert deaf.startswith("stdin has gone deaf") and well.startswith("stdin hears again")


def test_what_fails_is_kept_across_a_restart_and_sent_once(service, hasty, tmp_path, caplog):
    caplog.set_level("DEBUG", "harken")
    service.status = 503
    with notifying(tmp_path, service.address) as notifications:
        notifications.send(first())
        wait_until(lambda: service.refused[1:] and notifications.status.problem)
        assert "address 1 (JSON)" in (problem := notifications.status.problem) and "503" in problem
        notifications.send(first("Turmer_song"))
    service.status = 200
    for _ in range(2):
        with notifying(tmp_path, f"{service.address}/corrected") as notifications:
            wait_until(lambda: len(service.lines()) == 2 and not notifications.busy())
    assert service.lines() == [
        f"{label}: first ever at wood, 2026-05-01 06:30 CEST, score 0.90."
        for label in ("Parmaj_song", "Turmer_song")
    ]
    assert SECRET not in caplog.text


def test_a_stop_during_a_retry_loses_nothing(service, hasty, tmp_path, monkeypatch):
    monkeypatch.setattr(output, "_CLOSING_S", 0.05)
    service.status = 503
    service.may_answer.set()
    with notifying(tmp_path, f"{service.address}/slow") as notifications:
        notifications.send(first())
        wait_until(lambda: notifications.status.problem)
        service.may_answer.clear()
        wait_until(lambda: service.n_hanging)
    service.status = 200
    with notifying(tmp_path, service.address) as notifications:
        wait_until(lambda: not notifications.busy())
        assert not notifications.notices
        assert len(wait_until(service.lines)) == 1


def test_a_retry_that_succeeds_is_not_sent_again(service, hasty, tmp_path):
    service.status = 503
    with notifying(tmp_path, service.address) as notifications:
        notifications.send(first())
        wait_until(lambda: notifications.status.problem)
        service.status = 200
        wait_until(lambda: not notifications.status.problem)
    assert len(service.lines()) == 1
    assert '"waiting":[]' in (tmp_path / "notifications.json").read_text()


def test_one_slow_address_holds_up_no_other_and_text_stays_text(service, hasty, tmp_path):
    addresses = (f"{service.address}/slow", f"{service.address}?format=html")
    with notifying(tmp_path, *addresses) as notifications:
        notifications.send(first("<b>{x}\r\nBcc: me"))
        wait_until(lambda: len(service.received) == 2)
        notifications.send(first())
        wait_until(lambda: len(service.received) == 3)
        texts = sorted(each["message"] for each in service.received[:2])
        assert texts[0].startswith("&lt;b&gt;{x}") and texts[1].startswith("<b>{x}  Bcc: me: ")
        service.may_answer.set()
        wait_until(lambda: len(service.received) == 4)


def test_a_damaged_memory_is_reported_and_stops_nothing(service, hasty, tmp_path):
    (tmp_path / "notifications.json").write_bytes(b'{"told": \xff')
    with notifying(tmp_path, service.address) as notifications:
        assert "cannot be read" in notifications.notices[0]
        notifications.send(first())
        wait_until(service.lines)


def test_the_cool_down_holds_by_the_clock_and_by_the_audio():
    news = SpeciesRules(NotifyConfig(addresses=("",)), NotificationState(), lambda _: UTC)
    news.chosen = {"Parmaj_song", "Parmaj_call"}

    def is_told(heard, now=None, kind=None, label="Parmaj_song", **fields):
        now = datetime.fromisoformat(f"2027-05-{now or heard}Z").timestamp()
        return bool(news.of(first(label, kind, f"2027-05-{heard}", **fields), now))

    assert is_told("02T05:00") and not is_told("02T05:00", label="Turmer_song")
    assert not is_told("02T05:59", label="Parmaj_call") and is_told("02T05:59", site="pond")
    assert is_told("02T06:00")
    assert not is_told("01T06:00", now="09T00:00")  # an old card
    assert is_told("03T06:00", now="09T00:00") and not is_told("04T06:00", now="09T00:01")
    assert is_told("28T00:00", now="10T00:00") and is_told("10T01:00")  # a recorder's wrong clock
    unchosen = {"label": "Turmer_song", "file": "a.wav"}
    assert not is_told("11T05:00", kind="day", **unchosen)
    assert is_told("11T05:00", kind="ever", **unchosen)
    assert not is_told("11T05:00", now="11T09:00", kind="ever", **unchosen)  # again after a kill


@pytest.mark.parametrize(
    ("states", "titles"),
    [
        ("listening absent listening absent listening", []),
        ("absent starting absent absent listening listening", ["has gone deaf", "hears again"]),
        ("no_signal asleep asleep asleep", []),
        ("no_signal asleep no_signal asleep starting", ["has gone deaf"]),
        ("waiting " * 11, []),
        ("waiting " * 20 + "listening", ["has gone deaf", "hears again"]),
    ],
)
def test_deafness_must_last(states, titles):
    config = NotifyConfig(addresses=("",), no_files_hours=1)
    news, notes, analysed_s = (
        HealthRules(config, NotificationState(), lambda _: UTC, ["mic"]),
        [],
        0,
    )
    for state in states.split():
        analysed_s += state in ("listening", "no_signal")
        sources = [SourceStatus(source="mic", state=state, analysed_s=analysed_s)]
        notes += news.of(Status(time=datetime.now(UTC), state="ok", sources=sources), 300)
    assert [each.title for each in notes] == [f"mic {title}" for title in titles]


def test_a_wait_for_files_adds_up_over_restarts_and_is_told_in_the_stations_zone(
    service, hasty, tmp_path
):
    config = NotifyConfig(addresses=(service.address,))
    waiting = [SourceStatus(source="cards", state="waiting")]
    status = Status(time=datetime(2027, 5, 1, tzinfo=UTC), state="ok", sources=waiting)
    for n_told in (0, 1):
        with running(tmp_path, "UTC") as station:
            zone = ZoneInfo("Asia/Tokyo")
            notifications = output.Notifications(config, station.store, ["cards"], zone=zone)
            notifications._last_status -= 13 * 3600
            notifications.send(status)
            wait_until(lambda: not notifications.busy())  # noqa: B023
            notifications.close(20)
        assert len(service.lines()) == n_told
    assert service.lines() == [
        "cards has gone deaf, 2027-05-01 09:00 JST: no new recording for 24 h."
    ]


def test_the_test_command_and_mistakes(service, tmp_path):
    config = configure(tmp_path, service.address)
    assert run_harken("notify", "--config", config).returncode == 0 and len(service.received) == 1
    service.status = 401
    results = [run_harken("notify", "--config", config, "--verbose")]
    assert "FAIL  address 1 (JSON)" in results[0].stdout and "401" in results[0].stdout
    listen = ("listen", "--demo", "--bind", "tcp://127.0.0.1:*", "--config", config)
    configure(tmp_path, service.address, f"tgram://{SECRET}")
    results.append(run_harken(*listen))
    assert "cannot use address 2" in results[-1].stderr
    configure(tmp_path, service.address, more='species = ["Grate Tit"]')
    results.append(run_harken(*listen))
    assert "did you mean 'Great Tit'" in results[-1].stderr
    config.write_text(config.read_text().replace('state = "state"', ""))
    results.append(run_harken(*listen))
    assert "needs --state" in results[-1].stderr
    assert all(each.returncode == 1 and SECRET not in each.stdout + each.stderr for each in results)
