import os
import random

import pytest

from harken.config import read_config
from harken.errors import HarkenError
from harken.species_list import read_species
from harken.store.site_table import read_site_table
from harken.text import read_text
from harken.thresholds import read_threshold_table
from tests.support import run_harken

SAVED_AS = [("utf-8", "\n"), ("utf-8-sig", "\r"), ("utf-16", "\r\n"), ("cp1252", "\r\n")]


@pytest.mark.parametrize(("encoding", "newline"), SAVED_AS)
def test_every_reader_takes_what_notepad_and_excel_save(tmp_path, encoding, newline):
    def saved(name, text):
        (tmp_path / name).write_text(text, encoding=encoding, newline=newline)
        return tmp_path / name

    (tmp_path / "Étang").mkdir()
    assert read_species([str(saved("s.txt", "Mésange\nGrünspecht\n"))]) == ("Mésange", "Grünspecht")
    assert read_config(saved("h.toml", 'top = 3\nspecies = ["Pinçon"]\n')).species == ("Pinçon",)
    assert read_threshold_table(saved("t.csv", "label;threshold\nGrèbe;0,8\n")) == (("Grèbe", 0.8),)
    [site] = read_site_table(saved("sites.csv", "folder,lat,lon\nÉtang,48°N,2°W\n")).sites.values()
    assert (site.name, site.latitude, site.longitude) == ("Étang", 48, -2)


def test_short_text_full_of_signs_is_not_mistaken(tmp_path):
    words, chance = ["é", "48°N", "±2", "µPa", "€", "Þúfa", "ß", "1", "a"], random.Random(0)
    for _ in range(100):
        text = chance.choice(",;\t\n").join(chance.choices(words, k=chance.choice([1, 2, 20])))
        for encoding, _ in SAVED_AS:
            (tmp_path / "t").write_bytes(text.encode(encoding))
            assert read_text(tmp_path / "t") == text


def test_what_is_not_text_or_too_large_is_refused(tmp_path):
    (tmp_path / "t").write_bytes(bytes(range(256)) * 4097)
    with pytest.raises(HarkenError, match="at most 1 MiB"):
        read_text(tmp_path / "t", max_bytes=1 << 20)
    with pytest.raises(HarkenError, match="not text"):
        read_text(tmp_path / "t")


@pytest.mark.parametrize("path", [r"C:\Users\me", r"D:\cards", r"D:\recordings\birds"])
def test_a_windows_path_in_double_quotes_is_explained(tmp_path, path):
    (tmp_path / "h.toml").write_text(f'[[sources]]\ninput = "{path}"\n')
    with pytest.raises(HarkenError, match="single quotes"):
        read_config(tmp_path / "h.toml")


def test_a_name_that_is_not_utf_8_is_opened_again_from_the_store(chorus_file, tmp_path):
    (card := tmp_path / os.fsdecode(b"for\xeat")).mkdir()
    (card / os.fsdecode(b"m\xe9sange_20270501_050000.wav")).write_bytes(chorus_file.read_bytes())
    state, clips = tmp_path / "state", tmp_path / "clips"
    options = ("--state", state, "--threshold", 0.05, "--keep-speech", "--workers", 1)
    assert run_harken("analyze", card, *options).returncode == 0
    assert run_harken("export", "--state", state, "--clips", clips).returncode == 0
    assert [path for path in clips.rglob("*") if path.suffix in (".wav", ".flac")]
