"""How well search by example ranks, beside the two plain methods, and how fast it is.

python -m benchmarks.search [PART...] [--model M] [--birdnet M]

The parts are boobook, nips4b, finch, whale, bats, marine and speed.
"""

import argparse
import csv
import sqlite3
import sys
import tempfile
from collections import Counter
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
from scipy.signal import fftconvolve, stft

from benchmarks.workloads import DATA, HARKEN, cost_of, write_audio
from harken.audio.files import read_audio
from harken.model.file import load_model
from harken.retrieval import query as query_module
from harken.retrieval.example import Limits, read_example
from harken.retrieval.hits import DEFAULT_TOP, pool_size
from harken.retrieval.pool import Pool
from harken.retrieval.query import SearchQuery, best_windows
from harken.retrieval.ranking import Ranker
from harken.species.stage import score_signal


class Item(NamedTuple):
    """What is ranked: a window, clip or unit. It takes the best hit whose middle lies in it."""

    file: Path
    start_s: float
    end_s: float
    labels: set[str]
    group: object


class Task(NamedTuple):
    """Each example has a label, and a group whose items are left out."""

    items: list[Item]
    examples: list[tuple[Path, Limits, str, object]]


def read_events(name: str) -> list[tuple[Path, Limits, str]]:
    columns = ("start_s", "end_s", "low_hz", "high_hz")
    with (DATA / name / "events.csv").open() as file:
        return [
            (
                DATA / name / row["file"],
                Limits(*(float(row[each]) if each in row else None for each in columns)),
                row["label"],
            )
            for row in csv.DictReader(file)
        ]


def sample(events: list, labels: list[str], n_each: int) -> list:
    rng = np.random.default_rng(1)
    by_label = ([each for each in events if each[2] == label] for label in labels)
    return [own[at] for own in by_label for at in rng.permutation(len(own))[:n_each]]


def boobook() -> Task:
    events, items = read_events("boobook"), []
    for file in sorted(DATA.glob("boobook/*/*.opus")):
        for start_s in range(0, 30, 3):
            labels = {
                label
                for path, box, label in events
                if path == file and start_s <= (box.start_s + box.end_s) / 2 < start_s + 3
            }
            items.append(Item(file, start_s, start_s + 3, labels, file))
    return Task(items, [(*each, each[0]) for each in events])


def nips4b() -> Task:
    with (DATA / "nips4b/labels.csv").open() as file:
        items = [
            Item(DATA / "nips4b" / row["file"], 0, 9, set(row["labels"].split(";")), row["group"])
            for row in csv.DictReader(file)
        ]
    counts = Counter(label for each in items for label in sorted(each.labels) if label)
    events = [each for each in read_events("nips4b") if each[1].end_s - each[1].start_s > 0.01]
    groups = {each.file: each.group for each in items}
    chosen = sample(events, [label for label, _ in counts.most_common(20)], 2)
    return Task(items, [(*each, groups[each[0]]) for each in chosen])


def units(name: str, *, n_files: int, by_file: bool = True) -> Task:
    events = read_events(name)
    files = list(dict.fromkeys(each[0] for each in events))[:n_files]
    events = [each for each in events if each[0] in files]
    group = (lambda each: each[0]) if by_file else (lambda each: each)
    labels = [label for label, _ in Counter(each[2] for each in events).most_common(10)]
    return Task(
        [Item(each[0], *each[1][:2], {each[2]}, group(each)) for each in events],
        [(*each, group(each)) for each in sample(events, labels, 3)],
    )


def whole_files(name: str, *, n_files: int) -> Task:
    """Each file has one label and no marked call, so harken finds the sound in the example."""
    with (DATA / name / "labels.csv").open() as file:
        rows = [
            (DATA / name / row["file"], Limits(), row["labels"]) for row in csv.DictReader(file)
        ]
    rows = sample(rows, sorted({each[2] for each in rows}), n_files)
    items = [Item(file, 0, np.inf, {label}, file) for file, _, label in rows]
    return Task(items, [(*each, each[0]) for each in sample(rows, sorted({r[2] for r in rows}), 3)])


TASKS = {
    "boobook": boobook,
    "nips4b": nips4b,
    "finch": lambda: units("finch-gy6or6", n_files=8),
    "whale": lambda: units("humpback-units", n_files=5),
    "bats": lambda: units("bats", n_files=3, by_file=False),
    "marine": lambda: whole_files("marine-mammals", n_files=20),
}


@cache
def audio(file: Path) -> tuple[np.ndarray, int]:
    samples, rate_hz = read_audio(file)
    return np.ascontiguousarray(samples[:, 0]), rate_hz


@cache
def plain_spectrogram(file: Path, frame_s: float) -> tuple[np.ndarray, ...]:
    samples, rate_hz = audio(file)
    hz, times_s, bins = stft(samples, rate_hz, nperseg=round(frame_s * rate_hz))
    return hz, times_s, np.abs(bins) / (np.median(np.abs(bins), axis=1, keepdims=True) + 1e-12)


def plain_box(example_file: Path, box, files: list[Path]):
    """Normalised correlation of the box with a spectrogram divided by each band's median."""
    frame_s = (
        1024 / audio(example_file)[1] / (1 + (box.duration_s < 0.3) + 2 * (box.duration_s < 0.02))
    )
    hz, times_s, levels = plain_spectrogram(example_file, frame_s)
    low, high = np.searchsorted(hz, (box.low_hz, box.high_hz))
    first, last = np.searchsorted(times_s, box[:2])
    template = levels[low : high + 1, max(0, first - 1) : last + 1]
    template = template - template.mean()
    for source, file in enumerate(files):
        _, times_s, levels = plain_spectrogram(file, frame_s)
        band, ones = levels[low : high + 1], np.ones(template.shape[1])
        if len(band) == len(template) and band.shape[1] >= len(ones):
            products = fftconvolve(band, template[::-1, ::-1], "valid")[0]
            sums, squares = (np.convolve(each.sum(0), ones, "valid") for each in (band, band**2))
            scores = products / np.sqrt((squares - sums**2 / template.size).clip(1e-9))
            yield np.full(len(scores), source), times_s[len(ones) // 2 :][: len(scores)], scores


def plain_cosine(embedded: dict, example_file: Path, centre_s: float, files: list[Path]):
    spans_s, vectors = embedded[example_file]
    wanted = vectors[best_windows(spans_s, np.array([centre_s]))[0]]
    for source, file in enumerate(files):
        spans_s, vectors = embedded[file]
        times_s = np.arange(0.01, spans_s[-1, 1], 0.02)
        scores = (vectors @ wanted)[np.searchsorted(spans_s[:, 1], times_s)]
        yield np.full(len(scores), source), times_s, scores


def average_precision(scores: np.ndarray, item_of: np.ndarray, is_right: np.ndarray) -> float:
    """`item_of` has each score's item, or -1. Ties are broken at random."""
    best = np.full(len(is_right) + 1, -1e9)
    np.maximum.at(best, item_of, scores)
    shuffled = np.random.default_rng(0).permutation(len(is_right))
    ranked = is_right[shuffled[np.argsort(-best[shuffled], stable=True)]]
    return float((ranked.cumsum() / np.arange(1, len(ranked) + 1))[ranked].mean())


def items_of(items: list[Item], files: list[Path], sources, times_s) -> np.ndarray:
    """The item of each hit. `sources` are in order."""
    item_of, numbers = np.full(len(sources), -1), {file: at for at, file in enumerate(files)}
    for place, item in enumerate(items):
        own = slice(*np.searchsorted(sources, [numbers[item.file], numbers[item.file] + 1]))
        item_of[own][(item.start_s <= times_s[own]) & (times_s[own] < item.end_s)] = place
    return item_of


def answer_ten(ask, item_of: np.ndarray, is_right: np.ndarray) -> dict[int, bool]:
    """A person answers for the first hit that `ask` gives in an unanswered item, ten times."""
    answers: dict[int, bool] = {}
    for _ in range(10):
        done = {-1, *item_of[list(answers)]}
        row = next((row for row, _ in ask(answers) if item_of[row] not in done), None)
        if row is not None:
            answers[row] = bool(is_right[item_of[row]])
    return answers


def quality(name: str, species, birdnet) -> None:
    task, results = TASKS[name](), []
    embedded = {}
    for file in {each.file for each in task.items} if birdnet and name != "bats" else ():
        spans_s, _, vectors = score_signal(birdnet, audio(file)[0], rate_hz=audio(file)[1])
        embedded[file] = np.array(spans_s), vectors / np.linalg.norm(vectors, axis=1)[:, None]
    for example_file, limits, label, group in task.examples:
        items = [each for each in task.items if each.group != group]
        if not (is_right := np.array([label in each.labels for each in items])).any():
            continue
        files = list(dict.fromkeys(each.file for each in items))
        example = read_example(example_file, limits)
        query = SearchQuery([example], species)
        pool = Pool(query, pool_size(DEFAULT_TOP))
        for source, file in enumerate(files):
            pool.add(query.scan(*audio(file), source=source, channel=1))
        ranker = Ranker(query, pool.kept())
        item_of = items_of(items, files, ranker.candidates.source, ranker.candidates.centre_s)
        answers = [answer_ten(ask, item_of, is_right) for ask in (ranker.questions, ranker.best)]
        row = [average_precision(ranker.scores(a), item_of, is_right) for a in ({}, *answers)]
        start_s, end_s = (example.offset_s + each for each in example.box[:2])
        box = example.box._replace(start_s=start_s, end_s=end_s)
        peers = [plain_box(example_file, box, files)] if birdnet else []
        peers += [plain_cosine(embedded, example_file, box.centre_s, files)] if embedded else []
        for peer in peers:
            sources, times_s, scores = map(np.concatenate, zip(*peer, strict=True))
            item_of = items_of(items, files, sources, times_s)
            row.append(average_precision(scores, item_of, is_right))
        results.append(row)
    print(f"| {name} | {len(results)} |", *(f"{each:.3f} |" for each in np.mean(results, axis=0)))
    for cached in (audio, plain_spectrogram):
        cached.cache_clear()


def multiply_store(state: Path, n_copies: int) -> None:
    """Make a store of one recording hold it many times, each under a link to its file."""
    with closing(sqlite3.connect(state / "harken.sqlite")) as database, database:
        (path,) = database.execute("SELECT path FROM files").fetchone()
        for number in range(2, n_copies + 1):
            (link := state / f"{number}.wav").symlink_to(path.decode())
            for table, which, changes in (
                ("recordings", "id", {"id": number, "key": number, "file": str(link)}),
                ("files", "recording", {"id": None, "recording": number, "path": bytes(link)}),
                ("analyses", "id", {"id": number, "recording": number}),
                ("sketches", "analysis", {"id": None, "analysis": number}),
            ):
                names = [each[1] for each in database.execute(f"PRAGMA table_info({table})")]
                values = ", ".join(f":{each}" if each in changes else each for each in names)
                database.execute(
                    f"INSERT INTO {table} SELECT {values} FROM {table} WHERE {which} = 1", changes
                )


def speed(model: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        hour, state = write_audio(Path(folder, "hour.wav"), duration_s=3600), Path(folder, "state")
        analyze = [*HARKEN, "analyze", hour, "--model", model, "--workers", 1]
        cost_of([*analyze, "--state", state])
        multiply_store(state, 1000)
        owl, (_, box, _) = read_events("boobook")[0][0], read_events("boobook")[0]
        examples = {
            "A song, with no box": [DATA / "nips4b/audio/nips4b_birds_trainfile002.flac"],
            "An owl, boxed": [
                owl,
                *(f"--{n}={v}" for n, v in zip(("start", "end", "low", "high"), box, strict=False)),
            ],
        }
        print(f"analyze, an hour of WAV: {min(cost_of(analyze) for _ in range(2))}")
        for title, example in examples.items():
            search = [*HARKEN, "search", *example, "--model", model]
            for place in (["--in", hour, "--workers", 1], ["--state", state]):
                print(f"{title}, {place[0]}: {min(cost_of(search + place) for _ in range(2))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--model", default="birds")
    parser.add_argument("--birdnet", help="BirdNET V2.4 as a model, to run the plain methods too")
    arguments = parser.parse_args()
    species = load_model(arguments.model).species
    birdnet = arguments.birdnet and load_model(arguments.birdnet).species
    embedded: dict[int, object] = {}

    def embed_once(part, samples, *, rate_hz):
        key = hash((len(samples), samples[:: len(samples) // 999 + 1].tobytes()))
        if key not in embedded:
            embedded[key] = score_signal(part, samples, rate_hz=rate_hz)
        return embedded[key]

    print("| Set | Examples | Search | Ten asked | Ten best | Plain box | BirdNET's cosine |")
    with mock.patch.object(query_module, "score_signal", embed_once):
        for part in arguments.parts or [*TASKS, "speed"]:
            speed(arguments.model) if part == "speed" else quality(part, species, birdnet)


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    main()
