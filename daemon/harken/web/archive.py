"""Tell a survey's store, which needs no daemon, from that of a station which has stopped."""

import sqlite3
from contextlib import closing, suppress

from harken.config import Config
from harken.errors import HarkenError
from harken.store.database import open_for_reading
from harken.store.sites import has_only_files


class ArchiveCheck:
    """Call it to learn whether only files are stored, with no source configured to bring more."""

    def __init__(self, config: Config) -> None:
        is_station = any(each.kind != "files" for each in config.sources)
        self._state = None if is_station else config.state
        self._is_archive = False

    def __call__(self) -> bool:
        # A yes takes a look at every recording. It lasts, since only a daemon could change it.
        if self._state and not self._is_archive:
            with suppress(HarkenError, sqlite3.Error, OSError):  # the pages report these
                if database := open_for_reading(self._state):
                    with closing(database):
                        self._is_archive = has_only_files(database)
        return self._is_archive
