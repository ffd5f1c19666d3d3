"""The dashboard's addresses. Each request has its own connection to the store, in a thread."""

import re
import sqlite3
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta
from prometheus_client import CollectorRegistry, generate_latest
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from harken.config import time_zone
from harken.errors import HarkenError
from harken.formats.picture import PALETTE
from harken.messages import encode
from harken.outputs.store.database import open_for_notes, open_for_reading
from harken.outputs.store.labelled import Verdict, clip_file
from harken.web import edits, gallery, history, media, review
from harken.web.access import SIGN_IN_PATH, Guard, Token
from harken.web.labels import Labels
from harken.web.metrics import StationCollector
from harken.web.station import MAX_STREAMS, Station

MAX_BODY_BYTES = 8192
_STATIC = Path(__file__).with_name("static")
_SESSION_S = 365 * 86_400
_CACHED = {"cache-control": "private, max-age=86400"}

T = TypeVar("T")
Id = Annotated[int, Meta(ge=0, le=1 << 53)]


class _Nothing(msgspec.Struct):
    pass


class _Viewer(msgspec.Struct):
    zone: Annotated[str, Meta(max_length=64)] = "UTC"


class _Channel(msgspec.Struct):
    source: Annotated[str, Meta(max_length=300)]
    channel: Id = 1


class _Clip(msgspec.Struct):
    event: Id


class _Review(_Clip):
    verdict: Verdict | None
    label: str = ""


class _Cluster(msgspec.Struct):
    mixture: str
    cluster: Id


class _Mark(_Cluster):
    name: str | None = None
    noise: bool = False


class _Merge(_Cluster):
    into: Id | None  # None separates it again


class _SignIn(msgspec.Struct):
    token: str


class Dashboard:
    """`zone` is the station's; without one, each browser's own is used."""

    def __init__(
        self, station: Station, *, state: Path | None, zone: tzinfo | None, token: Token | None
    ) -> None:
        self.closing: Callable[[], bool] = lambda: False
        self._station = station
        self._state = state
        self._zone = zone
        self._token = token
        self._registry = CollectorRegistry()
        self._registry.register(StationCollector(station))

    def app(self) -> ASGIApp:
        get, post = self._reader, self._editor
        routes = [
            Route("/", lambda _: FileResponse(_STATIC / "index.html")),
            Mount("/static", StaticFiles(directory=_STATIC)),
            Route(SIGN_IN_PATH, self._sign_in, methods=["POST"]),
            Route("/metrics", self._metrics),
            Route("/api/station", self._health),
            Route("/api/live", self._live),
            get("/api/labels", _Nothing, lambda db, _: sorted(Labels(db).choices())),
            get("/api/history", history.Period, history.summary),
            get("/api/detections", history.ListFilter, history.detections),
            get("/api/review", review.QueueFilter, review.review_page),
            get("/api/clusters", gallery.GalleryFilter, gallery.gallery),
            get(
                "/api/examples", _Cluster, lambda db, q: gallery.examples(db, q.mixture, q.cluster)
            ),
            Route("/api/clips/{event}/{form}", self._clip),
            post("/api/verdict", _Review, _review),
            post("/api/mark", _Mark, _mark),
            post("/api/merge", _Merge, _merge),
        ]
        failures = (HTTPException, HarkenError, msgspec.MsgspecError, sqlite3.Error, OSError)
        app = Starlette(routes=routes, exception_handlers=dict.fromkeys(failures, _failure))
        return Guard(app, self._token)

    def _reader(
        self, path: str, query: type[T], read: Callable[[sqlite3.Connection, T], Any]
    ) -> Route:
        def answer(request: Request) -> Response:
            wanted = _parse(request.query_params, query)
            with self._database(open_for_reading) as database:
                database.execute(f"PRAGMA mmap_size = {1 << 30}")  # spares a call for each page
                database.execute("BEGIN")  # one page, one moment
                return _json(read(database, wanted))

        return Route(path, answer)

    def _editor(
        self, path: str, body: type[T], change: Callable[[sqlite3.Connection, T], None]
    ) -> Route:
        def apply(wanted: T) -> None:
            with self._database(open_for_notes) as database:
                change(database, wanted)

        async def answer(request: Request) -> Response:
            await run_in_threadpool(apply, await _body(request, body))
            return _json({})

        return Route(path, answer, methods=["POST"])

    def _database(
        self, open_database: Callable[[Path], sqlite3.Connection | None]
    ) -> closing[sqlite3.Connection]:
        if not (database := self._state and open_database(self._state)):
            raise HTTPException(409, "nothing has been stored yet")
        return closing(database)

    async def _sign_in(self, request: Request) -> Response:
        given, token = await _body(request, _SignIn), self._token
        if not (token and token.matches(given.token)):
            raise HTTPException(403, "that is not this station's token")
        response = _json({})
        secure = request.headers.get("origin", "").startswith("https:")
        response.set_cookie(
            token.cookie_name, token.cookie, _SESSION_S, httponly=True, secure=secure
        )
        return response

    def _metrics(self, _: Request) -> Response:
        return Response(generate_latest(self._registry), media_type="text/plain; version=0.0.4")

    def _health(self, request: Request) -> Response:
        station = self._station
        try:
            zone = self._zone or time_zone(_parse(request.query_params, _Viewer).zone)
        except HarkenError:  # the browser knows a zone that this machine does not
            zone = UTC
        offset = zone.utcoffset(None)
        return _json(
            {
                "state": station.state,
                "status": station.status,
                "recent": list(station.recent),
                "notices": list(station.notices),
                "has_state": self._state is not None,
                "zone": str(zone),
                "fixed_offset_s": None if offset is None else offset.total_seconds(),
                "palette": PALETTE,
            }
        )

    async def _live(self, request: Request) -> Response:
        wanted = _parse(request.query_params, _Channel)
        if self._station.n_streams >= MAX_STREAMS:
            raise HTTPException(503, f"{MAX_STREAMS} live views are open already")
        stream = self._station.stream(wanted.source, wanted.channel, closing=self.closing)
        return StreamingResponse(stream, media_type="text/event-stream")

    def _clip(self, request: Request) -> Response:
        event, form = _parse(request.path_params, _Clip).event, request.path_params["form"]
        with self._database(open_for_reading) as database:
            row = database.execute("SELECT * FROM clips WHERE event = ?", (event,)).fetchone()
        path = row and self._state and clip_file(self._state, row["path"])
        if not path or form not in ("picture", "sound", "download"):
            raise HTTPException(404, "this clip is no longer kept")
        if form == "picture":
            return Response(media.clip_picture(path, row), media_type="image/png", headers=_CACHED)
        if form == "sound":
            return _in_ranges(request, media.clip_sound(path, row), "audio/wav")
        return FileResponse(path, filename=_download_name(row) + path.suffix)


def _review(database: sqlite3.Connection, wanted: _Review) -> None:
    edits.review(database, wanted.event, wanted.verdict, label=wanted.label)


def _mark(database: sqlite3.Connection, mark: _Mark) -> None:
    edits.mark_cluster(database, mark.mixture, mark.cluster, name=mark.name, noise=mark.noise)


def _merge(database: sqlite3.Connection, merge: _Merge) -> None:
    if merge.into is None:
        edits.separate_cluster(database, merge.mixture, merge.cluster)
    else:
        edits.merge_clusters(database, merge.mixture, merge.cluster, into=merge.into)


def _download_name(row: sqlite3.Row) -> str:
    subject = re.sub(r"[^\w-]+", "-", row["label"] or f"cluster {row['cluster']}")[:80]
    if row["time"] is None:
        return f"{subject}_{row['event']}"
    return f"{subject}_{datetime.fromtimestamp(row['time'], UTC):%Y%m%dT%H%M%SZ}"


def _in_ranges(request: Request, content: bytes, media_type: str) -> Response:
    """Safari plays only audio that it can fetch in parts."""
    headers = _CACHED | {"accept-ranges": "bytes"}
    wanted = re.fullmatch(r"bytes=(\d{1,12})-(\d{0,12})", request.headers.get("range", ""))
    first = int(wanted[1]) if wanted else 0
    if not wanted or not (part := content[first : int(wanted[2] or len(content)) + 1]):
        return Response(content, 200, headers, media_type)
    headers["content-range"] = f"bytes {first}-{first + len(part) - 1}/{len(content)}"
    return Response(part, 206, headers, media_type)


def _parse(values: Any, kind: type[T]) -> T:
    return msgspec.convert(dict(values), kind, strict=False)


async def _body(request: Request, kind: type[T]) -> T:
    content = b""
    async for piece in request.stream():
        if len(content := content + piece) > MAX_BODY_BYTES:
            raise HTTPException(413, f"a change is at most {MAX_BODY_BYTES} bytes")
    try:
        return msgspec.json.decode(content, type=kind)
    except (UnicodeDecodeError, RecursionError) as error:
        raise HTTPException(400, "a change is one flat JSON object in UTF-8") from error


def _json(content: object, status: int = 200) -> Response:
    return Response(encode(content), status, media_type="application/json")


async def _failure(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _json({"error": error.detail}, error.status_code)
    if isinstance(error, sqlite3.Error | OSError):
        return _json({"error": f"the station's store cannot be used: {error}"}, 503)
    return _json({"error": str(error)}, 400)
