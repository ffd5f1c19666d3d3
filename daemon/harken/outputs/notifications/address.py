"""One Apprise address. It holds a secret, so nothing here repeats it or what Apprise says of it."""

import hashlib
import logging
import re

import apprise

from harken.config import NotifyConfig
from harken.errors import HarkenError

# Apprise's own limit is 4 s, after which we would send a slow service the same message again.
_ANSWER_TIMEOUT_S = 60.0

# Apprise's log names hosts, paths and tokens.
logging.getLogger("apprise").propagate = False


class Address:
    """`name` is fit to show. `key` tells addresses apart across restarts."""

    def __init__(self, url: str, number: int) -> None:
        # Its own time limit would send from a pool of threads, which Python waits for at exit.
        asset = apprise.AppriseAsset(
            async_mode=False, service_timeout=0, app_id="harken", app_desc="harken"
        )
        if not (service := apprise.Apprise.instantiate(url, asset=asset)):
            raise HarkenError(
                f"notify: Apprise cannot use address {number}; "
                "it should be like ntfys://ntfy.sh/TOPIC or json://HOST/PATH"
            )
        if not re.search(r"[?&]rto=", url):
            service.socket_read_timeout = _ANSWER_TIMEOUT_S
        self.name = f"address {number} ({service.service_name})"
        self.key = hashlib.sha256(url.encode()).hexdigest()[:16]
        self.max_characters: int = service.body_maxlen
        self._apprise = apprise.Apprise(service, asset=asset)

    def send(self, title: str, text: str) -> str | None:
        """Waits for the service. Returns why it failed, or None."""
        with self._apprise.notify(text, title, body_format=apprise.NotifyFormat.TEXT) as result:
            if result:
                return None
            log_text = " ".join(each.message for each in result.logs())
        if status := re.search(r"error=(\d{3})\b", log_text):
            return f"the service answers with HTTP status {status[1]}"
        is_unreachable = "connection error" in log_text.lower()
        return "the service cannot be reached" if is_unreachable else "the service did not take it"


def addresses_of(config: NotifyConfig) -> list[Address]:
    """Each once. Nothing is contacted yet."""
    every = [Address(url.strip(), number) for number, url in enumerate(config.addresses, 1)]
    return list({each.key: each for each in every}.values())
