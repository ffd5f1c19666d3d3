"""Label files as their makers publish them: a list, Perch's list or BirdNET V3.0's table."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from harken.errors import HarkenError
from harken.formats.delimited import Table, column_key, find_table
from harken.species import SoundClass
from harken.species_list import read_lines

_PERCH_HEADER = "inat2024_fsd50k"
_SCIENTIFIC_COLUMNS = ("scientific_name", "sci_name")
_LANGUAGE_PREFIX = "common_name_"
_BINOMIAL = re.compile(r"[A-Z][a-z]+( [a-z-]+)+")


class LabelFile(NamedTuple):
    """Each list has an entry for each output. A table may give ids and names by language."""

    classes: tuple[SoundClass, ...]
    ids: list[str]
    translations: dict[str, list[str]]


def read_labels(path: Path) -> LabelFile:
    lines = read_lines(path)
    if table := find_table(path, "\n".join(lines), known_by=_SCIENTIFIC_COLUMNS):
        return _from_table(table)
    is_perch = lines[:1] == [_PERCH_HEADER]
    labels = lines[1:] if is_perch else lines
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        raise HarkenError(f"{path}: the label {repeated[0]!r} stands more than once")
    # In a list like bird_1, bird_2 the underscore separates no names.
    has_names = not is_perch and any(
        " " in each.partition("_")[0] and "_" in each for each in labels
    )
    classes = []
    for label in labels:
        scientific, _, common = label.partition("_") if has_names and "_" in label else ("", "", "")
        if is_perch and _BINOMIAL.fullmatch(label):
            scientific = label
        classes.append(_sound_class(label, scientific, common))
    return LabelFile(tuple(classes), [], {})


def read_translations(folder: Path, labels: LabelFile) -> dict[str, list[str]]:
    """From V2.4's files, such as `fr.txt` or `..._Labels_fr.txt`, which have the labels' order."""
    translations = {}
    for path in sorted(folder.glob("*.txt")):
        language = path.stem.rpartition("Labels_")[2]
        if re.fullmatch(r"[a-z]{2,3}([_-][A-Za-z]{2,4})?", language):
            lines = read_lines(path)
            if len(lines) != len(labels.classes):
                raise HarkenError(
                    f"{path}: has {len(lines)} names for {len(labels.classes)} labels"
                )
            translations[language] = [line.partition("_")[2] for line in lines]
    return translations


def _from_table(table: Table) -> LabelFile:
    rows = table.rows
    if (index := table.column(["ix", "idx"])) is not None:  # a spreadsheet may have sorted them
        if not all(row[index].isdecimal() for row in rows):
            raise HarkenError(f"{table.path}: {table.header[index]} must hold whole numbers")
        rows = sorted(rows, key=lambda row: int(row[index]))

    def cells(*names: str) -> list[str]:
        column = table.column(names)
        return [row[column] for row in rows]

    names = list(zip(cells(*_SCIENTIFIC_COLUMNS), cells("common_name", "com_name"), strict=True))
    labels = ["_".join(filter(None, pair)) for pair in names]
    counts = Counter(labels)
    classes = tuple(
        _sound_class(label if label and counts[label] == 1 else f"{label}#{output}", *names[output])
        for output, label in enumerate(labels)
    )
    languages = [key for key in map(column_key, table.header) if key.startswith(_LANGUAGE_PREFIX)]
    translations = {key.removeprefix(_LANGUAGE_PREFIX): cells(key) for key in languages}
    if translations:
        translations.setdefault("en", [common for _, common in names])
    ids = cells("birdnet_id")
    return LabelFile(classes, ids if any(ids) else [], translations)


def _sound_class(label: str, scientific: str, common: str) -> SoundClass:
    return SoundClass(label=label, scientific_name=scientific or None, common_name=common or None)
