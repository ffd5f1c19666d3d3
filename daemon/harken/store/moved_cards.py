"""Recognise a new card's folder as a known one that has been copied, moved or renamed."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from harken.audio.files import AudioFile
from harken.audio.fingerprint import read_head
from harken.errors import AudioError
from harken.store.known import KnownFile, KnownRecordings

_FILES_TRIED = 20  # of each card


def earlier_site(stored: KnownRecordings, files: list[Path]) -> str | None:
    """The site under which one of these files has been stored before, if any has."""
    for path in files[:_FILES_TRIED]:
        with suppress(AudioError), AudioFile(path) as audio:
            for known in stored.with_head(read_head(path), audio.start_time):
                return known.recording.site
    return None


def renamed_cards(stored: KnownRecordings, cards: Mapping[Path, list[Path]]) -> dict[Path, str]:
    """The new cards to which most of one site's latest files have moved, each with that site."""
    if not cards:
        return {}
    by_name = defaultdict(list)
    for card, paths in cards.items():
        for path in paths:
            by_name[path.name].append((card, path))
    latest = stored.latest_files(_FILES_TRIED)
    n_tried = Counter(each.known.recording.site for each in latest)
    n_moved: dict[Path, Counter[str]] = defaultdict(Counter)
    for file in latest:
        if not any(map(KnownFile.is_there, stored.files_of(file.known))):
            for card in {card for card, path in by_name[file.path.name] if file.is_at(path)}:
                n_moved[card][file.known.recording.site] += 1
    return {
        card: site
        for card, counts in n_moved.items()
        for site, count in counts.items()
        if len(counts) == 1 and 2 * count > n_tried[site]
    }
