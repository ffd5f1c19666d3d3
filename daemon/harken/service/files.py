"""Feed a listener the files that the ledger says are still to be analysed."""

import logging
import sqlite3
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TypeVar

from harken.audio.recording import path_text
from harken.audio.sources.feed import Begin, Feed
from harken.audio.sources.playback import arrived_ns, play_file
from harken.config import SourceConfig
from harken.errors import AudioError
from harken.outputs.store.writer import StoreWriter
from harken.service.listener import FileTask, Listener
from harken.store.claims import StillSavingError
from harken.store.entries import Batch, Entry, SiteSpeech
from harken.store.ledger import Ledger

_RETRY_S = 0.05

T = TypeVar("T")
log = logging.getLogger(__name__)


class FilePlayer:
    """Runs in its source's thread. Without a `site`, the source may hold several cards."""

    def __init__(
        self,
        source: SourceConfig,
        listener: Listener,
        ledger: Ledger,
        store: StoreWriter | None,
        *,
        site: str | None,
    ) -> None:
        self._site = site
        self._source = source
        self._listener = listener
        self._ledger = ledger
        self._store = store
        self._has_begun = False
        self._n_outdated = 0
        self._keeps_speech: dict[str, bool] = {}  # by site, as the store was last told

    def play(self, paths: Iterable[Path], feed: Feed) -> None:
        n_done_before = 0
        with closing(self._ledger):
            if not self._has_begun:
                self._begin(paths, feed)
            for path in paths:
                if feed.stop.is_set():
                    return
                feed.report(feed.state, feed.problem)  # a sign of life among known files
                arrived = arrived_ns(path) if self._source.watch else 0
                try:
                    n_done_before += not self._play_one(path, feed, arrived)
                except AudioError as error:
                    feed.fail(str(error))
                    feed.note_file(arrived, str(error))
        self._tell_of_outdated(feed)
        if n_done_before and not self._source.watch:
            log.info(
                "%s: %d file(s) hold recordings that were analysed before", feed.name, n_done_before
            )

    def _tell_of_outdated(self, feed: Feed) -> None:
        if n_outdated := self._n_outdated:
            self._n_outdated = 0
            log.warning(
                "%s: %d file(s) keep the results of an earlier model or options; to analyse them "
                "again, stop the daemon and run `harken analyze` on the folder with --state",
                feed.name,
                n_outdated,
            )

    def _begin(self, paths: Iterable[Path], feed: Feed) -> None:
        self._has_begun = True
        if not self._site:
            inputs = {Path(self._source.input): list(paths)}
            self._ask(partial(self._ledger.name_sites, inputs), feed)
        self._save_sites(feed)

    def _save_sites(self, feed: Feed) -> None:
        names = [self._site] if self._site else []
        self._save(self._ask(partial(self._ledger.news_of_sites, *names), feed) or [])

    def _play_one(self, path: Path, feed: Feed, arrived: int) -> bool:
        """False if the file needed no analysis."""
        loaded, watched = self._listener.loaded, self._source.watch
        examine = partial(
            self._ledger.examine,
            path,
            source=feed.name,
            settings_at=loaded.settings_at,
            site=self._site,
            watched=watched,
            sensitivity_db=self._source.sensitivity,
        )
        if not (answer := self._ask(examine, feed)):
            return True
        self._save_sites(feed)
        site, keep_speech = answer.known.recording.site, self._listener.keep_speech
        if self._keeps_speech.get(site) != keep_speech:  # a reload may have changed it
            self._keeps_speech[site] = keep_speech
            self._save([SiteSpeech(site, keep_speech)])
        self._save(answer.entries)
        if not (claim := answer.claim):
            self._n_outdated += answer.is_outdated
            if answer.problem and not watched:
                feed.fail(answer.problem)
            feed.note_file(arrived, answer.problem)
            return False
        if (earlier := self._ask(partial(self._ledger.earlier_events, claim), feed)) is None:
            return True
        if claim.has_grown:
            feed.notice(f"{path_text(path)}: has grown, so its results become those of the whole")
        feed.report("listening")
        feed.put(Begin(FileTask(claim, earlier, loaded, arrived)))
        end = play_file(path, claim.analysis.recording, feed, realtime=self._source.realtime)
        claim.fingerprint = end.fingerprint
        feed.put(end)
        return True

    def _ask(self, question: Callable[[], T], feed: Feed) -> T | None:
        """Waits until the store can answer; None if the daemon stops first."""
        store = self._store
        while not feed.stop.is_set():
            if not (store and store.is_unavailable):
                try:
                    return question()
                except StillSavingError:
                    assert store
                    store.hurry()
                except sqlite3.Error as error:
                    assert store
                    store.report_failure(error)
                    feed.report("waiting", f"the store cannot say which files are done: {error}")
            self._ledger.close()
            feed.stop.wait(_RETRY_S)
        return None

    def _save(self, entries: list[Entry]) -> None:
        if self._store and entries:
            self._store.add(Batch(entries))
