import itertools

import numpy as np
import pytest
import soxr

from harken.speech.detector import holds_speech, speech_score
from harken_offline.speech import corpus
from harken_offline.speech.synthetic import espeak_voices
from tests.speech.voices import RATE_HZ, first_5_s, load, over, readers
from tests.support import require_program


@pytest.fixture(scope="module")
def voices(shared_data):
    return readers(shared_data)


@pytest.fixture(scope="module")
def birdsong(shared_data):
    return first_5_s(shared_data / "xeno-canto") + first_5_s(shared_data / "forest-day")


def share_with_speech(clips):
    return np.mean([holds_speech(clip, RATE_HZ) for clip in clips])


@pytest.mark.parametrize(("snr_db", "least"), [(0, 0.98), (-10, 0.85)])
def test_unheard_readers_are_found_over_unheard_birds(voices, birdsong, snr_db, least):
    pairs = zip(itertools.cycle(voices), birdsong)
    assert share_with_speech(over(*pair, snr_db=snr_db) for pair in pairs) >= least


@pytest.mark.parametrize(("snr_db", "least"), [(0, 0.98), (-10, 0.85)])
def test_unheard_languages_are_found_over_unheard_birds(birdsong, snr_db, least):
    require_program("espeak-ng")
    spoken = espeak_voices("test", per_language=2, rng=np.random.default_rng(1))
    spoken = [soxr.resample(voice, corpus.RATE_HZ, RATE_HZ) for voice in spoken]
    pairs = zip(itertools.cycle(spoken), birdsong)
    assert share_with_speech(over(*pair, snr_db=snr_db) for pair in pairs) >= least


def test_birds_and_whales_are_rarely_taken_for_speech(shared_data, birdsong):
    assert share_with_speech(birdsong) <= 0.03
    songs = [load(path) for path in sorted((shared_data / "humpback-song").iterdir())]
    whales = [clip for song in songs for clip in np.array_split(song, len(song) // (5 * RATE_HZ))]
    assert share_with_speech(whales) <= 0.05


@pytest.mark.parametrize("rate_hz", [4000, 8000, 11_025, 44_100, 384_000])
@pytest.mark.parametrize("gain", [1e-4, 1])
def test_rate_and_level_do_not_matter(voices, birdsong, rate_hz, gain):
    spoken, sung = over(voices[0], birdsong[0]), birdsong[0]
    found = [
        holds_speech(gain * soxr.resample(clip, RATE_HZ, rate_hz), rate_hz)
        for clip in (spoken, sung)
    ]
    assert found == [True, False]


@pytest.mark.parametrize("at_s", [0, 25.2, 29.3, 58.4])
def test_a_few_words_anywhere_in_a_minute_are_found(voices, birdsong, at_s):
    minute = np.tile(birdsong[-1], 12)
    words = voices[1][RATE_HZ : round(2.5 * RATE_HZ)]
    assert not holds_speech(minute, RATE_HZ)
    assert holds_speech(over(words, minute, at_s=at_s), RATE_HZ)


@pytest.mark.parametrize("n_samples", [0, 1, 300, 100_000])
@pytest.mark.parametrize("value", [0, 1, np.nan, np.inf])
@pytest.mark.parametrize("rate_hz", [250, 48_000])
def test_samples_that_hold_no_sound_hold_no_speech(n_samples, value, rate_hz):
    assert speech_score(np.full(min(n_samples, 5 * rate_hz), value, np.float32), rate_hz) < 0
