"""Run a station's own sources through a real daemon for a moment, and say what to fix."""

import shutil
import socket
import sqlite3
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from harken.access import AccessControl
from harken.audio.signal_meter import NO_SIGNAL_AFTER_S
from harken.config import Config, MqttConfig, NotifyConfig, SourceConfig
from harken.errors import HarkenError
from harken.messages import SourceStatus, Status, companion_endpoint
from harken.model.file import load_model
from harken.model.station import retrained_paths
from harken.outputs.publisher import Publisher
from harken.service.daemon import Daemon
from harken.service.sources import make_schedule, named_sources, with_site_table
from harken.state_folder import RETRAINED_FOLDER
from harken.store import database as db
from harken.store.lock import lock_state
from harken.store.query import Query
from harken.store.results import Results
from harken.store.site_table import read_site_table
from harken.subscriber import subscribe

_ENOUGH_AUDIO_S = NO_SIGNAL_AFTER_S + 1
_TIMEOUT_S = 25.0
_LOW_DISK_BYTES = 100 << 20
_EARLIEST_PLAUSIBLE = datetime(2027, 1, 1, tzinfo=UTC)
_ADVICE = {
    "absent": "check the cable or address; `harken devices` lists microphones; a running "
    "daemon may be holding the device",
    "stalled": "replug the device, or restart whatever serves it",
    "no_signal": "unmute the input and raise its gain, for example in alsamixer",
    "waiting": "put a recording in the folder",
}


class CheckResult(NamedTuple):
    part: str
    ok: bool
    detail: str


def examine(config: Config) -> Iterator[CheckResult]:
    """The station's own store is only read: the trial writes to a scratch folder beside it."""
    now = datetime.now(UTC)
    plausible = now >= _EARLIEST_PLAUSIBLE
    advice = "" if plausible else "; set the clock, and fit a clock battery"
    yield CheckResult("clock", plausible, f"{now:%Y-%m-%d %H:%M} UTC{advice}")
    if config.schedule:
        sources = named_sources(with_site_table(config, read_site_table(config.sites)))
        awake = any(make_schedule(config, each).is_awake() for each in sources.values())
        yield CheckResult(
            "schedule", True, "listening hours" if awake else "outside listening hours"
        )
    yield _check_endpoint(config)
    if config.mqtt:
        yield _check_mqtt(config.mqtt)
    if config.notify:
        yield _check_notify(config.notify, has_state=bool(config.state))
    usable_state = None
    if config.state:
        checked = _check_state(config.state)
        usable_state = config.state if checked.ok else None
        yield checked
    with tempfile.TemporaryDirectory(prefix=".doctor-", dir=usable_state) as scratch:
        if config.state:
            yield from _copy_retrained_models(config.state, Path(scratch))
        yield from _trial(config, Path(scratch))


def _check_endpoint(config: Config) -> CheckResult:
    try:
        with ExitStack() as cleanup:
            access = AccessControl(keys=config.keys, allow_unencrypted=config.allow_unencrypted)
            cleanup.callback(access.close)
            cleanup.callback((publisher := Publisher(access, config.bind)).close, 0)
            if config.state:
                history = companion_endpoint(publisher.endpoint, "history", config.history_port)
                Publisher(access, history).close(0)
    except HarkenError as error:
        return CheckResult("endpoint", False, str(error))
    return CheckResult("endpoint", True, config.bind + (" with keys" if config.keys else ""))


def _check_mqtt(config: MqttConfig) -> CheckResult:
    from harken.outputs.mqtt import broker_problem

    try:
        problem = broker_problem(config)
    except HarkenError as error:
        problem = str(error).removeprefix("mqtt: ")
    return CheckResult("mqtt", not problem, problem or f"signed in to {config.host}")


def _check_notify(config: NotifyConfig, *, has_state: bool) -> CheckResult:
    from harken.outputs.notifications.address import addresses_of

    try:
        names = ", ".join(each.name for each in addresses_of(config))
    except HarkenError as error:
        return CheckResult("notify", False, str(error).removeprefix("notify: "))
    advice = "`harken notify` sends a test" if has_state else "they need a state folder"
    return CheckResult("notify", has_state, f"{names}; {advice}")


def _check_state(state: Path) -> CheckResult:
    try:
        lock_state(state).close()
        db.check_intact(state)
        tempfile.TemporaryFile(dir=state).close()
    except HarkenError as error:
        return CheckResult("state", False, f"{error}; stop it first")
    except (OSError, sqlite3.Error) as error:
        return CheckResult("state", False, f"{state}: {error}")
    free_bytes = shutil.disk_usage(state).free
    roomy = free_bytes >= _LOW_DISK_BYTES
    return CheckResult(
        "state", roomy, f"{free_bytes / 1e9:.1f} GB free{'' if roomy else '; free some'}"
    )


def _copy_retrained_models(state: Path, scratch: Path) -> Iterator[CheckResult]:
    """So that the trial runs what the station would. Yields a failure for each that cannot run."""
    for path in retrained_paths(state):
        try:
            load_model(path)
        except HarkenError as error:
            yield CheckResult("retraining", False, f"{error}; run `harken train {state}` again")
        else:
            (scratch / RETRAINED_FOLDER).mkdir(exist_ok=True)
            shutil.copy(path, scratch / RETRAINED_FOLDER)


def _trial(config: Config, scratch: Path) -> Iterator[CheckResult]:
    sources = tuple(map(_for_trial, named_sources(config).values()))
    with tempfile.TemporaryDirectory() as sockets:  # a socket's path must be short
        bind = f"ipc://{sockets}/trial" if hasattr(socket, "AF_UNIX") else _free_endpoint()
        trial = replace(
            config,
            sources=sources,
            state=scratch,
            bind=bind,
            keys=None,
            schedule=(),
            mqtt=None,
            # With no address nothing is sent, but the chosen species must still be known.
            notify=config.notify and replace(config.notify, addresses=()),
        )
        try:
            status, n_results = _listen_briefly(trial)
        except HarkenError as error:
            yield CheckResult("start", False, str(error))
            return
    yield from map(_check_source, status.sources)
    models = ", ".join(dict.fromkeys(each.model for each in status.sources))
    # A model with no species part may rightly have nothing to say.
    analysed = any(each.analysed_s for each in status.sources)
    yield CheckResult(
        "model", analysed, f"{models}: {'ran' if analysed else 'had no audio to run on'}"
    )
    stored_s = 0.0
    with suppress(sqlite3.Error):
        if database := db.open_for_reading(scratch):
            with closing(database):
                spans = Results(database, Query()).effort()
                stored_s = sum(span.end_s - span.start_s for span in spans)
    problem = "".join(f"; {each.problem}" for each in status.outputs if each.problem)
    if stored_s or problem or not all(each.problem for each in status.sources):
        # When no source gave a signal there was nothing to store, which is not the store's fault.
        yield CheckResult(
            "store", stored_s > 0, f"read back {stored_s:.1f} s of listening{problem}"
        )
    yield CheckResult("socket", True, f"a subscriber received status and {n_results} results")


def _free_endpoint() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


def _for_trial(source: SourceConfig) -> SourceConfig:
    return replace(source, settle_s=0, realtime=source.reads_files)


def _listen_briefly(config: Config) -> tuple[Status, int]:
    """Return the last status of a short run, and how many results came before it."""
    daemon, ended = Daemon(lambda: config), threading.Event()
    status, n_results, started = None, 0, time.monotonic()
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(daemon.run)
        running.add_done_callback(lambda _: ended.set())
        try:
            while not ended.is_set() and status is None:
                with suppress(TimeoutError):  # the daemon may still be loading its model
                    for message in subscribe(config.bind, timeout_s=3):
                        if not isinstance(message, Status):
                            n_results += 1
                        elif _is_conclusive(status := message, time.monotonic() - started):
                            break
        finally:
            daemon.request_stop()
        running.result()
    if status is None:
        raise HarkenError("the daemon ran, but a subscriber received nothing from it")
    return status, n_results


def _is_conclusive(status: Status, waited_s: float) -> bool:
    return waited_s > _TIMEOUT_S or all(
        each.analysed_s >= _ENOUGH_AUDIO_S
        or each.state == "finished"
        or (each.state not in ("starting", "listening") and waited_s > _ENOUGH_AUDIO_S)
        for each in status.sources
    )


def _check_source(source: SourceStatus) -> CheckResult:
    if source.problem or not source.analysed_s:
        advice = _ADVICE.get(source.state, "")
        detail = "; ".join(filter(None, [source.problem or "no audio came", advice]))
        return CheckResult(source.source, False, detail)
    if source.dropped_s or source.lag_s > _ENOUGH_AUDIO_S:
        return CheckResult(source.source, False, "the analysis cannot keep up; use a smaller model")
    facts = [f"{source.channels} channel(s) at {source.rate_hz} Hz"]
    facts += [f"level {source.level_db} dBFS"] if source.level_db is not None else []
    return CheckResult(source.source, True, ", ".join(filter(None, [*facts, source.warning])))
