import msgspec
import numpy as np

from harken.features import NIPS4B, band_centres_hz, signal_frames

RATE_HZ = NIPS4B.rate_hz


def hiss(seconds):
    return 0.01 * np.random.default_rng(0).standard_normal(round(seconds * RATE_HZ))


def frames_of(*pieces, **changes):
    settings = msgspec.structs.replace(NIPS4B, **changes)
    return signal_frames(np.concatenate(pieces), settings, rate_hz=RATE_HZ)


def test_hiss_after_digital_silence_is_background_at_once():
    frames = frames_of(np.zeros(round(3.4 * RATE_HZ)), hiss(2))
    usual = frames_of(hiss(8)).floor[-1]
    assert np.abs(frames.floor[3 * NIPS4B.hop_frames :] - usual).max() < 1


def test_a_tone_in_digital_silence_stands_above_the_floor():
    tone = 0.1 * np.sin(2 * np.pi * 3000 * np.arange(2 * RATE_HZ) / RATE_HZ)
    frames = frames_of(np.zeros(RATE_HZ), tone)
    band = np.abs(band_centres_hz(NIPS4B) - 3000).argmin()
    assert (frames.log_bands - frames.floor)[-400:, band].min() > 5


def test_floor_depth_fills_only_the_bands_that_a_filter_emptied():
    spectrum = np.fft.rfft(hiss(2))
    spectrum[len(spectrum) // 2 :] *= 1e-3
    muffled = np.fft.irfft(spectrum)
    plain, filled = (frames_of(muffled, floor_depth=depth).floor[-1] for depth in (None, 2.0))
    assert np.ptp(plain) > 10 and np.ptp(filled) < 3
    np.testing.assert_array_equal(plain[:20], filled[:20])
