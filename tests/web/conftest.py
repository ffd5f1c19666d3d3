from contextlib import ExitStack

import pytest

from tests.web.rigs import RunningDashboard, chromium, open_page


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with open_page(browser) as page:
        yield page


@pytest.fixture
def start_dashboard():
    """Starts real `harken web` processes, and ends them after the test."""
    with ExitStack() as dashboards:
        yield lambda *arguments, **options: dashboards.enter_context(
            RunningDashboard(*arguments, **options)
        )


@pytest.fixture
def dashboard(state, start_dashboard):
    """The dashboard of the `state` that the test's own module makes."""
    return start_dashboard("--state", state)
