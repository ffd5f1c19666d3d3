"""The Clusters page: each kind of sound with its examples, its activity and what it may be."""

from collections import Counter
from dataclasses import dataclass, field
from math import inf
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from harken.store.clusters import (
    best_examples,
    cluster_totals,
    heard_mixtures,
    labels_during,
    new_examples,
)
from harken.store.database import Database
from harken.store.edits import ClusterMark
from harken.store.labels import Labels
from harken.store.naming import Group, Groups, read_groups
from harken.store.sounds import ClipFinder, StoredClip
from harken.web.activity import Activity
from harken.web.companions import companions
from harken.web.faintness import is_faint
from harken.web.media import clip_place, describe_clip

PAGE_CLUSTERS = 12
MAX_EXAMPLES = 200
_CARD_EXAMPLES = 3
_JUDGED_EXAMPLES = 8

Kind = Literal["unnamed", "named", "noise"]


class GalleryFilter(msgspec.Struct, kw_only=True):
    """With no `mixture`, that of the latest recording.

    `held` lists, with commas, the clusters that the page shows and that must keep their order.
    """

    zone: Annotated[str, Meta(max_length=64)] = "UTC"
    mixture: str = ""
    show: Kind | Literal["all"] = "all"
    order: Literal["most", "newest", "recent"] = "most"
    cluster: int | None = None
    page: Annotated[int, Meta(ge=0, le=1 << 20)] = 0
    held: str = ""


@dataclass
class _Totals:
    group: Group
    n_units: int = 0
    sum_s: float = 0.0
    sum_low_hz: float = 0.0
    sum_high_hz: float = 0.0
    first_time: float = inf
    last_time: float = -inf
    members: dict[int, int] = field(default_factory=dict)  # the units of each

    @property
    def kind(self) -> Kind:
        return "named" if self.group.name else "noise" if self.group.noise else "unnamed"


def gallery(database: Database, wanted: GalleryFilter, sounds: ClipFinder) -> dict[str, Any]:
    mixtures = heard_mixtures(database)
    mixture = wanted.mixture or next(iter(mixtures), "")
    groups = read_groups(database)
    everything = _totals(database, groups, mixture)
    if wanted.cluster is None:
        shown = [each for each in everything if wanted.show in ("all", each.kind)]
    else:
        shown = [each for each in everything if wanted.cluster in each.group.members]
    keys = {
        "most": lambda each: each.n_units,
        "newest": lambda each: (
            each.first_time if each.first_time < inf else 0,
            each.group.cluster,
        ),
        "recent": lambda each: each.last_time,
    }
    shown.sort(key=keys[wanted.order], reverse=True)
    n_pages = -(-len(shown) // PAGE_CLUSTERS)
    page = max(0, min(wanted.page, n_pages - 1))
    activity = Activity(database, mixture, wanted.zone)
    n_units = {each.group.cluster: each.n_units for each in everything}
    return {
        "mixture": mixture,
        "mixtures": [{"mixture": each, "model": model} for each, model in mixtures.items()],
        "counts": Counter(each.kind for each in everything),
        "page": page,
        "n_pages": n_pages,
        "activity": activity.axis,
        "clusters": [
            _card(database, each, groups, activity, sounds)
            | {"companions": _companions(database, each.group, groups, n_units)}
            for each in _on_page(shown, page, wanted.held.split(","))
        ],
    }


def _on_page(ordered: list[_Totals], page: int, held: list[str]) -> list[_Totals]:
    by_number = {str(each.group.cluster): each for each in ordered}
    numbers = dict.fromkeys(held + list(by_number)[page * PAGE_CLUSTERS :][:PAGE_CLUSTERS])
    return [by_number[each] for each in numbers if each in by_number][:PAGE_CLUSTERS]


def examples(
    database: Database, mixture: str, cluster: int, sounds: ClipFinder
) -> list[dict[str, Any]]:
    """Those that came after the cluster was named are first."""
    group = read_groups(database).of(mixture, cluster)
    best = best_examples(database, group, MAX_EXAMPLES, rejected=True)
    clips = sounds.of_events([*dict.fromkeys(new_examples(database, group) + best)][:MAX_EXAMPLES])
    return [_example(clip) for clip in clips if clip.path]


def _totals(database: Database, groups: Groups, mixture: str) -> list[_Totals]:
    totals: dict[int, _Totals] = {}
    for cluster, n, sum_s, low, high, first, last in cluster_totals(database, mixture):
        group = groups.of(mixture, cluster)
        total = totals.get(group.cluster) or totals.setdefault(group.cluster, _Totals(group))
        total.n_units += n
        total.members[cluster] = n
        total.sum_s += sum_s
        total.sum_low_hz += low
        total.sum_high_hz += high
        if first is not None and last is not None:
            total.first_time = min(total.first_time, first)
            total.last_time = max(total.last_time, last)
    return list(totals.values())


def _card(
    database: Database, totals: _Totals, groups: Groups, activity: Activity, sounds: ClipFinder
) -> dict[str, Any]:
    group, labels = totals.group, Labels(database)
    clips = sounds.of_events(best_examples(database, group, _JUDGED_EXAMPLES, rejected=False))
    bars, is_even = activity.of(group)
    notes = [groups.notes.get((group.mixture, member)) for member in group.members]
    merged = [note.cluster for note in notes if note and note.merged_into is not None]
    return {
        "cluster": group.cluster,
        "name": labels.title(group.name),
        "noise": group.noise,
        "mark": ClusterMark.of(group),
        "unused_name": labels.title(group.unused_name),
        "n_new": len(new_examples(database, group)),
        "merged": merged,
        # Those that came in with no person's merge of their own, which is by the station's.
        "joined": [
            {"cluster": member, "n_units": n}
            for member, n in totals.members.items()
            if member not in (group.cluster, *merged)
        ],
        "n_units": totals.n_units,
        "duration_s": totals.sum_s / totals.n_units,
        "low_hz": totals.sum_low_hz / totals.n_units,
        "high_hz": totals.sum_high_hz / totals.n_units,
        "first_time": totals.first_time,  # infinite times are sent as null
        "last_time": totals.last_time,
        "activity": bars,
        "background": "even" if is_even else "faint" if is_faint(clips) else None,
        "heard_with": labels.title(_usual_detection(database, clips)),
        "examples": [_example(clip) for clip in _varied(clips) if clip.path][:_CARD_EXAMPLES],
        "missing": clips[0].missing if clips else None,
    }


def _companions(
    database: Database, group: Group, groups: Groups, n_units: dict[int, int]
) -> list[dict[str, Any]]:
    others, labels = companions(database, group, groups, n_units), Labels(database)
    return [{"cluster": each.cluster, "name": labels.title(each.name)} for each in others]


def _varied(clips: list[StoredClip]) -> list[StoredClip]:
    """Put last those that share their audio with a better one, as the notes of a song do."""

    def repeats(index: int) -> bool:
        clip = clips[index]
        return any(
            clip.recording == each.recording
            and abs(clip.offset_s - each.offset_s) < clip.duration_s
            for each in clips[:index]
        )

    return [clips[index] for index in sorted(range(len(clips)), key=repeats)]


def _example(clip: StoredClip) -> dict[str, Any]:
    return describe_clip(clip) | clip_place(clip) | {"verdict": clip.verdict, "is_new": clip.is_new}


def _usual_detection(database: Database, clips: list[StoredClip]) -> str | None:
    """The class that the model detected during most of these units, if there is one."""
    found = Counter(label for clip in clips for label in labels_during(database, clip.event))
    usual = found.most_common(1)
    return usual[0][0] if usual and usual[0][1] > max(1, len(clips) / 2) else None
