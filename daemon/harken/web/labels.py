"""What people call a model's classes, and which class they mean by what they type."""

import sqlite3
import unicodedata

from harken.errors import HarkenError

MAX_NAME_LENGTH = 100


def title(label: str, common_name: str | None) -> str:
    """`Parmaj_song` is "Great Tit (song)", which tells it from the same bird's call."""
    if not common_name:
        return label
    kind = label.rpartition("_")[2]
    tells_more = kind != label and kind.islower() and kind not in common_name.lower()
    return f"{common_name} ({kind})" if tells_more else common_name


class Labels:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def describe(self, label: str) -> dict[str, str | None]:
        query = "SELECT scientific_name, common_name FROM labels WHERE label = ?"
        scientific, common = self._database.execute(query, (label,)).fetchone() or (None, None)
        return {"label": label, "title": title(label, common), "scientific_name": scientific}

    def title(self, label: str | None) -> str | None:
        return label and self.describe(label)["title"]

    def choices(self) -> dict[str, str]:
        """By title: the models' classes, and the names that people have given."""
        rows = self._database.execute(
            """SELECT label, common_name FROM labels UNION ALL
            SELECT * FROM (SELECT name, NULL FROM cluster_notes WHERE name IS NOT NULL
                UNION SELECT new_label, NULL FROM reviews WHERE new_label IS NOT NULL)
            WHERE name NOT IN (SELECT label FROM labels)"""
        )
        choices: dict[str, str] = {}
        for label, common_name in rows:
            shown = title(label, common_name)
            choices[label if shown in choices else shown] = label
        return choices

    def meant_by(self, text: str) -> str:
        """The known label with this title or spelling, in any letter case; or else the text."""
        text = " ".join(unicodedata.normalize("NFC", text).split())
        if not 0 < len(text) <= MAX_NAME_LENGTH or any(
            unicodedata.category(each) in ("Cc", "Cs") for each in text
        ):
            raise HarkenError(f"a name is 1 to {MAX_NAME_LENGTH} printable characters")
        choices = self.choices()
        if text in choices.values():
            return text
        known = {
            each.casefold(): label for shown, label in choices.items() for each in (shown, label)
        }
        return known.get(text.casefold(), text)
