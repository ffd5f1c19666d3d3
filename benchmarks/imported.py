"""BirdNET inside harken: speed beside the bare interpreter, and accuracy with and without heads.

python -m benchmarks.imported [speed] [accuracy] [heads]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
import soxr
from ai_edge_litert.interpreter import Interpreter

from benchmarks.birdnet_peer import RATE_HZ, WINDOW_S, birdnet_cpu_s_per_audio_s, birdnet_file
from benchmarks.workloads import DATA, HARKEN, cost_of, write_audio
from harken.model.file import load_model
from harken.species.stage import score_signal


def speed(model: Path) -> None:
    """`harken analyze` as a whole process, clusters on, against bare inference."""
    path = write_audio(model.with_name("a.wav"), duration_s=3600, rate_hz=RATE_HZ)
    before_s = birdnet_cpu_s_per_audio_s(300)
    cost = cost_of([*HARKEN, "analyze", path, "--model", model, "--workers", 1])
    bare_s = 3600 * (before_s + birdnet_cpu_s_per_audio_s(300)) / 2
    print(f"an hour: bare {bare_s:.1f} s, harken {cost.cpu_s:.1f} s in {cost.peak_mib:.0f} MiB")
    print(f"harken runs at {bare_s / cost.cpu_s:.2f}x the bare interpreter's speed")
    for n_windows in (1, 2, 4, 8):
        interpreter = Interpreter(str(birdnet_file()), num_threads=1)
        batch = soundfile.read(path, n_windows * WINDOW_S * RATE_HZ, dtype="float32")[0]
        interpreter.resize_tensor_input(0, [n_windows, WINDOW_S * RATE_HZ])
        interpreter.allocate_tensors()
        times_s = []
        for _ in range(64 // n_windows):
            interpreter.set_tensor(0, batch.reshape(n_windows, -1))
            started = time.process_time()
            interpreter.invoke()
            times_s.append(time.process_time() - started)
        print(f"batches of {n_windows}: {1000 * np.median(times_s) / n_windows:.1f} ms a window")


def accuracy(model: Path) -> None:
    """xeno-canto among all 6,522 classes, and the largest gap from the bare interpreter."""
    cost_of([*HARKEN, "evaluate", DATA / "xeno-canto/recordings.csv", "--model", model], show=True)
    interpreter, part, gap = Interpreter(str(birdnet_file())), load_model(model).species, 0.0
    interpreter.allocate_tensors()
    for path in sorted(DATA.glob("xeno-canto/*.flac")):
        window = soxr.resample(*soundfile.read(path, dtype="float32"), RATE_HZ)[
            : WINDOW_S * RATE_HZ
        ]
        interpreter.set_tensor(0, window[None])
        interpreter.invoke()
        logits = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
        scores = score_signal(part, window, rate_hz=RATE_HZ).scores
        gap = max(gap, np.abs(scores - 1 / (1 + np.exp(-logits))).max())
    print(f"largest gap in any score: {gap:.1e}")


def heads(model: Path) -> None:
    """`--base` on NIPS4B, alone and joined with the label-free encoder of `birds`."""
    from harken_offline.datasets import load_dataset
    from harken_offline.evaluation.cross_validation import cross_validate
    from harken_offline.evaluation.folds import column_folds
    from harken_offline.evaluation.summary import summarise
    from harken_offline.extension.fitting import BaseRecipe

    files = {name: DATA / f"nips4b/{name}.csv" for name in ("events", "classes")}
    dataset = load_dataset(DATA / "nips4b/labels.csv", **files)
    for join in (None, "birds"):
        recipe = BaseRecipe.load(str(model), join=join, keep_base=False, seed=0)
        for column in ("random_fold", "grouped_fold"):
            evaluation = cross_validate(recipe, dataset, column_folds(dataset, column))
            print(f"\njoined with {join}, {column}\n{summarise(evaluation).text()}")


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as folder:
        imported = Path(folder, "birdnet.harken")
        labels = ("--labels", birdnet_file("Labels.txt"))
        cost_of([*HARKEN, "import", "birdnet", birdnet_file(), *labels, "-o", imported])
        for benchmark in (speed, accuracy, heads):
            if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]:
                print(f"\n{benchmark.__doc__}")
                benchmark(imported)
