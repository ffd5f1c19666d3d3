"""The dashboard's addresses. Each request has its own connection to the store, in a thread."""

import re
import sqlite3
import tempfile
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import tzinfo
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta
from prometheus_client import CollectorRegistry, generate_latest
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from harken.errors import ConflictError, HarkenError
from harken.formats.picture import PALETTE
from harken.messages import encode
from harken.store.database import Database, begin_snapshot, open_for_notes, open_for_reading
from harken.store.labels import Labels
from harken.store.sites import read_sites
from harken.store.sounds import ClipFinder, StoredClip
from harken.web import (
    changes,
    check,
    drawn,
    firsts,
    gallery,
    history,
    levels,
    media,
    review,
    search,
)
from harken.web.access import SIGN_IN_PATH, Guard, Token
from harken.web.changes import Id
from harken.web.embeddings import EmbeddingKeeper
from harken.web.metrics import StationCollector
from harken.web.station import Station
from harken.web.zones import describe_zone, station_zone

MAX_BODY_BYTES = 32_768
_STATIC = Path(__file__).with_name("static")
_SESSION_S = 365 * 86_400
_CACHED = {"cache-control": "private, max-age=86400"}

T = TypeVar("T")


class _NoQuery(msgspec.Struct):
    pass


class _LiveQuery(msgspec.Struct):
    source: Annotated[str, Meta(max_length=300)]
    channel: Id = 1


class _ClipPath(msgspec.Struct):
    event: Id


class _ClipQuery(msgspec.Struct):
    context: bool = False


class _ClusterQuery(msgspec.Struct):
    mixture: str
    cluster: Id


class _SignIn(msgspec.Struct):
    token: str


class Dashboard:
    """`zone` is the one that the station was given, if any."""

    def __init__(
        self, station: Station, *, state: Path | None, zone: tzinfo | None, token: Token | None
    ) -> None:
        self.closing: Callable[[], bool] = lambda: False
        self._station = station
        self._state = state
        self._zone = zone
        self._token = token
        self._searches = search.Searches(state)
        self._embeddings = EmbeddingKeeper(state)
        self._registry = CollectorRegistry()
        self._registry.register(StationCollector(station))

    def app(self) -> ASGIApp:
        get = self._get_route
        routes = [
            Route("/", lambda _: FileResponse(_STATIC / "index.html")),
            Mount("/static", StaticFiles(directory=_STATIC)),
            Route(SIGN_IN_PATH, self._sign_in, methods=["POST"]),
            Route("/metrics", self._metrics),
            Route("/api/station", self._health),
            Route("/api/live", self._live),
            get("/api/labels", _NoQuery, lambda db, *_: sorted(Labels(db).choices())),
            get("/api/name", changes.TypedName, changes.match_name),
            get("/api/history", history.HistoryFilter, lambda db, of, _: history.summary(db, of)),
            get("/api/detections", history.ListPart, history.detections),
            get("/api/firsts", firsts.FirstsFilter, firsts.firsts_page),
            get("/api/drawn", drawn.DrawnBox, drawn.stored_span),
            get("/api/review", review.QueueFilter, review.review_page),
            get("/api/sites", _NoQuery, lambda db, *_: history.sites(db)),
            get("/api/levels", levels.LevelFilter, lambda db, of, _: levels.levels_page(db, of)),
            get("/api/check", check.CheckFilter, check.check_page),
            get("/api/clusters", gallery.GalleryFilter, gallery.gallery),
            get("/api/examples", _ClusterQuery, _examples),
            Route("/api/clips/{event}/{form}", self._clip),
            Route("/api/spans/{form}", self._span),
            get("/api/taught", _NoQuery, search.taught_classes),
            self._post_route("/api/search", search.RankRequest, self._searches.rank),
            self._post_route(
                "/api/teach", search.TeachRequest, self._searches.teach, open_for_notes
            ),
            *(
                self._post_route(f"/api/{path}", body, changes.make, open_for_notes)
                for path, body in changes.BY_PATH.items()
            ),
        ]
        failures = (HTTPException, HarkenError, msgspec.MsgspecError, sqlite3.Error, OSError)
        app = Starlette(routes=routes, exception_handlers=dict.fromkeys(failures, _failure))
        return Guard(app, self._token)

    def _get_route(
        self, path: str, query: type[T], read: Callable[[Database, T, ClipFinder], Any]
    ) -> Route:
        def answer(request: Request) -> Response:
            wanted = _parse(request.query_params, query)
            with self._database(open_for_reading) as database:
                begin_snapshot(database)
                return _json(read(database, wanted, self._sounds(database)))

        return Route(path, answer)

    def _post_route(
        self,
        path: str,
        body: type[T],
        ask: Callable[[Database, T, ClipFinder], Any],
        open_database: Callable[[Path], Database | None] = open_for_reading,
    ) -> Route:
        """For a change, or a question that is too large or too costly for a GET."""

        def reply(wanted: T) -> Response:
            with self._database(open_database) as database:
                response = _json(ask(database, wanted, self._sounds(database)))
            if open_database is open_for_notes:
                response.background = BackgroundTask(self._embeddings.catch_up)
            return response

        async def answer(request: Request) -> Response:
            return await run_in_threadpool(reply, await _body(request, body))

        return Route(path, answer, methods=["POST"])

    def _database(self, open_database: Callable[[Path], Database | None]) -> closing[Database]:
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

    def _health(self, _: Request) -> Response:
        station = self._station
        site_zones = self._site_zones()
        zone = station_zone(self._zone, site_zones.values())
        return _json(
            {
                "state": station.state,
                "status": station.status,
                "recent": list(station.recent),
                "notices": list(station.notices),
                "refusal": station.refusal,
                "has_state": self._state is not None,
                **describe_zone(zone),
                "site_zones": {name: describe_zone(each) for name, each in site_zones.items()},
                "palette": PALETTE,
            }
        )

    def _site_zones(self) -> dict[str, tzinfo]:
        with suppress(HTTPException, HarkenError, sqlite3.Error, OSError):  # health needs no store
            with self._database(open_for_reading) as database:
                zones = {name: site.known_zone for name, site in read_sites(database).items()}
            return {name: zone for name, zone in zones.items() if zone}
        return {}

    async def _live(self, request: Request) -> Response:
        wanted = _parse(request.query_params, _LiveQuery)
        if refusal := self._station.refusal:
            raise HTTPException(503, refusal)

        def is_over() -> bool:
            return self.closing() or bool(self._token and not self._token.admits(request))

        stream = self._station.stream(wanted.source, wanted.channel, closing=is_over)
        return StreamingResponse(stream, media_type="text/event-stream")

    def _clip(self, request: Request) -> Response:
        event, form = _parse(request.path_params, _ClipPath).event, request.path_params["form"]
        with self._database(open_for_reading) as database:
            context = _parse(request.query_params, _ClipQuery).context
            clip = self._sounds(database).of_event(event, with_context=context)
        return self._media(clip, form)

    def _span(self, request: Request) -> Response:
        span = _parse(request.query_params, search.StoredSpan)
        with self._database(open_for_reading) as database:
            clip = search.span_clip(span, self._sounds(database))
        return self._media(clip, request.path_params["form"])

    def _media(self, clip: StoredClip | None, form: str) -> Response:
        if not clip or form not in ("picture", "sound", "download"):
            raise HTTPException(404, "there is no such clip")
        if refusal := clip.refusal():
            raise HTTPException(404, refusal)
        if form == "picture":
            return Response(media.picture(clip), media_type="image/png", headers=_CACHED)
        if form == "sound":
            return _RangedResponse(media.sound(clip), media_type="audio/wav", headers=_CACHED)
        content, name = media.download(clip)
        return _RangedResponse(content, filename=name)

    def _sounds(self, database: Database) -> ClipFinder:
        assert self._state
        return ClipFinder(database, self._state)


def _examples(database: Database, wanted: _ClusterQuery, sounds: ClipFinder) -> object:
    return gallery.examples(database, wanted.mixture, wanted.cluster, sounds)


class _RangedResponse(FileResponse):
    """Safari plays only audio that it can fetch in parts, which Starlette offers for files."""

    def __init__(self, content: bytes, **options: Any) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="harken-")
        (path := Path(self._folder.name, "clip")).write_bytes(content)
        super().__init__(path, **options)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._folder:
            await super().__call__(scope, receive, send)


def _parse(values: Any, kind: type[T]) -> T:
    try:
        return msgspec.convert(dict(values), kind, strict=False)
    except msgspec.ValidationError as error:
        raise HTTPException(400, _plain_refusal(error, values)) from error


def _plain_refusal(error: msgspec.ValidationError, values: Any) -> str:
    """The address may be a person's bookmark, and msgspec words its errors for programmers."""
    if not (field := re.search(r"`(?:\$\.)?(\w+)[^`]*`$", str(error))):
        return str(error)
    if field[1] not in values:
        return f"the address does not say which {field[1]}"
    return f"the address gives “{values[field[1]][:40]}” for “{field[1]}”, which is not possible"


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
    return _json({"error": str(error)}, 412 if isinstance(error, ConflictError) else 400)
