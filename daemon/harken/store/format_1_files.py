"""Recognise the files that format 1 had analysed. It kept no fingerprints of their samples."""

import zlib
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from harken.audio.files import AudioFile, read_audio, read_span
from harken.audio.recording import path_text
from harken.audio.start_time import time_in_name
from harken.errors import AudioError
from harken.store.clips import clip_file
from harken.store.known import KnownRecording, KnownRecordings

_HEADER_BYTES = 4096
_READ_BYTES = 1 << 20
_CLIP_PRECISION = 2.0**-22  # a clip has 24 bits


class Revision(NamedTuple):
    """Of a watched file. The checksum is of the bytes from its header to `filled_size`."""

    size: int
    modified_ns: int
    filled_size: int
    checksum: int

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(*map(int, text.split(":")))

    def begins(self, path: Path) -> bool:
        checksum = 0
        with path.open("rb") as file:
            file.seek(_HEADER_BYTES)
            while data := file.read(max(0, min(_READ_BYTES, self.filled_size - file.tell()))):
                checksum = zlib.crc32(data, checksum)
        return self.filled_size > _HEADER_BYTES and checksum == self.checksum


class Format1Files:
    def __init__(self, known: KnownRecordings, state: Path) -> None:
        self._state = state
        self._candidates: dict[object, list[tuple[KnownRecording, Revision | None]]]
        self._candidates = defaultdict(list)
        for each, text in known.without_head():
            revision, name = Revision.parse(text) if text else None, Path(each.recording.name).name
            for clue in filter(None, (name, time_in_name(name), revision and revision[:2])):
                self._candidates[clue].append((each, revision))

    def find(
        self, known: KnownRecordings, audio: AudioFile, stamp: tuple[int, int]
    ) -> KnownRecording | None:
        """The recording of format 1 that this file holds, or begins with."""
        if not self._candidates:
            return None
        name = path_text(audio.path.name)
        named_time = time_in_name(name)
        for clue in (name, named_time, stamp):
            for each, revision in self._candidates.get(clue, ()):
                old_time = time_in_name(Path(each.recording.name).name)
                is_other_time = named_time and old_time and named_time != old_time
                if each.head or is_other_time or each.recording.rate_hz != audio.header_rate_hz:
                    continue
                if (revision and revision.begins(audio.path)) or self._sounds_alike(
                    known, each, audio, was_watched=bool(revision)
                ):
                    return each
        return None

    def _sounds_alike(
        self, known: KnownRecordings, old: KnownRecording, audio: AudioFile, *, was_watched: bool
    ) -> bool:
        """Two recorders' cards can have the same path, names and lengths, so a clip decides."""
        if (clip := known.a_clip(old)) and (file := clip_file(self._state, clip[0])):
            with suppress(AudioError):
                kept, (_, channel, start_s) = read_audio(file)[0][:, 0], clip
                end_s = start_s + len(kept) / (rate_hz := audio.header_rate_hz)
                found = read_span(
                    audio.path,
                    start_s,
                    end_s,
                    channel=min(channel, audio.channels) - 1,
                    rate_hz=rate_hz,
                )
                same_length = len(found) == len(kept)
                return same_length and np.allclose(found.clip(-1, 1), kept, 0, _CLIP_PRECISION)
        same_path = path_text(audio.path.absolute()).endswith(old.recording.name)
        return not was_watched and same_path and old.n_filled in (None, audio.n_samples)
