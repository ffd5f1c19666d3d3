"""What the pages send to change the store, and what each gets back."""

from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, UnsetType

from harken.errors import HarkenError
from harken.store import edits, examples, journal
from harken.store.annotations import Verdict
from harken.store.database import Database
from harken.store.labels import Labels
from harken.store.model_classes import class_of
from harken.store.naming import read_groups
from harken.store.sounds import ClipFinder
from harken.survey.validation import draw_sample

Id = Annotated[int, Meta(ge=0, le=1 << 53)]
EditToken = Annotated[str, Meta(min_length=1, max_length=64)]


class Change(msgspec.Struct, kw_only=True):
    """The page makes up `edit`, and sends it again to repeat the request or to undo it."""

    edit: EditToken | None = None

    def make(self, database: Database, sounds: ClipFinder) -> dict[str, Any] | None:
        raise NotImplementedError


class Undo(Change, kw_only=True):
    edit: EditToken
    unconfirmed: bool = False

    def make(self, database: Database, sounds: ClipFinder) -> None:
        journal.undo(database, self.edit, unconfirmed=self.unconfirmed)


class ReviewSound(Change, kw_only=True):
    """`version` is that of the clip which was shown."""

    event: Id
    verdict: Verdict | None
    label: str = ""
    version: str | None = None
    seen: edits.Review | UnsetType = UNSET

    def make(self, database: Database, sounds: ClipFinder) -> None:
        if self.version and (clip := sounds.of_event(self.event)) and clip.key != self.version:
            raise HarkenError("this sound is no longer there: the store has been replaced")
        edits.review(
            database, self.event, self.verdict, label=self.label, seen=self.seen, token=self.edit
        )


class DrawSample(Change, kw_only=True):
    label: str
    model: str | None = None

    def make(self, database: Database, sounds: ClipFinder) -> None:
        draw_sample(database, class_of(database, self.label, self.model), token=self.edit)


class ApplyThreshold(Change, kw_only=True):
    label: str
    model: str | None = None
    threshold: Annotated[float, Meta(gt=0, le=1)] | None
    seen: float | UnsetType | None = UNSET

    def make(self, database: Database, sounds: ClipFinder) -> None:
        edits.apply_threshold(
            database,
            self.label,
            self.threshold,
            model_id=self.model,
            seen=self.seen,
            token=self.edit,
        )


class _OfCluster(Change, kw_only=True):
    mixture: str
    cluster: Id


class MarkCluster(_OfCluster, kw_only=True):
    name: str | None = None
    noise: bool = False
    seen: edits.ClusterMark | UnsetType = UNSET

    def make(self, database: Database, sounds: ClipFinder) -> dict[str, Any]:
        """Returns the name as it was stored, which may not be as it was typed."""
        cluster = (self.mixture, self.cluster)
        edits.mark_cluster(
            database, *cluster, name=self.name, noise=self.noise, seen=self.seen, token=self.edit
        )
        group = read_groups(database).of(*cluster)
        return {"title": Labels(database).title(group.name), "mark": edits.ClusterMark.of(group)}


class MergeClusters(_OfCluster, kw_only=True):
    """`seen` has the marks of `cluster` and of `into`."""

    into: Id | None  # None separates it again
    seen: tuple[edits.ClusterMark, edits.ClusterMark] | UnsetType = UNSET

    def make(self, database: Database, sounds: ClipFinder) -> None:
        cluster = (self.mixture, self.cluster)
        if self.into is None:
            edits.separate_cluster(database, *cluster, token=self.edit)
        else:
            edits.merge_clusters(
                database, *cluster, into=self.into, seen=self.seen, token=self.edit
            )


class AcceptExamples(_OfCluster, kw_only=True):
    events: list[Id]
    seen: edits.ClusterMark | UnsetType = UNSET

    def make(self, database: Database, sounds: ClipFinder) -> None:
        edits.accept_examples(
            database, self.mixture, self.cluster, self.events, seen=self.seen, token=self.edit
        )


class ForgetExamples(Change, kw_only=True):
    label: str

    def make(self, database: Database, sounds: ClipFinder) -> None:
        examples.forget(database, self.label, token=self.edit)


BY_PATH: dict[str, type[Change]] = {
    "accept": AcceptExamples,
    "forget": ForgetExamples,
    "mark": MarkCluster,
    "merge": MergeClusters,
    "sample": DrawSample,
    "threshold": ApplyThreshold,
    "undo": Undo,
    "verdict": ReviewSound,
}


def make(database: Database, change: Change, sounds: ClipFinder) -> dict[str, Any]:
    return change.make(database, sounds) or {}


class TypedName(msgspec.Struct):
    text: str


def match_name(database: Database, typed: TypedName, _: ClipFinder) -> dict[str, Any]:
    """What a name would mean if it were saved."""
    labels = Labels(database)
    match = labels.match(typed.text, suggest=True)
    candidates = [labels.describe(each) for each in match.candidates]
    return match._asdict() | labels.describe(match.label) | {"candidates": candidates}
