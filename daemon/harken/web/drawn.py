"""Where the audio under a box on the Live page is stored, so that it can be searched for."""

from datetime import datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from harken.store.database import Database
from harken.store.sounds import NOT_KEPT, ClipFinder
from harken.web.search import Amount, StoredSpan, span_clip

_MAX_BOX_S = 10.0
_LATEST_RECORDINGS = 20
_CLOCK_SLACK_S = 1.0
_NOT_KEPT = (
    "The station has not kept this audio. Of a microphone or stream it keeps only clips of "
    "detections and of some boxed sounds, and stores them a few seconds after they end"
)


class DrawnBox(msgspec.Struct, kw_only=True):
    """In the terms of the spectrogram's messages. `time` is the Unix time of `start_s`."""

    source: str
    file: str | None = None
    channel: Annotated[int, Meta(ge=1, le=64)]
    time: float | None = None
    start_s: Amount
    end_s: Amount
    low_hz: Amount
    high_hz: Amount


def stored_span(_: Database, box: DrawnBox, sounds: ClipFinder) -> dict[str, Any]:
    """The `span` to search with, or else the `problem`."""
    if box.end_s - box.start_s > _MAX_BOX_S:
        return {"problem": f"Draw a box round one sound, of {_MAX_BOX_S:g} s at most"}
    for recording in sounds.latest_recordings(box.source, box.file, _LATEST_RECORDINGS):
        if _is_same_start(sounds.recording_at(recording, box.start_s).start_time, box):
            span_s = round(box.start_s, 4), round(box.end_s, 4)
            span = StoredSpan(recording, box.channel, *span_s, box.low_hz, box.high_hz)
            refusal = span_clip(span, sounds).refusal()
            if not refusal:
                return {"span": span}
            return {"problem": _NOT_KEPT if refusal == NOT_KEPT else refusal}
    return {"problem": "This recording has not been stored yet" if box.file else _NOT_KEPT}


def _is_same_start(start_time: datetime | None, box: DrawnBox) -> bool:
    """A source counts its seconds from 0 again each time that it is opened."""
    if start_time is None or box.time is None:
        return start_time is None and box.time is None
    return abs(start_time.timestamp() + box.start_s - box.time) < _CLOCK_SLACK_S
