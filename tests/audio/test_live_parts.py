"""The small parts of live capture: the queue, the clock, the choice of device, the schedule."""

import threading
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from harken import HarkenError
from harken.audio.microphone import Microphone, choose_microphone
from harken.audio.recording import Recording
from harken.audio.sources import clock
from harken.audio.sources.feed import Block, End, Feed
from harken.audio.sources.pcm import PcmCapture
from harken.audio.sources.schedule import Schedule


def make_feed():
    return Feed("mic", live=True, stop=threading.Event(), on_due=lambda: None)


def test_a_full_live_feed_drops_its_oldest_audio_and_counts_it():
    feed, recording = make_feed(), Recording(source="mic", rate_hz=100)
    feed.put(End(recording))
    for second in range(100):
        feed.put(Block(recording, 100 * second, np.full((100, 1), second, np.float32), arrived=0))
    assert feed.lag_s() > 0
    end, block = feed.take()
    assert isinstance(end, End) and feed.dropped_s == 70 and feed.lag_s() == 0
    assert block.first_sample == 7000
    assert block.samples[::100, 0].tolist() == list(range(70, 100))


class SettableTime:
    def __init__(self):
        self.elapsed_s, self.epoch_s = 0.0, 1e9

    def time(self):
        return self.epoch_s + self.elapsed_s

    def monotonic(self):
        return self.elapsed_s


@pytest.fixture
def system_time(monkeypatch):
    monkeypatch.setattr(clock, "time", settable := SettableTime())
    return settable


@pytest.mark.parametrize("step_s", [8e8, -3600])
def test_a_stepped_clock_loses_nothing_and_is_published(system_time, step_s):
    feed = make_feed()
    capture = PcmCapture(
        feed, rate_hz=100, channels=1, sample_format="s16le", merge_equal_sides=False
    )
    for second in range(6):
        system_time.elapsed_s += 1
        system_time.epoch_s += step_s * (second == 3)
        capture.push(np.full(100, second, "<i2").tobytes())
    before, after = feed.take()
    assert (before.first_sample, before.end_sample, after.first_sample) == (0, 300, 300)
    assert after.recording.start_time - before.recording.start_time == timedelta(seconds=step_s)
    assert list(feed.notices) == [f"mic: the system clock stepped by {step_s:+.1f} s"]


@pytest.mark.parametrize("card_error", [-300e-6, 300e-6])
def test_a_drifting_sound_card_stays_on_time_for_days(system_time, card_error):
    capture_clock, jitter = clock.CaptureClock(captured_s=0), np.random.default_rng(0)
    for second in range(0, 3 * 86_400, 5):
        system_time.elapsed_s = second + jitter.exponential(0.3)
        assert capture_clock.observe(second * (1 + card_error)) == 0
    assert abs(capture_clock.start_time + second * (1 + card_error) - 1e9 - second) < 1.2


def test_a_microphone_is_chosen_by_name_in_any_order():
    names = ["USB Audio (hw:1,0)", "AudioMoth USB (hw:2,0)", "pulse", "pulse 2"]
    for order in (names, names[::-1]):
        devices = [
            Microphone(n, name, 1, 48_000, name == "pulse 2") for n, name in enumerate(order)
        ]
        assert choose_microphone(devices, "usb moth").name == "AudioMoth USB (hw:2,0)"
        assert choose_microphone(devices, "Pulse").name == "pulse"
        assert choose_microphone(devices, "").name == "pulse 2"
        for name, complaint in [("usb", "several.*AudioMoth"), ("zoom", "present: .*AudioMoth")]:
            with pytest.raises(HarkenError, match=complaint):
                choose_microphone(devices, name)


def awake_hours(start, end, day, **where):
    schedule = Schedule([(start, end)], **{"timezone": None, "place": None, **where})
    midnight = datetime.fromisoformat(day).replace(tzinfo=UTC)
    return [hour for hour in range(24) if schedule.is_awake_at(midnight + timedelta(hours=hour))]


def test_a_schedule_by_the_clock_follows_summer_time():
    paris = ZoneInfo("Europe/Paris")
    assert awake_hours("23:00", "2:00", "2027-01-15", timezone=paris) == [0, 22, 23]
    assert awake_hours("23:00", "2:00", "2027-07-15", timezone=paris) == [21, 22, 23]


def test_a_schedule_by_the_sun():
    # At midsummer the sun rises over Greenwich at 03:43 UTC, and over Sydney at 21:00.
    dawn = ("Sunrise - 1h", "sunrise+2h30m", "2027-06-21")
    assert awake_hours(*dawn, place=(51.48, 0.0)) == [3, 4, 5, 6]
    assert awake_hours("sunrise-30m", "sunrise+90m", dawn[2], place=(-33.9, 151.2)) == [21, 22]
    for day in range(5, 20):  # over New York, one of these UTC days has two sunsets
        assert 1 in awake_hours("sunset", "sunrise", f"2027-08-{day:02}", place=(40.7, -74.0))
    assert awake_hours(*dawn, place=(78.2, 15.6)) == list(range(24))  # the midnight sun


EDINBURGH, TROMSO = (55.95, -3.19), (69.65, 18.96)


@pytest.mark.parametrize(
    ("start", "end", "day", "place", "hours"),
    [
        # In Edinburgh the sun is up from 08:42 to 15:39 UTC, and from 03:26 to 21:03 in June.
        ("sunrise-1h", "07:00", "2027-06-21", EDINBURGH, [3, 4, 5, 6]),
        ("sunrise-1h", "07:00", "2027-12-21", EDINBURGH, []),
        ("sunrise", "05:30", "2027-06-21", EDINBURGH, [4, 5]),
        ("sunrise", "05:30", "2027-12-21", EDINBURGH, []),
        ("sunrise", "03:45", "2027-12-21", EDINBURGH, []),  # it is in order for a few weeks only
        ("sunset+1h", "22:00", "2027-06-21", EDINBURGH, []),
        ("18:00", "sunset+1h", "2027-12-21", EDINBURGH, []),
        ("sunset+4h", "sunrise-3h", "2027-06-21", EDINBURGH, []),
        ("sunrise", "02:00", "2027-12-21", EDINBURGH, [0, 1, *range(9, 24)]),
        ("23:00", "sunrise", "2027-06-21", EDINBURGH, [0, 1, 2, 3, 23]),
        ("06:00", "06:00", "2027-06-21", EDINBURGH, range(24)),
        ("00:00", "24:00", "2027-06-21", EDINBURGH, range(24)),
        # A day of three hours, so each night's period runs into the next.
        ("sunset-2h", "sunrise+2h", "2027-11-20", TROMSO, range(24)),
        ("sunrise-1h", "24:00", "2027-03-20", TROMSO, range(4, 24)),
    ],
)
def test_a_period_keeps_its_meaning_when_the_seasons_move_its_start_past_its_end(
    start, end, day, place, hours
):
    assert awake_hours(start, end, day, place=place, timezone=UTC) == list(hours)


@pytest.mark.parametrize(
    ("start", "complaint"), [("dawnish", "not like"), ("sunset", "latitude"), ("4:30", "timezone")]
)
def test_an_unusable_schedule_is_refused(start, complaint):
    with pytest.raises(HarkenError, match=complaint):
        Schedule([(start, start)], timezone=None, place=None)
