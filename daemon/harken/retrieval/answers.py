"""A person's yes or no to hits, read from the table of hits with one more column."""

from pathlib import Path
from typing import NamedTuple

from harken.errors import HarkenError
from harken.formats.delimited import NumberReader, read_table

_ANSWER_COLUMNS = ("answer", "answers", "correct", "verdict")
_WORDS = dict.fromkeys(("yes", "y", "true", "1", "confirmed"), True)
_WORDS |= dict.fromkeys(("no", "n", "false", "0", "rejected"), False)
_UNANSWERED = ("", "?", "na", "n/a")


class HitAnswer(NamedTuple):
    file: str | None
    start_s: float
    end_s: float
    is_match: bool


def meaning_of(word: object, *, where: str) -> bool | None:
    """None if the hit was left unanswered."""
    text = str(word).strip().lower().removesuffix(".0")
    if text in (*_UNANSWERED, "none", "nan", "<na>"):
        return None
    if text not in _WORDS:
        raise HarkenError(f"{where}: an answer is yes or no, not {word!r}")
    return _WORDS[text]


def read_answers(path: Path) -> list[HitAnswer]:
    table = read_table(path, known_by=_ANSWER_COLUMNS)
    answer = table.column(_ANSWER_COLUMNS)
    file, start, end = (table.column([name]) for name in ("file", "start_s", "end_s"))
    if None in (file, start, end):
        raise HarkenError(f"{path}: needs the columns file, start_s and end_s, as hits have them")
    numbers = NumberReader(path, (row[each] for row in table.rows for each in (start, end)))
    answers = []
    for row in table.rows:
        if (is_match := meaning_of(row[answer], where=f"{path}, line {row.line}")) is not None:
            start_s = numbers.number(row[start], line=row.line, meaning="the start")
            end_s = numbers.number(row[end], line=row.line, meaning="the end")
            answers.append(HitAnswer(row[file] or None, start_s, end_s, is_match))
    return answers
