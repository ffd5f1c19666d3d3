"""Publish messages over ZeroMQ."""

import time

import zmq

from harken.access import AccessControl
from harken.messages import Message, encode
from harken.outputs.base import Output

# Messages held for each subscriber. Past this it alone loses some, and sees a jump in `seq`.
MAX_QUEUED_MESSAGES = 10_000
_LINGER_S = 1.0
_UNBIND_S = 0.05  # ZeroMQ frees an address a moment after it is asked to
_READABLE = int(zmq.POLLIN)


class Publisher(Output):
    """An XPUB socket: to subscribers a PUB, but it sees them arrive. For one thread only."""

    def __init__(
        self, access: AccessControl, endpoint: str, *, max_queued: int = MAX_QUEUED_MESSAGES
    ) -> None:
        super().__init__("zeromq")
        self._socket = access.bind(zmq.XPUB, endpoint, sndhwm=max_queued, xpub_verbose=1)
        self.endpoint = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)
        self.subscriptions: set[bytes] = set()
        self._access = access
        self._n_revocations = 0
        self._is_bound = True

    def send(self, message: Message) -> None:
        self._socket.send(message.topic.encode(), zmq.SNDMORE)
        self._socket.send(encode(message))

    def has_new_subscriber(self) -> bool:
        """Whether anyone has subscribed since the last call. Call it often, to enforce keys."""
        self._drop_revoked()
        is_new = False
        while int(self._socket.getsockopt(zmq.EVENTS)) & _READABLE:
            notice = self._socket.recv()
            if notice[:1] == b"\1":
                is_new = True
                self.subscriptions.add(notice[1:])
            else:
                self.subscriptions.discard(notice[1:])
        return is_new

    def _drop_revoked(self) -> None:
        """ZeroMQ cannot end one connection, so all are ended. Those who may, come straight back."""
        if self._is_bound and self._n_revocations != (count := self._access.n_revocations()):
            self._n_revocations, self._is_bound = count, False
            self._socket.unbind(self.endpoint)
            time.sleep(_UNBIND_S)
        if not self._is_bound:
            try:
                self._socket.bind(self.endpoint)
            except zmq.ZMQError as error:
                self._report(f"cannot publish on {self.endpoint}: {error}")
            else:
                self._is_bound = True
                self._report(None)

    def close(self, timeout_s: float) -> None:
        self._socket.close(linger=round(1000 * min(timeout_s, _LINGER_S)))
