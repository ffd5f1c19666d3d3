"""The dashboard says "Listening" only on recent evidence, and only to holders of the token."""

import signal
from urllib.request import ProxyHandler, Request, build_opener

from playwright.sync_api import expect

from tests.relay import Relay


def test_a_hanging_daemon_and_a_hanging_connection_are_shown(page, start_daemon, start_dashboard):
    daemon = start_daemon("--demo")
    dashboard = start_dashboard(endpoint=daemon.endpoint)
    pill = page.locator("#health")
    with Relay(int(dashboard.url.rpartition(":")[2])) as relay:
        page.goto(f"http://127.0.0.1:{relay.port}")
        expect(pill).to_have_text("Listening", timeout=60_000)
        daemon.process.send_signal(signal.SIGSTOP)
        expect(pill).to_have_text("Not listening", timeout=60_000)
        assert b"harken_up 0" in dashboard.request("/metrics")[1]
        daemon.process.send_signal(signal.SIGCONT)
        expect(pill).to_have_text("Listening", timeout=60_000)
        expect(page.locator(".ranking li")).to_have_count(5, timeout=60_000)
        relay.cut()
        expect(pill).to_have_text("Out of reach", timeout=60_000)


def test_a_replaced_token_stops_working_at_once(start_dashboard, tmp_path):
    (path := tmp_path / "token").write_text("the first long token")
    dashboard = start_dashboard("--token-file", path)

    def ask(token):
        return dashboard.request("/api/station", headers={"authorization": f"Bearer {token}"})

    status, _, headers = ask("the first long token")
    assert (status, headers["cache-control"]) == (200, "no-store")
    live = Request(f"{dashboard.url}/api/live?source=a")
    live.add_header("authorization", "Bearer the first long token")
    with build_opener(ProxyHandler({})).open(live, timeout=60) as stream:
        path.write_text("the second long token")
        assert stream.read().startswith(b"retry")  # which returns only once the stream has ended
    assert [ask(f"the {each} long token")[0] for each in ("first", "second")] == [401, 200]
    path.write_text("")
    assert [ask(each)[0] for each in ("", "the second long token")] == [401, 401]
    path.unlink()
    assert ask("the second long token")[0] == 401 and ask(path.read_text().strip())[0] == 200
