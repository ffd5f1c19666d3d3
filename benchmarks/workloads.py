"""Audio for benchmarks, and the cost of a whole process."""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr

DATA = Path(__file__).parents[2] / "shared" / "data"
HARKEN = [sys.executable, "-m", "harken"]
ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class Cost(NamedTuple):
    cpu_s: float
    wall_s: float
    peak_mib: float


def write_audio(
    path: Path,
    *,
    duration_s: float,
    rate_hz: int = 44_100,
    channels: int = 1,
    pattern: str = "nips4b/audio/*.flac",
) -> Path:
    """Join real recordings end to end, repeating them if need be. Channels are shifted copies."""
    n_left = round(duration_s * rate_hz)
    with soundfile.SoundFile(path, "w", rate_hz, channels, "PCM_16") as out:
        for clip in itertools.cycle(sorted(DATA.glob(pattern))):
            samples, clip_rate_hz = soundfile.read(clip, dtype="float32", always_2d=True)
            samples = soxr.resample(samples[:, 0], clip_rate_hz, rate_hz)[:n_left].clip(-1, 1)
            out.write(np.stack([np.roll(samples, n * rate_hz // 3) for n in range(channels)], 1))
            if not (n_left := n_left - len(samples)):
                return path
    raise SystemExit(f"no audio matches {DATA / pattern}")


def cost_of(command: list[object], *, show: bool = False, one_thread: bool = True) -> Cost:
    """Run a command to its end. GNU time starts it, so that its peak memory is its own."""
    with tempfile.NamedTemporaryFile("r") as report:
        timed = ["/usr/bin/time", "-f", "%U %S %M", "-o", report.name, *map(str, command)]
        started = time.perf_counter()
        env, stdout = ONE_THREAD if one_thread else None, None if show else subprocess.DEVNULL
        subprocess.run(timed, env=env, stdout=stdout, check=True)
        wall_s = time.perf_counter() - started
        user_s, system_s, peak_kib = map(float, report.read().split())
    return Cost(user_s + system_s, wall_s, peak_kib / 1024)


def let_run(process: subprocess.Popen, cpu_s: float) -> None:
    """Wait until a process has used this much more CPU, which on a busy host takes longer."""
    stat = Path(f"/proc/{process.pid}/schedstat")  # of the main thread, which does the analysis
    until_ns = int(stat.read_text().split()[0]) + cpu_s * 1e9
    while process.poll() is None and int(stat.read_text().split()[0]) < until_ns:
        time.sleep(0.005)


def process_cpu_s(pid: int) -> float:
    """CPU time so far of a running process's live threads and children."""
    total_s = 0.0
    for task in Path(f"/proc/{pid}/task").iterdir():
        total_s += int((task / "schedstat").read_text().split()[0]) / 1e9
        total_s += sum(process_cpu_s(int(each)) for each in (task / "children").read_text().split())
    return total_s


def resident_mib(pid: int, field: str = "VmRSS") -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) / 1024


def chosen(*benchmarks: Callable) -> Iterator[Callable]:
    """Those that the command line names, or else all. Each is announced by its docstring."""
    sys.stdout.reconfigure(line_buffering=True)
    by_name = {each.__name__: each for each in benchmarks}
    if unknown := set(sys.argv[1:]) - set(by_name):
        raise SystemExit(f"no benchmark {min(unknown)!r}; there are {', '.join(by_name)}")
    for name in sys.argv[1:] or by_name:
        print(f"\n{by_name[name].__doc__ or name}")
        yield by_name[name]


def run_chosen(*benchmarks: Callable[[Path], None]) -> None:
    """Run the chosen benchmarks, each in a scratch folder of its own."""
    for benchmark in chosen(*benchmarks):
        with tempfile.TemporaryDirectory() as folder:
            benchmark(Path(folder))
