"""`harken.open_store`: what `harken export` writes, as rows."""

import argparse
from typing import Any, Self

from harken.api.arguments import AnyPath, as_paths, parse_options
from harken.cli import export as command
from harken.formats.rows import Rows, RowTable
from harken.formats.tables import EFFORT_COLUMNS, JsonLines
from harken.outputs.export import send_results
from harken.store.database import reading

_NOT_FILTERS = ("state", "format", "type", "output", "clips")


class Store:
    """A state folder. Each call reads it as it is then, and nothing stays open between calls.

    Every method takes the options of `harken export`:

    since, until : date, datetime or ISO 8601 text
        From this time, and up to but not including that one. UTC unless it says otherwise.
    reviews : "apply", "all", "only" or "ignore"
        What to do with people's answers. By default they are applied.
    species, exclude : name, file, or a list of those
        Only these classes, or never these.
    threshold, thresholds : score, and a table with `label` and `threshold`
        Make the detections again from the stored window scores.
    """

    def __init__(self, state: AnyPath) -> None:
        (self.path,) = (each.absolute() for each in as_paths(state))
        with reading(self.path):  # a wrong folder is refused now, not at the first query
            pass

    def detections(self, **options: Any) -> Rows:
        """A row for each detection."""
        return self._events("detection", options)

    def clusters(self, **options: Any) -> Rows:
        """A row for each sound unit, and for each split or merge of the clusters."""
        return self._events("cluster", options)

    def levels(self, **options: Any) -> Rows:
        """A row for each minute and channel whose sound levels were measured."""
        return self._events("level", options)

    def effort(self, **options: Any) -> Rows:
        """A row for each span in which a source was really heard."""
        arguments = self._arguments("effort", options)
        with reading(self.path) as database:
            chosen = command.choose_results(database, arguments, JsonLines)
            return Rows(chosen.results.effort(), EFFORT_COLUMNS, problems=chosen.notes)

    def _events(self, kind: str, options: dict[str, Any]) -> Rows:
        arguments, table = self._arguments(kind, options), RowTable([kind], reviewed=True)
        with reading(self.path) as database:
            chosen = command.choose_results(database, arguments, JsonLines)
            analyses = chosen.results.analyses()
            send_results(chosen.results, table, analyses, labels=chosen.labels, interleaved=True)
        table.rows.problems += chosen.notes
        return table.rows

    def _arguments(self, kind: str, options: dict[str, Any]) -> argparse.Namespace:
        required = [f"--state={self.path}", f"--type={kind}"]
        return parse_options(
            command.add_arguments, options, required=required, without=_NOT_FILTERS
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def __repr__(self) -> str:
        return f"harken.open_store({str(self.path)!r})"


def open_store(state: AnyPath) -> Store:
    """Read a state folder, even while a daemon or `analyze` writes to it.

    Parameters
    ----------
    state : path
        The folder that was given as `--state`.

    Returns
    -------
    Store
        With `detections()`, `clusters()`, `levels()` and `effort()`, which take the options of
        `harken export`.

    Examples
    --------
    >>> store = harken.open_store("state")
    >>> may = store.detections(since="2027-05-01", until="2027-06-01", threshold=0.8).to_pandas()
    """
    return Store(state)
