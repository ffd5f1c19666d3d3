"""Levels against exact values."""

import numpy as np
import pytest
import soundfile
from scipy.signal import welch

from harken.levels.bands import EDGES_HZ, MAX_BANDS, NOMINAL_HZ, n_bands_at
from harken.levels.meter import LevelMeter


def measure(samples, rate_hz, block=1 << 30, **options):
    meter, samples = LevelMeter(rate_hz, **options), samples.astype(np.float32)
    pushed = [meter.push(samples[at : at + block]) for at in range(0, len(samples), block)]
    return [each for done in pushed for each in done] + meter.finish()


def bands_of(powers, step_hz, rate_hz):
    """The dB in each band, from the mean square in each bin of a fine spectrum."""
    edges = EDGES_HZ[: n_bands_at(rate_hz) + 1] / step_hz + 0.5
    below = np.interp(edges, np.arange(len(powers) + 1), np.cumsum([0, *powers]))
    return 10 * np.log10(np.diff(below))


def test_bands_end_under_half_the_rate():
    tops = {rate_hz: NOMINAL_HZ[n_bands_at(rate_hz) - 1] for rate_hz in (2000, 44_100, 48_000)}
    assert tops == {2000: 800, 44_100: 16_000, 48_000: 20_000}
    assert n_bands_at(1_000_000) == MAX_BANDS


@pytest.mark.parametrize("rate_hz", [250, 2000, 7999, 11_025, 44_100, 384_000])
def test_a_tone_in_every_band_has_its_exact_level(rate_hz):
    random, n_bands = np.random.default_rng(rate_hz), n_bands_at(rate_hz)
    duration_s = 2 if rate_hz > 1e5 else 12
    bands = np.arange(12 * (rate_hz > 1e5), n_bands, 2)
    amplitudes = random.uniform(0.01, 0.05, len(bands))
    tones_hz = 10 ** (1 + (bands + random.uniform(-0.25, 0.25, len(bands))) / 10)
    times_s = np.arange(duration_s * rate_hz) / rate_hz
    tones = (
        a * np.sin(2 * np.pi * hz * times_s + hz)
        for a, hz in zip(amplitudes, tones_hz, strict=True)
    )
    (found,) = measure(0.3 + sum(tones), rate_hz)
    assert found.bands_db[bands] == pytest.approx(10 * np.log10(amplitudes**2 / 2), abs=0.1)
    assert found.broadband_db == pytest.approx(10 * np.log10(sum(amplitudes**2) / 2), abs=0.02)


@pytest.mark.parametrize(("tone_hz", "band_hz"), [(440, 400), (1000, 1000), (3500, 3150)])
def test_a_full_scale_sine_stays_in_its_band(tone_hz, band_hz):
    (found,) = measure(np.sin(2 * np.pi * tone_hz * np.arange(5 * 48_000) / 48_000), 48_000)
    own = NOMINAL_HZ.index(band_hz)
    assert (found.broadband_db, found.bands_db[own]) == pytest.approx((-3.01, -3.01), abs=0.03)
    assert np.delete(found.bands_db, [own - 1, own, own + 1]).max() < -80


def test_noise_has_the_levels_of_its_own_spectrum_whatever_the_blocks():
    noise = np.random.default_rng(0).normal(0.2, 1e-4, 135 * 8000)
    whole = measure(noise, 8000)
    assert [each[:2] for each in whole] == [(0, 60), (60, 120), (120, 135)]
    minute = noise[: 60 * 8000] - 0.2
    exact = bands_of(2 * abs(np.fft.rfft(minute, norm="forward")) ** 2, 1 / 60, 8000)
    assert whole[0].bands_db == pytest.approx(exact, abs=0.1)
    for block in (97, 4096, 480_001):
        np.testing.assert_equal(measure(noise, 8000, block), whole)
    late = measure(noise[50 * 8000 :], 8000, first_sample=50 * 8000)
    np.testing.assert_equal(late[1:], whole[1:])
    np.testing.assert_equal(measure(noise, 8000, 70_001, wanted_s=(60, 120)), whole[1:2])


def test_a_click_has_one_level_wherever_it_falls():
    levels = []
    for place in range(8000, 16_000, 211):
        samples = np.zeros(3 * 8000)
        samples[place] = 1
        levels.append(measure(samples, 8000)[0].bands_db[15:])
    assert np.ptp(levels, axis=0).max() < 0.02


@pytest.mark.parametrize("n_samples", [2, 100, 4799, 4800, 8873, 8874, 16_384, 121_524, 121_525])
def test_any_span_has_levels_unless_it_is_silent(n_samples):
    (silence,) = measure(np.full(n_samples, 0.1), 48_000)
    assert np.isnan([silence.broadband_db, *silence.bands_db]).all()
    noise = np.random.default_rng(0).normal(0, 0.1, n_samples)
    noise[0] = np.nan
    (found,) = measure(noise, 48_000)
    assert np.isfinite(found.bands_db).all()
    if n_samples >= 100:
        total_db = 10 * np.log10((10 ** (found.bands_db / 10)).sum())
        assert total_db == pytest.approx(found.broadband_db, abs=1 if n_samples > 100 else 2)


def test_a_soundtrap_agrees_with_scipy(shared_data):
    samples, rate_hz = soundfile.read(shared_data / "recorders/67416073.210610033655.flac")
    samples = samples[: 60 * rate_hz]
    found = measure(samples, rate_hz)[0]
    window = ("tukey", 0.5 * rate_hz / len(samples))
    hz, density = welch(samples, rate_hz, window, nperseg=len(samples))
    assert found.bands_db == pytest.approx(bands_of(density * hz[1], hz[1], rate_hz), abs=0.15)
    assert found.broadband_db == pytest.approx(10 * np.log10(samples.var()), abs=0.01)
