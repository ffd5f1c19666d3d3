"""The audio of exported detections and units, in files named by site, time and species."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta
from pathlib import Path

from harken.errors import AudioError
from harken.formats.tables import csv_lines
from harken.messages import Cluster, Detection
from harken.result_files import writing
from harken.store.clips import encode_clip
from harken.store.counted import CountedAnalysis
from harken.store.sounds import ClipFinder

_INDEX_COLUMNS = (
    *("clip", "site", "local_time", "label", "score", "verdict", "original_label"),
    *("file", "channel", "start_s", "end_s", "missing"),
)
# Three of these, a time and a number stay under the 255 bytes that file systems allow.
_MAX_PART_BYTES = 70


def write_clips(
    table: Path, sounds: ClipFinder, events: Iterable[tuple[CountedAnalysis, Detection | Cluster]]
) -> Counter[str | None]:
    """Write a table of the clips, and each one beside it.

    Returns how many are missing for each reason. Those that were written count under None.
    """
    outcomes: Counter[str | None] = Counter()
    n_named: Counter[str] = Counter()
    with writing(table) as index:
        index.write(csv_lines([_INDEX_COLUMNS]))
        for analysis, event in events:
            original_label = getattr(event, "original_label", None)
            clip = sounds.of_result(analysis, event, original_label=original_label)
            time = event.time and event.time + timedelta(seconds=clip.offset_s - event.start_s)
            time = time and time.astimezone(analysis.recording.zone)
            label = _label(event)
            name = missing = None
            try:
                content, suffix = encode_clip(*clip.read())
            except AudioError as error:
                missing = str(error)
            else:
                stem = _stem(event, label, time, clip.offset_s)
                n_named[key := stem.casefold()] += 1  # cards ignore letter case
                name = f"{stem}{f'.{n_named[key]}' * (n_named[key] > 1)}.{suffix}"
                with writing(table.parent / name) as file:
                    file.write(content)
            outcomes[missing] += 1
            place = (event.site, time and time.isoformat(" ", "seconds"))
            score = event.score if isinstance(event, Detection) else event.probability
            claim = (label, score, getattr(event, "verdict", None), original_label)
            span_s = (round(clip.offset_s, 4), round(clip.offset_s + clip.duration_s, 4))
            row = (name, *place, *claim, event.file, event.channel, *span_s, missing)
            index.write(csv_lines([row]))
    return outcomes


def name_part(text: str) -> str:
    """Letters, digits and underscores, joined by dashes: safe in a shell and on every card."""
    kept = (
        c if unicodedata.category(c)[0] in "LMN" or c == "_" else " "
        for c in unicodedata.normalize("NFC", text)
    )
    words = "-".join("".join(kept).split())
    return words.encode()[:_MAX_PART_BYTES].decode(errors="ignore").rstrip("-") or "unnamed"


def _label(event: Detection | Cluster) -> str:
    return event.label if isinstance(event, Detection) else event.name or f"cluster {event.cluster}"


def _stem(event: Detection | Cluster, label: str, time: datetime | None, offset_s: float) -> str:
    """With no known time, the recording's name and the seconds into it."""
    if time:
        when = time.strftime("%Y%m%dT%H%M%S%z")
    else:
        when = f"{name_part(Path(event.file or '').stem)}-at-{offset_s:.0f}s"
    return f"{name_part(event.site)}_{when}_{name_part(label)}"
