"""Who may subscribe: anyone on this machine, and elsewhere only the holders of listed keys."""

import ipaddress
import re
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import zmq

from harken.atomic import copy_owner
from harken.errors import HarkenError

_ALLOWED = "allowed"
_SUBSCRIBERS = "subscribers"
_STATION_SECRET, _STATION_PUBLIC = "station.key_secret", "station.key"
_SUBSCRIBER_SECRET, _SUBSCRIBER_PUBLIC = "subscriber.key_secret", "subscriber.key"
DASHBOARD_SUBSCRIBER = "web"  # `harken web` looks for this one's keys in the station's folder
_ZAP_DOMAIN = "harken"
_CHECK_KEYS_EVERY_S = 1.0
_MAX_REQUEST_BYTES = 4096  # a subscriber sends only subscriptions and short requests

Socket = zmq.Socket[bytes]


def is_local(endpoint: str) -> bool:
    """Whether only this machine can reach a socket bound to `endpoint`."""
    transport, _, address = endpoint.partition("://")
    if transport != "tcp":
        return transport == "ipc"
    host = address.rpartition(":")[0].strip("[]")
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host in ("lo", "localhost")


def subscriber_folder(folder: Path, name: str) -> Path:
    """Where a subscriber's keys are made, in the station's key folder."""
    return folder / _SUBSCRIBERS / name


def add_subscribers(folder: Path, names: Sequence[str]) -> list[Path]:
    """Allow subscribers, making the station's keys if need be. Returns the folder to give each.

    No key is ever replaced, and nothing is made unless every name can have one.
    """
    for index, name in enumerate(names):
        if not re.fullmatch(r"\w[\w.-]{0,63}", name):
            raise HarkenError(f"{name!r}: a subscriber's name has only letters, digits, . _ and -")
        if name in names[:index]:
            raise HarkenError(f"{name} is named twice")
        for taken in (subscriber_folder(folder, name), folder / _ALLOWED / f"{name}.key"):
            if taken.exists():
                raise HarkenError(f"{taken}: {name} has a key; delete it, or choose another name")
    is_new = not (folder / _STATION_SECRET).exists()
    if is_new and (folder / _STATION_PUBLIC).exists():
        raise HarkenError(
            f"{folder}: has {_STATION_PUBLIC} but not {_STATION_SECRET}; "
            "name the station's own key folder, or a new one"
        )
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    made = _make_key_pair(folder / _STATION_PUBLIC, folder / _STATION_SECRET) if is_new else []
    for name in names:
        theirs, listed = subscriber_folder(folder, name), folder / _ALLOWED / f"{name}.key"
        for private in (listed.parent, theirs.parent, theirs):
            private.mkdir(mode=0o700, exist_ok=True)
            made.append(private)
        made += _make_key_pair(theirs / _SUBSCRIBER_PUBLIC, theirs / _SUBSCRIBER_SECRET)
        shutil.copy(folder / _STATION_PUBLIC, theirs)
        shutil.copy(theirs / _SUBSCRIBER_PUBLIC, listed)
        made += [theirs / _STATION_PUBLIC, listed]
    for path in made:
        copy_owner(folder.stat(), path)
    return [subscriber_folder(folder, name) for name in names]


def _make_key_pair(public: Path, secret: Path) -> list[Path]:
    from zmq.auth import create_certificates

    for path in (public, secret):
        path.touch(mode=0o600)  # private before anything is in it
    create_certificates(public.parent, public.stem)
    return [public, secret]


def _keys(path: Path) -> tuple[bytes, bytes | None]:
    from zmq.auth import load_certificate

    try:
        return load_certificate(path)
    except (OSError, ValueError) as error:
        raise HarkenError(f"{path}: not a readable key; `harken keys` makes them") from error


def present_key(socket: Socket, folder: Path) -> None:
    """Make a subscriber's socket use the keys that `add_subscribers` put in `folder`."""
    socket.curve_serverkey = _keys(folder / _STATION_PUBLIC)[0]
    socket.curve_publickey, socket.curve_secretkey = _keys(folder / _SUBSCRIBER_SECRET)


class AccessControl:
    """Binds the daemon's sockets, behind CURVE and the list of allowed keys if there are keys."""

    def __init__(self, *, keys: Path | None, allow_unencrypted: bool) -> None:
        self._context = zmq.Context()
        self._allow_unencrypted = allow_unencrypted
        self._secret_key: bytes | None = None
        self._authenticator = None
        self._admitted: set[bytes] = set()
        self._n_revocations = 0
        self._next_check = 0.0
        if keys:
            from zmq.auth.thread import ThreadAuthenticator

            self._allowed = keys / _ALLOWED
            self._secret_key = _keys(keys / _STATION_SECRET)[1]
            self._authenticator = ThreadAuthenticator(self._context)
            self._authenticator.start()
            self._authenticator.configure_curve_callback(_ZAP_DOMAIN, self)

    def callback(self, domain: str, key: bytes) -> bool:
        """pyzmq calls this for each connection, so changes to the keys need no restart."""
        if is_allowed := key in self._allowed_keys():
            self._admitted.add(key)
        return is_allowed

    def still_admits(self, request: zmq.Frame) -> bool:
        """Whether the key with which this request's connection was opened is still listed."""
        return not self._secret_key or str(request["User-Id"]).encode() in self._allowed_keys()

    def n_revocations(self) -> int:
        """A count that grows whenever a key that has been let in is taken off the list."""
        if self._admitted and time.monotonic() >= self._next_check:
            self._next_check = time.monotonic() + _CHECK_KEYS_EVERY_S
            if revoked := self._admitted.copy() - self._allowed_keys():
                self._admitted -= revoked
                self._n_revocations += 1
        return self._n_revocations

    def _allowed_keys(self) -> set[bytes]:
        keys = set()
        for path in self._allowed.glob("*.key"):
            with suppress(HarkenError):  # one damaged file must not lock out the others
                keys.add(_keys(path)[0])
        return keys

    def bind(self, kind: int, endpoint: str, **options: int) -> Socket:
        if not endpoint.startswith(("tcp://", "ipc://")):
            raise HarkenError(f"{endpoint!r} is not an endpoint like tcp://127.0.0.1:5556")
        if not (is_local(endpoint) or self._secret_key or self._allow_unencrypted):
            raise HarkenError(
                f"{endpoint} can be reached from other machines: make keys with "
                "`harken keys FOLDER NAME` and pass --keys FOLDER, or pass --allow-unencrypted"
            )
        socket = self._context.socket(kind)
        for name, value in {"linger": 0, "maxmsgsize": _MAX_REQUEST_BYTES, **options}.items():
            setattr(socket, name, value)
        socket.ipv6 = "[" in endpoint
        if self._secret_key:
            socket.curve_server, socket.curve_secretkey = True, self._secret_key
            socket.zap_domain = _ZAP_DOMAIN.encode()
        try:
            socket.bind(endpoint.replace("//localhost:", "//127.0.0.1:"))
        except zmq.ZMQError as error:
            socket.close()
            reason = zmq.strerror(error.errno or 0)
            raise HarkenError(f"cannot publish on {endpoint}: {reason}; see --bind") from error
        return socket

    def close(self) -> None:
        """Waits for the sockets, which their owners close, to send what they still hold."""
        if self._authenticator:
            self._authenticator.stop()
        self._context.term()
