"""What people call a model's classes, and which class they mean by what they type."""

import sqlite3
import unicodedata
from functools import cache
from typing import NamedTuple

from harken.errors import HarkenError
from harken.former_names import current_key
from harken.names import name_key

MAX_NAME_LENGTH = 100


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
        """Whether any model with species has run."""
        return bool(self._database.execute("SELECT 1 FROM labels").fetchone())

    def known(self) -> list[LabelNames]:
        """The classes of every model that has run, and the names that people have given."""
        rows = self._database.execute(
            """SELECT * FROM (SELECT * FROM labels ORDER BY label) UNION ALL
            SELECT * FROM (SELECT name, NULL, NULL FROM cluster_notes WHERE name IS NOT NULL
                UNION SELECT new_label, NULL, NULL FROM annotations WHERE new_label IS NOT NULL
                UNION SELECT label, NULL, NULL FROM examples)
            WHERE name NOT IN (SELECT label FROM labels)"""
        )
        return [LabelNames(*row) for row in rows]

    def choices(self) -> dict[str, str]:
        """Every known label, by its title."""
        choices: dict[str, str] = {}
        for each in self.known():
            choices[each.label if each.title in choices else each.title] = each.label
        return choices

    def meant_by(self, text: str) -> str:
        """The known label with this title or spelling; or else the text."""
        text = " ".join(unicodedata.normalize("NFC", text).split())
        if not 0 < len(text) <= MAX_NAME_LENGTH or any(
            unicodedata.category(each) in ("Cc", "Cs") for each in text
        ):
            raise HarkenError(f"a name is 1 to {MAX_NAME_LENGTH} printable characters")
        choices = self.choices()
        if text in choices.values():
            return text
        known = {
            name_key(each): label for shown, label in choices.items() for each in (shown, label)
        }
        return known.get(name_key(text)) or self._class_of_species(text) or text

    def _class_of_species(self, text: str) -> str | None:
        """The class of the species with this scientific or common name, present or former."""
        classes: dict[str, list[LabelNames]] = {}
        for each in self.known():
            names = (each.scientific_name or each.label, each.common_name or each.label)
            for key in set(map(name_key, names)):
                classes.setdefault(key, []).append(each)
        found = classes.get(current_key(name_key(text), classes, exact=True), [])
        if len(titles := sorted({each.title for each in found})) > 1:
            raise HarkenError(f"{text} could be {' or '.join(titles)}; choose one")
        return found[0].label if found else None

    def _read_names(self, label: str) -> LabelNames:
        row = self._database.execute("SELECT * FROM labels WHERE label = ?", (label,)).fetchone()
        return LabelNames(*row) if row else LabelNames(label)
