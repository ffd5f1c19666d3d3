"""The commands that `speed` leaves out, as whole processes, on a tiny input and on a large one.

python -m benchmarks.commands [listen] [export] [reports] [models] [python]
"""

import shutil
import time
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from timeit import timeit

import harken
from benchmarks.birdnet_peer import birdnet_file
from benchmarks.dashboard import YEAR_S, entries, save
from benchmarks.workloads import DATA, HARKEN, cost_of, run_chosen, write_audio
from harken.messages import Position
from harken.store.database import open_for_writing
from tests.rigs import RunningDaemon

N_STORED = 1_000_000
ANY_PORT = ("--bind", "tcp://127.0.0.1:*")


def short_audio(scratch: Path) -> Path:
    return write_audio(scratch / "short.wav", duration_s=5)


def row(title: str, *arguments: object) -> None:
    cost = cost_of([*HARKEN, *arguments])
    print(f"| {title} | {cost.cpu_s:.1f} | {cost.peak_mib:.0f} |")


def listen(scratch: Path) -> None:
    """CPU seconds and peak MiB of `listen --state`, with its clips."""
    for title, duration_s in (("5 s", 5), ("an hour", 3600)):
        path = write_audio(scratch / "a.wav", duration_s=duration_s)
        row(f"`listen`, {title}", "listen", path, "--quiet", *ANY_PORT, "--state", scratch / title)


def export(scratch: Path) -> None:
    """CPU seconds and peak MiB of `export`. Half of the million events are detections."""
    small, large = scratch / "small", scratch / "large"
    cost_of([*HARKEN, "analyze", short_audio(scratch), "--state", small])
    row("`export`, 5 s", "export", "--state", small)
    large.mkdir()
    with closing(open_for_writing(large)) as database:
        save(database, "run", entries(N_STORED, start_s=0, span_s=YEAR_S), batch=50_000)
    for options in ("jsonl", "csv", "csv --type all", "raven"):
        row(
            f"`export --format {options}`", "export", "--state", large, "--format", *options.split()
        )
    with RunningDaemon("--demo", "--state", large, folder=scratch) as daemon:
        daemon.wait_for("status")
        started = time.perf_counter()
        missed = harken.subscribe(daemon.endpoint, after=Position("run", 1), timeout_s=60)
        n_fetched = sum(1 for _ in islice(missed, N_STORED // 2))
        per_s = n_fetched / (time.perf_counter() - started)
        print(f"| `subscribe` catching up: {per_s:,.0f} events a second | | |")


def reports(scratch: Path) -> None:
    """CPU seconds and peak MiB of the commands that draw reports."""
    long = write_audio(scratch / "20270501_040000.wav", duration_s=10 * 3600)
    for title, path in (("5 s", short_audio(scratch)), ("ten hours", long)):
        row(f"`analyze --report`, {title}", "analyze", path, "--report", scratch / "report")
        row(f"`discover`, {title}", "discover", path, "-o", scratch / f"{title}.harken")


def models(scratch: Path) -> None:
    """CPU seconds and peak MiB of the commands that make and test models."""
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
    row("`doctor`", "doctor", short_audio(scratch))


def python(scratch: Path) -> None:
    """CPU seconds of each Python call with a loaded model, on 1 s and an hour of a finch."""
    model, example = harken.load_model(), short_audio(scratch)
    calls = {
        "analyze": partial(harken.analyze, model=model, type="all"),
        "embed": partial(harken.embed, model=model),
        "search": partial(harken.search, example, start=1, end=2),
    }
    paths = [
        write_audio(scratch / f"{n}.wav", duration_s=n, pattern="finch-koumura/*.opus")
        for n in (1, 3600)
    ]
    for name, call in calls.items():
        call(paths[0])  # imports what it needs
        times_s = [timeit(partial(call, each), timer=time.process_time, number=1) for each in paths]
        print(f"| `harken.{name}` | {times_s[0]:.3f} | {times_s[1]:.1f} |")


if __name__ == "__main__":
    run_chosen(listen, export, reports, models, python)
