"""After each answer, store the embeddings that retraining will need, while the audio is there."""

import logging
import sqlite3
import threading
from contextlib import closing
from functools import partial
from pathlib import Path

from harken.errors import HarkenError
from harken.store.database import open_for_notes
from harken.store.embeddings import keep_embeddings
from harken.web.search import station_species

log = logging.getLogger(__name__)


class EmbeddingKeeper:
    def __init__(self, state: Path | None) -> None:
        self._state = state
        self._running, self._waiting = threading.Lock(), threading.Lock()

    def catch_up(self) -> None:
        """A call that finds another waiting for its turn leaves the work to that one."""
        if not (self._state and self._waiting.acquire(blocking=False)):
            return
        with self._running:
            self._waiting.release()
            try:
                if database := open_for_notes(self._state):
                    with closing(database):
                        load = partial(station_species, self._state)
                        keep_embeddings(database, self._state, load)
            except (HarkenError, sqlite3.Error, OSError) as error:
                log.warning("retraining will need the audio of the latest answers: %s", error)
