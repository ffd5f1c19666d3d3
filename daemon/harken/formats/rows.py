"""Results as Python rows, for notebooks. pandas is imported only when it is asked for."""

import importlib
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
from msgspec.structs import asdict

from harken.errors import HarkenError
from harken.formats.tables import TableWriter
from harken.messages import Cluster, ClusterChange, Detection, Level, Message, Ranking, Score, Sound

_SHOWN_ROWS = 5
_OWN_COLUMNS = {
    "ranking": ("rank", *Score.__struct_fields__),
    # `first` is what a live daemon knew at the time, which would mislead in a table.
    "detection": tuple(name for name in Detection.__struct_fields__ if name != "first"),
    "cluster": Cluster.__struct_fields__,
    "cluster_change": ClusterChange.__struct_fields__,
    "level": Level.__struct_fields__,
}


class Row(dict[str, Any]):
    """One result. `row["score"]` and `row.score` are the same."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class Rows(list[Row]):
    """A list of results that all have the same `columns`, so `pandas.DataFrame(rows)` works.

    Parameters
    ----------
    rows : mappings or msgspec structs
        A column that a row lacks is None, and a field that is no column is left out.
    columns : names
        Kept even when there is no row.
    problems : sentences
        What could not be read, as the command would report it.

    Examples
    --------
    >>> rows = harken.Rows([{"label": "owl", "score": 0.9}], ["label", "score"])
    >>> rows[0].score, rows.to_pandas().shape
    (0.9, (1, 2))
    """

    def __init__(
        self, rows: Iterable[Any], columns: Iterable[str], *, problems: Iterable[str] = ()
    ) -> None:
        self.columns = tuple(columns)
        self.problems = list(problems)
        super().__init__(map(self._row, rows))

    def add(self, rows: Iterable[Any]) -> None:
        """Append mappings or structs."""
        self.extend(map(self._row, rows))

    def to_pandas(self) -> Any:
        """A `pandas.DataFrame`. It has its columns, and `time` is in UTC, even with no values."""
        try:
            pandas = importlib.import_module("pandas")
        except ModuleNotFoundError as error:
            raise HarkenError("this needs pandas: pip install pandas") from error
        frame = pandas.DataFrame(self, columns=list(self.columns))
        if "time" in self.columns:
            frame["time"] = pandas.to_datetime(frame["time"], utc=True)
        return frame

    def __repr__(self) -> str:
        """Short, since a notebook shows the value of a cell's last line."""
        lines = [f"{len(self):,} rows", *map(repr, self[:_SHOWN_ROWS])]
        lines += ["..."] * (len(self) > _SHOWN_ROWS)
        return "\n".join([*lines, *(f"problem: {each}" for each in self.problems)])

    def _row(self, row: Any) -> Row:
        fields = asdict(row) if isinstance(row, msgspec.Struct) else row
        return Row(zip(self.columns, map(fields.get, self.columns), strict=True))


class RowTable(TableWriter):
    """Collects messages of these `types` in `rows`. A ranking gives a row for each species."""

    def __init__(self, types: Sequence[str], *, reviewed: bool = False) -> None:
        super().__init__(io.BytesIO())
        self.has_heard = False
        names = ["type", *Sound.__struct_fields__, "local_time"]
        for kind, own in _OWN_COLUMNS.items():
            names += own if kind.startswith(tuple(types)) else ()
        names += ("verdict", "original_label") if reviewed else ()
        # The numbering of messages means nothing in a table.
        self.rows = Rows(
            (), (n for n in dict.fromkeys(names) if n not in Message.__struct_fields__)
        )

    def write(self, messages: Sequence[Sound]) -> None:
        for message in messages:
            self.rows.add(self._fields(message))

    def end(self, duration_s: float) -> None:
        self.has_heard |= duration_s > 0

    def _fields(self, message: Sound) -> Iterator[dict[str, Any]]:
        fields = asdict(message) | {"type": message.type, "local_time": self._local_time(message)}
        if isinstance(message, Ranking):
            for rank, species in enumerate(message.species, 1):
                yield fields | asdict(species) | {"rank": rank}
        else:
            yield fields
