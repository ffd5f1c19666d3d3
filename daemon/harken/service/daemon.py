"""The daemon's loop: analyse what is due, publish status, obey signals."""

import logging
import queue
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING

from harken.access import AccessControl
from harken.audio.sources.feed import Feed, Source
from harken.config import Config
from harken.errors import HarkenError
from harken.formats.lines import status_text
from harken.messages import Message, Numbering, Status, companion_endpoint
from harken.model.station import StationModel, note_loaded, retraining_notices
from harken.outputs.base import Output
from harken.outputs.history import HistoryServer
from harken.outputs.publisher import Publisher
from harken.outputs.store.firsts import FirstMarker
from harken.outputs.store.writer import StoreWriter
from harken.outputs.systemd import Notifier
from harken.pipeline.analysis import model_needs
from harken.pipeline.selection import Selection
from harken.runtime.interleaving import run_interleaved
from harken.service.clusters import Clusterers
from harken.service.files import FilePlayer
from harken.service.listener import Listener
from harken.service.models import LoadedModel, load_models
from harken.service.sources import (
    make_source,
    named_sources,
    with_reloaded_settings,
    with_site_table,
)
from harken.service.spectrograms import Spectrograms
from harken.store.entries import Batch, SiteSpeech
from harken.store.ledger import Ledger
from harken.store.lock import lock_state, take_reload_request
from harken.store.site_table import SiteTable, read_site_table
from harken.store.sites import Site
from harken.stream_address import without_secrets

if TYPE_CHECKING:
    from harken.outputs.notifications.output import Notifications

STATUS_EVERY_S = 2.0
_IDLE_WAIT_S = 0.5
_LEAST_POLL_INTERVAL_S = 0.1
# A thread that waits for the GIL wakes once in each switch interval. With hundreds of sources that
# would take the very time that the daemon needs to catch up, so their interval is longer.
_MAX_GIL_WAKES_PER_S = 1000
_MAX_QUEUED_SPECTROGRAMS = 32
# Sources are analysed together up to these limits, since signals and status wait meanwhile.
_GROUP_SOURCES, _GROUP_AUDIO_S = 24, 24.0
# A subscriber that is already waiting retries every 0.2 s at most; a short file could be over
# before it connects.
_SUBSCRIBER_GRACE_S = 0.25
# SIGTERM is obeyed within 5 s, whatever hangs.
_SOURCES_DEADLINE_S = 1.0
_OUTPUTS_DEADLINE_S = 2.5

log = logging.getLogger(__name__)


class Daemon:
    """`read_config` is called at the start and at each reload.

    `request_stop` and `request_reload` are safe in a signal handler and from any thread.
    """

    def __init__(self, read_config: Callable[[], Config], outputs: Sequence[Output] = ()) -> None:
        self._read_config = read_config
        self._outputs = list(outputs)
        self._numbering = Numbering()
        self._notifier = Notifier()
        self._tasks: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._due: deque[str] = deque()  # the sources whose audio can bring a result
        self._stop = threading.Event()
        self._stop_requested = False
        self._listeners: dict[str, Listener] = {}
        self._threads: list[threading.Thread] = []
        self._store: StoreWriter | None = None
        self._notifications: Notifications | None = None
        self._history: str | None = None
        self._spectrograms: Spectrograms
        self._config: Config
        self._selection: Selection
        self._site_table: SiteTable
        self._models: list[StationModel] = []
        self._notices: list[str] = []
        self._next_status = 0.0

    def request_stop(self) -> None:
        self._stop_requested = True
        self._tasks.put(self._stop.set)

    def request_reload(self) -> None:
        self._tasks.put(self._reload)

    def run(self) -> bool:
        """Run until told to stop or until every source has ended. False if anything was lost."""
        config = self._read_config()
        self._site_table = read_site_table(config.sites)
        config = self._config = with_site_table(config, self._site_table)
        with ExitStack() as cleanup:
            publisher = self._open_outputs(config, cleanup)
            bound = time.monotonic()
            clusterers = Clusterers(self._store)
            self._make_listeners(config, clusterers)
            log.info("publishing on %s", publisher.endpoint)
            time.sleep(max(0.0, bound + _SUBSCRIBER_GRACE_S - time.monotonic()))
            cleanup.callback(self._stop.set)
            least_interval_s = len(self._threads) / _MAX_GIL_WAKES_PER_S
            sys.setswitchinterval(max(sys.getswitchinterval(), least_interval_s))
            for thread in self._threads:
                thread.start()
            self._notifier.ready()
            self._loop(publisher)
            self._notifier.stopping()
            self._drain()
            clusterers.save_all()
            self._publish(self._status(stopped=True))
        sources_failed = any(each.feed.n_failures for each in self._listeners.values())
        return not (sources_failed or (self._store and self._store.status.dropped))

    def _open_outputs(self, config: Config, cleanup: ExitStack) -> Publisher:
        if config.state:
            cleanup.enter_context(lock_state(config.state))
        access = AccessControl(keys=config.keys, allow_unencrypted=config.allow_unencrypted)
        cleanup.callback(access.close)
        cleanup.callback(self._close_outputs)
        publisher = Publisher(access, config.bind)
        self._outputs.insert(0, publisher)
        if config.state:
            quota_bytes = round(config.clip_quota_mb * 1e6)
            self._store = StoreWriter(
                config.state, run=self._numbering.run, clip_quota_bytes=quota_bytes
            )
            self._outputs.insert(0, self._store)
            server = HistoryServer(
                access, publisher.endpoint, self._store, port=config.history_port
            )
            self._history = server.endpoint
        endpoint = companion_endpoint(publisher.endpoint, "spectrograms", 0)
        pictures = Publisher(access, endpoint, max_queued=_MAX_QUEUED_SPECTROGRAMS)
        cleanup.callback(pictures.close, 0)
        self._spectrograms = Spectrograms(pictures, run=self._numbering.run)
        if config.mqtt:
            from harken.outputs.mqtt import Mqtt

            self._outputs.append(Mqtt(config.mqtt, list(named_sources(config))))
        if config.notify:
            if not self._store:
                raise HarkenError("[notify] needs --state, to remember what it has heard and sent")
            from harken.outputs.notifications.output import Notifications

            lasting = [name for name, each in named_sources(config).items() if each.kind != "files"]
            self._notifications = Notifications(
                config.notify, self._store, lasting, zone=config.zone
            )
            self._outputs.append(self._notifications)
        return publisher

    def _close_outputs(self) -> None:
        started = time.monotonic()
        for output in self._outputs:
            # After the last file an output gets as long as it needs, unless a signal comes.
            while not self._stop_requested and output.busy():
                time.sleep(0.02)
                started = time.monotonic()
            output.close(max(0.1, started + _OUTPUTS_DEADLINE_S - time.monotonic()))

    def _make_listeners(self, config: Config, clusterers: Clusterers) -> None:
        self._selection = Selection.of(config)
        models, self._models = load_models(config, self._selection, self._models)
        self._choose_notified_species(models)
        places = {name: each.place for name, each in named_sources(config).items() if each.place}
        ledger = Ledger(config, places=places, site_table=self._site_table)
        firsts = FirstMarker(self._store) if self._store else None
        for name, settings in named_sources(config).items():
            listener = self._listeners[name] = Listener(
                Feed(
                    name,
                    live=settings.kind in ("microphone", "stream"),
                    stop=self._stop,
                    on_due=partial(self._note_due, name),
                    congested=partial(self._must_wait, settings.reads_files),
                ),
                models[name],
                stamp=self._numbering.stamp,
                send=self._send,
                store=self._store,
                clusterers=clusterers,
                spectrograms=self._spectrograms,
                firsts=firsts,
            )
            listener.sensitivity_db = config.sensitivity_of(settings)
            if self._store and not settings.reads_files:
                site = Site(
                    name, *settings.place or (config.latitude, config.longitude), config.timezone
                )
                row = self._site_table.row_of(name) or site
                self._store.add(Batch([row.filled_from(site)]))
            is_one_site = (
                settings.watch or settings.place or name in {each.name for each in config.sources}
            )
            player = FilePlayer(
                settings,
                listener,
                ledger,
                self._store,
                site=name if is_one_site else None,
            )
            rate_hz = model_needs(listener.loaded.model).rate_hz
            used = listener.loaded.settings
            facts = (settings.kind, used.model, used.model_id, len(used.classes), used.options)
            log.debug("%s: %s, model %s (%s), %d classes, options %s", name, *facts)
            source = make_source(settings, config, model_rate_hz=rate_hz, player=player)
            run = partial(self._run_source, source, listener.feed)
            self._threads.append(threading.Thread(target=run, name=name, daemon=True))
        self._note_models()
        self._save_speech_settings(config)

    def _choose_notified_species(self, models: dict[str, LoadedModel]) -> None:
        if self._notifications:
            classes = {each for loaded in models.values() for each in loaded.settings.classes}
            self._notifications.choose_among(list(classes))

    def _save_speech_settings(self, config: Config) -> None:
        """The store withholds the clips, and the dashboard reads these settings from it."""
        for name, source in named_sources(config).items():
            keep_speech = self._listeners[name].keep_speech = config.keeps_speech_of(source)
            if self._store:
                self._store.add(Batch([SiteSpeech(name, keep_speech)]))

    def _must_wait(self, is_of_files: bool) -> bool:
        if is_of_files and self._store and self._store.is_unavailable:
            return True
        return any(output.congested() for output in self._outputs)

    def _run_source(self, source: Source, feed: Feed) -> None:
        try:
            source.run(feed)
            feed.report("finished")
        except Exception as error:  # whatever it is, the other sources go on and status says why
            feed.n_failures += 1
            if not isinstance(error, HarkenError):
                log.exception("%s: unexpected error", feed.name)
            cause = str(error) if isinstance(error, HarkenError) else without_secrets(repr(error))
            feed.report("finished", cause)
        self._tasks.put(self._stop_if_all_finished)

    def _stop_if_all_finished(self) -> None:
        states = (each.feed.state for each in self._listeners.values())
        if all(state == "finished" for state in states) and not self._due:
            self._stop.set()

    def _note_due(self, name: str) -> None:
        self._due.append(name)
        self._tasks.put(lambda: None)  # only wakes the loop

    def _work(self) -> None:
        """Analyse the sources that have waited longest. It never waits for more of them."""
        group: list[Listener] = []
        audio_s = 0.0
        while self._due and audio_s < _GROUP_AUDIO_S and len(group) < _GROUP_SOURCES:
            group.append(listener := self._listeners[self._due.popleft()])
            audio_s += listener.feed.queued_s
        run_interleaved([each.work for each in group])
        self._stop_if_all_finished()

    def _loop(self, publisher: Publisher) -> None:
        next_poll = 0.0
        while not (self._stop.is_set() or self._stop_requested):
            if time.monotonic() >= next_poll:
                next_poll = time.monotonic() + _LEAST_POLL_INTERVAL_S
                self._poll_requests(publisher)
            if time.monotonic() >= self._next_status:
                self._next_status = time.monotonic() + STATUS_EVERY_S
                status = self._status()
                self._publish(status)
                self._notifier.status(status_text(status))
            self._notifier.alive()
            # Tasks come first, since a busy daemon always has sources that are due.
            if self._due and self._tasks.empty():
                self._work()
                continue
            try:
                task = self._tasks.get(timeout=_IDLE_WAIT_S)
            except queue.Empty:
                continue
            task()

    def _poll_requests(self, publisher: Publisher) -> None:
        """Look for what cannot wake the loop: new subscribers, and a request to reload."""
        if publisher.has_new_subscriber():
            # The status comes sooner for a new subscriber, but not once for each of many.
            self._next_status -= STATUS_EVERY_S - _IDLE_WAIT_S
        self._spectrograms.publisher.has_new_subscriber()  # keeps its subscriptions up to date
        if self._store and take_reload_request(self._store.state):
            self._reload()

    def _drain(self) -> None:
        """Analyse what the sources have already captured."""
        self._stop.set()
        deadline = time.monotonic() + _SOURCES_DEADLINE_S
        for thread in self._threads:
            thread.join(max(0.0, deadline - time.monotonic()))
        for listener in self._listeners.values():
            if not self._stop_requested or time.monotonic() < deadline + _SOURCES_DEADLINE_S:
                listener.work()
            listener.close()

    def _reload(self) -> None:
        """Change every source's model, or none. Live audio waits in the feeds meanwhile."""
        self._notifier.reloading()
        refusal = None
        try:
            config = with_reloaded_settings(self._config, self._read_config())
            models, found = load_models(config, self._selection, self._models)
            if problem := next((each.problem for each in found if each.problem), None):
                raise HarkenError(problem)
            for name, loaded in models.items():
                self._listeners[name].check_model(loaded)
            self._choose_notified_species(models)
        except Exception as error:  # whatever is wrong with the new model, the old one listens on
            if not isinstance(error, HarkenError | OSError):
                log.exception("unexpected error in a reload")
            self._notices.append(f"reload refused, the old model stays: {error}")
            refusal = str(error)
        else:
            for name, loaded in models.items():
                self._listeners[name].loaded = loaded
            self._save_speech_settings(config)
            names = dict.fromkeys(each.model.name for each in models.values())
            self._notices.append(f"reloaded {', '.join(names)}")
            self._models = found
        log.warning("%s", self._notices[-1])
        self._note_models(refusal=refusal)
        self._next_status = 0.0
        self._notifier.ready()

    def _publish(self, message: Message) -> None:
        self._numbering.stamp(message)
        self._send(message)

    def _send(self, message: Message) -> None:
        for output in self._outputs:
            output.send(message)

    def _status(self, *, stopped: bool = False) -> Status:
        sources = [listener.status() for listener in self._listeners.values()]
        outputs = [output.status for output in self._outputs]
        notices, self._notices = self._notices, []
        senders = [listener.feed.notices for listener in self._listeners.values()]
        for pending in senders + [output.notices for output in self._outputs]:
            notices += [pending.popleft() for _ in range(len(pending))]
        degraded = any(each.problem for each in sources) or any(each.problem for each in outputs)
        return Status(
            time=datetime.now(UTC),
            state="stopped" if stopped else "degraded" if degraded else "ok",
            sources=sources,
            outputs=outputs,
            notices=notices,
            history=self._history,
            spectrograms=self._spectrograms.publisher.endpoint,
        )

    def _note_models(self, *, refusal: str | None = None) -> None:
        """Note the running models for `train` and `rollback`, and announce any retraining."""
        if self._store:
            note_loaded(self._store.state, self._models, refusal=refusal)
            reported = {
                c.label for e in self._listeners.values() for c in e.loaded.settings.classes
            }
            notices = retraining_notices(self._models, self._store.state, reported=reported)
            for notice in () if refusal else notices:
                log.warning("%s", notice)
                self._notices.append(notice)
