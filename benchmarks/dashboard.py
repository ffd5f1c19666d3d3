"""How long each page's data takes with millions of stored rows, and what that costs the daemon.

python -m benchmarks.dashboard [--events N] [--state DIR]
"""

import argparse
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.workloads import process_cpu_s
from harken.audio.recording import Recording
from harken.messages import Cluster, ClusterChange, Detection
from harken.state_folder import DATABASE_NAME
from harken.store import edits
from harken.store.clips import insert_clip
from harken.store.database import open_for_writing
from harken.store.entries import Analysis, AnalysisSettings, Batch, Published, ReportedClass
from harken.store.saving import save_batch
from harken.store.sounds import row_without_file
from harken.store.tallies import Tallies
from tests.web.rigs import RunningDashboard

START = datetime(2026, 1, 1, tzinfo=UTC).timestamp()
YEAR_S = 365 * 86_400
N_LABELS = 87
LIVE_CLUSTERS, ALL_CLUSTERS = 150, 3000
ZONE = "Europe/Paris"
REPEATS = 5
SETTINGS = AnalysisSettings(
    key="settings",
    model="birds",
    model_id="model",
    mixture="mixture",
    band_hz=(150, 18_000),
    score_floor=0.05,
    classes=[ReportedClass(f"class {n}", None, None, 0.5) for n in range(N_LABELS)],
)
# A microphone, whose clips are kept, and an archive, whose audio is cut from its file.
ANALYSES = [
    Analysis(
        key=source,
        recording=Recording(source=source, rate_hz=44_100, file=file),
        settings=SETTINGS,
        archived=bool(file),
    )
    for source, file in [("meadow", None), ("pond", "pond.wav")]
]


def entries(n_events: int, *, start_s: float, span_s: float) -> Iterator[Published]:
    """Half detections and half units, spread evenly over hours and classes: the worst case."""
    draws = np.random.default_rng(0).random((n_events, 4))
    oldest_cluster = 1
    for index in range(n_events):
        is_detection, which, score, side = draws[index].tolist()
        time_s, analysis = start_s + span_s * index / n_events, ANALYSES[side < 0.5]
        where = {
            "seq": index + 1,
            "source": analysis.recording.source,
            "file": None,
            "channel": 1,
            "start_s": time_s,
            "end_s": time_s + 3,
            "time": datetime.fromtimestamp(START + time_s, UTC),
            "time_source": "clock",
            "model": "birds",
        }
        if (time_s - start_s) / YEAR_S * ALL_CLUSTERS > oldest_cluster:
            pair = {"cluster": oldest_cluster + 1 + index % 100, "other": oldest_cluster}
            change = "merge" if oldest_cluster % 2 else "retire"
            event = ClusterChange(**where, mixture="mixture", change=change, **pair)
            oldest_cluster += 1
        elif is_detection < 0.5:
            names = {"scientific_name": None, "common_name": None}
            peak = {"peak_start_s": time_s, "peak_end_s": time_s + 3}
            label = f"class {int(which * N_LABELS)}"
            event = Detection(**where, **names, **peak, label=label, score=0.5 + 0.44 * score)
        else:
            number = oldest_cluster + int(which * LIVE_CLUSTERS)
            unit = {"probability": score, "new": False, "low_hz": 2e3, "high_hz": 4e3}
            event = Cluster(**where, **unit, mixture="mixture", cluster=number)
        yield Published(analysis, event)


def save(
    database: sqlite3.Connection, run: str, source: Iterator[Published], *, batch: int
) -> None:
    while some := list(islice(source, batch)):
        effort = {(each, START, 0.0): some[-1].event.end_s for each in ANALYSES}
        save_batch(database, Path(), Batch(some, effort), run=run)


def add_clips_and_answers(database: sqlite3.Connection, state: Path) -> None:
    """One event in 100 gets a clip, which would be 5 GB of them; one in 400 is reviewed."""
    (state / "clips").mkdir()
    for path in (state / "clips/any.flac", state / "pond.wav"):
        path.touch()
    stamp = (bytes(state / "pond.wav"), (state / "pond.wav").stat().st_mtime_ns)
    query = "INSERT INTO files SELECT NULL, ?, id, 0, ?, NULL, NULL FROM recordings WHERE file > ''"
    database.execute(query, stamp)
    query = "SELECT id, label FROM events WHERE id % 100 = 0 AND change IS NULL"
    for event, label in database.execute(query).fetchall():
        insert_clip(database, row_without_file(database, event) | {"path": "clips/any.flac"})
        if label and event % 400 == 0:
            edits.review(database, event, "confirmed" if event % 3 else "rejected")
    database.execute(
        """INSERT INTO cluster_notes SELECT mixture, cluster, 'Sound ' || cluster, 0, NULL
        FROM clusters WHERE cluster % 30 = 0"""
    )


def time_pages(state: Path) -> None:
    last = {"until": "2026-12-31"}
    year = last | {"days": 365}
    views = {
        "Live": ("station", {}),
        "Live, its firsts": ("firsts", {"limit": 6}),
        "History, a week": ("history", last | {"days": 7}),
        "History, a season": ("history", last | {"days": 90}),
        "History, a year": ("history", year),
        "History, a year of one species and source": (
            "history",
            year | {"label": "class 3", "source": "pond"},
        ),
        "History, a week from a score": ("history", last | {"days": 7, "min_score": 0.7}),
        "History, a year from a score": ("history", year | {"min_score": 0.7}),
        "Its list": ("detections", year),
        "Its list, one species and source": (
            "detections",
            year | {"label": "class 3", "source": "pond"},
        ),
        "Its list, with a clip": ("detections", year | {"show": "audio"}),
        "Its list, a score that nothing reaches": ("detections", year | {"min_score": 0.95}),
        "Its list, the best at dawn": (
            "detections",
            year | {"order": "best", "from_hour": 4, "to_hour": 7},
        ),
        "History by site": ("sites", {}),
        "Clusters": ("clusters", {}),
        "Clusters, the newest unnamed": ("clusters", {"order": "newest", "show": "unnamed"}),
        "Review": ("review", {}),
        "Review, one species": ("review", {"label": "class 3"}),
    }
    time_views(state, views)


def time_views(state: Path, views: dict[str, tuple[str, dict]]) -> None:
    print("| Data | Wall, ms | Server CPU, ms |\n| --- | ---: | ---: |")
    with RunningDashboard("--state", state) as dashboard:
        dashboard.get("station", zone=ZONE)  # waits for the server to start
        for title, (name, query) in views.items():
            times_ms, cpu_s = [], process_cpu_s(dashboard.process.pid)
            for _ in range(REPEATS):
                started = time.perf_counter()
                dashboard.get(name, zone=ZONE, **query)
                times_ms.append(1000 * (time.perf_counter() - started))
            cpu_ms = 1000 * (process_cpu_s(dashboard.process.pid) - cpu_s) / REPEATS
            print(f"| {title} | {statistics.median(times_ms):.0f} | {cpu_ms:.0f} |")


def time_writing(folder: Path, *, for_dashboard: bool) -> str:
    """A busy station's commits: ten events each second."""
    n_commits = 1000
    folder.mkdir()
    nothing = {name: lambda *_, **__: None for name in ("add_event", "add_effort")}
    with (
        closing(open_for_writing(folder)) as database,
        mock.patch.multiple(Tallies, **({"write": Tallies.write} if for_dashboard else nothing)),
    ):
        if not for_dashboard:
            for index in ("detections_by_time", "detections_by_label", "archived_by_score"):
                database.execute(f"DROP INDEX {index}")
        save(database, "earlier", entries(40_000, start_s=0, span_s=86_400), batch=2000)
        database.executescript("PRAGMA wal_checkpoint(TRUNCATE); PRAGMA wal_autocheckpoint = 0")
        later = list(entries(10 * n_commits, start_s=86_400, span_s=n_commits))
        started = time.process_time()
        save(database, "later", iter(later), batch=11)
        cpu_ms = 1000 * (time.process_time() - started) / n_commits
        written_kib = (folder / f"{DATABASE_NAME}-wal").stat().st_size / 1024 / n_commits
    return f"{cpu_ms:.2f} ms of CPU and {written_kib:.0f} KiB of log"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=2_000_000)
    parser.add_argument("--state", type=Path, help="keep the store here, or use the one here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        state = arguments.state or Path(scratch)
        state.mkdir(exist_ok=True)
        if not (state / DATABASE_NAME).exists():
            with closing(open_for_writing(state)) as database:
                save(
                    database,
                    "run",
                    entries(arguments.events, start_s=0, span_s=YEAR_S),
                    batch=50_000,
                )
                add_clips_and_answers(database, state)
        print(f"The store holds {(state / DATABASE_NAME).stat().st_size / 1e6:.0f} MB.\n")
        time_pages(state)
        for word, for_dashboard in (("with", True), ("without", False)):
            cost = time_writing(Path(scratch, word), for_dashboard=for_dashboard)
            print(f"A commit {word} the dashboard's totals and indexes: {cost}")


if __name__ == "__main__":
    main()
