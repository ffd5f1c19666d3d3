"""When two names that people typed mean the same class."""

import difflib
import re
from collections.abc import Collection
from unicodedata import normalize

# Spacing and punctuation, with the dashes and apostrophes that word processors put in. Signs such
# as ? + * are not here: people use them to tell `song` from the doubtful `song?`.
_IGNORED = r"""[\s_.,;:!/|'"`()\[\]\-\u2010-\u2015\u2018-\u201f\u02bb\u02bc]"""
_NEAR_MISS_RATIO = 0.8
_MIN_START_LETTERS = 8
_BETWEEN_DIGITS = re.compile(rf"(?<=\d){_IGNORED}+(?=\d)")
_ANYWHERE = re.compile(f"{_IGNORED}+")


def name_key(name: str) -> str:
    """Equal for names that differ only in letter case, spacing, punctuation or Unicode form.

    Numbers stay apart, so `type 1.1` is not `type 11`. A name of punctuation alone is its own key.
    """
    pieces = _BETWEEN_DIGITS.split(normalize("NFKC", name).casefold())
    return ".".join([_ANYWHERE.sub("", piece) for piece in pieces]) or name


def near_keys(key: str, known: Collection[str], limit: int) -> list[str]:
    """The `name_key`s that a key is a misspelling of, the nearest first.

    Then come those that end with it, and those that it begins with, as a subspecies' name does.
    """
    close = difflib.get_close_matches(key, known, n=limit, cutoff=_NEAR_MISS_RATIO)
    longer = [each for each in known if len(key) > 2 and each.endswith(key)]
    shorter = [each for each in known if len(each) >= _MIN_START_LETTERS and key.startswith(each)]
    return list(dict.fromkeys(close + longer + shorter))[:limit]
