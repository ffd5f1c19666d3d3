"""A person's yes or no to hits, read from the table of hits with one more column."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from harken.errors import HarkenError
from harken.formats.delimited import NumberReader, column_key, read_table

_ANSWER_COLUMNS = ("answer", "answers", "correct", "verdict")
_WORDS = dict.fromkeys(("yes", "y", "true", "1", "confirmed"), True)
_WORDS |= dict.fromkeys(("no", "n", "false", "0", "rejected"), False)
_UNANSWERED = ("", "?", "na", "n/a")


class HitAnswer(NamedTuple):
    """`channel` and `source` tell apart hits that share the rest, as those of live sources do."""

    file: str | None
    start_s: float
    end_s: float
    is_match: bool
    channel: int | None = None
    source: str | None = None


def _meaning_of(word: object, *, where: str) -> bool | None:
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
    channel, source = table.column(["channel"]), table.column(["source"])
    numbers = NumberReader(path, (row[each] for row in table.rows for each in (start, end)))
    answers = []
    for row in table.rows:
        if (is_match := _meaning_of(row[answer], where=f"{path}, line {row.line}")) is not None:
            start_s = numbers.number(row[start], line=row.line, meaning="the start")
            end_s = numbers.number(row[end], line=row.line, meaning="the end")
            place = (_channel(row[channel]), row[source] or None)
            answers.append(HitAnswer(row[file] or None, start_s, end_s, is_match, *place))
    return answers


def answers_in(rows: Iterable[Mapping[Any, Any]]) -> list[HitAnswer]:
    """The same from rows in memory, in which a missing value may be None or NaN."""
    answers, has_column, n_rows = [], False, 0
    for n_rows, given in enumerate(rows, start=1):
        row = {column_key(str(name)): value for name, value in given.items()}
        words = [row[name] for name in _ANSWER_COLUMNS if name in row]
        has_column |= bool(words)
        if words and (is_match := _meaning_of(words[0], where=f"answer {n_rows}")) is not None:
            span_s = (float(row["start_s"]), float(row["end_s"]))
            place = (_channel(row.get("channel")), _text(row.get("source")))
            answers.append(HitAnswer(_text(row["file"]), *span_s, is_match, *place))
    if n_rows and not has_column:
        raise HarkenError("answers: no row has an `answer`")
    return answers


def _channel(cell: object) -> int | None:
    text = str(cell).removesuffix(".0")
    return int(text) if text.isdecimal() else None


def _text(value: object) -> str | None:
    return os.fspath(value) or None if isinstance(value, str | os.PathLike) else None
