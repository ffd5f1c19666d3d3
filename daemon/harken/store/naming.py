"""What a person has said about clusters, and how that carries through merges."""

import sqlite3
import threading
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from harken.messages import Cluster, ClusterChange, Sound


class Note(NamedTuple):
    """A row of `cluster_notes`."""

    mixture: str
    cluster: int
    name: str | None
    noise: bool
    merged_into: int | None


@dataclass(eq=False)
class Group:
    """Clusters that count as one, under the number `cluster`."""

    mixture: str
    cluster: int
    members: list[int]
    name: str | None = None
    noise: bool = False
    unused_name: str | None = None  # what it is called again once it is no longer noise
    is_noted: bool = False  # whether a person has said anything of a member

    @property
    def is_marked(self) -> bool:
        return bool(self.name or self.noise)

    def disagrees_with(self, other: "Group") -> bool:
        both = self.is_marked and other.is_marked
        return both and (self.name, self.noise) != (other.name, other.noise)


class Groups:
    """Which clusters count as one, and under what name.

    A person's merges are applied first, and then the CRP's, each given as (mixture, survivor,
    other). A name passes to whatever its cluster joins. If a person has given two clusters
    different names, a merge by the CRP does not join them.
    """

    def __init__(self, notes: Iterable[Note], merges: Iterable[tuple[str, int, int]]) -> None:
        self._groups: dict[tuple[str, int], Group] = {}
        self.notes = {(note.mixture, note.cluster): note for note in notes}
        for (mixture, number), note in self.notes.items():
            group = Group(mixture, number, [number], noise=note.noise, is_noted=True)
            group.name, group.unused_name = (None, note.name) if note.noise else (note.name, None)
            self._groups[mixture, number] = group
        for note in self.notes.values():
            if note.merged_into is not None:
                self._join(self.of(note.mixture, note.merged_into), self.of(*note[:2]))
        for merge in merges:
            self.merge(*merge)

    def of(self, mixture: str, cluster: int) -> Group:
        return self._groups.get((mixture, cluster)) or Group(mixture, cluster, [cluster])

    def marked(self) -> set[Group]:
        return {group for key in self.notes if (group := self._groups[key]).is_marked}

    def name_unit(self, unit: Cluster, *, renumber: bool = True) -> None:
        """Give a unit its cluster's present name and mark and, with `renumber`, its number."""
        own_number = unit.merged_from or unit.cluster
        group = self.of(unit.mixture, own_number)
        unit.name, unit.noise = group.name, group.noise
        unit.cluster = group.cluster if renumber else own_number
        unit.merged_from = None if unit.cluster == own_number else own_number

    def name_stored(self, unit: Cluster, *, follow_crp: bool) -> None:
        """As `name_unit`, for a unit that is read from the store.

        Without `follow_crp`, it is renumbered only if a person has named, marked or merged its
        group.
        """
        group = self._groups.get((unit.mixture, unit.merged_from or unit.cluster))
        if group or unit.merged_from or unit.name or unit.noise:
            self.name_unit(unit, renumber=bool(group and (follow_crp or group.is_noted)))

    def merge(self, mixture: str, survivor: int, other: int) -> None:
        kept, lost = self.of(mixture, survivor), self.of(mixture, other)
        if not kept.disagrees_with(lost):
            # If a person had merged `other` into a third cluster, that one's number stands.
            self._join(*((kept, lost) if lost.cluster == other else (lost, kept)))

    def _join(self, kept: Group, lost: Group) -> None:
        if kept.cluster == lost.cluster:
            return
        marked = kept if kept.is_marked else lost
        number, name, noise = kept.cluster, marked.name, marked.noise
        unused_name = kept.unused_name or lost.unused_name
        small, large = sorted((kept, lost), key=lambda group: len(group.members))
        large.cluster, large.name, large.noise = number, name, noise
        large.unused_name = unused_name
        large.members += small.members
        large.is_noted |= small.is_noted
        for member in (large.members[0], *small.members):
            self._groups[kept.mixture, member] = large


def read_notes(database: sqlite3.Connection) -> list[Note]:
    rows = database.execute("SELECT * FROM cluster_notes ORDER BY mixture, cluster")
    return [Note(mixture, n, name, bool(noise), into) for mixture, n, name, noise, into in rows]


def read_merges(database: sqlite3.Connection) -> list[tuple[str, int, int]]:
    query = "SELECT mixture, survivor, other FROM cluster_merges ORDER BY rowid"
    return [(mixture, survivor, other) for mixture, survivor, other in database.execute(query)]


def read_groups(database: sqlite3.Connection) -> Groups:
    return Groups(read_notes(database), read_merges(database))


class LiveNames:
    """The daemon's `Groups`. The store's thread updates the notes, and the analysis the merges."""

    def __init__(self) -> None:
        self.notes: list[Note] = []
        self.merges: list[tuple[str, int, int]] = []
        self._groups = Groups((), ())
        self._mutex = threading.Lock()

    def update(self, notes: list[Note], *, merges: Iterable[tuple[str, int, int]] = ()) -> None:
        with self._mutex:
            self.notes = notes
            self.merges += merges
            self._groups = Groups(notes, self.merges)

    def apply(self, messages: Iterable[Sound]) -> None:
        """Give cluster messages their names, marks and merged numbers."""
        with self._mutex:
            for message in messages:
                if isinstance(message, Cluster) and self.notes:
                    self._groups.name_unit(message)
                elif isinstance(message, ClusterChange) and message.change == "merge":
                    self.merges.append((message.mixture, message.cluster, message.other))
                    self._groups.merge(*self.merges[-1])

    def marked_clusters(self) -> dict[str, set[int]]:
        """By mixture, the clusters that have a name or a noise mark."""
        marked: dict[str, set[int]] = defaultdict(set)
        with self._mutex:
            for group in self._groups.marked():
                marked[group.mixture].update(group.members)
        return marked
