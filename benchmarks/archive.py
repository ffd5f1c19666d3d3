"""`harken analyze` at scale. Run it on an idle machine: it measures wall time too.

python -m benchmarks.archive [workers] [short_files] [memory]
"""

import filecmp
import time
from pathlib import Path

import soundfile

from benchmarks.workloads import HARKEN, cost_of, run_chosen, write_audio
from harken.archive.plan import plan_files, sections_of
from harken.archive.section import Job, decode_result
from harken.config import Config
from harken.messages import encode
from harken.model.file import load_model
from harken.pipeline.clusterer import Clusterer
from harken.pipeline.selection import Selection
from harken.store.intake import settings_by_place
from harken.store.ledger import Ledger


def workers(scratch: Path) -> None:
    """Six hours in one file, with one worker and with two; then the serial stage alone."""
    path = write_audio(scratch / "a.wav", duration_s=6 * 3600)
    walls_s = [
        min(
            cost_of([*HARKEN, "analyze", path, "--workers", n, "-o", scratch / f"{n}.jsonl"]).wall_s
            for _ in range(2)
        )
        for n in (1, 2)
    ]
    assert filecmp.cmp(scratch / "1.jsonl", scratch / "2.jsonl", shallow=False)
    print(f"{walls_s[0]:.1f} s and {walls_s[1]:.1f} s: {walls_s[0] / walls_s[1]:.2f}x, same output")
    print(f"JSON Lines: {(scratch / '1.jsonl').stat().st_size / 6e6:.1f} MB an hour")

    model = load_model()
    plan = plan_files([path], Ledger(Config()), settings_by_place(model, Selection()))
    sections = list(sections_of(plan.files))[:6]
    results, clusterer = Job(model, Selection(top=0)).run(sections), Clusterer(model)
    started = time.process_time()
    messages = [m for each in results for m in clusterer.resolve(decode_result(each).findings)]
    n_bytes = sum(len(encode(each)) for each in messages)
    serial_s = time.process_time() - started
    print(f"serial stage: {serial_s:.3f} s, {len(messages)} events, {n_bytes / 1e6:.1f} MB an hour")


def short_files(scratch: Path, n_files: int = 10_000, file_s: int = 3) -> None:
    """10,000 files of 3 s against the same audio in one file."""
    path = write_audio(scratch / "a.wav", duration_s=n_files * file_s)
    (scratch / "many").mkdir()
    for index, block in enumerate(soundfile.blocks(path, file_s * 44_100, dtype="int16")):
        soundfile.write(scratch / f"many/{index:05}.wav", block, 44_100)
    one, many = (cost_of([*HARKEN, "analyze", each]) for each in (path, scratch / "many"))
    print(f"one file: {one.cpu_s:.1f} s CPU; many: {many.cpu_s:.1f} s, {many.peak_mib:.0f} MiB")
    print(
        f"speed: {one.cpu_s / many.cpu_s:.2f} by CPU, {one.wall_s / many.wall_s:.2f} by the clock"
    )


def memory(scratch: Path) -> None:
    """Peak memory of the largest process."""
    peaks_mib = {}
    for title, duration_s, rate_hz in [
        ("a minute", 60, 44_100),
        ("24 hours", 86_400, 44_100),
        ("ten minutes at 384 kHz", 600, 384_000),
    ]:
        # Past 4 GiB the header's size wraps round, as it does in some recorders' files.
        path = write_audio(scratch / "a.wav", duration_s=duration_s, rate_hz=rate_hz)
        cost = cost_of([*HARKEN, "analyze", path])
        peaks_mib[title] = cost.peak_mib
        ratio = cost.peak_mib / peaks_mib["a minute"]
        print(f"{title}: {cost.peak_mib:.0f} MiB ({ratio:.2f}x), {cost.cpu_s:.1f} s CPU")


if __name__ == "__main__":
    run_chosen(workers, short_files, memory)
