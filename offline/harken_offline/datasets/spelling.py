"""Settling how each label is spelt, and pointing out likely typos."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Collection

from harken.former_names import current_key
from harken.names import name_key

BACKGROUND_NAMES = frozenset(
    {"noise", "other", "background", "silence", "sil", "empty", "none"}
    | {"nocall", "nocallnocall"}  # BirdNET's, alone and as both halves of a name
)
# How R, pandas, spreadsheets and databases write an empty cell.
_MISSING_VALUES = frozenset({"NA", "<NA>", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"})
# In shorter labels, such as a finch's syllables `a` and `A`, letter case often has a meaning.
MIN_LETTERS_TO_MERGE = 3
_MAX_LABELS_COMPARED = 2000


def is_background(label: str) -> bool:
    return name_key(label) in BACKGROUND_NAMES or is_missing(label)


def is_missing(cell: str) -> bool:
    return cell in _MISSING_VALUES


def settle_spellings(
    counts: Counter[str], *, listed: Collection[str] = ()
) -> tuple[dict[str, str], list[str]]:
    """Map each label to its listed or else its commonest spelling, and say what was found."""
    spellings: dict[str, list[str]] = defaultdict(list)
    for label in dict.fromkeys([*listed, *(label for label, _ in counts.most_common())]):
        spellings[current_key(name_key(label), spellings, exact=True)].append(label)
    settled, problems = {}, []
    for key, (usual, *others) in spellings.items():
        settled[usual] = usual
        for other in others:
            merges = len(key) >= MIN_LETTERS_TO_MERGE and other not in listed
            settled[other] = usual if merges else other
            if other not in listed:
                outcome = f"read as {usual!r}" if merges else f"kept apart from {usual!r}"
                problems.append(f"label {other!r} is {outcome}")
    return settled, problems


def likely_typos(counts: Counter[str], *, listed: Collection[str] = ()) -> list[str]:
    """Rare labels that nearly match a much commoner one."""
    problems = []
    common = counts.most_common(_MAX_LABELS_COMPARED)
    for label, count in counts.most_common()[-_MAX_LABELS_COMPARED:]:
        if label in listed:
            continue
        commoner = [other for other, times in common if times >= 4 * count]
        if match := difflib.get_close_matches(label, commoner, n=1, cutoff=0.85):
            problems.append(f"label {label!r} may be a slip for {match[0]!r}; kept apart")
    return problems
