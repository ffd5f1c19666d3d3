"""When two names that people typed mean the same class."""

import re
from unicodedata import normalize

# Spacing and punctuation, with the dashes and apostrophes that word processors put in. Signs such
# as ? + * are not here: people use them to tell `song` from the doubtful `song?`.
_IGNORED = r"""[\s_.,;:!/|'"`()\[\]\-\u2010-\u2015\u2018-\u201f\u02bb\u02bc]"""
_BETWEEN_DIGITS = re.compile(rf"(?<=\d){_IGNORED}+(?=\d)")
_ANYWHERE = re.compile(f"{_IGNORED}+")


def name_key(name: str) -> str:
    """Equal for names that differ only in letter case, spacing, punctuation or Unicode form.

    Numbers stay apart, so `type 1.1` is not `type 11`. A name of punctuation alone is its own key.
    """
    pieces = _BETWEEN_DIGITS.split(normalize("NFKC", name).casefold())
    return ".".join([_ANYWHERE.sub("", piece) for piece in pieces]) or name
