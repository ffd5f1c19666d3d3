"""Have a running daemon load its models again, and find out what came of it."""

import time
from pathlib import Path

from harken.model.file import Model, fingerprint
from harken.model.station import last_loaded
from harken.store.lock import reload_daemon

_TIMEOUT_S = 30.0


def reload_station(state: Path, expected: Model) -> str:
    """Returns a sentence that says whether the station now runs `expected`."""
    before = last_loaded(state)
    if not reload_daemon(state):
        return f"no daemon is running on {state}; the next one starts with {expected.name}"
    deadline = time.monotonic() + (_TIMEOUT_S if before else 0)
    while (note := last_loaded(state)) == before and time.monotonic() < deadline:
        time.sleep(0.05)
    if note is None or note == before:
        return f"what runs on {state} was asked to reload, and has not answered; restart it"
    if note.refusal:
        return f"the daemon on {state} keeps its old model: {note.refusal}"
    if fingerprint(expected) not in note.running_ids:
        return f"the daemon on {state} runs {', '.join(note.names)}, and not this model"
    return f"the daemon on {state} now runs {expected.name}"
