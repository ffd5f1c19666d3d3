"""Lists of species as people write them: a label, scientific name or common name on each line."""

import logging
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol

from harken.errors import HarkenError
from harken.former_names import current_key
from harken.names import name_key, near_keys
from harken.text import read_text

MAX_LIST_BYTES = 8 << 20
_SHOWN_UNKNOWN = 5
_TWO_NAMES = re.compile(r"([^(]+?)(?:\(| [-\u2013\u2014] )([^(]+)")

log = logging.getLogger(__name__)


class Named(Protocol):
    @property
    def label(self) -> str: ...
    @property
    def scientific_name(self) -> str | None: ...
    @property
    def common_name(self) -> str | None: ...


def read_species(entries: Iterable[str]) -> tuple[str, ...]:
    """Each entry is a name, or a file of names."""
    names: list[str] = []
    for entry in entries:
        path = Path(entry)
        if not os.path.isfile(path):  # noqa: PTH113 (a long name must not be an error)
            if path.suffix.lower() in (".txt", ".csv", ".tsv"):
                raise HarkenError(f"{entry}: no such species list")
            names.append(entry)
            continue
        if not (
            listed := [line for line in read_lines(path) if name_keys(line) and line[0] != "#"]
        ):
            raise HarkenError(f"{entry}: this list names no species")
        names += listed
    return tuple(names)


def read_common_names(path: Path) -> dict[str, str]:
    """Common names by the key of their scientific name, from a label file of BirdNET's."""
    pairs = [re.split(r"[_\t;,]", line, maxsplit=1) for line in read_lines(path)]
    names = {name_key(pair[0]): pair[1].strip(' "') for pair in pairs if len(pair) == 2}
    if not names:
        raise HarkenError(f"{path}: no line is like `Scientific name_Common name`")
    return names


def read_lines(path: Path) -> list[str]:
    """The lines that are not empty."""
    lines = read_text(path, max_bytes=MAX_LIST_BYTES).splitlines()
    return [line.strip() for line in lines if line.strip()]


def listed_indices(classes: Sequence[Named], species: Sequence[str], *, owner: str) -> list[int]:
    """The indices of the classes that a list names, or of all if it is empty.

    `owner` is what messages call the holder of the classes, such as "the store".
    """
    if not species:
        return list(range(len(classes)))
    named = _indices_named(classes, species)
    if not (indices := sorted(set().union(*named.values()))):
        raise HarkenError(
            f"{owner} knows none of the listed species: {_examples(species, classes)}"
        )
    _warn_of_unknown(named, classes, owner)
    return indices


def name_keys(line: str) -> set[str]:
    """Whatever on a line could name a class: any cell, and either half of `Scientific_Common`."""
    cells = [line, *re.split(r"[,;\t|]", line)]
    halves = [half for cell in cells if " " in cell.strip() for half in cell.split("_", 1)]
    return {name_key(each) for each in cells + halves if any(map(str.isalnum, each))}


def class_keys(named: Named) -> set[str]:
    return {
        name_key(name) for name in (named.label, named.scientific_name, named.common_name) if name
    }


def chosen_indices(
    classes: Sequence[Named], species: Sequence[str], exclude: Sequence[str], *, owner: str
) -> list[int]:
    """The indices of the classes that `species` lists, or of all, less those in `exclude`."""
    excluded = set().union(*indices_by_name(classes, exclude, owner=owner).values())
    indices = [at for at in listed_indices(classes, species, owner=owner) if at not in excluded]
    if excluded and not indices:
        raise HarkenError(f"the exclusions leave none of the classes of {owner}")
    return indices


def indices_by_name(
    classes: Sequence[Named], names: Sequence[str], *, owner: str
) -> dict[str, set[int]]:
    """The indices of the classes that each name stands for. Unknown names get one warning."""
    indices = _indices_named(classes, names)
    _warn_of_unknown(indices, classes, owner)
    return indices


def _indices_named(classes: Sequence[Named], names: Sequence[str]) -> dict[str, set[int]]:
    known: dict[str, set[int]] = {}
    for index, each in enumerate(classes if names else ()):
        for key in class_keys(each):
            known.setdefault(key, set()).add(index)

    def indices(keys: set[str]) -> set[int]:
        # On a line with two names, one that is known settles which species the other means.
        present = keys & known.keys() or {current_key(key, known) for key in keys}
        return set().union(*(known.get(key, ()) for key in present))

    def indices_of_both(name: str) -> set[int]:
        """As in `Great Tit (Parus major)`. They must agree, or else `(song)` would be ignored."""
        if not (both := _TWO_NAMES.fullmatch(name)):
            return set()
        return indices({name_key(both[1])}) & indices({name_key(both[2])})

    return {name: indices(name_keys(name)) or indices_of_both(name) for name in names}


def _warn_of_unknown(indices: dict[str, set[int]], classes: Sequence[Named], owner: str) -> None:
    if unknown := [name for name in indices if not indices[name]]:
        examples = _examples(unknown, classes)
        log.warning("%s does not know %d listed name(s): %s", owner, len(unknown), examples)


def _examples(unknown: Sequence[str], classes: Sequence[Named]) -> str:
    """The first few names, each with the known name that it nearly is."""
    spellings = {
        name_key(name): name
        for each in classes
        for name in (each.label, each.scientific_name, each.common_name)
        if name
    }

    def described(name: str) -> str:
        for key in sorted(name_keys(name), key=lambda key: (-len(key), key))[:_SHOWN_UNKNOWN]:
            usual = current_key(f"common{key}", spellings)  # Europe's Robin, Wren and Blackbird
            if near := [usual] if usual in spellings else near_keys(key, spellings, 1):
                return f"{name} (did you mean {spellings[near[0]]!r}?)"
        return name

    shown = ", ".join(map(described, unknown[:_SHOWN_UNKNOWN]))
    return shown + (", ..." if len(unknown) > _SHOWN_UNKNOWN else "")
