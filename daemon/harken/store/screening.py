"""Find and remove speech in clips that were stored without being checked for it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harken.audio.files import read_audio
from harken.speech.detector import holds_speech
from harken.state_folder import CLIPS_FOLDER
from harken.store.clips import SPEECH_WITHHELD
from harken.store.database import Database, reading, transaction, wait_for_others
from harken.store.sounds import ClipFinder, StoredClip

_CLIP_NAME = re.compile(r"[0-9a-f]+-\d+\.(flac|wav)")


@dataclass(frozen=True, slots=True)
class UncheckedFile:
    """`clip` is None for a file that the database has lost, as after damage to it."""

    path: Path
    clip: StoredClip | None

    def holds_speech(self) -> bool:
        """Raises `AudioError` if the file cannot be read."""
        samples, rate_hz = read_audio(self.path)
        return holds_speech(samples[:, 0], rate_hz)


def unchecked_files(state: Path) -> list[UncheckedFile]:
    """The clips that may hold speech, except those of sources that are set to keep it."""
    # A daemon commits a row before it writes the file, so the files are listed first.
    files = set(_clip_files(state))
    with reading(state) as database:
        clips = [each for each in ClipFinder(database, state).listed() if not each.is_original]
    found = [UncheckedFile(each.path, each) for each in clips if each.path and each.may_hold_speech]
    lost = files - {each.path for each in clips}
    return found + [UncheckedFile(path, None) for path in sorted(lost)]


def sites_keeping_speech(state: Path) -> list[str]:
    with reading(state) as database:
        query = "SELECT name FROM sites WHERE keep_speech ORDER BY name"
        return [name for (name,) in database.execute(query)]


def remove_speech(
    database: Database, *, spoken: Sequence[UncheckedFile], clear: Sequence[UncheckedFile]
) -> None:
    """Delete the `spoken` files, and note that the `clear` ones need no checking again.

    Only audio goes: events, answers and names stay. A daemon may be writing meanwhile.
    """
    wait_for_others(database)
    with transaction(database):
        for each in spoken:
            each.path.unlink(missing_ok=True)  # first, since a row must outlive its file
        database.executemany(
            """UPDATE clips SET path = NULL, bytes = 0, merit = 0, withheld = ?, speech_checked = 1
            WHERE event = ? AND name = ?""",
            [(SPEECH_WITHHELD, *key) for key in _row_keys(spoken)],
        )
        query = "UPDATE clips SET speech_checked = 1 WHERE event = ? AND name = ?"
        database.executemany(query, _row_keys(clear))


def _row_keys(files: Sequence[UncheckedFile]) -> list[tuple[int, str]]:
    return [(each.clip.event, each.clip.key) for each in files if each.clip]


def _clip_files(state: Path) -> Iterator[Path]:
    """Only those that are named as harken names them: other files there are the user's."""
    return (path for path in (state / CLIPS_FOLDER).glob("*/*") if _CLIP_NAME.fullmatch(path.name))
