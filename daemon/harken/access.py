"""Who may subscribe: anyone on this machine, and elsewhere only the holders of listed keys."""

import ipaddress
import re
import shutil
from pathlib import Path

import zmq

from harken.errors import HarkenError

_ALLOWED = "allowed"
_SUBSCRIBERS = "subscribers"
_STATION_SECRET, _STATION_PUBLIC = "station.key_secret", "station.key"
_SUBSCRIBER_SECRET, _SUBSCRIBER_PUBLIC = "subscriber.key_secret", "subscriber.key"
_ZAP_DOMAIN = "harken"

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


def add_subscriber(folder: Path, name: str) -> Path:
    """Allow a subscriber, making the station's keys if need be. Returns the folder to give it."""
    from zmq.auth import create_certificates

    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise HarkenError(f"{name!r}: a subscriber's name has only letters, digits, . _ and -")
    theirs, listed = folder / _SUBSCRIBERS / name, folder / _ALLOWED / f"{name}.key"
    if theirs.exists() or listed.exists():
        raise HarkenError(f"{name} already has a key in {folder}")
    for private in (folder, listed.parent, theirs.parent, theirs):
        private.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (folder / _STATION_SECRET).exists():
        create_certificates(folder, Path(_STATION_PUBLIC).stem)
    create_certificates(theirs, Path(_SUBSCRIBER_PUBLIC).stem)
    for secret in (folder / _STATION_SECRET, theirs / _SUBSCRIBER_SECRET):
        secret.chmod(0o600)
    shutil.copy(folder / _STATION_PUBLIC, theirs)
    shutil.copy(theirs / _SUBSCRIBER_PUBLIC, listed)
    return theirs


def _keys(path: Path) -> tuple[bytes, bytes | None]:
    from zmq.auth import load_certificate

    try:
        return load_certificate(path)
    except (OSError, ValueError) as error:
        raise HarkenError(f"{path}: not a readable key; `harken keys` makes them") from error


def present_key(socket: Socket, folder: Path) -> None:
    """Make a subscriber's socket use the keys that `add_subscriber` put in `folder`."""
    socket.curve_serverkey = _keys(folder / _STATION_PUBLIC)[0]
    socket.curve_publickey, socket.curve_secretkey = _keys(folder / _SUBSCRIBER_SECRET)


class Gate:
    """Binds the daemon's sockets, behind CURVE and the list of allowed keys if there are keys."""

    def __init__(self, *, keys: Path | None, allow_unencrypted: bool) -> None:
        self._context = zmq.Context()
        self._allow_unencrypted = allow_unencrypted
        self._secret_key: bytes | None = None
        self._authenticator = None
        if keys:
            from zmq.auth.thread import ThreadAuthenticator

            self._allowed = keys / _ALLOWED
            self._secret_key = _keys(keys / _STATION_SECRET)[1]
            self._authenticator = ThreadAuthenticator(self._context)
            self._authenticator.start()
            self._authenticator.configure_curve_callback(_ZAP_DOMAIN, self)

    def callback(self, domain: str, key: bytes) -> bool:
        """Asked at each connection, so a key works, or stops working, without a restart."""
        for path in self._allowed.glob("*.key"):
            try:
                if _keys(path)[0] == key:
                    return True
            except HarkenError:
                continue  # one damaged file must not lock out the others
        return False

    def bind(self, kind: int, endpoint: str, **options: int) -> Socket:
        if not endpoint.startswith(("tcp://", "ipc://")):
            raise HarkenError(f"{endpoint!r} is not an endpoint like tcp://127.0.0.1:5556")
        if not (is_local(endpoint) or self._secret_key or self._allow_unencrypted):
            raise HarkenError(
                f"{endpoint} can be reached from other machines: make keys with "
                "`harken keys FOLDER NAME` and pass --keys FOLDER, or pass --allow-unencrypted"
            )
        socket = self._context.socket(kind)
        for name, value in {"linger": 0, "maxmsgsize": 4096, **options}.items():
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
