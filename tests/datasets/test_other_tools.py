"""Labels as Kaleidoscope, Praat, Audacity and BirdNET save them."""

import pytest

from harken.errors import HarkenError
from harken_offline.datasets import Event, load_dataset
from harken_offline.datasets.events import read_annotations
from tests.labelled_audio import write_sound

SHORT_GRID = "\n".join(
    [
        *('File type = "ooTextFile"', 'Object class = "TextGrid"', "", "0", "2", "<exists>", "2"),
        *('"TextTier"', '"clicks"', "0", "2", "1", "0.25", '"click"'),
        *('"IntervalTier"', '"Song"', "0", "2", "2", "0", "0.5", '""', "0.5", "2", '"mésange"'),
    ]
)


def events_by_name(data, **options):
    clips = load_dataset(data, **options).clips
    return {clip.name: [(e.start_s, e.end_s, e.label) for e in clip.events] for clip in clips}


def test_kaleidoscope(tmp_path):
    for seed, night in enumerate(["night1", "night2"]):
        write_sound(tmp_path / night / "a.wav", seed=seed)
    (tmp_path / "id.csv").write_text(
        "INDIR;FOLDER;IN FILE;CHANNEL;OFFSET;DURATION;AUTO ID*;MANUAL ID\n"
        "D:\\bats;night1;a.wav;0;0,25;0,5;PIPPIP;PIPPYG,NYCNOC\n"
        "D:\\bats;night2;a.wav;1;1;0,5;NoID;Noise\n"
    )
    assert events_by_name(tmp_path) == {
        "night1/a.wav": [(0.25, 0.75, "PIPPYG"), (0.25, 0.75, "NYCNOC")],
        "night2/a.wav": [],
    }
    assert len(load_dataset(tmp_path / "id.csv").classes) == 2
    automatic = read_annotations(tmp_path / "id.csv", label_column="auto id").events
    assert list(automatic.values()) == [
        [Event(0.25, 0.75, "PIPPIP", channel=0)],
        [Event(1, 1.5, "", channel=1)],
    ]


def test_praat(tmp_path):
    write_sound(tmp_path / "a.wav")
    (grid := tmp_path / "a.TextGrid").write_text(SHORT_GRID, encoding="utf-16")
    assert read_annotations(grid).events["a"] == [
        Event(0.25, 0.25, "click"),
        Event(0.5, 2, "mésange"),
    ]
    assert events_by_name(tmp_path, label_column="song") == {"a.wav": [(0.5, 2, "mésange")]}
    with pytest.raises(HarkenError, match="it has clicks, Song"):
        load_dataset(grid, label_column="words")
    grid.write_text(SHORT_GRID[:60])
    with pytest.raises(HarkenError, match="not a whole TextGrid"):
        load_dataset(grid)


def test_real_files_of_both(shared_data):
    for name, n_events in [("1179.TextGrid", 70), ("kaleidoscope.csv", 3)]:
        [events] = read_annotations(shared_data.parent / "faults/inputs" / name).events.values()
        assert len(events) == n_events


def test_a_table_for_each_recording_among_other_tables(tmp_path):
    tables = {
        "a.csv": "onset,offset,label\n0.5,1,wren\n",
        "b.wav.CSV": "0.25;1;tit\n",
        "c_labels.tsv": "start\tend\tlabel\n",
        "d.BirdNET.results.csv": "Start (s),End (s),Common name,Confidence\n0,2,nocall,1\n",
        "season.csv": "file,start_s,end_s,label,score\na.wav,0,1,owl,0.9\nb.wav,0,1,owl,0.8\n",
        "temperatures.csv": "20.5,3\n",
        "visits.csv": "site,start,end\nnorth,May,June\n",
    }
    (tmp_path / "tables").mkdir()
    for name, text in tables.items():
        (tmp_path / "tables" / name).write_text(text)
    for seed, name in enumerate("abcd"):
        write_sound(tmp_path / f"{name}.wav", seed=seed)
    wanted = {"a.wav": [(0.5, 1, "wren")], "b.wav": [(0.25, 1, "tit")], "c.wav": [], "d.wav": []}
    assert events_by_name(tmp_path) == wanted


@pytest.mark.parametrize("label", ['"chip', '"chip" call', 'a "b', "start", '"'])
@pytest.mark.parametrize("header", ["", "Begin Time (s)\tEnd Time (s)\tAnnotation\n"])
def test_any_text_is_a_label_in_audacity_and_raven(tmp_path, label, header):
    (tmp_path / "a.txt").write_text(f'{header}0\t1\t{label}\n2\t3\t"x, y"\n4\t5\t{label}\n')
    events = read_annotations(tmp_path / "a.txt").events["a"]
    assert [event.label for event in events] == [label, "x, y", label]


@pytest.mark.parametrize("label", ["call, start", "song;start;end", "recording"])
def test_an_audacity_label_is_never_a_header(tmp_path, label):
    write_sound(tmp_path / "a.wav")
    (tmp_path / "a.txt").write_text(f"0.25\t0.5\t{label}\n1\t1.5\twren\n")
    for data in (tmp_path, tmp_path / "a.txt"):
        assert list(events_by_name(data).values()) == [[(0.25, 0.5, label), (1, 1.5, "wren")]]


def long_grid(*intervals):
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", "xmin = 0", "xmax = 2"]
    lines += ["tiers? <exists>", "size = 1", "item []:", "item [1]:", 'class = "IntervalTier"']
    lines += ['name = "song"', "xmin = 0", "xmax = 2", f"intervals: size = {len(intervals)}"]
    for number, (start, end, label) in enumerate(intervals, start=1):
        lines += [f"intervals [{number}]:", f"xmin = {start}", f"xmax = {end}", f'text = "{label}"']
    return " \n".join(lines)


def test_a_long_text_grid_is_read_as_praat_reads_it(tmp_path):
    grid = tmp_path / "a.TextGrid"
    grid.write_text(long_grid((0, 5e-05, ""), (5e-05, 1, 'item [2] ""x""'), (1, 2, "3")))
    assert read_annotations(grid).events["a"] == [Event(5e-05, 1, 'item [2] "x"'), Event(1, 2, "3")]
    grid.write_text(long_grid((-0.5, 2, "wren")))
    with pytest.raises(HarkenError, match=r"from -0\.5"):
        read_annotations(grid)


def test_a_text_grid_that_is_cut_at_any_line_is_refused(tmp_path):
    for whole in (SHORT_GRID, long_grid((0, 1, "wren"), (1, 2, "tit"))):
        lines = whole.splitlines()
        for n_lines in range(1, len(lines)):
            (grid := tmp_path / "a.TextGrid").write_text("\n".join(lines[:n_lines]))
            with pytest.raises(HarkenError, match="not a whole TextGrid"):
                read_annotations(grid)


def test_raven_tables_that_were_pasted_together_lose_no_row(tmp_path):
    (table := tmp_path / "all.txt").write_text(
        "Selection\tBegin Time (s)\tEnd Time (s)\tBegin File\tFile Offset (s)\tAnnotation\n"
        "1\t0\t3\ta.wav\t0\twren\n1\t0\t3\ta.wav\t0\towl\n1\t0\t3\tb.wav\t0\ttit\n"
    )
    assert read_annotations(table).events == {
        "a.wav": [Event(0, 3, "wren"), Event(0, 3, "owl")],
        "b.wav": [Event(0, 3, "tit")],
    }


def test_a_recording_whose_table_has_no_ends_is_left_out_for_that_reason(tmp_path):
    for seed, (name, title) in enumerate({"a": "Stop time", "b": "length"}.items()):
        write_sound(tmp_path / f"{name}.wav", seed=seed)
        (tmp_path / f"{name}.csv").write_text(f"Start time,{title},Species\n0.5,1,wren\n")
    assert events_by_name(tmp_path) == {"a.wav": [(0.5, 1, "wren")]}
    assert "b.csv: found no 'end_s' column" in load_dataset(tmp_path).problems[0]
