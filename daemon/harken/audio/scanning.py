"""Find the recordings in a folder."""

import logging
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from harken.audio.recording import path_text
from harken.audio.signatures import starts_bare_frames, starts_container
from harken.errors import AudioError
from harken.state_folder import DATABASE_NAME, LOCK_NAME, is_among_clips


def _suffixes(names: str) -> frozenset[str]:
    return frozenset(f".{name}" for name in names.split())


_PLAIN_SUFFIXES = _suffixes("wav wave w64 rf64 bwf flac mp3 ogg oga opus aif aiff aifc caf au")
_FFMPEG_SUFFIXES = _suffixes(
    "m4a m4b m4r aac adts 3ga amr awb wma wv ape tta tak mka weba mp2 mpa mpga ac3 eac3 dts spx "
    "gsm dss dsf ra voc sph snd mp4 m4v mov qt 3gp 3g2 mkv webm avi wmv asf flv f4v mpg mpeg vob "
    "ogv mxf dv dav ts mts m2ts m4s m2t m2p m2a m1a mp1 mpe tod ismv isma wtv nut rm rmvb divx "
    "ec3 mlp thd loas latm mpc shn dff oma aa3 qcp sox ircam nist 8svx"
)
AUDIO_SUFFIXES = _PLAIN_SUFFIXES | _FFMPEG_SUFFIXES
# Only their makers' programs read these.
_FOREIGN_SUFFIXES = _suffixes("wac w4v sud dwv dtg ds2 pcm dvf msv zvr vox")
_UNFINISHED_SUFFIXES = _suffixes("part partial filepart tmp temp crdownload download")
# These are not opened to see whether they hold audio. A camera's .lrv repeats its video.
_OTHER_SUFFIXES = _suffixes("txt csv tsv xml json jsonl log jpg jpeg png html textgrid lrv lrf")
_SYSTEM_FOLDERS = ("lost+found", "System Volume Information")
CONVERTED = "passed over, since the WAV or FLAC of the same name is taken for the same recording"
UNFINISHED = "passed over, since its name is that of an unfinished copy"

OnProblem = Callable[[str], object]
OnPassedOver = Callable[[str, str], object]  # takes a file's name and the reason

log = logging.getLogger(__name__)


def is_audio_name(name: str) -> bool:
    """Dot files, such as macOS side files, are not audio."""
    return not name.startswith(".") and Path(name).suffix.lower() in AUDIO_SUFFIXES


def scan_folder(
    folder: Path, on_problem: OnProblem = log.warning, on_passed_over: OnPassedOver | None = None
) -> list[Path]:
    """Return the audio files at any depth under `folder`, in name order.

    `on_problem` hears of each folder that cannot be read and each recording that must be converted.
    The clips in a state folder are passed over, unless `folder` is itself among them.
    """
    found: list[Path] = []
    visited = {os.path.realpath(folder)}
    takes_clips = is_among_clips(*visited)

    def is_new(path: Path) -> bool:
        """Links to folders are followed, but never round in a circle."""
        n_before, real_path = len(visited), os.path.realpath(path)
        visited.add(real_path)
        return len(visited) > n_before and (takes_clips or not is_among_clips(real_path))

    def on_error(error: OSError) -> None:
        if Path(error.filename).name not in _SYSTEM_FOLDERS:
            on_problem(f"{path_text(error.filename)}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=on_error, followlinks=True):
        folders[:] = [n for n in sorted(folders) if n[0] != "." and is_new(Path(parent, n))]
        files = [Path(parent, name) for name in sorted(names) if name[0] != "."]
        lossless = {path.stem for path in files if path.suffix.lower() in (".wav", ".flac")}
        for path in files:
            suffix, reason = path.suffix.lower(), None
            if path.stem in lossless and (
                suffix in _FFMPEG_SUFFIXES or suffix in _FOREIGN_SUFFIXES
            ):
                reason = CONVERTED
            elif suffix in _FOREIGN_SUFFIXES:
                on_problem(f"{path_text(path)}: convert this format to WAV or FLAC first")
            elif suffix in _UNFINISHED_SUFFIXES:
                reason = UNFINISHED if on_passed_over and _opens_as_audio(path) else None
            elif suffix in AUDIO_SUFFIXES or (
                suffix not in _OTHER_SUFFIXES and _opens_as_audio(path)
            ):
                found.append(path)
            if reason and on_passed_over:
                on_passed_over(path_text(path), reason)
    return sorted(found)


def _opens_as_audio(path: Path) -> bool:
    """A Frontier Labs recorder that loses power leaves its last recording under the name `data`."""
    if path.name.startswith((DATABASE_NAME, LOCK_NAME)):
        return False  # on Unix, closing a file drops this process's SQLite locks on it
    with suppress(OSError):
        if path.is_file():
            with path.open("rb", buffering=0) as file:
                return starts_container(file, 0) or starts_bare_frames(file, 0)
    return False


def _log_passed_over(name: str, reason: str) -> None:
    log.warning("%s: %s", name, reason)


def find_audio(
    paths: Iterable[Path],
    on_problem: OnProblem = log.warning,
    on_passed_over: OnPassedOver = _log_passed_over,
) -> list[Path]:
    """Expand folders. A file that is named outright is kept whatever its suffix, and once."""
    found: list[Path] = []
    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises where it may not look)
            raise AudioError(f"{path}: no such file or folder")
        files = scan_folder(path, on_problem, on_passed_over) if path.is_dir() else [path]
        if not files:
            raise AudioError(f"{path}: no audio files in this folder")
        found += files
    return list(dict.fromkeys(found))
