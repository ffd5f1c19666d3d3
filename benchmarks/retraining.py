"""Cut a class from `birds`, teach it again, retrain, and listen to clips never played.

python -m benchmarks.retraining [--answers N] [LABEL...]

The person presses "Find more" on its best cluster and answers; with 0 answers, names that cluster.
"""

import argparse
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from benchmarks.workloads import DATA
from harken.errors import HarkenError
from harken.model.file import load_model, save_model
from harken.store.database import open_for_notes
from harken.store.edits import mark_cluster
from harken.store.sounds import ClipFinder
from harken.web.search import ExampleChoice, RankRequest, Searches, SpotAnswer, TeachRequest
from harken_offline.evaluation.metrics import auc
from harken_offline.evaluation.scoring import score_clips
from tests.extension.scenario import Scenario, without_class
from tests.support import json_lines, run_harken


def commonest_labels(n_labels: int = 10) -> list[str]:
    dataset = Scenario(DATA, "").dataset
    return [
        dataset.labels[at] for at in np.argsort(-dataset.targets().sum(0), stable=True)[:n_labels]
    ]


def teach_by_search(scenario: Scenario, state: Path, wanted: ExampleChoice, n_answers: int) -> str:
    """The person says yes if the class sounds in the clip that the page plays."""
    clips = {each.path.name: each for each in scenario.played}
    with closing(open_for_notes(state)) as database:
        searches, sounds = Searches(state), ClipFinder(database, state)
        found = searches.rank(database, RankRequest(example=wanted), sounds)
        answered = TeachRequest(example=wanted, search=found["search"], name="new")
        while found["hits"] and len(answered.answers) < n_answers:
            hit = found["hits"][0]
            clip, start_s = (
                clips[Path(hit["file"]).name],
                hit["start_s"] - hit["clip"]["sound_start_s"],
            )
            events = [each for each in clip.events if each.label == scenario.label]
            end_s = start_s + hit["clip"]["duration_s"]
            is_heard = any(each.start_s < end_s and start_s < each.end_s for each in events)
            is_match = is_heard or (scenario.label in clip.labels and not events)
            answered.answers.append(SpotAnswer(*hit["spot"], is_match))
            found = searches.rank(database, answered, sounds)
        with suppress(HarkenError):  # too few yes, which `train` then reports
            searches.teach(database, answered, sounds)
    n_yes = sum(each.is_match for each in answered.answers)
    return f"{n_yes} yes and {len(answered.answers) - n_yes} no; "


def run(label: str, scratch: Path, n_answers: int, base: str) -> np.ndarray:
    """Counts: installed; unheard clips found, and all; other clips found, and all."""
    scenario, model, state = Scenario(DATA, label), scratch / "m.harken", scratch / "state"
    save_model(lacking := without_class(load_model(base), label), model)
    options = ("--model", model, "--state", state, "--json", "--bind", "tcp://127.0.0.1:*")
    (scratch / "in").mkdir()
    for clip in scenario.played:
        (scratch / "in" / clip.path.name).symlink_to(clip.path)
    units = json_lines(run_harken("listen", scratch / "in", *options).stdout, "cluster")
    units = [each | {"file": str(Path(each["file"]).readlink())} for each in units]
    wanted = ExampleChoice(mixture=units[0]["mixture"], cluster=scenario.cluster_to_name(units))
    answers = teach_by_search(scenario, state, wanted, n_answers) if n_answers else ""
    with closing(open_for_notes(state)) as database:
        if not n_answers:
            mark_cluster(database, wanted.mixture, wanted.cluster, name="new")
    started = time.perf_counter()
    result = run_harken("train", state, "-o", model)
    took_s = time.perf_counter() - started
    others, labels = scenario.unheard_others[::3], [each.label for each in lacking.species.classes]
    if result.returncode:
        print(f"{label}: {answers}refused; {(result.stdout or result.stderr).splitlines()[-2:]}")
        return np.array([0, 0, len(scenario.unheard), 0, len(others)])

    retrained = load_model(model).species
    hits = score_clips(retrained, scenario.unheard)[1][:, -1]
    scores, detected = score_clips(retrained, others)
    targets = np.array([[each in clip.labels for each in labels] for clip in others])
    change = auc(targets, scores[:, :-1]) - auc(targets, score_clips(lacking.species, others)[0])
    print(
        f"{label}: {answers}detected in {hits.sum()} of {len(hits)} unheard clips and in "
        f"{detected[:, -1].sum()} of {len(others)} others; other classes' AUC {change:+.3f}; "
        f"{took_s:.0f} s"
    )
    return np.array([1, hits.sum(), len(hits), detected[:, -1].sum(), len(others)])


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", nargs="*")
    parser.add_argument("--answers", type=int, default=30)
    parser.add_argument("--model", default="birds")
    arguments = parser.parse_args()
    totals = np.zeros(5, int)
    for each in arguments.labels or commonest_labels():
        with tempfile.TemporaryDirectory() as folder:
            totals += run(each, Path(folder), arguments.answers, arguments.model)
    print("{} installed; found in {} of {} unheard clips, and {} of {} others".format(*totals))
