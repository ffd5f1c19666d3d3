"""Finding the audio that a table names, after it has been moved, renamed or converted."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePath, PureWindowsPath
from unicodedata import normalize

from harken.audio.scanning import is_audio_name, scan_folder
from harken.errors import HarkenError
from harken.paths import shared_ending

Locate = Callable[[str], Path]  # raises `AudioNotFoundError`


class AudioNotFoundError(HarkenError):
    """A table names a file that is missing, or that several files could be."""


class AudioLocator:
    """Resolves names relative to a folder.

    A name that is not there as written may differ in letter case, slashes and audio suffix, and
    may lie deeper. An absolute path from another computer is matched by its longest ending.
    Where the folder holds no audio at all, the folders beside it are searched, one level deep.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._found: dict[str, Path] = {}

    def locate(self, name: str) -> Path:
        if name not in self._found:
            self._found[name] = self._search(name).resolve()
        return self._found[name]

    def _search(self, name: str) -> Path:
        as_written = self._folder / name.replace("\\", "/")
        try:
            if as_written.is_file():
                return as_written
        except (OSError, ValueError):
            raise AudioNotFoundError(f"{name[:80]!r}: not a usable file name") from None
        written = PureWindowsPath(name)
        wanted = _parts(written)
        candidates = self._by_stem.get(wanted[-1], []) if wanted else []
        depths = {path: shared_ending(_parts(path.absolute()), wanted) for path in candidates}
        needed = max(depths.values(), default=0) if written.root else len(wanted)
        matches = [path for path, depth in depths.items() if depth >= needed]
        same_suffix = [path for path in matches if path.suffix.lower() == written.suffix.lower()]
        matches = same_suffix or matches
        if not matches:
            raise AudioNotFoundError(f"{name}: no such audio file")
        if len(matches) > 1:
            raise AudioNotFoundError(f"{name}: could be {matches[0]} or {matches[1]}")
        return matches[0]

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        beside = self._folder.resolve().parent.glob("*/*")
        paths = scan_folder(self._folder) or sorted(p for p in beside if is_audio_name(p.name))
        by_stem = defaultdict(list)
        for path in paths:
            by_stem[_parts(path)[-1]].append(path)
        return by_stem


def locate_in_any(locators: Sequence[AudioLocator], name: str) -> Path:
    """From the first that finds it. Raises the last one's `AudioNotFoundError`."""
    for locator in locators[:-1]:
        with suppress(AudioNotFoundError):
            return locator.locate(name)
    return locators[-1].locate(name)


def _parts(path: PurePath) -> list[str]:
    parts = (path.with_suffix("") if is_audio_name(path.name) else path).parts
    return [normalize("NFC", part).casefold() for part in parts]
