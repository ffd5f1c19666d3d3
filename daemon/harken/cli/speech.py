"""`harken speech`: list, and on request remove, stored clips in which someone speaks."""

import argparse
import logging
import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path

from tqdm import tqdm

from harken.audio.recording import path_text
from harken.errors import AudioError, HarkenError
from harken.store.database import open_for_notes
from harken.store.screening import (
    UncheckedFile,
    remove_speech,
    sites_keeping_speech,
    unchecked_files,
)

log = logging.getLogger(__name__)

# An interrupted removal goes on from its last commit, and a daemon never waits long.
_FILES_PER_COMMIT = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--state", type=Path, required=True, metavar="DIR", help="the state folder to check")
    add("--remove", action="store_true", help="delete their audio; detections and reviews stay")


def run(arguments: argparse.Namespace) -> int:
    state, files = arguments.state, unchecked_files(arguments.state)
    for site in sites_keeping_speech(state):
        log.info("%s is set to keep speech, so its clips are passed over", site)
    n_spoken = n_unread = 0
    try:
        with ExitStack() as stack:
            if database := open_for_notes(state) if arguments.remove else None:
                stack.enter_context(closing(database))
            for first in tqdm(range(0, len(files), _FILES_PER_COMMIT), disable=None, leave=False):
                spoken, clear, n_failed = _sort(files[first : first + _FILES_PER_COMMIT])
                for each in spoken:
                    tqdm.write(_line(each))
                if database:
                    remove_speech(database, spoken=spoken, clear=clear)
                n_spoken, n_unread = n_spoken + len(spoken), n_unread + n_failed
    except sqlite3.Error as error:
        raise HarkenError(f"{state}: cannot change the store: {error}") from error
    outcome = "they are removed" if arguments.remove else "--remove deletes them"
    counts = f"{n_spoken} of {len(files)} unchecked clip(s) hold speech"
    log.info("%s", f"{counts}; {outcome}" if n_spoken else counts)
    return 1 if n_unread else 0


def _sort(files: list[UncheckedFile]) -> tuple[list[UncheckedFile], list[UncheckedFile], int]:
    """Those with speech, those without, and how many could not be read."""
    spoken: list[UncheckedFile] = []
    clear: list[UncheckedFile] = []
    n_failed = 0
    for each in files:
        try:
            (spoken if each.holds_speech() else clear).append(each)
        except AudioError as error:
            if each.path.exists():  # or the daemon has just deleted it for room
                log.warning("not checked: %s", error)
                n_failed += 1
    return spoken, clear, n_failed


def _line(file: UncheckedFile) -> str:
    fields = [path_text(file.path)]
    if clip := file.clip:
        fields += [clip.source, f"{clip.time:%Y-%m-%dT%H:%M:%SZ}" if clip.time else "undated"]
        fields += [clip.label or clip.name or f"cluster {clip.cluster}", clip.verdict or ""]
    return "\t".join(" ".join(field.splitlines()) for field in fields).rstrip("\t")
