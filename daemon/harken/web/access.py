"""Who may use the dashboard: this machine's own browser, or whoever holds the token."""

import hashlib
import hmac
import os
import re
import secrets
from pathlib import Path

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from harken.access import is_local
from harken.errors import HarkenError
from harken.text import read_text

SIGN_IN_PATH = "/api/session"
_MAX_TOKEN_FILE_BYTES = 1 << 20
_MIN_TOKEN_LENGTH = 16
_HEADERS = {
    "content-security-policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


class Token:
    """The token that a file holds now. If there is no file, one is made with a random token."""

    def __init__(self, path: Path) -> None:
        self._path = path
        text = self._read()
        self._from_pipe = None if path.is_file() else text  # which cannot be read again

    @property
    def cookie(self) -> str:
        return hmac.digest(self._current().encode(), b"harken session", "sha256").hex()

    @property
    def cookie_name(self) -> str:
        """Browsers share a host's cookies among its ports, so each token has its own name."""
        return f"harken-{hashlib.sha256(self.cookie.encode()).hexdigest()[:8]}"

    def matches(self, text: str) -> bool:
        return hmac.compare_digest(text.strip().encode(), self._current().encode())

    def admits(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        cookie = request.cookies.get(self.cookie_name, "")
        by_header = scheme.lower() == "bearer" and self.matches(given)
        return by_header or hmac.compare_digest(cookie.encode(), self.cookie.encode())

    def _current(self) -> str:
        try:
            return self._from_pipe or self._read()
        except (HarkenError, OSError):
            return secrets.token_hex(12)  # while the file is unusable, nobody has the token

    def _read(self) -> str:
        path = self._path
        if not path.exists():
            with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                print(secrets.token_hex(12), file=file)
        text = read_text(path, max_bytes=_MAX_TOKEN_FILE_BYTES).strip()
        if not re.fullmatch(rf"[ -~]{{{_MIN_TOKEN_LENGTH},}}", text):
            raise HarkenError(
                f"{path}: a token is one line of {_MIN_TOKEN_LENGTH} or more ASCII characters; "
                "delete the file to have one made"
            )
        return text


class Guard:
    """Refuses what another site's page could make a browser send, and strangers."""

    def __init__(self, app: ASGIApp, token: Token | None) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("cache-control", "no-cache")
                if self._needs_token(scope):  # a browser's cache would outlast the token
                    headers["cache-control"] = "no-store"
            await send(message)

        refusal = self._refusal(Request(scope))
        app = JSONResponse({"error": refusal[1]}, refusal[0]) if refusal else self._app
        await app(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> tuple[int, str] | None:
        headers = request.headers
        host = headers.get("host", "").lower()
        # Anyone can point a name of their own at 127.0.0.1. A token's cookie is not sent there.
        if not self._token and not is_local(f"tcp://{re.sub(r':[0-9]+$', '', host)}:0"):
            return 403, "open the dashboard as localhost, or start it with --token-file"
        if headers.get("origin", f"//{host}").lower().partition("//")[2] != host:
            return 403, "requests from other sites are refused"
        if request.method not in ("GET", "HEAD") and not headers.get("content-type", "").startswith(
            "application/json"
        ):
            return 415, "changes are sent as application/json"
        if self._token and self._needs_token(request.scope) and not self._token.admits(request):
            return 401, "this station needs its access token"
        return None

    def _needs_token(self, scope: Scope) -> bool:
        # The pages' own files hold no data, and include the form that asks for the token.
        is_public = scope["path"] in ("/", SIGN_IN_PATH) or scope["path"].startswith("/static/")
        return bool(self._token) and not is_public
