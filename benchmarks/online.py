"""The online CRP: accuracy from raw audio, new sounds, a million units, steady noise and speed.

python -m benchmarks.online [accuracy] [season] [noise] [calls] [speed]
"""

import time
from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.units import FINCHES, MIN_EXAMPLES, ari, match, read_spans
from benchmarks.workloads import DATA, chosen
from harken.audio.files import read_audio
from harken.clusters import OnlineCRP, UnitCutter
from harken.features import FrontEnd
from harken.model.file import Model, load_model
from harken.pipeline.stream import Pipeline
from harken_offline.discovery.discover import discover_frames, discover_units
from harken_offline.discovery.fitting import FitSettings
from harken_offline.discovery.tracks import open_tracks

SEASON_UNITS = 1_000_000
BLOCK_UNITS = 40


def cut(part, track):
    cutter = UnitCutter(part)
    units = [unit for frames in track.frames(part.front_end) for unit in cutter.push(frames)]
    return units + cutter.finish()


@cache
def bird(name):
    """The labels, the first fifth of the files, and the rest."""
    tracks = open_tracks([DATA / name])
    n_first = round(len(tracks) / 5)
    return read_spans(DATA / name / "events.csv", "label"), tracks[:n_first], tracks[n_first:]


def one_pass(part, tracks, truth):
    """(label, assignment) for each labelled unit, and every assignment."""
    crp, found = OnlineCRP(part), {}
    for track in tracks:
        found[track.name] = [(u.start_s, u.end_s, crp.assign(u.vector)) for u in cut(part, track)]
    pairs = match({name: truth[name] for name in found}, found)
    return pairs, [span[2] for spans in found.values() for span in spans]


def model_without(name, withheld):
    """Fitted on the units that the segmenter cuts from the first fifth, less one type."""
    truth = bird(name)[0]
    tracks = []
    for labelled in first_fifth(name).labelled():
        banned = [span for span in truth[labelled.track.name] if span[2] == withheld]
        spans_s = [
            (start, end)
            for start, end in labelled.boxes[:, :2].tolist()
            if not any(start < other[1] and other[0] < end for other in banned)
        ]
        tracks.append(replace(labelled.track, spans_s=spans_s))
    return discover_units(tracks, FitSettings()).part


@cache
def first_fifth(name):
    return discover_units(bird(name)[1], FitSettings())


def accuracy():
    """One online pass against the offline fit, and how soon a withheld type opens a cluster."""
    for name in FINCHES:
        truth, first, rest = bird(name)
        offline = {
            each.track.name: list(zip(*each.boxes[:, :2].T, each.clusters, strict=True))
            for each in discover_units(first + rest, FitSettings()).labelled()
        }
        offline_ari = ari(match({track.name: truth[track.name] for track in rest}, offline))
        pairs, assignments = one_pass(first_fifth(name).part, rest, truth)
        online_ari = ari([(label, each and each.cluster) for label, each in pairs])
        n_new = sum(each.new for each in assignments)
        print(f"{name}: offline ARI {offline_ari:.3f}, online {online_ari:.3f}, {n_new} opened")
        counts = Counter(label for label, _ in pairs)
        # In finch-katahira2, 0 marks syllables that were left unlabelled.
        for withheld in sorted(label for label in counts if counts[label] >= MIN_EXAMPLES):
            if (name, withheld) != ("finch-katahira2", "0"):
                part = model_without(name, withheld)
                own = [a for label, a in one_pass(part, rest, truth)[0] if a and label == withheld]
                opens = next((index + 1 for index, each in enumerate(own) if each.new), None)
                share = np.mean([each.cluster > len(part.mixture.clusters.count) for each in own])
                print(f"  without {withheld}: opens at {opens}, {share:.0%} in new clusters")


def season():
    """Real syllables, a wandering background, one-off sounds, and a type that starts late."""
    name, late_type = FINCHES[0], "k"
    truth, _, rest = bird(name)
    part = model_without(name, late_type)
    found = {t.name: [(u.start_s, u.end_s, u.vector) for u in cut(part, t)] for t in rest}
    pairs = [p for p in match({n: truth[n] for n in found}, found) if p[1] is not None]
    labels, vectors = np.array([p[0] for p in pairs]), np.array([p[1] for p in pairs])
    rng, crp, size = np.random.default_rng(0), OnlineCRP(part), vectors.shape[1]
    background, n_tenth = np.zeros(size), SEASON_UNITS // 10
    print("| Units | Clusters | State (kB) | µs a unit | Opened | Splits | Merges | ARI |")
    for tenth in range(10):
        rows = rng.choice(np.flatnonzero((labels != late_type) | (tenth == 9)), n_tenth)
        stream = vectors[rows] + rng.normal(0, 0.01, (n_tenth, size))
        kind = rng.choice(3, n_tenth, p=[0.7, 0.29, 0.01])
        target = rng.normal(0, size**-0.5, size)
        path = np.linspace(background, background := target, n_tenth)
        stream[kind == 1] = (path + rng.normal(0, 0.08, path.shape))[kind == 1]
        stream[kind == 2] = rng.normal(0, size**-0.5, (np.count_nonzero(kind == 2), size))
        blocks = np.split(stream.astype(np.float32), n_tenth // BLOCK_UNITS)
        started = time.process_time()
        assignments = [each for block in blocks for each in crp.assign_all(block)]
        micros = 1e6 * (time.process_time() - started) / n_tenth
        changes = Counter(change.kind for each in assignments for change in each.changes)
        song = [(labels[rows[i]], assignments[i]) for i in np.flatnonzero(kind == 0)]
        print(
            f"| {crp.n_heard:,} | {len(crp.numbers)} | {len(crp.dump()) // 1000} | {micros:.0f} "
            f"| {sum(each.new for each in assignments)} | {changes['split']} | {changes['merge']} "
            f"| {ari([(label, each.cluster) for label, each in song]):.3f} |"
        )
    late = [each for label, each in song if label == late_type]
    number, count = Counter(each.cluster for each in late).most_common(1)[0]
    n_members = sum(each.cluster == number for each in assignments)
    opens = next((index + 1 for index, each in enumerate(late) if each.new), None)
    print(
        f"late type: opens at {opens}; cluster {number} holds {count / len(late):.1%} of it, "
        f"and is {count / n_members:.1%} that type"
    )


def noise():
    """Steady noise should give few messages and open no cluster."""
    whales = open_tracks([DATA / "humpback-song"])
    parts = {
        "finch units": first_fifth(FINCHES[0]).part,
        "whale units": discover_units(whales, FitSettings()).part,
        "whale frames": discover_frames(whales, FitSettings()).part,
    }
    rng = np.random.default_rng(0)
    for name, part in parts.items():
        rate_hz = part.front_end.rate_hz
        for colour, slope in (("white", 0), ("pink", 0.5)):
            pipeline = Pipeline(Model(name=name, clusters=part), rate_hz=rate_hz)
            # Ten minutes that join end to end, six times over.
            spectrum = np.fft.rfft(rng.standard_normal(600 * rate_hz, np.float32))
            spectrum /= (np.arange(len(spectrum), dtype=np.float32) + 6000) ** slope
            samples = np.fft.irfft(spectrum)
            samples *= 0.01 / samples.std()
            messages = [message for _ in range(6) for message in pipeline.push(samples)]
            n_new = sum(getattr(message, "new", False) for message in messages + pipeline.finish())
            print(f"{name}, an hour of {colour} noise: {len(messages)} messages, {n_new} opened")


def calls():
    """A model of the bats, on white noise and on its busiest recording over and over."""
    tracks = open_tracks([DATA / "bats"])
    model = Model(name="bats", clusters=discover_units(tracks, FitSettings()).part)
    rate_hz, rng, duration_s = tracks[1].rate_hz, np.random.default_rng(0), 300
    busy = np.resize(tracks[1].samples(0, 1), rate_hz)
    for name, second in (("noise", lambda: rng.normal(0, 0.01, rate_hz)), ("bats", lambda: busy)):
        pipeline, n_messages, cpu_s = Pipeline(model, rate_hz=rate_hz), 0, 0.0
        for _ in range(duration_s):
            samples, started = second(), time.process_time()
            n_messages += len(pipeline.push(samples))
            cpu_s += time.process_time() - started
        print(f"{name}: {n_messages} messages, {1000 * cpu_s / duration_s:.1f} ms of CPU a second")


def speed():
    """The cutter and the CRP of the shipped birds model, on ten minutes of NIPS4B."""
    part = load_model("birds").clusters
    clips = [read_audio(path) for path in sorted((DATA / "nips4b" / "unlabelled").iterdir())[:150]]
    samples, rate_hz = np.concatenate([clip[:, 0] for clip, _ in clips]), clips[0][1]
    duration_s = len(samples) / rate_hz
    for block_s in (12, 1):
        front_end = FrontEnd(part.front_end, source_rate_hz=rate_hz)
        blocks = [front_end.push(b) for b in np.array_split(samples, round(duration_s / block_s))]
        times_s = []
        for _ in range(5):
            cutter, crp, started = UnitCutter(part), OnlineCRP(part), time.process_time()
            for frames in blocks:
                if units := cutter.push(frames):
                    crp.assign_all([unit.vector for unit in units])
            times_s.append(time.process_time() - started)
        print(
            f"blocks of {block_s} s: {1000 * np.median(times_s) / duration_s:.3f} ms of CPU "
            f"a second, at {crp.n_heard / duration_s:.1f} units a second"
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        for benchmark in chosen(accuracy, season, noise, calls, speed):
            benchmark()
