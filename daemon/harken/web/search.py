"""The Search page. A search stays in memory, so that each answer reranks it at once."""

import secrets
import threading
from collections import deque
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta
from msgspec.structs import astuple

from harken.errors import HarkenError
from harken.model.station import given_model, last_loaded
from harken.retrieval.example import Example, Limits, example_of
from harken.retrieval.hits import DEFAULT_TOP
from harken.retrieval.query import SearchQuery
from harken.retrieval.ranking import MAX_ANSWERS, Ranker
from harken.retrieval.stored import search_store
from harken.species.stage import AnySpecies
from harken.store.clusters import best_examples
from harken.store.database import Database
from harken.store.examples import TaughtSpan, taught_counts, teach
from harken.store.labels import Labels
from harken.store.naming import read_groups
from harken.store.sounds import ClipFinder, StoredClip
from harken.web.changes import EditToken, Id
from harken.web.media import clip_place, describe_clip

SHOWN_HITS = 24
MIN_YES_TO_TEACH = 3
BOUT_S = 5.0
_KEPT_SEARCHES = 4
_CLUSTER_EXAMPLES = 4
_MAX_SPAN_S = 12.0
# A hit is shown with this many periods of its highest frequency on either side, within limits.
_MARGIN_CYCLES, _MAX_MARGIN_S = 12_000, 1.5
_SHOWN_BAND = (1 / 3, 2)  # of its lowest and highest frequency

Amount = Annotated[float, Meta(ge=0, le=1e9)]


class StoredSpan(msgspec.Struct):
    """A box in a stored recording."""

    recording: Id
    channel: Annotated[int, Meta(ge=1, le=64)]
    start_s: Amount
    end_s: Amount
    low_hz: Amount
    high_hz: Amount


class ExampleChoice(msgspec.Struct):
    """An event, a span or a cluster. `box` is drawn on its clip: start, end, low and high."""

    event: Id | None = None
    span: StoredSpan | None = None
    mixture: str = ""
    cluster: Id = 0
    box: tuple[Amount, Amount, Amount, Amount] | None = None


class SpotAnswer(msgspec.Struct, array_like=True):
    """A yes or no for a place in a recording, which still holds when the search is made again."""

    recording: Id
    channel: Annotated[int, Meta(ge=1, le=64)]
    centre_s: Amount
    is_match: bool


class RankRequest(msgspec.Struct, kw_only=True):
    """An example, and the answers so far.

    `search` is the key of an earlier reply, which spares searching again while it is kept.
    """

    example: ExampleChoice
    search: str = ""
    answers: Annotated[list[SpotAnswer], Meta(max_length=MAX_ANSWERS)] = []


class TeachRequest(RankRequest, kw_only=True):
    name: str
    overrule: bool = False
    edit: EditToken | None = None


class _KeptSearch(NamedTuple):
    key: str
    wanted: ExampleChoice
    ranker: Ranker
    example: TaughtSpan  # the one that is shown, since nobody has checked a cluster's others
    description: dict[str, Any]


class Searches:
    def __init__(self, state: Path | None) -> None:
        self._state = state
        self._kept: deque[_KeptSearch] = deque(maxlen=_KEPT_SEARCHES)
        self._one_at_a_time = threading.Lock()  # a station has its listening to do

    def rank(self, database: Database, request: RankRequest, sounds: ClipFinder) -> dict[str, Any]:
        """The best hit of each bout that has no answer yet, since its repeats teach little."""
        key, _, ranker, example, description = self._search(database, request, sounds)
        seen: list[TaughtSpan | StoredSpan] = [example]
        seen += [_span(ranker, *astuple(each)[:3]) for each in request.answers]
        taken, hits = [(each.recording, each.start_s) for each in seen], []
        found = ranker.candidates
        for row, score in ranker.questions(_by_row(ranker, request.answers)):
            centre_s = round(float(found.centre_s[row]), 4)
            spot = (int(found.source[row]), int(found.channel[row]), centre_s)
            span = _span(ranker, *spot)
            if any(at == span.recording and abs(s - span.start_s) < BOUT_S for at, s in taken):
                continue
            taken.append((span.recording, span.start_s))
            clip = span_clip(span, sounds)
            shown = describe_clip(clip) | _address(span)
            hits.append({"spot": spot, "score": score, "clip": shown} | clip_place(clip))
            if len(hits) == SHOWN_HITS:
                break
        return description | {"search": key, "hits": hits}

    def teach(self, database: Database, taught: TeachRequest, sounds: ClipFinder) -> dict[str, Any]:
        if sum(each.is_match for each in taught.answers) < MIN_YES_TO_TEACH:
            raise HarkenError(f"a class needs more: say yes to at least {MIN_YES_TO_TEACH} hits")
        kept = self._search(database, taught, sounds)
        spans = [kept.example]
        for *spot, is_match in map(astuple, taught.answers):
            span_clip(span := _span(kept.ranker, *spot), sounds)  # refuses one that is not there
            spans.append(TaughtSpan._make([*astuple(span), is_match]))
        label = teach(
            database, sounds, taught.name, spans, overrule=taught.overrule, token=taught.edit
        )
        return {"title": Labels(database).title(label)}

    def _search(self, database: Database, request: RankRequest, sounds: ClipFinder) -> _KeptSearch:
        wanted = request.example
        for kept in list(self._kept):
            if (kept.key, kept.wanted) == (request.search, wanted):
                return kept
        clips = _example_clips(database, wanted, sounds)
        clips = clips[:1] if wanted.box else clips
        examples = [_example(each, wanted) for each in clips]
        with self._one_at_a_time:
            query = SearchQuery(examples, station_species(self._state))
            ranker = search_store(query, database, sounds, top=DEFAULT_TOP).ranker
        shown, box, offset_s = clips[0], examples[0].box, examples[0].offset_s
        description = {
            "example": describe_clip(shown) | _address(wanted.span) | clip_place(shown),
            "box": box._replace(start_s=offset_s + box.start_s, end_s=offset_s + box.end_s),
            "n_examples": len(examples),
            "min_yes": MIN_YES_TO_TEACH,
            "max_answers": MAX_ANSWERS,
        }
        example = _taught_example(shown, examples[0])
        self._kept.append(
            kept := _KeptSearch(secrets.token_hex(8), wanted, ranker, example, description)
        )
        return kept


def _by_row(ranker: Ranker, answers: list[SpotAnswer]) -> dict[int, bool]:
    """Each goes to the candidate that is the same sound, if this search has found it."""
    found, by_row = ranker.candidates, {}
    for each in answers:
        rows = np.flatnonzero((found.source == each.recording) & (found.channel == each.channel))
        gaps_s = np.abs(found.centre_s[rows] - each.centre_s)
        if len(rows) and gaps_s.min() <= ranker.query.pattern.duration_s / 2:
            by_row[int(rows[gaps_s.argmin()])] = each.is_match
    return by_row


def taught_classes(database: Database, *_: object) -> list[dict[str, Any]]:
    labels = Labels(database)
    return [
        {"label": label, "title": labels.title(label), "n_yes": n_yes, "n_no": n_no}
        for label, n_yes, n_no in taught_counts(database)
    ]


def span_clip(span: StoredSpan, sounds: ClipFinder) -> StoredClip:
    if not (0 < span.end_s - span.start_s <= _MAX_SPAN_S and sounds.has(span.recording)):
        raise HarkenError("there is no such span")
    recording = sounds.recording_at(span.recording, span.start_s)
    if span.channel > recording.channels or not span.low_hz < min(
        span.high_hz, recording.rate_hz / 2
    ):
        raise HarkenError("there is no such channel or band")
    margin_s = min(_MAX_MARGIN_S, max(span.end_s - span.start_s, _MARGIN_CYCLES / span.high_hz))
    clip = sounds.of_span(
        span.recording, span.channel, (span.start_s, span.end_s), margin_s=margin_s
    )
    high_hz = min(_SHOWN_BAND[1] * span.high_hz, recording.rate_hz / 2)
    band_hz = (max(_SHOWN_BAND[0] * span.low_hz, high_hz / 200), high_hz)
    return replace(clip, band_hz=band_hz, low_hz=span.low_hz, high_hz=span.high_hz)


def station_species(state: Path | None) -> AnySpecies | None:
    note = state and last_loaded(state)
    return _species(state, note and note.written_ns)


@lru_cache(maxsize=1)
def _species(state: Path | None, loaded_ns: object) -> AnySpecies | None:
    """If the station's model cannot be loaded here, the box searches alone."""
    try:
        return given_model(None, state).species
    except HarkenError:
        return None


def _example_clips(
    database: Database, wanted: ExampleChoice, sounds: ClipFinder
) -> list[StoredClip]:
    if wanted.span:
        clips = [span_clip(wanted.span, sounds)]
    elif wanted.event is not None:
        clips = sounds.of_events([wanted.event])
    else:
        group = read_groups(database).of(wanted.mixture, wanted.cluster)
        clips = sounds.of_events(
            best_examples(database, group, 2 * _CLUSTER_EXAMPLES, rejected=False)
        )
    if not (usable := [each for each in clips if not each.refusal()]):
        raise HarkenError(clips[0].refusal() if clips else "there is no such sound")
    return usable[:_CLUSTER_EXAMPLES]


def _example(clip: StoredClip, wanted: ExampleChoice) -> Example:
    """A unit has a box of its own. A detection's clip is its best window, and has none."""
    samples, rate_hz = clip.read()
    limits = Limits()
    if wanted.box:
        limits = Limits(*wanted.box)
    elif clip.high_hz:
        limits = Limits(clip.start_s, clip.end_s, clip.low_hz, clip.high_hz)
    return example_of(samples[:, None], rate_hz, limits, name="the example")


def _taught_example(clip: StoredClip, example: Example) -> TaughtSpan:
    start_s, end_s = (clip.offset_s + example.offset_s + each for each in example.box[:2])
    return TaughtSpan(clip.recording_id, clip.channel, start_s, end_s, *example.box[2:], True)


def _span(ranker: Ranker, recording: int, channel: int, centre_s: float) -> StoredSpan:
    half_s, (low_hz, high_hz) = ranker.query.pattern.duration_s / 2, ranker.query.band_hz
    span_s = (round(max(0, centre_s - half_s), 4), round(centre_s + half_s, 4))
    return StoredSpan(recording, channel, *span_s, round(low_hz, 1), round(high_hz, 1))


def _address(span: StoredSpan | None) -> dict[str, Any]:
    return {"span": span} if span else {}
