"""Lists of species as people write them: a label, scientific name or common name on each line."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from harken.errors import HarkenError

MAX_LIST_BYTES = 8 << 20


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
        if path.stat().st_size > MAX_LIST_BYTES:
            raise HarkenError(
                f"{entry}: a species list may have {MAX_LIST_BYTES >> 20} MiB at most"
            )
        try:
            lines = path.read_text(encoding="utf-8-sig").splitlines()
        except UnicodeDecodeError as error:
            raise HarkenError(f"{entry}: save this list as UTF-8") from error
        if not (listed := [line for line in lines if name_keys(line) and line[0] != "#"]):
            raise HarkenError(f"{entry}: this list names no species")
        names += listed
    return tuple(names)


def name_keys(line: str) -> set[str]:
    """Whatever on a line could name a class: any cell, and either half of `Scientific_Common`."""
    cells = [line, *re.split(r"[,;\t|]", line)]
    halves = [half for cell in cells if " " in cell.strip() for half in cell.split("_", 1)]
    return set(map(_key, cells + halves)) - {""}


def class_keys(named: Named) -> set[str]:
    return {_key(name) for name in (named.label, named.scientific_name, named.common_name) if name}


def _key(name: str) -> str:
    """Ignores case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())
