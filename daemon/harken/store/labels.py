"""What people call a model's classes, and which class they mean by what they type."""

import re
import sqlite3
import unicodedata
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from harken.errors import HarkenError
from harken.former_names import current_key
from harken.names import name_key, near_keys

MAX_NAME_LENGTH = 100
_MAX_SUGGESTIONS = 5
_DIGITS = re.compile(r"[\d.]+")
# The table `labels` also has the classes that a species list has left out.
_LISTENED_FOR = """SELECT subject FROM tallies WHERE kind = 'total' AND scope = '' UNION ALL
    SELECT json_extract(value, '$[0]') FROM (SELECT DISTINCT classes FROM settings),
    json_each(classes)"""
_GIVEN = """SELECT name FROM cluster_notes WHERE name IS NOT NULL
    UNION SELECT new_label FROM annotations WHERE new_label IS NOT NULL
    UNION SELECT label FROM examples"""


class LabelNames(NamedTuple):
    label: str
    scientific_name: str | None = None
    common_name: str | None = None

    @property
    def species(self) -> str:
        """The same for a bird's song and its call."""
        return self.scientific_name or self.label

    @property
    def title(self) -> str:
        """`Parmaj_song` is "Great Tit (song)", which tells it from the same bird's call."""
        if not self.common_name:
            return self.label
        kind = self.label.rpartition("_")[2]
        tells_more = kind != self.label and kind.islower() and kind not in self.common_name.lower()
        return f"{self.common_name} ({kind})" if tells_more else self.common_name


class Match(NamedTuple):
    """What a typed name means. If it `is_ambiguous`, one of the `candidates` must be chosen.

    Otherwise they are the known labels that a new name nearly is.
    """

    label: str
    is_new: bool = False
    is_ambiguous: bool = False
    candidates: tuple[str, ...] = ()


class NameMatcher:
    """Finds a class by its label, its title, or its species' present or former names."""

    def __init__(self, classes: Iterable[LabelNames], given: Iterable[str] = ()) -> None:
        """`given` are the names that people have made up."""
        self._classes = {each.label: each for each in classes}
        self._given = {name_key(each): each for each in given}
        self._exact: dict[str, str] = {}
        self._of_species: dict[str, list[str]] = {}
        for label, names in self._classes.items():
            for name in (label, names.title):
                self._exact.setdefault(name_key(name), label)
            for key in {name_key(name or label) for name in names[1:]}:
                self._of_species.setdefault(key, []).append(label)

    def match(self, text: str, *, suggest: bool = False) -> Match:
        key = name_key(text)
        if text in self._classes or key in self._exact:
            return Match(text if text in self._classes else self._exact[key])
        found = self._of_species.get(current_key(key, self._of_species, exact=True), [])
        if len({self._classes[each].title for each in found}) > 1:
            return Match(text, is_ambiguous=True, candidates=tuple(found))
        if found or key in self._given:
            return Match(found[0] if found else self._given[key])
        return Match(text, is_new=True, candidates=self._near(key) if suggest else ())

    def _near(self, key: str) -> tuple[str, ...]:
        labels = {each: [label] for each, label in (self._given | self._exact).items()}
        for label, names in self._classes.items():  # people often type only "goldfinch"
            last_word = (names.common_name or "").rpartition(" ")[2]
            labels.setdefault(name_key(last_word), []).append(label)
        labels |= self._of_species
        # `Type 2` is no misspelling of `Type 1`.
        stem = _DIGITS.sub("", key)
        labels = {k: v for k, v in labels.items() if k == key or _DIGITS.sub("", k) != stem}
        # A species that has been split or lumped may be the one that is meant, or may not.
        keys = [current_key(key, labels), *near_keys(key, labels, _MAX_SUGGESTIONS)]
        near = dict.fromkeys(label for each in keys for label in labels.get(each, ()))
        return tuple(near)[:_MAX_SUGGESTIONS]


def tidy_name(text: str) -> str:
    text = " ".join(unicodedata.normalize("NFC", text).split())
    if not 0 < len(text) <= MAX_NAME_LENGTH or any(
        unicodedata.category(each) in ("Cc", "Cs") for each in text
    ):
        raise HarkenError(f"a name is 1 to {MAX_NAME_LENGTH} printable characters")
    return text


class Labels:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self.names = cache(self._read_names)

    def describe(self, label: str) -> dict[str, str | None]:
        names = self.names(label)
        return {"label": label, "title": names.title, "scientific_name": names.scientific_name}

    def title(self, label: str | None) -> str | None:
        return label and self.names(label).title

    def has_classes(self) -> bool:
        """Whether any class of a model has been listened for."""
        return bool(self._database.execute(f"{_LISTENED_FOR} LIMIT 1").fetchone())

    def is_class(self, label: str) -> bool:
        """Whether a model that has run has this label."""
        query = "SELECT 1 FROM labels WHERE label = ?"
        return bool(self._database.execute(query, (label,)).fetchone())

    def known(self) -> list[LabelNames]:
        """The classes that have been listened for, and the names that people have given."""
        used = {row[0] for row in self._database.execute(f"{_LISTENED_FOR} UNION {_GIVEN}")}
        classes = [each for each in self._classes() if each.label in used]
        return classes + list(map(LabelNames, self._made_up_names()))

    def choices(self) -> dict[str, str]:
        """Every class of a model that has run, and every name that people gave, by its title."""
        choices: dict[str, str] = {}
        for each in [*self._classes(), *map(LabelNames, self._made_up_names())]:
            choices[each.label if each.title in choices else each.title] = each.label
        return choices

    def match(self, text: str, *, suggest: bool = False) -> Match:
        matcher = NameMatcher(self._classes(), self._made_up_names())
        return matcher.match(tidy_name(text), suggest=suggest)

    def meant_by(self, text: str) -> str:
        """The known label that the text names; or else the text, as a new name."""
        if (match := self.match(text)).is_ambiguous:
            titles = sorted({self.names(each).title for each in match.candidates})
            raise HarkenError(f"{match.label} could be {' or '.join(titles)}; choose one")
        return match.label

    def _classes(self) -> list[LabelNames]:
        rows = self._database.execute("SELECT * FROM labels ORDER BY label")
        return [LabelNames(*row) for row in rows]

    def _made_up_names(self) -> list[str]:
        rows = self._database.execute(f"{_GIVEN} EXCEPT SELECT label FROM labels")
        return [name for (name,) in rows]

    def _read_names(self, label: str) -> LabelNames:
        row = self._database.execute("SELECT * FROM labels WHERE label = ?", (label,)).fetchone()
        return LabelNames(*row) if row else LabelNames(label)
