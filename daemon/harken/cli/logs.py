"""Where every command's log goes: to standard error, without the secrets of any address."""

import logging
import threading

from harken.stream_address import without_secrets
from harken.version import __version__

_PACKAGES = ("harken", "harken_offline")
_VERBOSE_FORMAT = "%(asctime)s %(levelname)s %(name)s [%(threadName)s]: %(message)s"

log = logging.getLogger("harken")


class _RedactingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return without_secrets(super().format(record))


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_RedactingFormatter("harken: %(message)s"))
    logging.basicConfig(handlers=[handler])
    for package in _PACKAGES:
        logging.getLogger(package).setLevel(logging.INFO)
    threading.excepthook = _log_thread_error


def be_verbose() -> None:
    """Turn on harken's debug log. Libraries' debug logs stay off, as they may hold passwords."""
    import platform

    for handler in logging.getLogger().handlers:
        if isinstance(handler.formatter, _RedactingFormatter):
            handler.setFormatter(_RedactingFormatter(_VERBOSE_FORMAT))
    for package in _PACKAGES:
        logging.getLogger(package).setLevel(logging.DEBUG)
    python = platform.python_version()
    log.debug("harken %s, Python %s, %s", __version__, python, platform.platform())


def _log_thread_error(failure: threading.ExceptHookArgs) -> None:
    if failure.exc_type is not SystemExit:
        name = failure.thread.name if failure.thread else "unknown"
        log.error("unexpected error in the thread %r", name, exc_info=failure.exc_value)
