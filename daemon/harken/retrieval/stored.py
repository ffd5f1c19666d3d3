"""Search a store: its sketches make a shortlist, whose audio is then scanned as a file's is."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from harken.arrays import Doubles, Floats
from harken.errors import AudioError, HarkenError
from harken.features import signal_frames
from harken.pipeline.sketches import N_BITS, STEPS_PER_LOG, SketchSpace, codes_of, peaks_of
from harken.retrieval.files import SearchedFile, scan_files
from harken.retrieval.hits import Search, Searched, pool_size
from harken.retrieval.pool import Pool
from harken.retrieval.query import SearchQuery
from harken.retrieval.ranking import MAX_ANSWERS, Ranker
from harken.store.database import Database
from harken.store.sketches import read_sketches, stored_spaces, unsketched_recordings
from harken.store.sounds import ClipFinder

# How much audio is read again: this much, or so much for each hit that is wanted.
_LEAST_READ_S, _READ_S_PER_HIT = 600.0, 6.0
_FLOOR_CONTEXT_S = 2.5
_MAX_PIECE_S = 60.0
_LEAST_BANDS = 6
_LEAST_CONTRAST = 0.3 * STEPS_PER_LOG
_CODE_WEIGHT = 0.7
# A code describes several hops, and counts fully in those whose peaks correlate this well.
_PLAIN_PEAKS = 0.5
_WINDOWS_PER_READ_S = 8  # more than can be read, since many may have no audio any more
_UNHEARD_SCALE = 0.5  # a sketch alone is weak evidence
_WINDOW = np.dtype(
    [("score", "f4"), ("recording", "i8"), ("channel", "i8"), ("start_s", "f8"), ("end_s", "f8")]
)
_Window = tuple[float, int, int, float, float]  # one of those


class _SpanToRead(NamedTuple):
    recording: int
    channel: int
    start_s: float
    end_s: float


def search_store(query: SearchQuery, database: Database, sounds: ClipFinder, *, top: int) -> Search:
    pool, read_s = Pool(query, pool_size(top)), max(_LEAST_READ_S, _READ_S_PER_HIT * top)
    spaces, unsketched = stored_spaces(database), unsketched_recordings(database)
    usable = [each for each in spaces if _hears(each, query)]
    if spaces and not usable:
        settings = spaces[0].front_end
        raise HarkenError(
            f"this store's model listens from {settings.low_hz:.0f} to {settings.high_hz:.0f} Hz, "
            "and the example lies outside that; search the files themselves, with --in"
        )
    if not (spaces or unsketched):
        raise HarkenError("this store has nothing to search yet")
    shortlist = _shortlist(query, database, usable, round(_WINDOWS_PER_READ_S * read_s))
    pieces, unheard = _pieces(query, shortlist, sounds, read_s)
    for piece in pieces:
        with suppress(AudioError):  # the analysis has reported any damage
            _scan_piece(query, piece, sounds, pool)
    originals = {each: sounds.original(each) for each in unsketched}
    files = [
        SearchedFile(each, path, recording.channels, recording.rate_hz)
        for each, path in originals.items()
        if path
        for recording in [sounds.recording_at(each, 0)]
    ]
    problems = list(scan_files(query, files, pool).values())
    if n_left_out := len(originals) - len(files):
        problems.append(f"{n_left_out} recording(s) have no sketches, and their files are gone")
    if len(usable) < len(spaces):
        problems.append("recordings whose model does not listen in the example's band are left out")

    def describe(recording: int, time_s: float) -> Searched:
        facts = sounds.recording_at(recording, time_s)
        return Searched(facts, sounds.duration_s(recording), sounds.original(recording))

    search = Search(Ranker(query, pool.kept()), describe, problems)
    # Where the codes count, each window's takes in its neighbours' sound too.
    reach_s = 2 * (query.context_s if query.trust else query.pattern.duration_s)
    for score, recording, channel, *span_s in _apart(unheard, reach_s, most=top + MAX_ANSWERS):
        score = round(_UNHEARD_SCALE * max(0.0, score), 4)
        search.unheard.append(search.hit_at(recording, channel, (span_s[0], span_s[1]), score))
    return search


def _hears(space: SketchSpace, query: SearchQuery) -> bool:
    (low_hz, high_hz), settings = query.band_hz, space.front_end
    return min(high_hz, settings.high_hz) - max(low_hz, settings.low_hz) > (high_hz - low_hz) / 4


def _shortlist(
    query: SearchQuery, database: Database, spaces: list[SketchSpace], size: int
) -> np.ndarray:
    """The best windows, best first."""
    kept, least = np.empty(0, _WINDOW), -np.inf
    for space in spaces:
        scorer = _SketchScorer(query, space)
        for records, firsts, recordings, channels in read_sketches(database, space):
            scores = scorer.scores(records)
            chosen = np.flatnonzero(scores > least)
            rows, ends_s = np.searchsorted(firsts, chosen, "right") - 1, records["end_s"][chosen]
            found = np.empty(len(chosen), _WINDOW)
            found["score"], found["recording"] = scores[chosen], recordings[rows]
            found["channel"], found["end_s"] = channels[rows], ends_s
            found["start_s"] = (ends_s - space.hop_s).clip(min=0)
            if len(kept := np.concatenate([kept, found])) > 2 * size:
                kept = kept[np.argpartition(-kept["score"], size)[:size]]
                least = kept["score"].min()
    return kept[np.argsort(-kept["score"], stable=True)[:size]]


class _SketchScorer:
    """The correlation of the peaks in and beside the examples' band, and the codes' likeness."""

    def __init__(self, query: SearchQuery, space: SketchSpace) -> None:
        centres_hz, pattern = space.centres_hz(), query.pattern
        first, stop = np.searchsorted(centres_hz, (pattern.low_hz, pattern.high_hz)).tolist()
        spare = max(1, (_LEAST_BANDS - (stop - first) + 1) // 2)
        self._bands = slice(max(0, first - spare), stop + spare)
        profiles = np.array(list(_profiles(query, space)))[:, self._bands]
        profiles -= profiles.mean(axis=1, keepdims=True)
        profiles /= np.linalg.norm(profiles, axis=1, keepdims=True).clip(min=1e-6)
        self._weights = np.vstack([np.ones_like(profiles[:1]), profiles])
        is_same = query.embedder and query.embedder.space.id == space.embedding
        self._code_weight = np.float32(_CODE_WEIGHT * query.trust if is_same else 0)
        self._codes = codes_of(query.embeddings)
        self._cosines = np.cos(np.linspace(0, np.pi, N_BITS + 1), dtype=np.float32)

    def scores(self, records: np.ndarray) -> Floats:
        peaks = records["peaks"][:, self._bands].astype(np.float32)
        (sums, *products), n_bands = self._weights @ peaks.T, peaks.shape[1]
        squares = (np.einsum("ij,ij->i", peaks, peaks) - sums**2 / n_bands).clip(min=0)
        scores = np.maximum.reduce(products) / np.sqrt(squares + n_bands * _LEAST_CONTRAST**2)
        if self._code_weight:
            words = records["code"].T
            distances = [
                sum(
                    np.bitwise_count(a ^ b).astype(np.uint16)
                    for a, b in zip(words, code, strict=True)
                )
                for code in self._codes
            ]
            cosines = self._cosines[np.minimum.reduce(distances)]
            cosines *= (scores / _PLAIN_PEAKS).clip(0, 1)
            scores += self._code_weight * (cosines - scores)
        return scores


def _profiles(query: SearchQuery, space: SketchSpace) -> Iterator[Floats]:
    """Each example's peaks, as they would be with nothing else outside its band."""
    settings, centres_hz = space.front_end, space.centres_hz()
    spacing_hz: Doubles = np.gradient(centres_hz)
    for samples, rate_hz, box, *_ in (each.with_background() for each in query.examples):
        frames = signal_frames(samples, settings, rate_hz=rate_hz)
        floor = np.quantile(frames.log_bands, settings.floor_quantile, axis=0)
        levels = frames.log_bands - floor.astype(np.float32)
        first, last = map(settings.seconds_to_frames, box[:2])
        peaks = peaks_of(levels[max(0, first - 4) : last + 4])
        is_inside = (box.low_hz < centres_hz + spacing_hz) & (centres_hz - spacing_hz < box.high_hz)
        yield np.where(is_inside, peaks, np.minimum(peaks, np.quantile(peaks, 0.25)))


def _pieces(
    query: SearchQuery, shortlist: np.ndarray, sounds: ClipFinder, read_s: float
) -> tuple[list[_SpanToRead], list[_Window]]:
    """The spans to read, joined where they touch, and the best windows whose audio is gone."""
    seconds: dict[tuple[int, int], set[int]] = {}
    clips: dict[int, _SpanToRead] = {}
    unheard, margin_s = [], query.pattern.duration_s / 2 + _FLOOR_CONTEXT_S
    for window in shortlist.tolist():
        _, recording, channel, start_s, end_s = window
        if sounds.original(recording):
            taken = seconds.setdefault((recording, channel), set())
            last_s = min(end_s + margin_s, sounds.duration_s(recording) or np.inf)
            new = set(range(max(0, int(start_s - margin_s)), int(np.ceil(last_s)))) - taken
            taken |= new
            read_s -= len(new)
        elif (clip := sounds.of_span(recording, channel, (start_s, end_s), margin_s=0)).path:
            read_s -= clip.duration_s * (clip.event not in clips)
            clips.setdefault(clip.event, _SpanToRead(recording, channel, start_s, end_s))
        else:
            unheard.append(window)
        if read_s <= 0:
            break
    pieces = list(clips.values())
    for key, taken in sorted(seconds.items()):
        ordered = np.array(sorted(taken))
        for run in np.split(ordered, np.flatnonzero(np.diff(ordered) > 1) + 1) if taken else ():
            for part in np.array_split(run, np.ceil(len(run) / _MAX_PIECE_S)):
                pieces.append(_SpanToRead(*key, float(part[0]), float(part[-1] + 1)))
    return pieces, unheard


def _scan_piece(query: SearchQuery, piece: _SpanToRead, sounds: ClipFinder, pool: Pool) -> None:
    recording, channel, span_s = piece.recording, piece.channel, piece[2:]
    clip = sounds.of_span(recording, channel, span_s, margin_s=query.pattern.duration_s)
    samples, rate_hz = clip.read(keep_speech=True)  # compared, but neither kept nor shown
    place = {"source": recording, "channel": channel}
    own_s = span_s if clip.is_original else (0, np.inf)
    pool.add(query.scan(samples, rate_hz, offset_s=clip.offset_s, span_s=own_s, **place))


def _apart(windows: list[_Window], reach_s: float, *, most: int) -> list[_Window]:
    """Neighbouring windows, on any channel, may hold one sound, so only the best of them stays."""
    kept: list[_Window] = []
    starts_s: dict[int, list[float]] = {}
    for window in windows:
        _, recording, _, start_s, end_s = window
        others = starts_s.setdefault(recording, [])
        if all(abs(start_s - other) > end_s - start_s + reach_s for other in others):
            others.append(start_s)
            kept.append(window)
        if len(kept) == most:
            break
    return kept
