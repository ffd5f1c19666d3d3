import struct
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harken.audio.files import AudioFile
from harken.audio.start_time import find_start_time, time_in_name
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
        ("20220719_063015-0100.wav", "2022-07-19T06:30:15"),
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
