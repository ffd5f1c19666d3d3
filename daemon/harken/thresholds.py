"""A threshold for each species: a table with the columns `label` and `threshold`."""

from collections.abc import Sequence
from pathlib import Path

from harken.errors import HarkenError
from harken.formats.delimited import NumberReader, read_table
from harken.names import name_key
from harken.species_list import MAX_LIST_BYTES, Named, indices_by_name

Thresholds = tuple[tuple[str, float], ...]  # pairs of a label or name, and its threshold

_THRESHOLD_COLUMNS = ("threshold", "thresholds", "min_conf", "min_confidence")
_LABEL_COLUMNS = ("label", "species", "scientific_name", "common_name", "name", "class")


def read_threshold_table(path: Path) -> Thresholds:
    """The table's pairs, sorted so that the order of its rows changes nothing.

    A row whose threshold is empty is left out.
    """
    table = read_table(path, known_by=_THRESHOLD_COLUMNS, max_bytes=MAX_LIST_BYTES)
    label, threshold = table.column(_LABEL_COLUMNS), table.column(_THRESHOLD_COLUMNS)
    if label is None:
        raise HarkenError(f"{path}: found no 'label' column beside the thresholds")
    rows = [row for row in table.rows if row[threshold].upper() not in ("", "NA", "N/A")]
    numbers = NumberReader(path, (row[threshold].rstrip("% ") for row in rows))
    pairs = set()
    for row in rows:
        cell, where = row[threshold], f"{path}, line {row.line}"
        value = numbers.number(cell.rstrip("% "), line=row.line, meaning="the threshold")
        value = round(value / 100, 9) if cell.endswith("%") else value
        if not 0 < value <= 1:
            raise HarkenError(
                f"{where}: a threshold is above 0 and up to 1, such as 0.8, not {cell}"
            )
        if not row[label]:
            raise HarkenError(f"{where}: this threshold has no label")
        pairs.add((row[label], value))
    if not pairs:
        raise HarkenError(f"{path}: this table gives no threshold")
    return tuple(sorted(pairs))


def thresholds_by_index(
    classes: Sequence[Named], thresholds: Thresholds, *, owner: str
) -> dict[int, float]:
    """By index of class. A row with the class's own label overrides one that names its species."""
    indices = indices_by_name(classes, [name for name, _ in thresholds], owner=owner)
    claims: dict[int, list[tuple[bool, str, float]]] = {}
    for name, value in thresholds:
        for index in indices[name]:
            is_own = name_key(name) == name_key(classes[index].label)
            claims.setdefault(index, []).append((is_own, name, value))
    chosen = {}
    for index, (best, *others) in ((at, sorted(each, reverse=True)) for at, each in claims.items()):
        if rival := next(
            (each for each in others if each[0] == best[0] and each[2] != best[2]), None
        ):
            raise HarkenError(
                f"{classes[index].label} has two thresholds: "
                f"{best[2]} as {best[1]!r} and {rival[2]} as {rival[1]!r}"
            )
        chosen[index] = best[2]
    return chosen
