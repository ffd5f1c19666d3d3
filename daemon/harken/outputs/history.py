"""Answer subscribers who ask for the events that they missed."""

import sqlite3
import threading
from contextlib import closing

import msgspec
import zmq

from harken.access import AccessControl
from harken.errors import HarkenError
from harken.messages import Event, HistoryReply, HistoryRequest, companion_endpoint, encode
from harken.outputs.store.writer import StoreWriter
from harken.store.database import open_for_reading
from harken.store.events import events_after

PAGE_EVENTS = 1000
# ZeroMQ learns late that an answer has left, so with a very low limit it would drop answers even
# to a subscriber who waits for each one.
_MAX_QUEUED_ANSWERS = 32


class HistoryServer:
    """A REP socket beside the publisher, served by its own thread. Port 0 is any free one."""

    def __init__(
        self, access: AccessControl, publisher_endpoint: str, store: StoreWriter, *, port: int
    ) -> None:
        endpoint = companion_endpoint(publisher_endpoint, "history", port)
        self._access = access
        self._store = store
        self._socket = access.bind(zmq.REP, endpoint, sndhwm=_MAX_QUEUED_ANSWERS)
        self.endpoint = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)
        threading.Thread(target=self._serve, name="history", daemon=True).start()

    def _serve(self) -> None:
        with self._socket:
            try:
                while True:
                    request = self._socket.recv_multipart(copy=False)[0]
                    self._socket.send_multipart(self._answer(request))
            except zmq.ContextTerminated:
                return

    def _answer(self, request: zmq.Frame) -> list[bytes]:
        if not self._access.still_admits(request):
            return [encode(HistoryReply(problem="this key has been revoked"))]
        try:
            events = self._events(msgspec.json.decode(request.bytes, type=HistoryRequest))
        except (ValueError, msgspec.MsgspecError, sqlite3.Error, OSError, HarkenError) as error:
            return [encode(HistoryReply(problem=str(error)))]
        reply = HistoryReply(more=len(events) >= PAGE_EVENTS)
        return [encode(reply), *map(encode, events[:PAGE_EVENTS])]

    def _events(self, request: HistoryRequest) -> list[Event]:
        # Taken first: an event leaves this list only once it is in the database.
        pending = self._store.pending_events()
        events: list[Event] = []
        if database := open_for_reading(self._store.state):
            with closing(database):
                events = events_after(
                    database, request.after, since=request.since, limit=PAGE_EVENTS
                )
        if pending and request.after and request.after.run == pending[0].run:
            # A run that the database does not have yet is unknown to it, so it gives older events.
            events = [event for event in events if event.run == request.after.run]
        last = events[-1] if events else request.after
        return events + [
            event
            for event in pending
            if not (last and last.run == event.run and event.seq <= last.seq)
            and (request.since is None or (event.time and event.time >= request.since))
        ]
