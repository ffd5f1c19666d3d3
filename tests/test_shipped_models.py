"""What the cards in models/ promise."""

import numpy as np
import pytest
import soundfile
import soxr

import harken
from harken.species.stage import score_signal
from harken_offline.datasets import clip_samples, load_dataset
from tests.support import REPOSITORY

NAMES = ["birds", "humpback"]


def noise(kind, rate_hz):
    random = np.random.default_rng(7)
    time_s = np.arange(12 * rate_hz) / rate_hz
    white = random.standard_normal(len(time_s))
    if kind == "pink":
        spectrum = np.fft.rfft(white)
        samples = np.fft.irfft(spectrum / np.sqrt(1 + np.arange(len(spectrum))))
    elif kind in (50, 60):
        samples = sum(np.sin(2 * np.pi * kind * n * time_s) / n for n in range(1, 8))
    else:
        samples = white
    return samples / np.abs(samples).max() * (kind != "silence")


def scores_of(part, samples, rate_hz=44_100):
    return score_signal(part, samples.astype(np.float32), rate_hz=rate_hz).scores


def detected(part, samples, rate_hz=44_100):
    peaks = scores_of(part, samples, rate_hz).max(axis=0)
    return {
        each.label for each, peak in zip(part.classes, peaks, strict=True) if peak >= each.threshold
    }


@pytest.mark.parametrize("name", NAMES)
def test_a_model_is_small_and_has_a_card_and_both_parts_on_one_front_end(name):
    model = harken.load_model(name)
    assert model.species.front_end == model.clusters.front_end
    assert (REPOSITORY / f"models/{name}.harken").stat().st_size < 15e6
    assert f"-o models/{name}.harken" in (REPOSITORY / f"models/{name}.md").read_text("utf-8")


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kind", ["silence", "white", "pink", 50, 60])
def test_silence_hum_and_noise_give_no_detection(name, kind):
    part = harken.load_model(name).species
    for rate_hz, level in [(16_000, 0.01), (44_100, 0.9), (48_000, 0.001)]:
        assert not detected(part, level * noise(kind, rate_hz), rate_hz)


def test_thirty_decibels_of_gain_change_no_top_label(birds, shared_data):
    for path in sorted((shared_data / "nips4b/unlabelled").iterdir())[:20]:
        samples = soundfile.read(path)[0]
        quiet, loud = (scores_of(birds.species, gain * samples) for gain in (1, 10**1.5))
        np.testing.assert_array_equal(quiet.argmax(axis=1), loud.argmax(axis=1))
        np.testing.assert_allclose(quiet, loud, atol=1e-3)


@pytest.mark.parametrize("silence_s", [0, 0.35, 2.93, 11.5])
@pytest.mark.parametrize("rate_hz", [44_100, 48_000])
def test_a_warbler_is_detected_amid_digital_silence(birds, clip, silence_s, rate_hz):
    song = soxr.resample(soundfile.read(clip)[0], 44_100, rate_hz)
    samples = np.pad(song, round(silence_s * rate_hz))
    # A window that holds only the song's first notes may be taken for the same bird's call.
    assert detected(birds.species, samples, rate_hz) - {"Sylmel_call"} == {"Sylmel_song"}


def test_humpback_detects_the_units_of_a_song_that_it_learned(shared_data):
    part = harken.load_model("humpback").species
    clips = load_dataset(shared_data / "humpback-units/events.csv", min_examples=20).clips[:30]
    found = [(detected(part, clip_samples(clip), clip.rate_hz), set(clip.labels)) for clip in clips]
    n_right = sum(len(heard & labels) for heard, labels in found)
    assert n_right > 0.7 * sum(len(heard) for heard, _ in found)
    assert n_right > 0.5 * sum(len(labels) for _, labels in found)
