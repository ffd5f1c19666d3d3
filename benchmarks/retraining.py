"""Cut a class from `birds`, name its cluster, retrain, and listen to clips never played.

python -m benchmarks.retraining [LABEL...]
"""

import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.workloads import DATA
from harken.model.file import load_model, save_model
from harken.store.database import open_for_notes
from harken.store.edits import mark_cluster
from harken_offline.evaluation.metrics import auc
from harken_offline.evaluation.scoring import score_clips
from tests.extension.scenario import Scenario, without_class
from tests.support import json_lines, run_harken


def commonest_labels(n_labels: int = 10) -> list[str]:
    dataset = Scenario(DATA, "").dataset
    return [
        dataset.labels[at] for at in np.argsort(-dataset.targets().sum(0), stable=True)[:n_labels]
    ]


def run(label: str, scratch: Path) -> None:
    scenario, model, state = Scenario(DATA, label), scratch / "m.harken", scratch / "state"
    save_model(lacking := without_class(load_model(), label), model)
    options = ("--model", model, "--state", state, "--json", "--bind", "tcp://127.0.0.1:*")
    (scratch / "in").mkdir()
    for clip in scenario.played:
        (scratch / "in" / clip.path.name).symlink_to(clip.path)
    units = json_lines(run_harken("listen", scratch / "in", *options).stdout, "cluster")
    units = [each | {"file": str(Path(each["file"]).readlink())} for each in units]
    with closing(open_for_notes(state)) as database:
        mark_cluster(database, units[0]["mixture"], scenario.cluster_to_name(units), name="new")
    started = time.perf_counter()
    result = run_harken("train", state, "-o", model)
    took_s = time.perf_counter() - started
    if result.returncode:
        return print(f"{label}: refused; {(result.stdout or result.stderr).splitlines()[-2:]}")

    others, labels = scenario.unheard_others[::3], [each.label for each in lacking.species.classes]
    retrained = load_model(model).species
    hits = score_clips(retrained, scenario.unheard)[1][:, -1]
    scores, detected = score_clips(retrained, others)
    targets = np.array([[each in clip.labels for each in labels] for clip in others])
    change = auc(targets, scores[:, :-1]) - auc(targets, score_clips(lacking.species, others)[0])
    return print(
        f"{label}: detected in {hits.sum()} of {len(hits)} unheard clips and in "
        f"{detected[:, -1].sum()} of {len(others)} others; other classes' AUC {change:+.3f}; "
        f"{took_s:.0f} s"
    )


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    for each in sys.argv[1:] or commonest_labels():
        with tempfile.TemporaryDirectory() as folder:
            run(each, Path(folder))
