"""Time and memory of `export --format survey`, and of each page, on a season of 100 sites.

python -m benchmarks.survey [--state DIR] [--detections N]

A `--state` that exists is measured as it is, and one that does not is built and kept.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import numpy as np

from benchmarks.dashboard import time_views
from harken.messages import new_run
from harken.state_folder import DATABASE_NAME
from harken.store import edits, schema
from harken.store.analyses import Analyses
from harken.store.database import Database, open_for_writing, transaction
from harken.store.entries import ReportedClass
from harken.store.model_classes import class_of
from harken.store.sites import Site, save_site
from harken.store.tallies import ALL_SITES, SLOT_S, SLOTS_PER_DAY, UNDATED_SLOT
from harken.survey.validation import draw_sample
from harken.window_scores import _Packed

START = int(datetime(2027, 3, 1, tzinfo=UTC).timestamp())  # the clocks change within the season
N_SITES, N_DAYS, N_LABELS = 100, 120, 150
FILE_S, FILES_A_DAY = 600, 24  # ten minutes of each hour
WINDOW_S = 3
N_ANSWERS = 2000
ZONES = ("Europe/Paris", "Australia/Sydney", "America/Denver", "Asia/Kathmandu")
CLASSES = [
    ReportedClass(f"Genus species{n}_Bird {n}", f"Genus species{n}", f"Bird {n}", 0.5)
    for n in range(N_LABELS)
]


def build_season(state: Path, n_detections: int) -> None:
    """Write the rows in bulk, as `analyze --state` would leave them."""
    random = np.random.default_rng(0)
    state.mkdir(parents=True)
    with closing(open_for_writing(state)) as database:
        for pragma in ("journal_mode = OFF", "synchronous = OFF", "cache_size = -500000"):
            database.execute(f"PRAGMA {pragma}")
        with transaction(database):
            query = (
                "SELECT type, name FROM sqlite_schema WHERE type IN ('index', 'view') AND sql > ''"
            )
            for kind, name in database.execute(query).fetchall():
                database.execute(f"DROP {kind} {name}")
            _add_settings(database, n_detections)
            totals = np.zeros((N_DAYS, N_LABELS, SLOTS_PER_DAY), np.int32)
            for site in range(N_SITES):
                totals += _add_site(database, site, n_detections // N_SITES, random)
            _add_tallies(database, ALL_SITES, totals)
            schema.run_script(database, schema.INDEXES)
            _tally_the_rest(database, totals.sum(axis=(0, 2)))
            add_window_scores(database)
        for event in random.choice(n_detections // N_SITES * N_SITES, N_ANSWERS).tolist():
            edits.review(database, event + 1, "confirmed" if event % 3 else "rejected")
        database.execute("PRAGMA journal_mode = WAL")


def _insert(database: Database, table: str, **row: object) -> int:
    query = f"INSERT INTO {table} ({', '.join(row)}) VALUES (:{', :'.join(row)})"
    return database.execute(query, row).lastrowid or 0


def _add_settings(database: Database, n_detections: int) -> None:

    _insert(database, "runs", run=new_run(), base_id=0, last_id=n_detections)
    names = dict.fromkeys(("key", "model", "model_id", "mixture"), "season")
    band = {"low_hz": 150, "high_hz": 15_000}
    classes = json.dumps(CLASSES)
    _insert(database, "settings", **names, **band, score_floor=0.05, options="", classes=classes)
    database.executemany("INSERT INTO labels VALUES (?, ?, ?)", (each[:3] for each in CLASSES))


def _add_site(
    database: Database, number: int, n_detections: int, random: np.random.Generator
) -> np.ndarray:
    """Returns its detections by UTC day, label and quarter of an hour."""
    name = f"site {number:03}"
    save_site(database, Site(name, 45 + number / 50, 5 + number / 40, ZONES[number % len(ZONES)]))
    hours = np.arange(N_DAYS * FILES_A_DAY)
    # Each recorder misses a week, and every tenth dies early.
    day, gap = hours // FILES_A_DAY, random.integers(N_DAYS)
    hours = hours[((day < gap) | (day >= gap + 7)) & ((number % 10 > 0) | (day < 0.6 * N_DAYS))]
    starts = START + 3600 * hours
    ids = []
    for start in starts.tolist():
        key = f"{name}/{start}"
        recording = _insert(
            database,
            "recordings",
            key=key,
            site=number + 1,
            source=name,
            file=f"cards/{key}.wav",
            rate_hz=48_000,
            channels=1,
            duration_s=FILE_S,
            start_time=start,
            time_source="audiomoth",
            head=hashlib.sha256(key.encode()).digest()[:16],
        )
        flags = {"counted": 1, "finished": 1}
        _insert(database, "analyses", id=recording, recording=recording, settings=1, **flags)
        _insert(database, "effort", analysis=recording, start_s=0, end_s=FILE_S, start_time=start)
        ids.append(recording)

    # A few species make most of the noise, and each site has its own few.
    shares = random.lognormal(0, 1, N_LABELS) / np.arange(1, N_LABELS + 1)
    labels = random.choice(N_LABELS, n_detections, p=shares / shares.sum())
    file, at_s = np.divmod(
        np.sort(random.integers(len(ids) * (FILE_S - 3), size=len(labels))), FILE_S - 3
    )
    times, scores = starts[file] + at_s, random.uniform(0.5, 1, len(labels)).round(4)
    columns = (np.array(ids)[file], at_s, times, labels + 1, scores)
    database.executemany(
        """INSERT INTO events (run, analysis, recording, counted, archived, type, topic_seq,
            channel, start_s, end_s, time, label, scientific_name, common_name, score,
            peak_start_s, peak_end_s)
        SELECT 1, ?1, ?1, 1, 1, 'detection', 0, 1, ?2, ?2 + 3, ?3, labels.*, ?5, ?2, ?2 + 3
        FROM labels WHERE rowid = ?4""",
        zip(*(each.tolist() for each in columns), strict=True),
    )
    counts = np.zeros((N_DAYS, N_LABELS, SLOTS_PER_DAY), np.int32)
    day, slot = np.divmod((times - START) // SLOT_S, SLOTS_PER_DAY)
    np.add.at(counts, (day, labels, slot), 1)
    _add_tallies(database, name, counts)
    return counts


def add_window_scores(database: Database) -> None:
    """A window every 3 s, as BirdNET's are, with its detections and one class that scores low."""
    random = np.random.default_rng(1)
    starts_s = np.arange(0, FILE_S, WINDOW_S, dtype="<f8")
    n_windows, places = len(starts_s), {each.label: at for at, each in enumerate(CLASSES)}
    spans = (
        np.ones(n_windows, "<u2").tobytes(),
        starts_s.tobytes(),
        (starts_s + WINDOW_S).tobytes(),
    )
    for analysis, start_time in database.execute(
        "SELECT id, start_time FROM recordings"
    ).fetchall():
        query = "SELECT start_s, label, score FROM events WHERE recording = ?"
        heard = {
            (int(at_s // WINDOW_S), places[label]): score
            for at_s, label, score in database.execute(query, (analysis,))
        }
        keys = np.arange(n_windows) * N_LABELS + random.integers(N_LABELS, size=n_windows)
        keys = np.append([window * N_LABELS + place for window, place in heard], keys).astype(int)
        scores = np.append([*heard.values()], 0.05 * 10 ** random.random(n_windows))
        keys, kept = np.unique(keys, return_index=True)
        columns = (np.bincount(keys // N_LABELS), keys % N_LABELS)
        counts, classes = (each.astype("<u4").tobytes() for each in columns)
        row = _Packed(*spans, counts, classes, scores[kept].astype("<f4").tobytes())
        packed = zlib.compress(msgspec.msgpack.encode(row), 1)
        database.execute(
            "INSERT INTO scores VALUES (NULL, ?, ?, ?)", (analysis, start_time, packed)
        )


def _add_tallies(database: Database, scope: str, counts: np.ndarray) -> None:
    database.executemany(
        "INSERT INTO tallies VALUES ('label', ?, ?, ?, ?)",
        (
            (scope, START // 86_400 + day, CLASSES[label].label, counts[day, label].tobytes())
            for day, label in np.argwhere(counts.any(axis=2)).tolist()
        ),
    )


def _tally_the_rest(database: Database, n_by_label: np.ndarray) -> None:
    analyses = Analyses(database)
    analyses.tally_effort_afresh()
    for named, n in zip(CLASSES, n_by_label.tolist(), strict=True):
        analyses.tallies._add("archived", ALL_SITES, named.label, UNDATED_SLOT, n)
    analyses.tallies.add_totals()
    analyses.tallies.write()


def measure(state: Path, title: str, *options: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "survey.csv")
        command = ["export", "--state", str(state), "--format", "survey", "-o", str(table)]
        began = time.monotonic()
        process = subprocess.Popen([sys.executable, "-m", "harken", *command, *options])
        _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.monotonic() - began
        assert status == 0
        n_rows = n_detections = 0
        with table.open() as rows:
            next(rows)
            for row in rows:
                n_rows += 1
                n_detections += int(row.rsplit(",", 2)[1] or 0)
    print(
        f"{title}: {n_rows:,} rows, {n_detections:,} detections, {wall_s:.1f} s "
        f"({usage.ru_utime + usage.ru_stime:.1f} s of CPU), {usage.ru_maxrss / 1024:.0f} MiB",
        flush=True,
    )


def time_pages(state: Path) -> None:
    """The class is the commonest, which is the worst case."""
    label, site = CLASSES[0].label, "site 007"
    with closing(open_for_writing(state)) as database:
        began = time.process_time()
        draw_sample(database, class_of(database, label))
        print(f"drawing a sample: {1000 * (time.process_time() - began):.0f} ms of CPU")
    season = {"days": 365}
    views = {
        "Live": ("station", {}),
        "Firsts": ("firsts", {}),
        "Firsts, one site": ("firsts", {"source": site}),
        "History": ("history", {"days": 365}),
        "History, one species and site": ("history", {"days": 365, "label": label, "source": site}),
        "History by site": ("sites", {}),
        "Its list": ("detections", season),
        "Its list, one site": ("detections", season | {"source": site}),
        "Its list, a rare species at a site": (
            "detections",
            season | {"label": CLASSES[-1].label, "source": site},
        ),
        "Its list, scores from 0.999": ("detections", season | {"min_score": 0.999}),
        "Review": ("review", {}),
        "Review, one species": ("review", {"label": label}),
        "Check": ("check", {}),
        "Check, one species": ("check", {"label": label}),
    }
    time_views(state, views)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--state", type=Path)
    parser.add_argument("--detections", type=int, default=10_000_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        state = arguments.state or Path(scratch, "season")
        if not (state / DATABASE_NAME).exists():
            # In a process of its own, since a child's peak memory starts from its parent's.
            with ProcessPoolExecutor(1) as builder:
                builder.submit(build_season, state, arguments.detections).result()
        measure(state, "the whole season")
        measure(state, "two months", "--since", "2027-03-20T10:07", "--until", "2027-05-20T10:07")
        measure(state, "one species", "--species", "Bird 3")
        for threshold in ("0.8", "0.3"):
            measure(state, f"at a threshold of {threshold}", "--threshold", threshold)
        time_pages(state)


if __name__ == "__main__":
    main()
