"""Parse a stream's URL as people type it, and keep its password and tokens out of all output."""

import re
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import quote, unquote

from harken.errors import HarkenError

SCHEMES = ("rtsp", "rtsps", "http", "https")
MAX_URL_LENGTH = 4000

# Also `rtsp:/host`, which is what a slip of the hand or `pathlib` makes of a URL. One letter
# before the colon is a Windows drive.
_SCHEME = r"\b([a-zA-Z][a-zA-Z0-9+]{1,15}):[/\\]{1,2}"
_HOST = re.compile(r"(?:[\w.-]+|\[[\w:.%]+\])(?::\d{1,5})?(?=[/?]|#[^@]*$|$)")
_NUMBERED_HOST = re.compile(r"[\d.]{7,15}|.*:\d+")
_PATH_AND_QUERY_KEY = re.compile(r"/[^?@]*\?[^=@]*=")
# What would end or break the user and password. An escape such as %40 stays as it is.
_NEEDS_ESCAPE = re.compile(r"[/?#@\[\]\\\s]|%(?![0-9a-fA-F]{2})")


def is_url(text: str) -> bool:
    """Also true of a URL with its scheme left out, if it has a password."""
    return bool(re.match(rf"\s*(?:{_SCHEME}|(?!mic:)\w[\w.-]+:.*@[\w.-]+(?:[:/]|$))", text))


def without_secrets(text: str) -> str:
    """`text` with each URL that may hold a password or token cut down to its scheme.

    A password may have spaces, so everything up to the line's last @ is hidden.
    """
    return re.sub(rf"{_SCHEME}(?:.*@\S*|\S*[?=]\S*)", r"\1://...", text)


@dataclass(frozen=True)
class StreamAddress:
    """`host`, with its port, is the only part that is fit to show."""

    scheme: str
    host: str
    credentials: str = field(repr=False)
    path_and_query: str = field(repr=False)

    @classmethod
    def parse(cls, url: str) -> Self:
        """Read a URL whose password may hold any character, escaped or not.

        No error repeats any part of the URL.
        """
        scheme, _, rest = url.strip().partition("://")
        if scheme.lower() not in SCHEMES:
            raise HarkenError(
                "a stream's address starts with rtsp://, rtsps://, http:// or https://"
            )
        if len(url) > MAX_URL_LENGTH or not rest.isprintable():
            raise HarkenError(
                f"a stream's address is one line of at most {MAX_URL_LENGTH} characters"
            )
        host = _find_host(rest)
        return cls(scheme.lower(), host[0], rest[: max(0, host.start() - 1)], rest[host.end() :])

    @property
    def url(self) -> str:
        """The whole address, escaped so that every parser finds the same host."""
        escaped = _NEEDS_ESCAPE.sub(lambda found: quote(found[0], safe=""), self.credentials)
        return f"{self.scheme}://{escaped}{'@' if escaped else ''}{self.host}{self.path_and_query}"

    def redact(self, text: str) -> str:
        """Another program's message about this stream, fit to show."""
        text = re.sub(rf"{_SCHEME}\S*", self.host, text.replace(self.url, self.host))
        password = self.credentials.partition(":")[2]
        query = self.path_and_query.partition("?")[2]
        for secret in filter(None, (query, password, unquote(password))):
            text = text.replace(secret, "...")
        return text


def _find_host(rest: str) -> re.Match[str]:
    """The host starts the text or follows an @. A wrong guess would publish part of a password."""
    starts = [0, *(found.end() for found in re.finditer("@", rest))]
    hosts = [host for start in starts if (host := _HOST.match(rest, start))]
    if not hosts:
        raise HarkenError("a stream's address has no valid host, as in rtsp://USER:PASSWORD@HOST/")
    first, last = hosts[0], hosts[-1]
    if ":" not in rest[: first.end()] or "@" not in rest[first.end() :]:
        return first
    is_numbered = last is not first and _NUMBERED_HOST.fullmatch(last[0])
    # In `me:p@ss/word@10.0.0.9`, the bare word `ss` is no rival to a numbered host.
    if is_numbered and len(hosts) == 2 and first[0].isalnum() and "://" not in rest:
        return last
    # A query may hold an e-mail address, or another URL.
    has_rival = is_numbered or (last is not first and rest.startswith("/", last.end()))
    if _PATH_AND_QUERY_KEY.match(rest, first.end()) and ("://" in rest or not has_rival):
        return first
    raise HarkenError(
        "cannot tell where the password in a stream's address ends: in the password and the "
        "path, write @ as %40, and in the password / as %2F, ? as %3F and # as %23"
    )
