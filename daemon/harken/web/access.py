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

SIGN_IN_PATH = "/api/session"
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
    """Read from a file, which is first made, with a random token, if there is none."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                print(secrets.token_hex(12), file=file)
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            self._text = file.read(1024).strip()
        if not re.fullmatch(rf"[ -~]{{{_MIN_TOKEN_LENGTH},}}", self._text):
            raise HarkenError(
                f"{path}: a token is one line of {_MIN_TOKEN_LENGTH} or more ASCII characters; "
                "delete the file to have one made"
            )
        # Browsers share a host's cookies among its ports, so each token has its own name.
        self.cookie = hmac.digest(self._text.encode(), b"harken session", "sha256").hex()
        self.cookie_name = f"harken-{hashlib.sha256(self.cookie.encode()).hexdigest()[:8]}"

    def matches(self, text: str) -> bool:
        return hmac.compare_digest(text.strip().encode(), self._text.encode())

    def admits(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        cookie = request.cookies.get(self.cookie_name, "")
        by_header = scheme.lower() == "bearer" and self.matches(given)
        return by_header or hmac.compare_digest(cookie.encode(), self.cookie.encode())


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
            await send(message)

        refusal = self._refusal(Request(scope))
        app = JSONResponse({"error": refusal[1]}, refusal[0]) if refusal else self._app
        await app(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> tuple[int, str] | None:
        headers, path = request.headers, request.scope["path"]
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
        # The pages' own files hold no data, and include the form that asks for the token.
        is_public = path in ("/", SIGN_IN_PATH) or path.startswith("/static/")
        if self._token and not is_public and not self._token.admits(request):
            return 401, "this station needs its access token"
        return None
