"""Every other command as a whole process, on a tiny input and on a large one.

python -m benchmarks.commands
"""

import shutil
import sys
import tempfile
import time
from contextlib import closing
from itertools import islice
from pathlib import Path

import harken
from benchmarks.birdnet_peer import birdnet_file
from benchmarks.dashboard import YEAR_S, entries, save
from benchmarks.workloads import DATA, HARKEN, cost_of, write_audio
from harken.messages import Position
from harken.store.database import open_for_writing
from tests.rigs import RunningDaemon

N_STORED = 1_000_000
ANY_PORT = ("--bind", "tcp://127.0.0.1:*")


def row(title: str, *arguments: object) -> None:
    cost = cost_of([*HARKEN, *arguments])
    print(f"| {title} | {cost.cpu_s:.1f} | {cost.peak_mib:.0f} |")


def stored(scratch: Path, short: Path) -> None:
    small, large = scratch / "small", scratch / "large"
    row("`listen --state`, 5 s", "listen", short, "--quiet", *ANY_PORT, "--state", small)
    hour = write_audio(scratch / "hour.wav", duration_s=3600)
    row("`listen --state`, an hour", "listen", hour, "--quiet", *ANY_PORT, "--state", scratch / "s")
    row("`export`, 5 s", "export", "--state", small)
    large.mkdir()
    with closing(open_for_writing(large)) as database:
        save(database, "run", entries(N_STORED, start_s=0, span_s=YEAR_S), batch=50_000)
    for kind in ("jsonl", "csv", "raven"):
        row(f"`export`, a million events as {kind}", "export", "--state", large, "--format", kind)
    with RunningDaemon("--demo", "--state", large, folder=scratch) as daemon:
        daemon.wait_for("status")
        started = time.perf_counter()
        missed = harken.subscribe(daemon.endpoint, after=Position("run", 1), timeout_s=60)
        n_fetched = sum(1 for _ in islice(missed, N_STORED // 2))
        per_s = n_fetched / (time.perf_counter() - started)
        print(f"| `subscribe` catching up: {per_s:,.0f} events a second | | |")


def reports(scratch: Path, short: Path) -> None:
    long = write_audio(scratch / "20270501_040000.wav", duration_s=10 * 3600)
    for title, path in (("5 s", short), ("ten hours", long)):
        row(f"`analyze --report`, {title}", "analyze", path, "--report", scratch / "report")
        row(f"`discover`, {title}", "discover", path, "-o", scratch / f"{title}.harken")


def models(scratch: Path, short: Path) -> None:
    labels, output = ("--labels", birdnet_file("Labels.txt")), ("-o", scratch / "m.harken")
    ranges = ("--range-model", birdnet_file("MData_Model_V2_FP16.tflite"))
    row("`import birdnet`", "import", "birdnet", birdnet_file(), *labels, *ranges, *output)
    row("`evaluate --model`, 687 clips", "evaluate", DATA / "nips4b/labels.csv", "--model", "birds")
    for index, clip in enumerate(sorted(DATA.glob("nips4b/audio/*.flac"))[:10]):
        (folder := scratch / "ten" / "ab"[index % 2]).mkdir(parents=True, exist_ok=True)
        shutil.copy(clip, folder)
    row("`train --base birds`, ten clips", "train", scratch / "ten", "--base", "birds", *output)
    row("`train`, ten clips", "train", scratch / "ten", *output)
    row("`keys`", "keys", scratch / "keys", "laptop")
    row("`doctor`", "doctor", short)


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    print("| Command | CPU, s | Peak memory, MiB |\n| --- | ---: | ---: |")
    for benchmark in (stored, reports, models):
        with tempfile.TemporaryDirectory() as name:
            benchmark(Path(name), write_audio(Path(name, "short.wav"), duration_s=5))
