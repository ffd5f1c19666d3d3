"""`harken analyze` on a season in small: dated files, a long one, and damage."""

import csv
import io
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import crowsetta
import numpy as np
import pytest
import soundfile
from msgspec.structs import replace

import harken
from harken.archive import section
from harken.archive.plan import plan_files, sections_of
from harken.archive.section import Job, decode_result
from harken.config import Config
from harken.model.file import save_model
from harken.pipeline.selection import Selection
from harken.result_files import writing
from harken.store.intake import settings_by_place
from harken.store.ledger import Ledger
from tests.audio.test_files import triggered_file
from tests.audio.test_whole_files import ffmpeg
from tests.support import HARKEN, free_port, json_lines, run_harken, started, wait_until


@pytest.fixture(scope="module")
def cards(chorus, tmp_path_factory):
    """Name order is not time order, and no length is a whole number of seconds."""
    folder = tmp_path_factory.mktemp("cards")
    for index in range(12):
        path = (
            folder / f"site{index % 2}/{'ZA'[index % 2]}_202705{index + 1:02}_0{index % 5}5958.wav"
        )
        path.parent.mkdir(exist_ok=True)
        samples = chorus[index * 110_000 :][: 300_000 + 1237 * index]
        soundfile.write(path, samples if index != 3 else np.sign(np.diff(samples)), 44_100)
    return folder


@pytest.fixture(scope="module")
def long_file(chorus, tmp_path_factory):
    """Just long enough to be cut in two."""
    path = tmp_path_factory.mktemp("long") / "long.wav"
    soundfile.write(path, np.resize(chorus, 905 * 44_100), 44_100)
    return path


@pytest.fixture(scope="module")
def one_process(cards, long_file):
    return run_harken("analyze", cards, long_file, "--workers", 1).stdout


def test_sections_give_what_an_unbroken_run_gives(birds, long_file, one_process):
    pipeline = harken.Pipeline(birds, rate_hz=44_100)
    unbroken = pipeline.push(soundfile.read(long_file, dtype="int16")[0]) + pipeline.finish()
    for kind in ("ranking", "detection", "cluster"):
        cut = [each for each in json_lines(one_process, kind) if each["source"] == "long.wav"]
        whole = [each for each in unbroken if each.type == kind]
        assert len(cut) == len(whole) > 10
        np.testing.assert_allclose(
            sorted(
                [m["start_s"], m["end_s"], m.get("species", [m])[0].get("score", 0)] for m in cut
            ),
            sorted(
                [m.start_s, m.end_s, getattr(getattr(m, "species", [m])[0], "score", 0)]
                for m in whole
            ),
            atol=2e-4,
        )


def test_short_files_give_the_same_together_as_alone(birds, chorus, tmp_path):
    """They differ in rate, channels and length, and one cannot be read after it was planned."""
    for number in range(20):
        samples = chorus[number * 50_000 :][: 300 + 11_111 * number]
        channels = np.column_stack([samples, samples[::-1]])[:, : 1 + (number % 3 == 0)]
        soundfile.write(tmp_path / f"{number:02}.wav", channels, (44_100, 32_000)[number % 2])
    plan = plan_files([tmp_path], Ledger(Config()), settings_by_place(birds, Selection()))
    (tmp_path / "07.wav").unlink()
    sections, job = list(sections_of(plan.files)), Job(birds, Selection(), for_store=True)
    together = job.run(sections)
    assert together == [job.run([each])[0] for each in sections]
    results = list(map(decode_result, together))
    assert [at for at, each in enumerate(results) if each.problem] == [7]
    assert sum(bool(each.findings) for each in results) == 19


@pytest.mark.parametrize(
    ("suffix", "rate_hz", "group_sizes"),
    [("wav", 44_100, [3, 1]), ("wav", 8000, [3, 1]), ("m4a", 44_100, [1, 1, 1, 1])],
)
def test_a_group_is_limited_by_what_it_holds_in_memory(
    birds, chorus_file, tmp_path, monkeypatch, suffix, rate_hz, group_sizes
):
    """Slow rates are resampled to the model's, and each M4A has a decoder's process."""
    for number in range(4):
        cut = ("-ss", str(number), "-t", "15", "-ar", str(rate_hz))
        ffmpeg("-i", chorus_file, *cut, tmp_path / f"{number}.{suffix}")
    plan = plan_files([tmp_path], Ledger(Config()), settings_by_place(birds, Selection()))
    groups = []
    monkeypatch.setattr(section, "run_interleaved", lambda tasks: groups.append(tasks) or [])
    Job(birds, Selection()).run(list(sections_of(plan.files)))
    assert list(map(len, groups)) == group_sizes


def test_files_are_taken_in_time_order(one_process):
    files = list(dict.fromkeys(Path(each["file"]).name for each in json_lines(one_process)))
    assert [name[8:10] for name in files[:-1]] == [f"{day:02}" for day in range(1, 13)]


def test_workers_change_nothing(cards, long_file, one_process):
    assert run_harken("analyze", cards, long_file, "--workers", 3).stdout == one_process


def test_a_killed_local_worker_changes_nothing(cards, long_file, one_process):
    command = [*HARKEN, "analyze", cards, long_file, "--workers", "2"]
    with started(command, stdout=subprocess.PIPE, text=True) as run:
        children = Path(f"/proc/{run.pid}/task/{run.pid}/children")
        os.kill(int(wait_until(children.read_text).split()[0]), signal.SIGKILL)
        assert run.stdout.read() == one_process and run.wait() == 0


def test_a_dask_cluster_that_loses_a_worker_changes_nothing(
    cards, long_file, one_process, tmp_path
):
    import distributed

    port, dask = free_port(), [sys.executable, "-m", "dask"]
    address, local = f"tcp://127.0.0.1:{port}", ["--host", "127.0.0.1", "--no-dashboard"]
    local += ["--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as cluster:

        def start(*command, **options):
            return cluster.enter_context(started(command, **options))

        start(*dask, "scheduler", "--port", port, *local, stderr=subprocess.DEVNULL)
        worker = [*dask, "worker", address, "--no-nanny", "--nthreads", 1, *local]
        workers = {n: start(*worker, "--name", n, stderr=subprocess.DEVNULL) for n in "ab"}
        client = cluster.enter_context(distributed.Client(address, timeout=120))
        client.wait_for_workers(2, timeout=120)
        output = tmp_path / "out.jsonl"
        run = start(*HARKEN, "analyze", cards, long_file, "--scheduler", address, "-o", output)
        busy = wait_until(
            lambda: [w for w, tasks in client.processing().items() if "Batch" in str(tasks)]
        )
        workers[client.scheduler_info()["workers"][busy[0]]["name"]].kill()
        assert run.wait(200) == 0
    assert output.read_text() == one_process


def test_an_interrupted_run_resumes_and_never_mixes_settings(
    cards, long_file, one_process, tmp_path
):
    output, journal = tmp_path / "out.jsonl", tmp_path / "out.jsonl.resume"
    with writing(output) as file:
        file.write(b"last season")
    command = ["analyze", cards, long_file, "--workers", "1", "-o", output]
    with started([*HARKEN, *command]) as run:
        draft = tmp_path / ".out.jsonl.partial"
        wait_until(lambda: draft.exists() and b"20270510" in draft.read_bytes())
        run.terminate()
        run.wait(60)
    assert output.read_text() == "last season"
    shutil.copy(journal, tmp_path / "kept")
    with sqlite3.connect(tmp_path / "kept") as kept:
        assert (n_done := kept.execute("SELECT count(*) FROM sections").fetchone()[0]) >= 9

    assert f"resumed: {n_done} " in run_harken(*command).stderr
    assert output.read_text() == one_process
    assert sorted(path.name for path in tmp_path.glob("out*")) == [
        "out.jsonl",
        "out.jsonl.record.json",
    ]

    shutil.copy(tmp_path / "kept", journal)
    output.unlink()
    assert "resumed" not in run_harken("analyze", cards, "-o", output, "--top", 2).stderr
    assert {len(each["species"]) for each in json_lines(output.read_text(), "ranking")} == {2}


def test_bad_files_are_listed_and_stop_nothing(clip, tmp_path):
    flac = clip.read_bytes()
    bad = {"a.wav": b"", "b.mp3": b"words", "c.flac": flac[: len(flac) // 2]}
    for name, content in {**bad, "._d.flac": b"\0", "d é 鳥.flac": flac}.items():
        (tmp_path / name).write_bytes(content)
    soundfile.write(tmp_path / "compass.wav", np.zeros(100), 10)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = run_harken(
        "analyze", tmp_path, tmp_path / "gone.wav", env=os.environ | {"LC_ALL": "C"}
    )
    assert result.returncode == 1 and "._d" not in result.stderr
    for name in (*bad, "compass.wav", "gone.wav"):
        assert result.stderr.count(name) == 1
    heard = {Path(each["file"]).name for each in json_lines(result.stdout)}
    assert heard == {"c.flac", "d é 鳥.flac"}
    assert run_harken("analyze", tmp_path, "-o", tmp_path / "c.flac").returncode == 1
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_triggered_recorder_that_nothing_set_off_is_not_a_dead_one(shared_data, tmp_path):
    quiet_night = shared_data / "recorders/AudiomothNoBatCalls.WAV"
    for options in ((), ("--state", tmp_path), ("--state", tmp_path)):
        result = run_harken("analyze", quiet_night, *options)
        assert result.returncode == 0, result.stderr
        assert "dead" not in result.stderr


def test_a_triggered_file_gives_true_times(chorus, tmp_path):
    path = tmp_path / "20270501_040000T.WAV"
    resumes_s = triggered_file(path, chorus[:132_300], chorus[:132_300], 100_000) / 44_100
    rankings = json_lines(run_harken("analyze", path, "--timezone", "UTC").stdout, "ranking")
    assert [each["end_s"] for each in rankings] == pytest.approx(
        [1, 2, 3, resumes_s + 1, resumes_s + 2, resumes_s + 3], abs=0.03
    )
    assert rankings[3]["time"].startswith("2027-05-01T04:09:43.")


def test_raven_times_agree_both_ways_and_load_in_crowsetta(cards, one_process, tmp_path):
    run_harken("analyze", cards, "--format", "raven", "-o", tmp_path / "all.txt")
    table = crowsetta.formats.bbox.Raven.from_file(tmp_path / "all.txt")
    expected = [m for m in json_lines(one_process, "detection") if m["source"] == cards.name]
    assert [box.label for box in table.to_bbox()] == [each["label"] for each in expected] != []
    files = sorted(cards.glob("*/*"), key=lambda path: path.name[2:])
    starts_s = np.cumsum([0, *(soundfile.info(path).duration for path in files)])
    for row, detection in zip(table.df.to_dict("records"), expected, strict=True):
        assert (row["Begin Path"], row["File Offset (s)"]) == (
            detection["file"],
            detection["start_s"],
        )
        file_start_s = starts_s[files.index(Path(row["Begin Path"]))]
        assert row["begin_time_s"] == pytest.approx(file_start_s + detection["start_s"], abs=1e-3)


def test_audacity_labels_for_each_file_load_in_crowsetta(cards, one_process, tmp_path):
    assert "-o FOLDER" in run_harken("analyze", cards, "--format", "audacity").stderr
    run_harken("analyze", cards, "--format", "audacity", "--type", "cluster", "-o", tmp_path / "l")
    assert len(list(tmp_path.glob("l/site?/*.audacity.txt"))) == 12
    labels = crowsetta.formats.bbox.AudBBox.from_file(
        tmp_path / "l/site0/Z_20270501_005958.audacity.txt"
    )
    assert [(box.onset, box.low_freq, box.label) for box in labels.to_bbox()] == [
        (each["start_s"], each["low_hz"], f"cluster {each['cluster']}")
        for each in json_lines(one_process, "cluster")
        if "20270501" in each["file"]
    ]


def test_species_lists_and_thresholds_filter(cards, tmp_path):
    def rows(*options):
        result = run_harken("analyze", cards, "--format", "birdnet", *options)
        return list(csv.DictReader(io.StringIO(result.stdout)))

    everything = rows("--threshold", 0.02)
    assert (
        ",".join(everything[0]) == "Start (s),End (s),Scientific name,Common name,Confidence,File"
    )
    (tmp_path / "list.csv").write_text("My birds\r\n\r\nBUTEO  buteo;seen\r\nDodo;\r\n")
    buzzards = [each for each in everything if each["Scientific name"] == "Buteo buteo"]
    assert rows("--threshold", 0.02, "--species", tmp_path / "list.csv") == buzzards != []
    confident = rows("--threshold", 0.5)
    assert min(float(each["Confidence"]) for each in confident) >= 0.5
    assert min(float(each["Confidence"]) for each in everything) < 0.5
    assert "none of the listed" in run_harken("analyze", cards, "--species", "Dodo").stderr


@pytest.mark.parametrize("kind", ["csv", "birdnet", "raven", "audacity"])
def test_formulas_stay_text_and_export_writes_the_same(birds, clip, tmp_path, kind):
    classes = tuple(
        replace(each, label=f'"=1+{n}\tЇж', common_name="@x", scientific_name="-y")
        for n, each in enumerate(birds.species.classes)
    )
    save_model(replace(birds, species=replace(birds.species, classes=classes)), tmp_path / "m")
    shutil.copy(clip, tmp_path / "=cmd.flac")
    options = ("=cmd.flac", "--model", "m")
    table = run_harken("analyze", *options, "--format", kind, cwd=tmp_path).stdout
    rows = list(
        csv.reader(
            io.StringIO(table), delimiter="," if "Time" not in table and "\\" not in table else "\t"
        )
    )
    cells = [cell for row in rows for cell in row]
    assert any(cell.startswith("'") for cell in cells)
    assert not any(cell.startswith(("=", "+", "-", "@")) for cell in cells)
    run_harken("listen", *options, "--state", "s", "--bind", "tcp://127.0.0.1:*", cwd=tmp_path)
    assert run_harken("export", "--state", "s", "--format", kind, cwd=tmp_path).stdout == table


def test_the_report_counts_what_the_table_lists(cards, one_process, tmp_path):
    (tmp_path / "<script>.wav").touch()
    options = ("--timezone", "Europe/Paris", "--report", tmp_path / "r", "--format", "csv")
    run_harken("analyze", cards, tmp_path / "<script>.wav", *options, "--species", "Buteo buteo")
    page = (tmp_path / "r/index.html").read_text()
    n_buzzards = sum(
        each["label"] == "Butbut_call" and each["source"] == cards.name
        for each in json_lines(one_process, "detection")
    )
    assert f"<b>{n_buzzards}</b>detections" in page and "<td>Europe/Paris</td>" in page
    assert "data:audio/" in page and "&lt;script&gt;" in page and "<script>" not in page


def test_outputs_follow_their_name_and_keep_sites_apart(clip, tmp_path):
    for site in ("north", "south"):
        (tmp_path / site).mkdir()
        (tmp_path / site / "a.flac").symlink_to(clip)
    run_harken("analyze", "north", "south", "-o", "all.CSV", cwd=tmp_path)
    assert (tmp_path / "all.CSV").read_text().startswith("type,source,file")
    run_harken("analyze", "north", "south", "--format", "raven", "-o", "out/", cwd=tmp_path)
    tables = sorted(str(each.relative_to(tmp_path / "out")) for each in tmp_path.glob("out/**/*.*"))
    assert tables == ["harken.record.json", "north/a.selections.txt", "south/a.selections.txt"]


def test_the_longest_file_names_get_tables_of_their_own(chorus, tmp_path):
    for ending in "ab":
        soundfile.write(tmp_path / f"{'é' * 125}{ending}.wav", chorus[:44_100], 44_100)
    result = run_harken("analyze", tmp_path, "--format", "raven", "-o", f"{tmp_path}/out/")
    assert result.returncode == 0 and len(list(tmp_path.glob("out/é*.selections.txt"))) == 2
