"""Scan whole audio files for candidates, in overlapping chunks."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harken.arrays import Floats
from harken.audio.files import AudioFile
from harken.errors import AudioError
from harken.retrieval.pool import Pool
from harken.retrieval.query import Candidates, SearchQuery

# Each chunk has its own noise floor. The limit on samples bounds memory at any rate.
_CHUNK_S, _MAX_CHUNK_SAMPLES = 60.0, 1 << 22
_MIN_CONTEXTS_PER_CHUNK = 4


class SearchedFile(NamedTuple):
    source: int
    path: Path
    channels: int
    rate_hz: int


class _Chunk(NamedTuple):
    samples: Floats
    first_sample: int
    span_s: tuple[float, float]  # the part that is this chunk's; the rest is context


def scan_files(
    query: SearchQuery,
    files: Sequence[SearchedFile],
    pool: Pool,
    *,
    n_threads: int = 1,
    on_progress: Callable[[float], object] = lambda _: None,
) -> dict[int, str]:
    """Add the files' candidates to the pool. Returns the problem of each source that has one."""
    problems: dict[int, str] = {}
    pending: deque[Future[Candidates]] = deque()
    with ThreadPoolExecutor(n_threads) as threads:
        for file in files:
            try:
                with AudioFile(file.path, rate_hz=file.rate_hz) as audio:
                    for samples, first_sample, span_s in _chunks(audio, query.context_s):
                        on_progress(min(len(samples) / audio.rate_hz, span_s[1] - span_s[0]))
                        pending += [
                            threads.submit(
                                query.scan,
                                np.ascontiguousarray(samples[:, index]),
                                audio.rate_hz,
                                source=file.source,
                                channel=index + 1,
                                offset_s=first_sample / audio.rate_hz,
                                span_s=span_s,
                            )
                            for index in range(min(file.channels, audio.channels))
                        ]
                        while len(pending) > n_threads:
                            pool.add(pending.popleft().result())
                    audio.log_flaws()
            except AudioError as error:
                problems[file.source] = str(error)
        for each in pending:
            pool.add(each.result())
    return problems


def _chunks(audio: AudioFile, context_s: float) -> Iterator[_Chunk]:
    """Damage raises `AudioError` after the audio that precedes it."""
    rate_hz, context = audio.rate_hz, round(context_s * audio.rate_hz) + 1
    length = min(round(_CHUNK_S * rate_hz), _MAX_CHUNK_SAMPLES // audio.channels)
    length = max(length, _MIN_CONTEXTS_PER_CHUNK * context)
    blocks: list[Floats] = []
    first = own = stop = 0  # the samples held, and the first that no chunk has had as its own

    def rest() -> Iterator[_Chunk]:
        if blocks:
            yield _Chunk(np.concatenate(blocks), first, (own / rate_hz, stop / rate_hz))

    try:
        for first_sample, block in audio.timed_blocks():
            if first_sample != stop:  # a triggered recording skipped some quiet
                yield from rest()
                blocks, first, own = [], first_sample, first_sample
            blocks.append(block)
            stop = first_sample + len(block)
            while stop - own > 1.25 * length + context:  # so that the last is not a short one
                samples, end = np.concatenate(blocks), own + length
                span_s = (own / rate_hz, end / rate_hz)
                yield _Chunk(samples[: end + context - first], first, span_s)
                blocks, first, own = [samples[end - context - first :]], end - context, end
    except AudioError:
        yield from rest()
        raise
    yield from rest()
