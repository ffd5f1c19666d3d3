import numpy as np
import soundfile

from harken.audio.scanning import CONVERTED, UNFINISHED, find_audio


def test_a_scan_takes_any_case_and_links_but_no_dot_files(tmp_path):
    for name in ("a/1.WAV", "a/._1.WAV", "a/.Trashes/2.wav", "a/notes.txt", "card/3.MOV"):
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).touch()
    (tmp_path / "a/card").symlink_to(tmp_path / "card")
    (tmp_path / "a/loop").symlink_to(tmp_path / "a")
    assert [path.name for path in find_audio([tmp_path / "a"])] == ["1.WAV", "3.MOV"]


def test_a_recording_is_taken_or_named_whatever_it_is_called(tmp_path):
    for name in ("a.sud", "a.m4a", "a.Wav", "b.W4V", "README"):
        (tmp_path / name).write_text("words")
    for name, kind in {"data": "FLAC", "c.001": "WAV", "d.wav.part": "WAV"}.items():
        soundfile.write(tmp_path / name, np.ones(100) / 2, 8000, format=kind)
    problems, passed_over = [], {}
    found = find_audio([tmp_path], problems.append, passed_over.__setitem__)
    assert [path.name for path in found] == ["a.Wav", "c.001", "data"]
    assert problems == [f"{tmp_path}/b.W4V: convert this format to WAV or FLAC first"]
    reasons = {"a.m4a": CONVERTED, "a.sud": CONVERTED, "d.wav.part": UNFINISHED}
    assert passed_over == {str(tmp_path / name): reason for name, reason in reasons.items()}
