"""What a store costs to fill, to keep, to go through again and to upgrade.

python -m benchmarks.store [cost] [rerun] [kills] [migration]
"""

import os
import random
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import soundfile

from benchmarks.workloads import HARKEN, cost_of, let_run, run_chosen, write_audio
from harken.store.database import open_for_reading
from tests.support import REPOSITORY, content, exported

RELEASE = "ce7e208"
FILL_FORMAT_1 = """
import pathlib, sys
from benchmarks import dashboard
database = dashboard.open_for_writing(pathlib.Path(sys.argv[1]))
events = dashboard.entries(2_000_000, start_s=0, span_s=dashboard.YEAR_S)
dashboard.save(database, "run", events, batch=50_000)
database.executescript(dashboard.ADD_CLIPS)
database.close()
"""


def cut_into_files(path: Path, folder: Path, *, file_samples: int, n_files: int) -> Path:
    """Files named by their times, a thousand to a folder."""
    samples, rate_hz = soundfile.read(path, dtype="int16")
    step = (len(samples) - file_samples) // max(1, n_files - 1)
    for index in range(n_files):
        start = datetime(2027, 5, 1, tzinfo=UTC) + timedelta(minutes=10 * index)
        file = folder / f"{index // 1000:03}/{start:%Y%m%d_%H%M%S}.wav"
        file.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(file, samples[index * step :][:file_samples], rate_hz)
    return folder


def cost(scratch: Path) -> None:
    """An hour through `analyze --state` and through `analyze`, and the size of the store."""
    song = write_audio(scratch / "song.wav", duration_s=3600)
    inputs = {
        "Dense song, one WAV": song,
        "The same as FLAC": write_audio(scratch / "song.flac", duration_s=3600),
        "The same as files of 60 s": cut_into_files(
            song, scratch / "minutes", file_samples=60 * 44_100, n_files=60
        ),
        "The same as files of 3 s": cut_into_files(
            song, scratch / "short", file_samples=3 * 44_100, n_files=1200
        ),
        "A forest, all day long": write_audio(
            scratch / "forest.wav", duration_s=3600, pattern="forest-day/*.opus"
        ),
    }
    print("| Audio | Plain, CPU s | With `--state` | Ratio | Store, MB |")
    for number, (title, path) in enumerate(inputs.items()):
        command = [*HARKEN, "analyze", path, "--workers", 1, "--timezone", "UTC"]
        plain_s, stored_s = float("inf"), float("inf")
        for attempt in range(3):
            state = scratch / f"state-{number}-{attempt}"
            plain_s = min(plain_s, cost_of(command).cpu_s)
            stored_s = min(stored_s, cost_of([*command, "--state", state]).cpu_s)
        size_mb = (state / "harken.sqlite").stat().st_size / 1e6
        figures = f"{plain_s:.1f} | {stored_s:.1f} | {stored_s / plain_s:.2f} | {size_mb:.1f}"
        print(f"| {title} | {figures} |")


def rerun(scratch: Path, n_files: int = 50_000) -> None:
    """A second run over 50,000 unchanged files, and a third after they have moved."""
    song = write_audio(scratch / "song.wav", duration_s=600, pattern="forest-day/*.opus")
    cards = cut_into_files(song, scratch / "a/cards", file_samples=4410, n_files=n_files)
    for title in ("first", "second", "moved"):
        if title == "moved":
            cards = cards.parent.rename(scratch / "b") / "cards"
        run = cost_of([*HARKEN, "analyze", cards, "--state", scratch / "s", "--timezone", "UTC"])
        print(f"{title}: {run.cpu_s:.1f} s CPU, {run.wall_s:.1f} s, {run.peak_mib:.0f} MiB")


def kills(scratch: Path, n_kills: int = 200) -> None:
    """SIGKILL at random moments of `analyze --state`."""
    song, rng = write_audio(scratch / "song.wav", duration_s=900), random.Random(0)
    # It commits ten times as often as usual, so that runs this short make progress.
    eager = "import sys, harken.cli, harken.archive.storing as s; s._COMMIT_EVERY_S = 0.1; "
    command = [sys.executable, "-c", eager + "sys.exit(harken.cli.main())", "analyze"]
    command += [scratch / "cards", "--timezone", "UTC", "--workers", "1", "--state"]
    (scratch / "cards").mkdir()
    short = cut_into_files(song, scratch / "short", file_samples=20 * 44_100, n_files=20)
    sources, n_files, n_inside = [song, *sorted(short.glob("*/*"))], 0, 0
    for _ in range(n_kills):
        while n_files < _count(scratch / "killed", "analyses WHERE finished") + 40:
            start = datetime(2027, 5, 1, tzinfo=UTC) + timedelta(hours=(n_files := n_files + 1))
            (scratch / f"cards/{start:%Y%m%d_%H%M%S}.wav").symlink_to(
                song if n_files % 30 == 0 else rng.choice(sources[1:])
            )
        with subprocess.Popen([*command, scratch / "killed"], stderr=subprocess.DEVNULL) as run:
            let_run(run, rng.uniform(0.3, 1.7))
            run.kill()
        n_inside += _count(scratch / "killed", "analyses WHERE NOT finished") > 0
    assert n_inside > n_kills / 20, "too few kills fell inside a file to show anything"
    stores = []
    for state in (scratch / "killed", scratch / "calm"):
        subprocess.run([*command, state], check=True)
        views = [(), ("--type", "effort"), ("--type", "detection", "--threshold", "0.2")]
        stores.append([content(exported(state, *options)) for options in views])
    assert stores[0] == stores[1]
    print(f"{n_kills} kills, {n_inside} inside a file; {n_files} files, {len(stores[0][0])} events")
    print("events, effort and window scores equal those of an undisturbed run")


def _count(state: Path, rows: str) -> int:
    if not (database := open_for_reading(state)):
        return 0
    with closing(database):
        return database.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]


def migration(scratch: Path) -> None:
    """A store of format 1 with a million detections and a million units, made by the release."""
    code = subprocess.run(["git", "-C", REPOSITORY, "archive", RELEASE], capture_output=True)
    subprocess.run(["tar", "x"], input=code.stdout, cwd=scratch, check=True)
    (state := scratch / "state").mkdir()
    environment = os.environ | {"PYTHONPATH": str(scratch / "daemon")}
    command = [sys.executable, "-c", FILL_FORMAT_1, state]
    subprocess.run(command, cwd=scratch, env=environment, check=True)
    before_mb = (state / "harken.sqlite").stat().st_size / 1e6
    run = cost_of([*HARKEN, "export", "--state", state, "--type", "effort"])
    after_mb = (state / "harken.sqlite").stat().st_size / 1e6
    print(f"{_count(state, 'events WHERE label IS NOT NULL')} detections")
    print(f"{run.cpu_s:.0f} s CPU, {run.wall_s:.0f} s, {run.peak_mib:.0f} MiB")
    print(f"the database had {before_mb:.0f} MB and has {after_mb:.0f} MB")


if __name__ == "__main__":
    run_chosen(cost, rerun, kills, migration)
