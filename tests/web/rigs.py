"""A real dashboard process and a real browser, for any test or benchmark."""

import json
import re
import subprocess
import tempfile
import urllib.error
import urllib.request
from contextlib import contextmanager
from urllib.parse import urlencode

from tests.support import HARKEN, free_port, require_program, wait_until

_OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class RunningDashboard:
    """`harken web` on a free port. With no `endpoint`, it follows one where nothing publishes."""

    def __init__(self, *arguments, endpoint=None):
        self._log = tempfile.NamedTemporaryFile("r")  # noqa: SIM115 (closed on exit)
        endpoint = endpoint or f"tcp://127.0.0.1:{free_port()}"
        command = [*HARKEN, "web", "--port", "0", "--connect", endpoint, *map(str, arguments)]
        self.process = subprocess.Popen(command, stderr=self._log.fileno())

    def __enter__(self):
        def port():
            assert self.process.poll() is None, self.log()
            return re.search(r"http://\S+:(\d+)\n", self.log())

        self.url = f"http://127.0.0.1:{wait_until(port)[1]}"
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
        with self._log:
            assert "Traceback" not in self.log(), self.log()

    def log(self):
        with open(self._log.name) as file:  # noqa: PTH123
            return file.read()

    def request(self, path, *, body=None, headers=None):
        """The status, content and headers of the answer. With a `body` it is a POST."""
        content = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        headers = {"content-type": "application/json"} | (headers or {})
        try:
            answer = _DIRECT.open(urllib.request.Request(self.url + path, content, headers))
        except urllib.error.HTTPError as error:
            answer = error
        with answer:
            return answer.status, answer.read(), answer.headers

    def get(self, name, /, **query):
        status, content, _ = self.request(f"/api/{name}?{urlencode(query)}")
        assert status == 200, content
        return json.loads(content)

    def post(self, name, /, **body):
        status, content, _ = self.request(f"/api/{name}", body=body)
        assert status == 200, content

    def stream(self, source, channel=1):
        """The open answer of the live view."""
        query = urlencode({"source": source, "channel": channel})
        return _DIRECT.open(f"{self.url}/api/live?{query}", timeout=60)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    program = require_program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_OFFLINE)


@contextmanager
def open_page(browser, **options):
    """A page that fails the test on a script error, or on a request to any other host."""
    problems = []
    with browser.new_context(**{"locale": "en-GB", "timezone_id": "UTC"} | options) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("console", lambda line: "Content Security" in line.text and problems.append(line))
        page.on("request", lambda each: _is_foreign(each.url) and problems.append(each.url))
        yield page
    assert problems == []


def _is_foreign(url):
    return not url.startswith(("http://127.0.0.1:", "data:"))


def settle(page):
    """Wait until the page takes the next press, which it does not just after one."""
    page.locator("main > :not([aria-busy=true], .outdated)").wait_for()


def press(page, key):
    settle(page)
    page.keyboard.press(key)


def name_cluster(page, dashboard, cluster, name):
    """Do what a person does: find the cluster's card, type its name and press Enter."""
    page.goto(f"{dashboard.url}/#clusters?cluster={cluster}")
    box = page.get_by_label(f"Name of cluster {cluster}", exact=True)
    box.fill(name)
    box.press("Enter")
    saved = page.locator("#toast").get_by_text(f"Cluster {cluster} is now")
    keep = page.get_by_role("button", name="as a new name")
    saved.or_(keep).wait_for()
    if keep.is_visible():
        keep.click()
    saved.wait_for()
