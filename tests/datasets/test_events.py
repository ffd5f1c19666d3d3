import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from harken.errors import HarkenError
from harken_offline.datasets import Event, load_dataset, read_events
from harken_offline.datasets.events import read_annotations
from harken_offline.datasets.locate import AudioLocator, AudioNotFoundError

RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)"


def parse(folder, text, name="events.csv", **options):
    (folder / name).write_bytes(text.encode())
    return read_annotations(folder / name, **options).events


@pytest.mark.parametrize(
    "text",
    [
        "file,start_s,end_s,label\na.wav,1.5,1234.25,wren\n",
        "\ufeffFile;Start (s);End (s);Label\r\na.wav;1,5;1.234,25;wren\r\n;;;\r\n",
        "Survey of 2024\n\nlabel\tfile\tstart_s\tend_s\n wren \ta.wav\t1.5\t1 234.25\n",
        'file,start_s,end_s,label\n"a.wav", 1.5e0,"1,234.25",wren\nTotal,1.5,1234.25,\n',
        "file,start_s,end_s,label\n# checked\na.wav,0:01.5,0:20:34.25,wren\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    assert parse(tmp_path, text) == {"a.wav": [Event(1.5, 1234.25, "wren")]}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a.wav;1,234;2,345;x", "line 2: start_s '1,234' may be thousands"),
        ("a.wav;nan;2;x", "line 2: start_s 'nan' is not a finite"),
        ("a.wav;3;2;x", "line 2: an event cannot run from 3.0 to 2.0"),
        ("a.wav;1;2;x;y", "line 2: more cells"),
        ('a.wav;1;2;"x\na.wav;3;4;y', "line 2: a quote is left open"),
        (";1;2;x", "line 2: names no audio"),
    ],
)
def test_a_doubtful_row_is_refused_by_its_line(tmp_path, rows, message):
    with pytest.raises(HarkenError, match=message):
        parse(tmp_path, f"file;start_s;end_s;label\n{rows}\n")


@given(st.text('01.,;\t\n "\\-e:a', max_size=60), st.sampled_from(["", "file,start_s,end_s\n"]))
def test_any_text_gives_ordered_events_or_one_clear_error(tmp_path_factory, text, header):
    try:
        found = parse(tmp_path_factory.getbasetemp(), header + text)
    except HarkenError:
        return
    assert all(0 <= event.start_s <= event.end_s for events in found.values() for event in events)


def test_times_in_a_raven_sequence_count_from_each_file(tmp_path):
    text = (
        f"{RAVEN}\tBegin File\tFile Offset (s)\tSpecies\n"
        "1\tWaveform 1\t2\t5\t6\ta.wav\t5\t\n"
        "1\tSpectrogram 1\t2\t5\t6\ta.wav\t5\towl\n"
        "2\tSpectrogram 1\t1\t63\t65\tb.wav\t3\twren\n"
    )
    assert parse(tmp_path, text) == {
        "a.wav": [Event(5, 6, "owl", channel=1)],
        "b.wav": [Event(3, 5, "wren", channel=0)],
    }
    with pytest.raises(HarkenError, match="File Offset"):
        parse(tmp_path, text.replace("File Offset (s)", "Notes"))


def sequence(*rows, columns=""):
    header = f"Begin Time (s)\tEnd Time (s)\tBegin File\tFile Offset (s)\tSpecies{columns}"
    return "\n".join([header, *(row.replace(" ", "\t") for row in rows)])


def test_a_selection_labels_every_file_of_the_sequence_that_it_spans(tmp_path):
    rows = ["8 23 a.wav 8 rain", "11 12 b.wav 1 owl", "19 20 b.wav 9 tit", "25 26 c.wav 5 wren"]
    assert parse(tmp_path, sequence(*rows)) == {
        "a.wav": [Event(8, 10, "rain")],
        "b.wav": [Event(0, 10, "rain"), Event(1, 2, "owl"), Event(9, 10, "tit")],
        "c.wav": [Event(0, 3, "rain"), Event(5, 6, "wren")],
    }
    # With a second sequence pasted in, the times no longer say which file comes next.
    pasted = parse(tmp_path, sequence(*rows, "1 2 x.wav 1 owl"))
    assert pasted["a.wav"] == [Event(8, 23, "rain")] and len(pasted["c.wav"]) == 1


def test_a_selection_reaches_an_end_file_that_has_no_row_of_its_own(tmp_path):
    (audio := tmp_path / "audio").mkdir()
    for seed, name in enumerate("ab"):
        noise = np.random.default_rng(seed).normal(0, 0.1, 16_000)
        soundfile.write(audio / f"{name}.wav", noise, 8000)
    (table := tmp_path / "owls.txt").write_text(
        sequence("61.5 62.75 a.wav 1.5 owl b.wav", columns="\tEnd File")
    )
    expected = {audio / "a.wav": [Event(1.5, 2, "owl")], audio / "b.wav": [Event(0, 0.75, "owl")]}
    assert read_events(table, audio_folder=audio) == expected
    for data in (table, tmp_path):
        assert {each.path: list(each.events) for each in load_dataset(data).clips} == expected


@pytest.mark.parametrize(
    ("rows", "columns", "spans_s"),
    [
        (["1.5 6.5 a.wav 1.5 rain d.wav"], "\tEnd File", {"b": 2, "c": 2, "d": 0.5}),
        (["1.5 6.5 a.wav 1.5 rain", "7 8 d.wav 1 owl"], "", {"b": 2, "c": 2, "d": 0.5}),
        # The times show that this sequence left out two files of the folder.
        (["1.5 2.5 a.wav 1.5 rain d.wav"], "\tEnd File", {"d": 0.5}),
        (["1.5 3.9 a.wav 1.5 rain d.wav"], "\tEnd File", {"d": pytest.approx(1.9)}),
        (["1.5 2.5 a.wav 1.5 rain", "3 4 d.wav 1 owl"], "", {"d": 0.5}),
    ],
)
def test_a_selection_labels_the_files_that_lie_wholly_inside_it(tmp_path, rows, columns, spans_s):
    for seed, name in enumerate("abcde"):
        noise = np.random.default_rng(seed).normal(0, 0.1, 16_000)
        soundfile.write(tmp_path / f"{name}.wav", noise, 8000)
    (table := tmp_path / "weather.txt").write_text(sequence(*rows, columns=columns))
    rain = {
        clip.path.stem: (event.start_s, event.end_s)
        for clip in load_dataset(table).clips
        for event in clip.events
        if event.label == "rain"
    }
    assert rain == {"a": (1.5, 2)} | {name: (0, end_s) for name, end_s in spans_s.items()}


def test_a_sequence_is_in_the_order_of_its_numbers_and_passes_over_other_files(tmp_path):
    for name, length_s in {"r9": 2, "r10": 2, "r11": 2, "r11_cut": 0.5, "r12": 2}.items():
        noise = np.random.default_rng(0).normal(0, 0.1, round(8000 * length_s))
        soundfile.write(tmp_path / f"{name}.wav", noise, 8000)
    rows = ["1 5 r9.wav 1 rain r11.wav", "5.5 7 r11.wav 1.5 owl r12.wav"]
    (table := tmp_path / "weather.txt").write_text(sequence(*rows, columns="\tEnd File"))
    assert {path.stem: events for path, events in read_events(table).items()} == {
        "r9": [Event(1, 2, "rain")],
        "r10": [Event(0, 2, "rain")],
        "r11": [Event(0, 1, "rain"), Event(1.5, 2, "owl")],
        "r12": [Event(0, 1, "owl")],
    }


def test_audacity_bands_points_and_confidences(tmp_path):
    text = "1\t2\ttawny owl\t0.93\n\\\t-1\t900\n3,5\t3,5\n"
    assert parse(tmp_path, text, "dawn.txt") == {
        "dawn": [Event(1, 2, "tawny owl", None, 900), Event(3.5, 3.5)]
    }


@pytest.mark.parametrize(
    ("name", "audio", "count", "label", "start_s"),
    [
        ("100_marron1_May_24_2016_62101389.audacity.txt", "_62101389", 77, "SIL", 0),
        ("20170107T085150.txt", "20170107T085150", 69, "A", 42.6188),
        ("7817.230831000000.Table.1.selections.txt", "\\7817.230831000000.wav", 5, "CE", 23.3765),
        ("MSD-0003_20180427_2minstart00.Table.1.selections.txt", "start00", 10, "WOTH", 1.8976),
        ("Recording_1_Segment_02.Table.1.selections.txt", "Segment_02", 6, "EATO", 154.3878),
        ("raven_with_Annotation_col.txt", "Annotation_col", 1, "CSWA", 1.8976),
        ("spinetail.txt", "spinetail", 18, "SP", 0.1014),
    ],
)
def test_real_annotation_files(shared_data, name, audio, count, label, start_s):
    [(found, events)] = read_annotations(shared_data / "annotations" / name).events.items()
    assert found.endswith(audio)
    assert (len(events), events[0].label, round(events[0].start_s, 4)) == (count, label, start_s)


def test_a_real_empty_table_and_a_chosen_column(shared_data):
    folder = shared_data / "annotations"
    empty = read_annotations(folder / "EmptyExample.Table.1.selections.txt")
    assert empty.events == {"EmptyExample": []}
    whale = read_annotations(folder / "20170107T085150.txt", label_column="description")
    assert whale.events["20170107T085150"][0].label == "ascending shriek"


def test_audio_is_found_after_a_move_but_never_guessed(tmp_path):
    for name in ("north/001.flac", "south/001.flac", "south/002.flac"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    locate = AudioLocator(tmp_path).locate
    assert locate("NORTH\\001.WAV") == tmp_path / "north/001.flac"
    assert locate("D:\\2024\\south\\001.wav") == tmp_path / "south/001.flac"
    assert locate("002") == tmp_path / "south/002.flac"
    with pytest.raises(AudioNotFoundError, match="could be"):
        locate("001.wav")
    with pytest.raises(AudioNotFoundError, match="no such"):
        locate("north/002.flac")


def test_read_events_sorts_needs_no_labels_and_names_missing_audio(tmp_path):
    table = tmp_path / "events.csv"
    table.write_text("file,start_s,end_s\na.wav,3,4\na.wav,1,2\n")
    with pytest.raises(HarkenError, match=r"a\.wav: no such audio"):
        read_events(table, audio_folder=tmp_path / "none" / "here")
    (tmp_path / "a.wav").touch()
    assert read_events(table) == {tmp_path / "a.wav": [Event(1, 2), Event(3, 4)]}


@pytest.mark.parametrize("first", [0, 1])
def test_channels_count_from_1_unless_there_is_a_0(tmp_path, first):
    text = f"file,start_s,end_s,channel\na.wav,0,1,{first}\na.wav,0,1,{first + 1}\n"
    assert [event.channel for event in parse(tmp_path, text)["a.wav"]] == [0, 1]
