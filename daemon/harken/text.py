"""The one place where a list, table or configuration file becomes text."""

import math
import re
from pathlib import Path

from harken.errors import HarkenError

MAX_TEXT_BYTES = 256 << 20
# What Notepad and Excel save: UTF-8, "Unicode" and, in western locales, "ANSI".
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_text(path: Path, *, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """The file's text, with `\\n` at the end of each line whatever system saved it."""
    from charset_normalizer import from_bytes  # most runs read no text, and need not wait for it

    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise HarkenError(f"{path}: {error.strerror}") from error
    if len(content) > max_bytes:
        raise HarkenError(f"{path}: this file may hold at most {max_bytes >> 20} MiB")
    # No threshold: a table of numbers and signs looks like noise to a test made for prose.
    matches = from_bytes(
        content, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    # Our order and not the library's, which takes the `48°N` of a UTF-8 file for `48Â°N`.
    match = min(matches, key=lambda each: _ENCODINGS.index(each.encoding), default=None)
    if match is None:
        raise HarkenError(f"{path}: not text; save it as UTF-8 text (in a spreadsheet, CSV UTF-8)")
    return re.sub("\r\n?", "\n", str(match))
