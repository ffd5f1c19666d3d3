"""Which site a file belongs to, by a table, by its folder and by its own metadata."""

import csv
import io
import os
import shutil
import sqlite3
import struct
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from harken import HarkenError
from harken.audio.files import AudioFile
from harken.audio.sites import card_folder
from harken.state_folder import DATABASE_NAME
from harken.store.database import reading
from harken.store.site_table import read_site_table
from harken.store.sites import Site, read_sites
from harken.survey.overview import site_overviews
from tests.store.rigs import analyse, assert_totals_match_rows, events, heard_s, write_song
from tests.support import run_harken

DAWN = "20270501_060000.wav"


def sites(state):
    with reading(state) as database:
        return read_sites(database)


def with_guano(path, **fields):
    lines = ["GUANO|Version: 1.0", *(f"{key.replace('_', ' ')}: {v}" for key, v in fields.items())]
    text = "\n".join(lines).encode().ljust(200)
    content = path.read_bytes() + b"guan" + struct.pack("<I", len(text)) + text
    path.write_bytes(b"RIFF" + struct.pack("<I", len(content) - 8) + content[8:])


@pytest.mark.parametrize(
    ("below", "site"),
    [
        ("", "cards"),
        ("north", "north"),
        ("north/Data", "north"),
        ("north/20270501", "north"),
        ("north/2027/05/01", "north"),
        ("2027-05/north/audio", "north"),
        ("Visit 2/north", "north"),
        ("north/20270501T000000+1000_Dawn", "20270501T000000+1000_Dawn"),
        ("01", "01"),
        ("2004", "2004"),
    ],
)
def test_a_cards_folder_is_not_a_day_a_visit_or_a_kind_of_file(below, site):
    assert card_folder(Path("/x/cards", below, DAWN), Path("/x/cards")).name == site


def test_cards_keep_their_sites_however_they_are_given(chorus, tmp_path):
    cards, state = tmp_path / "cards", tmp_path / "state"
    for index, folder in enumerate(["visit1/farm/1", "visit1/moor/1", "visit1/pond/Data"]):
        write_song(cards / folder / DAWN, chorus, first_s=index, length_s=2)
    analyse(cards, state=state)
    write_song(cards / "visit2/pond/Data" / DAWN, chorus, first_s=4, length_s=2)
    analyse(cards / "visit2/pond", state=state)
    moved = shutil.copytree(cards, tmp_path / "drive/all")
    write_song(moved / "visit2/moor/1" / DAWN, chorus, first_s=5, length_s=2)
    analyse(moved, state=state)
    assert list(sites(state)) == ["farm/1", "moor/1", "pond"] and heard_s(state) == 10


def test_a_table_that_comes_later_names_and_dates_stored_recordings(chorus, tmp_path):
    state, table = tmp_path / "state", tmp_path / "sites.csv"
    for index, folder in enumerate(["a", "b/Data", "c"]):
        write_song(tmp_path / "cards" / folder / DAWN, chorus, first_s=8 * index)
    analyse(tmp_path / "cards", state=state, threshold=0.1)
    before = [(each.run, each.seq) for each in events(state)]
    table.write_text(
        "Survey 2027\n\nFolder;Site;Lat;Lon;Time zone\n"
        "cards\\a;Étang;47,3;5,0;Europe/Paris\ncards/b;Étang;;;\ncards/c;;27,1 S;151,2 E;UTC+10\n"
    )
    analyse(tmp_path / "cards", state=state, threshold=0.1, sites=table)
    assert [(each.run, each.seq) for each in events(state)] == before
    assert sites(state)["c"] == Site("c", -27.1, 151.2, "UTC+10")
    assert_totals_match_rows(state)

    write_song(tmp_path / "cards/b/20270601_060000.wav", chorus, first_s=30)
    analyse(tmp_path / "cards", state=state, threshold=0.1)  # the store remembers the table
    stored = run_harken("export", "--state", state, "--format", "csv").stdout
    options = ("--sites", table, "--threshold", 0.1, "--format", "csv")
    plain = run_harken("analyze", tmp_path / "cards", *options).stdout
    assert sorted(stored.splitlines()) == sorted(plain.splitlines())
    rows = list(csv.DictReader(io.StringIO(stored)))
    assert {each["type"] for each in rows} == {"detection"}
    assert {
        (e["site"], e["local_time"][11:16], e["local_time"][19:], e["time"][11:16]) for e in rows
    } == {
        ("Étang", "06:00", "+02:00", "04:00"),
        ("c", "06:00", "+10:00", "20:00"),
    }


def test_a_table_without_folders_describes_sites_by_their_names(chorus, tmp_path, caplog):
    cards, state, table = tmp_path / "far/cards", tmp_path / "state", tmp_path / "sites.csv"
    write_song(cards / "gone" / DAWN, chorus, length_s=2)
    analyse(cards, state=state, threshold=0.001)
    shutil.rmtree(cards / "gone")
    for index, folder in enumerate(["visit1/north_wood/Data", "visit2/north_wood", "other"], 1):
        write_song(cards / folder / DAWN, chorus, first_s=2 * index, length_s=2)
    table.write_text("Site;Lat;Lon;tz\nNorth Wood;47,3;5;UTC+2\ngone;;;UTC+3\nstdin;1;2;UTC+4\nx")
    analyse(cards, state=state, threshold=0.001, sites=table, timezone="UTC")
    assert "1 site(s) are in no row of the table of sites: other" in caplog.text
    assert {(e.site, e.time.hour) for e in events(state)} == {
        ("gone", 3),
        ("north_wood", 4),
        ("other", 6),
    }
    live = ("-", "--rate", 44_100, "--bind", "tcp://127.0.0.1:*", "--sites", table)
    run_harken("listen", *live, "--state", state, input="")
    assert list(sites(state).values()) == [
        Site("gone", timezone="UTC+3"),
        Site("north_wood", 47.3, 5, "UTC+2"),
        Site("other", timezone="UTC"),
        Site("stdin", 1, 2, "UTC+4"),
    ]


@pytest.mark.parametrize("header", ["site", "folder"])
def test_later_options_fill_in_what_a_table_lacked_and_change_nothing_else(
    chorus, tmp_path, header
):
    cards, state, table = tmp_path / "cards", tmp_path / "state", tmp_path / "cards/sites.csv"
    for index, folder in enumerate(["zoned", "placed"]):
        write_song(cards / folder / DAWN, chorus, first_s=2 * index, length_s=2)
    table.write_text(f"{header},lat,lon,timezone\nzoned,,,UTC+3\nplaced,47,5,\n")
    analyse(cards, state=state, threshold=0.001, sites=table, timezone="UTC+1")
    analyse(cards, state=state, threshold=0.001, timezone="UTC+2", latitude=1.0, longitude=2.0)
    assert list(sites(state).values()) == [
        Site("placed", 47, 5, "UTC+2"),
        Site("zoned", 1, 2, "UTC+3"),
    ]
    assert {(e.site, e.time.hour) for e in events(state)} == {("zoned", 3), ("placed", 4)}


def test_a_row_waits_for_a_card_that_comes_later(chorus, tmp_path):
    cards, state, table = tmp_path / "cards", tmp_path / "state", tmp_path / "sites.csv"
    for index, folder in enumerate(["north", "south_wood", "east"]):
        write_song(cards / folder / DAWN, chorus, first_s=2 * index, length_s=2)
    for rows in ["north,UTC+1\nSouth Wood,UTC+2\neast,UTC+4", "north,UTC+1\nsouth-wood,UTC+3"]:
        table.write_text(f"site,timezone\n{rows}\n")
        analyse(cards / "north", state=state, threshold=0.001, sites=table)
    assert list(sites(state)) == ["north"]
    analyse(cards, state=state, threshold=0.001, timezone="UTC+6")
    hours = {(e.site, e.time.hour) for e in events(state)}
    assert hours == {("north", 5), ("south_wood", 3), ("east", 2)}


def hours_by_site(state):
    return sorted({(each.site, each.time.hour) for each in events(state)})


@pytest.mark.parametrize("owner", ["a", "z"])
def test_a_stray_copy_on_another_card_changes_nothing(chorus, tmp_path, owner):
    cards, state, table = tmp_path / "cards", tmp_path / "state", tmp_path / "cards/sites.csv"
    song = write_song(cards / owner / DAWN, chorus, length_s=2)
    (cards / "m").mkdir()
    table.write_text(f"folder,site,timezone\n{owner},Pond,UTC+1\nm,Moor,UTC+2\n")
    analyse(cards, state=state, threshold=0.001, sites=table)
    shutil.copy(song, cards / "m")
    for threshold in (0.001, 0.001, 0.002, 0.002):
        analyse(cards, state=state, threshold=threshold, sites=table)
        assert hours_by_site(state) == [("Pond", 5)]
    table.write_text(table.read_text().replace("Pond", "Mere"))
    analyse(cards, state=state, threshold=0.002, sites=table)
    assert hours_by_site(state) == [("Mere", 5)]


def test_dead_recorders_on_one_schedule_are_each_reported(tmp_path):
    for site in "ab":
        write_song(tmp_path / "cards" / site / DAWN, np.zeros(200_000))
    (table := tmp_path / "cards/sites.csv").write_text("folder,timezone\na,UTC\nb,UTC\n")
    for run in range(3):
        os.utime(tmp_path / "cards/b" / DAWN, (run, run))
        assert not analyse(tmp_path / "cards", state=tmp_path / "state", sites=table)
        with reading(tmp_path / "state") as database:
            assert [each.listening.n_dead_files for each in site_overviews(database)] == [1, 1]


@pytest.mark.parametrize("backup", [None, "0 backup", "z backup"])
def test_a_file_that_is_moved_to_another_card_takes_its_site(chorus, tmp_path, backup):
    cards, state, table = tmp_path / "cards", tmp_path / "state", tmp_path / "cards/sites.csv"
    song = write_song(cards / "a" / DAWN, chorus, length_s=2)
    (cards / "b").mkdir()
    table.write_text("folder,timezone\na,UTC+1\nb,UTC+2\n")
    analyse(cards, state=state, threshold=0.001, sites=table)
    if backup:
        shutil.copytree(cards / "a", cards / backup)
        analyse(cards, state=state, threshold=0.001)
    for site, hour in [("b", 4), ("b", 4), ("a", 5), ("a", 5)]:
        song = song.rename(cards / site / DAWN)
        analyse(cards, state=state, threshold=0.001)
        assert hours_by_site(state) == [(site, hour)]


@pytest.mark.parametrize("is_unplugged", [False, True])
def test_a_stray_copy_that_is_deleted_leaves_no_trace(chorus, tmp_path, is_unplugged):
    cards, state, table = tmp_path / "cards", tmp_path / "state", tmp_path / "cards/sites.csv"
    song = write_song(cards / "z" / DAWN, chorus, length_s=2)
    analyse(cards, state=state, threshold=0.001)
    (cards / "m").mkdir()
    stray = Path(shutil.copy2(song, cards / "m"))
    drive = song.parent.rename(tmp_path / "away") if is_unplugged else song.parent
    analyse(cards, state=state, threshold=0.002)
    drive.rename(song.parent)
    stray.unlink()
    table.write_text("folder,site,timezone\nz,Pond,UTC+1\nm,Moor,UTC+2\n")
    analyse(cards, state=state, threshold=0.002, sites=table)
    assert hours_by_site(state) == [("Pond", 5)]
    assert {each.file for each in events(state)} == {str(song)}


def test_a_copy_that_has_more_of_a_recording_takes_its_place_at_once(chorus, tmp_path):
    cards, state, table = tmp_path / "cards", tmp_path / "state", tmp_path / "cards/sites.csv"
    write_song(cards / "a" / DAWN, chorus, length_s=2)
    table.write_text("folder,timezone\na,UTC+1\nb,UTC+2\n")
    analyse(cards, state=state, threshold=0.001, sites=table)
    write_song(cards / "b" / DAWN, chorus, length_s=3)
    for _ in range(2):
        analyse(cards, state=state, threshold=0.001)
        assert hours_by_site(state) == [("b", 4)] and heard_s(state) == 3


def test_files_that_are_split_off_a_card_do_not_name_their_new_folder(chorus, tmp_path):
    cards, state = tmp_path / "cards", tmp_path / "state"
    songs = [write_song(cards / f"pond/2027050{n}_060000.wav", chorus, n, 1) for n in (1, 2, 3)]
    analyse(cards, state=state)
    write_song(cards / "moor/20270601_060000.wav", chorus, length_s=1)
    for song in songs[1:]:
        song.rename(cards / "moor" / song.name)
    analyse(cards, state=state)
    assert list(sites(state)) == ["moor", "pond"]


@pytest.mark.parametrize(
    ("first_row", "second_row", "expected"),
    [
        ("card,Pond,,,UTC-3", "card,Pond,,,UTC+3", [("Pond", 3)]),
        ("other,Moor,,,", "card,Pond,,,UTC+3", [("Pond", 3)]),
        ("card,Pnod,47,5,UTC+1", "card,Pond,47,5,UTC+3", [("Pond", 3)]),
        # These may be two cards that were mounted at one path.
        ("card,Moor,,,UTC+1", "card,Pond,,,UTC+3", [("Moor", 5), ("Pond", 3)]),
    ],
)
def test_a_corrected_table_reaches_recordings_whose_files_are_gone(
    chorus, tmp_path, caplog, first_row, second_row, expected
):
    card, state, table = tmp_path / "card", tmp_path / "state", tmp_path / "sites.csv"
    (tmp_path / "other").mkdir()
    for visit, row in enumerate([first_row, second_row], 1):
        song = write_song(card / f"2027050{visit}_060000.wav", chorus, 2 * visit, length_s=2)
        table.write_text(f"folder,site,lat,lon,timezone\n{row}\n")
        analyse(card, state=state, threshold=0.001, sites=table, timezone="UTC")
        song.unlink()
    assert hours_by_site(state) == expected and heard_s(state) == 4
    assert ("1 recording(s) stay at the site 'Moor'" in caplog.text) == (len(expected) == 2)
    assert_totals_match_rows(state)


@pytest.mark.parametrize("has_table", [False, True])
def test_a_renamed_card_stays_one_site(chorus, tmp_path, has_table):
    state, table = tmp_path / "state", tmp_path / "sites.csv"
    card = write_song(tmp_path / "nroth" / DAWN, chorus, length_s=2).parent
    table.write_text("folder,timezone\nnroth,UTC\n")
    analyse(card, state=state, timezone="UTC", sites=table if has_table else None)
    (card / DAWN).rename(card / "20270501_070000.wav")
    analyse(card, state=state)
    card = card.rename(tmp_path / "north")
    write_song(card / "20270601_060000.wav", chorus, first_s=2, length_s=2)
    analyse(card, state=state)
    assert list(sites(state)) == ["nroth"] and heard_s(state) == 4


def test_a_stray_file_of_a_card_that_is_gone_does_not_name_a_new_card(chorus, tmp_path):
    old, new, state = tmp_path / "pond", tmp_path / "moor", tmp_path / "state"
    for day in (1, 2, 3):
        song = write_song(old / f"2027050{day}_060000.wav", chorus, 2 * day, length_s=2)
    analyse(old, state=state)
    write_song(new / "20270601_060000.wav", chorus, length_s=2)
    shutil.copy2(song, new)
    shutil.rmtree(old)
    analyse(new, state=state)
    assert list(sites(state)) == ["moor", "pond"]


@pytest.mark.parametrize("header", ["site", "folder"])
def test_a_position_that_is_blanked_in_the_table_is_forgotten(chorus, tmp_path, header):
    card, state, table = tmp_path / "pond", tmp_path / "state", tmp_path / "sites.csv"
    write_song(card / DAWN, chorus, length_s=2)
    for columns, cells, place in [
        ("lat,lon", "47,5", (47, 5)),
        ("timezone", "UTC", (47, 5)),
        ("lat,lon", "47,5", (47, 5)),
        ("lat,lon", ",", None),
    ]:
        table.write_text(f"{header},{columns}\npond,{cells}\n")
        analyse(card, state=state, sites=table)
        assert sites(state)["pond"].place == place


def test_a_title_is_no_header_and_letter_case_makes_no_second_site(tmp_path):
    (table := tmp_path / "sites.csv").write_text(
        "Project,Owls,Location,Dalby,Observer,Jo\nsite,latitude,longitude,timezone\n"
        "Dalby bush,-27,151,\ndalby  Bush,,,UTC+10\n1-11,,,\n11-1,,,\n"
    )
    assert list(read_site_table(table).sites.values()) == [
        Site("Dalby bush", -27, 151, "UTC+10"),
        Site("1-11"),
        Site("11-1"),
    ]


def test_a_store_of_format_3_keeps_the_zones_of_listed_folders(chorus, tmp_path):
    cards, state, table = tmp_path / "cards", tmp_path / "state", tmp_path / "cards/sites.csv"
    write_song(cards / "pond" / DAWN, chorus, length_s=2)
    table.write_text("folder,timezone\npond,UTC+3\n")
    analyse(cards, state=state, threshold=0.001, sites=table)
    before = events(state)
    with closing(sqlite3.connect(state / DATABASE_NAME)) as database:
        database.executescript(
            "DROP TABLE site_rows; DROP TABLE folderless_rows; PRAGMA user_version = 3"
        )
    analyse(cards, state=state, threshold=0.001, timezone="UTC+2")
    assert sites(state)["pond"].timezone == "UTC+3" and events(state) == before != []


def test_recorders_tell_their_own_serials_and_positions(chorus, tmp_path):
    card, state = tmp_path / "card", tmp_path / "state"
    for index, serial in enumerate(["SM1", "SM2"]):  # two cards, mounted at one place in turn
        with_guano(
            write_song(card / DAWN, chorus, first_s=index, length_s=2),
            Serial=serial,
            Loc_Position=f"4{index}.5 -3.25",
            Timestamp="2027-05-01T06:00:00+01:00",
        )
        analyse(card, state=state)
    assert list(sites(state).values()) == [
        Site("card", 40.5, -3.25, "UTC+01:00", recorder="SM1"),
        Site("card (SM2)", 41.5, -3.25, "UTC+01:00", recorder="SM2"),
    ]


@pytest.mark.parametrize(
    ("name", "serial"),
    [("metadata.wav", "24526B065D325963"), ("67416073.210610033655.flac", "67416073")],
)
def test_real_recorders_serials(shared_data, name, serial):
    with AudioFile(shared_data / "recorders" / name) as audio:
        assert audio.recorder.serial == serial


@pytest.mark.parametrize(
    ("rows", "complaint"),
    [
        ("a,x,47,,", "go together"),
        ("a,x,151,-27,", "latitude is not within"),
        ("a,x,47:30,5,", "as a decimal"),
        ("a,x,47,5,Paris/France", "line 2: unknown time zone"),
        ("a,x,47,5,\na/b,x,48,5,", "another latitude"),
        ("a,x,,,\na,y,,,", "also the folder of"),
        ("gone,x,,,", "none of its folders"),
    ],
)
def test_a_table_that_cannot_be_right_is_refused(tmp_path, rows, complaint):
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "sites.csv").write_text(f"folder,site,latitude,longitude,timezone\n{rows}")
    with pytest.raises(HarkenError, match=complaint):
        read_site_table(tmp_path / "sites.csv")
