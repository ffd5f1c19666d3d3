"""The report of `harken discover`: one page, and tables and labels beside it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harken.audio.audible import playback_speed
from harken.features import FrontEndSettings
from harken_offline.discovery.discover import Discovery
from harken_offline.discovery.timeline import Spread, Timeline
from harken_offline.reports import cluster_charts as charts
from harken_offline.reports import cluster_tables as tables
from harken_offline.reports.examples import (
    RenderedExample,
    make_example,
    track_title,
)
from harken_offline.reports.page import PAGE_NAME, write_page

# These keep the page to a few megabytes. The tables beside it hold everything.
_MAX_EXAMPLES = 200
_EXAMPLES_PER_CLUSTER = 6
_MAX_EXAMPLE_STEPS = 250
_MAX_SEQUENCES = 20
_MAX_SEQUENCE_UNITS = 200
_PASSAGE_UNITS = 50
_N_SUCCESSORS = 3


@dataclass(frozen=True, slots=True)
class _Card:
    number: int
    count: int
    length_s: float
    low_hz: float
    high_hz: float
    peak_hz: float
    entropy: float
    evenness: float
    is_background: bool
    successors: list[tuple[int, float]]
    examples: list[RenderedExample]


def write_cluster_report(
    folder: Path, discovery: Discovery, *, name: str, keep_speech: bool = False
) -> Path:
    """Write everything into `folder` and return the path of the page."""
    part, fit = discovery.part, discovery.fit
    labelled = discovery.labelled()
    timeline = Timeline(labelled, n_clusters=len(part.mixture.clusters.count))
    transitions = timeline.transitions()
    folder.mkdir(parents=True, exist_ok=True)
    tables.write_units(folder, labelled)
    tables.write_transitions(folder, transitions)
    tables.write_labels(folder, labelled)

    step_s = part.front_end.frames_to_seconds(1)
    band_hz = (part.front_end.low_hz, part.front_end.high_hz)
    spread = timeline.spread(frame_s=None if part.units else step_s)
    cards = [
        _card(
            row,
            timeline,
            spread,
            transitions[row],
            part.front_end,
            of_frames=not part.units,
            keep_speech=keep_speech,
        )
        for row in np.flatnonzero(timeline.counts).tolist()
    ]
    passage_s = max(_PASSAGE_UNITS * np.median(timeline.lengths_s), 600 * step_s)
    write_page(
        folder / PAGE_NAME,
        "clusters.html",
        title=f"Sounds in {name}",
        of_frames=not part.units,
        noun="units" if part.units else "runs",
        fit=fit,
        front_end=part.front_end,
        speed=playback_speed(*band_hz),
        n_files=len({each.track.path for each in labelled}),
        timeline=timeline,
        cards=cards,
        colours=[charts.cluster_colour(row) for row in range(timeline.n_clusters)],
        components=charts.component_chart(fit) if fit.posterior or fit.icl else None,
        activity=charts.activity_chart(timeline),
        transitions=charts.transition_chart(transitions),
        passage=charts.passage_chart(
            timeline, band_hz, length_s=min(passage_s, 2000 * step_s), keep_speech=keep_speech
        ),
        sequences=_sequences(timeline),
        tables=tables,
    )
    return folder / PAGE_NAME


def _card(
    row: int,
    timeline: Timeline,
    spread: Spread,
    followers: np.ndarray,
    front_end: FrontEndSettings,
    *,
    of_frames: bool,
    keep_speech: bool,
) -> _Card:
    members = np.flatnonzero(timeline.rows == row)
    n_examples = max(1, min(_EXAMPLES_PER_CLUSTER, _MAX_EXAMPLES // timeline.n_clusters))
    if of_frames:  # most runs are too short to hear
        chosen = members[np.argsort(-timeline.lengths_s[members])[:n_examples]]
    else:
        ranks = np.unique(np.linspace(0, 0.9 * (len(members) - 1), n_examples).round().astype(int))
        chosen = members[np.argsort(timeline.distances[members])[ranks]]
    steps_s = front_end.frames_to_seconds(1) * np.array([40, _MAX_EXAMPLE_STEPS])
    window_s = float(np.clip(1.3 * timeline.lengths_s[chosen].max(), *steps_s))
    examples = [
        make_example(
            timeline.labelled[timeline.tracks[member]].track,
            *timeline.boxes[member, :2],
            window_s=window_s,
            band_hz=(front_end.low_hz, front_end.high_hz),
            keep_speech=keep_speech,
        )
        for member in chosen
    ]
    likeliest = np.argsort(-followers, kind="stable")[:_N_SUCCESSORS]
    return _Card(
        number=row + 1,
        count=len(members),
        length_s=float(np.median(timeline.lengths_s[members])),
        low_hz=float(np.median(timeline.boxes[members, 2])),
        high_hz=float(np.median(timeline.boxes[members, 3])),
        peak_hz=float(np.median(timeline.boxes[members, 4])),
        entropy=spread.entropy[row],
        evenness=spread.evenness[row],
        is_background=spread.is_background[row],
        successors=[(k + 1, followers[k] / followers.sum()) for k in likeliest if followers[k]],
        examples=list(filter(None, examples)),
    )


def _sequences(timeline: Timeline) -> list[tuple[str, list[tuple[int, bool]], int]]:
    """For the first tracks: a title, (cluster, after a pause) for its first units, and the rest."""
    after_pause = np.r_[False, ~timeline.follows()]
    sequences = []
    for index in np.unique(timeline.tracks)[:_MAX_SEQUENCES]:
        members = np.flatnonzero(timeline.tracks == index)
        shown = members[:_MAX_SEQUENCE_UNITS]
        units = list(zip(timeline.rows[shown] + 1, after_pause[shown], strict=True))
        title = track_title(timeline.labelled[index].track)
        sequences.append((title, units, len(members) - len(shown)))
    return sequences
