import re
import struct
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import pytest
import soundfile
from hypothesis import assume, given
from hypothesis import strategies as st

from harken.audio.files import AudioFile
from harken.audio.start_time import find_start_time, time_in_name, time_note
from harken.config import time_zone


def iso(time):
    return time and (time.astimezone(UTC) if time.tzinfo else time).isoformat()


@pytest.mark.parametrize(
    ("name", "expected", "source"),
    [
        ("AudiomothNoBatCalls.WAV", "2024-09-03T18:31:30+00:00", "guano"),
        ("metadata.wav", "2020-04-04T10:25:00+00:00", "audiomoth"),
        ("67416073.210610033655.flac", "2021-06-10T03:36:54+00:00", "soundtrap_log"),
        ("0166_20240531_223911.wav", "2024-05-31T22:39:11", "guano"),
        ("S4A03895_20190522_060000.wav", "2019-05-22T06:00:00", "name"),
        ("A101_3.WAV", "2018-12-31T12:40:06", "bext"),
    ],
)
def test_real_recorders(shared_data, name, expected, source):
    zone, time = time_zone("UTC-5"), datetime.fromisoformat(expected)
    with AudioFile(shared_data / "recorders" / name) as audio:
        assert (iso(audio.start_time.time), audio.start_time.source) == (expected, source)
        plain, zoned = audio.recording("s"), audio.recording("s", timezone=zone)
    if time.tzinfo:  # a zone that is given never shifts a time that has one
        assert (zoned.start_time, zoned.time_source) == (time, source) and zoned == plain
    else:
        assert (plain.start_time, plain.time_source) == (None, f"{source}+no_zone")
        assert zoned.start_time == time.replace(tzinfo=zone)
        assert zoned.time_source == f"{source}+timezone"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("5B07FAC0.WAV", "2018-05-25T12:00:00+00:00"),
        ("24E144055E080032_20240903_193130T.WAV", "2024-09-03T19:31:30"),
        ("SM3_0+1_20190522$060000.wav", "2019-05-22T06:00:00"),
        ("S4A_20190522_060000_000.wav", "2019-05-22T06:00:00"),
        ("671629352.181204100002.wav", "2018-12-04T10:00:02"),
        ("MARS_20180101_092406.wav", "2018-01-01T09:24:06+00:00"),
        ("MARS-20180101T000000Z-16kHz.wav", "2018-01-01T00:00:00+00:00"),
        ("AMAR173.4.20190916T011248Z.wav", "2019-09-16T01:12:48+00:00"),
        ("SwiftOne_20220719_000000_-0400.wav", "2022-07-19T04:00:00+00:00"),
        ("site 2022-07-19T06:30:00+05:30.wav", "2022-07-19T01:00:00+00:00"),
        ("2022-07-19 06.30.15 pond.flac", "2022-07-19T06:30:15"),
        ("2022-07-19_06h30.wav", "2022-07-19T06:30:00"),
        ("2022-07-19 06.30.15 PM.wav", "2022-07-19T18:30:15"),
        ("2022-07-19 12.30.15am.wav", "2022-07-19T00:30:15"),
        ("20220719_183015_AM12.wav", "2022-07-19T18:30:15"),
        ("2022-07-19_0001.wav", None),
        ("20220719063015_UTC.wav", "2022-07-19T06:30:15+00:00"),
        ("20220719_063015_UTC+2.wav", "2022-07-19T04:30:15+00:00"),
        ("20220719_063015-02.wav", "2022-07-19T06:30:15"),
        ("20220719_063015-0001.wav", "2022-07-19T06:30:15"),
        ("WOO_20170611_100000-0400.flac", "2017-06-11T14:00:00+00:00"),
        ("20170611_100000-03_30.flac", "2017-06-11T13:30:00+00:00"),
        ("20170611_100000+10.flac", "2017-06-11T00:00:00+00:00"),
        ("20170611T100000-04.flac", "2017-06-11T14:00:00+00:00"),
        ("2017-06-11 10.00.00 (UTC-3).flac", "2017-06-11T13:00:00+00:00"),
        ("2017-06-11T10:00-04:00.flac", "2017-06-11T14:00:00+00:00"),
        ("2017-06-11T10-00-00.250-04-00.flac", "2017-06-11T14:00:00.250000+00:00"),
        ("2017-06-11 06.00-07.00.flac", "2017-06-11T06:00:00"),
        ("20170611_100000_+13-090.wav", "2017-06-11T10:00:00"),
        ("20170611_100000-12.3456+144.5.wav", "2017-06-11T10:00:00"),
        ("201906 7T100000+1000_REC.flac", "2019-06-07T00:00:00+00:00"),
        ("2022-05-27-birdnet-19:07:34.wav", "2022-05-27T19:07:34"),
        ("2022-05-27-birdnet-19_07_34.wav", "2022-05-27T19:07:34"),
        ("2022-05-27-birdnet-RTSP_1-19:07:34.wav", "2022-05-27T19:07:34"),
        ("Great_Tit-87-2022-05-27-birdnet-19\uf03a07\uf03a34.mp3", "2022-05-27T19:07:34"),
        ("Memo 2022-5-7 at 7.07.34\u202fPM.m4a", "2022-05-07T19:07:34"),
        ("2022-May-27, 19h07m34s.wav", "2022-05-27T19:07:34"),
        ("2022年5月27日 19時07分34秒.m4a", "2022-05-27T19:07:34"),
        ("2022 05 27 19 07 34.wav", "2022-05-27T19:07:34"),
        ("STN101.202305010630.wav", "2023-05-01T06:30:00"),
        ("202205271907.wav", "2022-05-27T19:07:00"),
        ("PXL_20220527_190734123.mp4", "2022-05-27T19:07:34.123000+00:00"),
        ("2019_01_20190522_060000.wav", "2019-05-22T06:00:00"),
        ("20230501_063000_UTC -5.wav", "2023-05-01T11:30:00+00:00"),
        ("20230501_063000_UTC_+02.wav", "2023-05-01T04:30:00+00:00"),
        ("20230501_063000_UTC+5.5.wav", "2023-05-01T01:00:00+00:00"),
        ("20230501_063000_UTC+5h30.wav", "2023-05-01T01:00:00+00:00"),
        ("20230501 063000\N{EN DASH}0400.wav", "2023-05-01T10:30:00+00:00"),
        ("20230501_063000+12dB.wav", "2023-05-01T06:30:00"),
        ("20230501_063000+10min.wav", "2023-05-01T06:30:00"),
        ("2023-05-01T06-30-00-123Z.webm", "2023-05-01T06:30:00.123000+00:00"),
        ("2023-05-01_06-30-00_250+0200.wav", "2023-05-01T04:30:00.250000+00:00"),
        ("2023-05-01 06:30:00.5 +02:00.wav", "2023-05-01T04:30:00.500000+00:00"),
        ("S20230501T063000123456+1000_E.wav", "2023-04-30T20:30:00.123456+00:00"),
        ("20230501_063000_001-002.wav", "2023-05-01T06:30:00"),
        ("Audio 2023-05-01 at 6.30.00 p. m..opus", "2023-05-01T18:30:00"),
        ("2023-05-01 下午6.30.00.m4a", "2023-05-01T18:30:00"),
        ("2023-05-01 오전 12.30.00.m4a", "2023-05-01T00:30:00"),
        ("2023-05-01 PM 06.30.00.m4a", "2023-05-01T18:30:00"),
        ("2023_0501_063000_001.MP4", "2023-05-01T06:30:00"),
        ("20220719_XC123456.wav", None),
        ("20220719_1_2_3.wav", None),
        ("2022-07-19_to_2022-07-20.wav", None),
        ("2022-07-19_2022-07-20.wav", None),
        ("20220719_site_12_03.wav", None),
        ("220719_063015.wav", None),
        ("20220719_063015Zoo.wav", "2022-07-19T06:30:15"),
        ("20220719_235960.wav", "2022-07-20T00:00:00"),
        ("20220719_240000.wav", "2022-07-20T00:00:00"),
        ("20220719_060000-20220719_070000.wav", "2022-07-19T06:00:00"),
        ("20221319_060000.wav", None),
        ("20220719.wav", None),
        ("20220719_0001.wav", None),
        ("67416073.wav", None),
        ("01-02-2022 06.30.15.wav", None),
    ],
)
def test_names(name, expected):
    assert iso(time_in_name(name)) == expected


@given(
    time=st.datetimes(datetime.fromisoformat("2001-01-01"), datetime.fromisoformat("2098-01-01"))
)
def test_names_round_trip_every_hour(time):
    for hour in range(24):
        time = time.replace(hour=hour, microsecond=0)
        for form in ("A_%Y%m%d_%H%M%S.WAV", "5783.%y%m%d%H%M%S.wav", "%Y-%m-%dT%H-%M-%S.flac"):
            assert time_in_name(time.strftime(form)) == time


@given(
    marks=st.lists(st.sampled_from("-_.: ,;~#"), min_size=3, max_size=3),
    half_hours=st.integers(-24, 28),
)
def test_any_separators_and_offset(marks, half_hours):
    dash, gap, colon = marks
    time = datetime(2022, 5, 27, 19, 7, 34, tzinfo=timezone(timedelta(minutes=30 * half_hours)))
    assume(half_hours != -1)
    for form in (f"%Y{dash}%m{dash}%d{gap}%H{colon}%M{colon}%S%z", f"%Y%m%d{gap}%H%M%S%z"):
        assert time_in_name(time.strftime(f"a_{form}.wav")) == time


def test_a_typeset_minus_is_an_offset_too():
    assert time_in_name("20230501_043000\N{MINUS SIGN}0400.wav").isoformat().endswith("00-04:00")


@pytest.mark.parametrize(
    ("name", "metadata", "complaint"),
    [
        ("27-05-2022 19.07.34.wav", {}, "cannot be read"),
        ("220527_190734.wav", {}, "cannot be read"),
        ("MB01_671399971_181115000002.flac", {}, "cannot be read"),
        ("rec_1682922600.flac", {}, "cannot be read"),
        ("20221327_190734.wav", {}, "cannot be read"),
        ("2022-27-05_190734.wav", {}, "cannot be read"),
        ("2022-147T19:07:34.wav", {}, "cannot be read"),
        ("20220527_0001.wav", {"date": "2024-01-02T01:24:06Z"}, "cannot be read"),
        ("a.wav", {"chunks": {b"guan": b"Timestamp: yesterday"}}, "cannot be read"),
        ("19700101_000500.WAV", {}, "not set"),
    ],
)
def test_a_time_that_cannot_be_read_is_reported_and_not_guessed(name, metadata, complaint):
    metadata = {"chunks": {}, **metadata}
    assert find_start_time(Path(name), **metadata) is None
    assert complaint in time_note(Path(name), **metadata)
    assert time_note(Path("xc27152.wav"), chunks={}) is None


@pytest.mark.parametrize("year", [1980, 2000])
def test_a_clock_that_started_again_gets_a_note(year):
    assert f"January {year}" in time_note(Path(f"{year}0106_000010.wav"), chunks={})
    assert time_note(Path(f"{year}0506_000010.wav"), chunks={}) is None


def test_a_frontier_labs_file_without_a_name_has_its_time_in_a_tag(tmp_path):
    tag = b"RecordingStart=2019-06-07T10:00:00+1000"
    with soundfile.SoundFile(tmp_path / "data", "w", 8000, 1, format="FLAC") as file:
        file.title = "x" * (len(tag) - len("title="))
        file.write([0.5] * 100)
    content = re.sub(b"(?i)title=x+", tag, (tmp_path / "data").read_bytes())
    (tmp_path / "data").write_bytes(content)
    with AudioFile(tmp_path / "data") as audio:
        assert iso(audio.start_time.time) == "2019-06-07T00:00:00+00:00"


def wamd(text):
    return struct.pack("<HI3sHI", 1, 3, b"SM4", 5, len(text)) + text


@pytest.mark.parametrize(
    ("metadata", "expected"),
    [
        ({"comment": "Recorded at 9:05:00 02/01/2024 by AudioMoth 0F"}, "09:05:00+00:00"),
        (
            {"comment": "Recorded at 09:05:00 02/01/2024 (UTC-0:30) during deployment"},
            "09:35:00+00:00",
        ),
        ({"comment": "Recorded at 09:05:00 02/01/2024 (UTC+5:30) by"}, "03:35:00+00:00"),
        ({"date": "2024-01-02T01:24:06-08"}, "09:24:06+00:00"),
        ({"date": "2020-06-06"}, "23:00:00"),
        ({"chunks": {b"wamd": wamd(b"2024-01-02 07:00:00.5-05:00")}}, "12:00:00.500000+00:00"),
        ({"chunks": {b"guan": b"no colon\nTimestamp: 2024-01-02T07:00:00Z\n"}}, "07:00:00+00:00"),
        ({"chunks": {b"guan": b"Timestamp: yesterday"}}, "23:00:00"),
    ],
)
def test_metadata_wins_over_the_name_when_it_is_usable(metadata, expected):
    found = find_start_time(Path("20240102_230000.wav"), **{"chunks": {}, **metadata})
    assert iso(found.time) == f"2024-01-02T{expected}"


def test_an_hour_that_came_twice_is_not_guessed():
    found = find_start_time(Path("20241027_023000.wav"), chunks={})
    assert found.in_utc(time_zone("europe/paris")) == (None, "name+ambiguous")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (b"2023-05-01 06:30:00-4:00", "2023-05-01T10:30:00+00:00"),
        (b"2023-05-01 06:30:00 +0200", "2023-05-01T04:30:00+00:00"),
        (b"2023-05-01T06:30:00.2500000+02:00", "2023-05-01T04:30:00.250000+00:00"),
        (b"2023-05-01T24:00:00Z", "2023-05-02T00:00:00+00:00"),
        (b"20230501T063000Z", "2023-05-01T06:30:00+00:00"),
        (b"2023-05-01T06:30:00-4", "2023-05-01T10:30:00+00:00"),
        (b"2023/05/01 06:30:00", "2023-05-01T06:30:00"),
        (b"2023-05-01", None),
    ],
)
def test_a_time_in_metadata_may_be_spelt_in_any_way(text, expected):
    for chunks in ({b"guan": b"Timestamp: " + text + b"\r\n"}, {b"wamd": wamd(text)}):
        start = find_start_time(Path("a.wav"), chunks=chunks)
        assert iso(start and start.time) == expected
