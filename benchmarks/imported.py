"""BirdNET inside harken: speed beside the bare interpreter, and accuracy with and without heads.

python -m benchmarks.imported [speed] [gap] [accuracy] [heads]
"""

import tempfile
from pathlib import Path

import numpy as np
import soxr

from benchmarks.birdnet_peer import RATE_HZ, WINDOW_S, birdnet_cpu_s_per_audio_s, birdnet_file
from benchmarks.workloads import DATA, HARKEN, chosen, cost_of, write_audio
from harken.audio.files import read_audio
from harken.audio.scanning import find_audio
from harken.model.file import load_model
from harken.runtime.lite_graph import LiteGraph
from harken.species.stage import score_signal


def speed(model: Path) -> None:
    """`harken analyze` on an hour as a whole process, clusters on, against bare inference."""
    path = write_audio(model.with_name("a.wav"), duration_s=3600, rate_hz=RATE_HZ)
    runs = {
        "an hour": (model, 1200, []),
        "with a place": (model, 1200, ["--latitude", 47.3, "--longitude", 5]),
        "detections alone": (model, 1200, ["--type", "detection"]),
        "--hop 1": (imported(model.with_name("hop.harken"), "--hop", 1), 3598, []),
    }
    for name, (used, n_windows, options) in runs.items():
        before_s = birdnet_cpu_s_per_audio_s()
        cost = cost_of([*HARKEN, "analyze", path, "--model", used, "--workers", 1, *options])
        bare_ms = 1000 * WINDOW_S * (before_s + birdnet_cpu_s_per_audio_s()) / 2
        own_ms = 1000 * cost.cpu_s / n_windows
        print(
            f"{name}: {own_ms:.1f} ms a window against {bare_ms:.1f}, "
            f"or {bare_ms / own_ms:.2f}x, in {cost.peak_mib:.0f} MiB"
        )


def gap(model: Path) -> None:
    """The largest gap from the bare interpreter's scores, on every window of three data sets."""
    bare, part = LiteGraph(birdnet_file().read_bytes()), load_model(model).species
    size = WINDOW_S * RATE_HZ
    for name in ("nips4b", "xeno-canto", "forest-day"):
        gaps = []
        for path in find_audio([DATA / name]):
            samples, rate_hz = read_audio(path)
            samples = soxr.resample(samples[:, 0], rate_hz, RATE_HZ)
            scores = score_signal(part, samples, rate_hz=RATE_HZ).scores
            windows = np.pad(samples, (0, size))[: len(scores) * size].reshape(-1, size)
            logits = bare.run_rows(windows)[0]
            gaps += np.abs(scores - 1 / (1 + np.exp(-logits))).max(axis=1).tolist()
        print(f"{name}: {max(gaps):.1e} in {len(gaps)} windows")


def accuracy(model: Path) -> None:
    """xeno-canto among all 6,522 classes."""
    cost_of([*HARKEN, "evaluate", DATA / "xeno-canto/recordings.csv", "--model", model], show=True)


def heads(model: Path) -> None:
    """`--base` on NIPS4B, alone and joined with a `field` encoder, which sees no label."""
    from harken.model.file import Model, save_model
    from harken_offline.datasets import load_dataset
    from harken_offline.evaluation.cross_validation import cross_validate
    from harken_offline.evaluation.folds import column_folds
    from harken_offline.evaluation.summary import summarise
    from harken_offline.extension.fitting import BaseRecipe
    from harken_offline.recipes.field import FieldRecipe

    files = {name: DATA / f"nips4b/{name}.csv" for name in ("events", "classes")}
    dataset = load_dataset(
        DATA / "nips4b/labels.csv", unlabelled=DATA / "nips4b/unlabelled", **files
    )
    field = FieldRecipe().prepare(dataset.without_labels()).fit(dataset)
    save_model(Model(name="field", species=field), joined := model.with_name("field.harken"))
    for join in (None, str(joined)):
        recipe = BaseRecipe.load(str(model), join=join, keep_base=False, seed=0)
        for column in ("random_fold", "grouped_fold"):
            evaluation = cross_validate(recipe, dataset, column_folds(dataset, column))
            print(f"\njoined with {join}, {column}\n{summarise(evaluation).text()}")


def imported(path: Path, *options: object) -> Path:
    files = ("--labels", birdnet_file("Labels.txt"))
    files += ("--range-model", birdnet_file("MData_Model_V2_FP16.tflite"))
    cost_of([*HARKEN, "import", "birdnet", birdnet_file(), *files, *options, "-o", path])
    return path


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        model = imported(Path(folder, "birdnet.harken"))
        for benchmark in chosen(speed, gap, accuracy, heads):
            benchmark(model)
