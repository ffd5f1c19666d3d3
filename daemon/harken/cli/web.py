"""`harken web`: the dashboard."""

import argparse
import asyncio
import logging
import os
import re
import signal
import socket
from pathlib import Path

from harken.access import DASHBOARD_SUBSCRIBER, is_local, subscriber_folder
from harken.cli.options import whole_number, with_arguments
from harken.config import Config, read_config
from harken.errors import HarkenError

DEFAULT_PORT = 8556

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--state", type=Path, metavar="DIR", help="the daemon's state folder, or a copy of it")
    add("--config", type=Path, metavar="FILE", help="the daemon's, for its state, address and zone")
    add("--connect", metavar="ENDPOINT", help="the daemon (default: tcp://127.0.0.1:5556)")
    add(
        "--keys",
        dest="subscriber_keys",
        type=Path,
        metavar="DIR",
        help="a subscriber's folder from `harken keys` (default: the one named web, with --config)",
    )
    add("--host", default="127.0.0.1", help="serve on this address; 0.0.0.0 is every one")
    port = whole_number(0, 65_535)
    add("--port", type=port, default=DEFAULT_PORT, metavar="N", help=f"default: {DEFAULT_PORT}")
    add("--token-file", type=Path, metavar="FILE", help="ask for this token; made if absent")
    add("--timezone", metavar="ZONE", help="show days and hours in it (default: the station's)")


def run(arguments: argparse.Namespace) -> int:
    import uvicorn

    from harken.web.access import Token
    from harken.web.app import Dashboard
    from harken.web.archive import ArchiveCheck
    from harken.web.station import Station

    config = read_config(arguments.config) if arguments.config else Config()
    config = with_arguments(config, arguments)
    host = arguments.host.strip("[]")
    if not (arguments.token_file or is_local(f"tcp://{host}:0")):
        raise HarkenError(f"{host} can be reached from other machines: add --token-file FILE")
    token = Token(arguments.token_file) if arguments.token_file else None
    endpoint = arguments.connect or re.sub(
        r"//(\*|0\.0\.0\.0|\[::\]):", "//127.0.0.1:", config.bind
    )
    keys = arguments.subscriber_keys or _own_keys(config)
    station = Station(endpoint, keys=keys, holds_archive=ArchiveCheck(config))
    dashboard = Dashboard(station, state=config.state, zone=config.zone, token=token)

    listening = _listen(host, arguments.port)
    settings = uvicorn.Config(
        dashboard.app(),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=3,
    )
    server = uvicorn.Server(settings)
    dashboard.closing = lambda: server.should_exit
    # uvicorn passes the signal on once it has stopped; a requested stop is a success.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: setattr(server, "should_exit", True))
    shown = socket.gethostname() if host in ("", "0.0.0.0", "::") else host
    shown = f"[{shown}]" if ":" in shown else shown
    log.info("the dashboard is at http://%s:%d", shown, listening.getsockname()[1])
    if token:
        log.info("it asks for the token in %s", arguments.token_file)
    if config.state and not config.state.is_dir():
        log.warning("%s does not exist yet; is it the daemon's --state?", config.state)
    # Windows' default loop cannot watch ZeroMQ's sockets.
    with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
        runner.run(server.serve([listening]))
    return 0


def _own_keys(config: Config) -> Path | None:
    folder = config.keys and subscriber_folder(config.keys, DASHBOARD_SUBSCRIBER)
    if folder and not folder.is_dir():
        command = f"harken keys {config.keys} {DASHBOARD_SUBSCRIBER}"
        raise HarkenError(f"the daemon asks for keys: run `{command}`")
    return folder


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listening = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        number = getattr(error, "errno", None) or 0
        reason = os.strerror(number) if number > 0 else "no such address"
        raise HarkenError(f"cannot serve on {host}:{port}: {reason}; see --host, --port") from error
    # Connections inherit it. Without it an answer's body waits 40 ms behind its header.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening
