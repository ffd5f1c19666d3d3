from tests.web.conftest import browser, page, start_dashboard  # noqa: F401
