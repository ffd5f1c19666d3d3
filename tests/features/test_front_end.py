import numpy as np
import pytest
import python_speech_features
import soxr
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from harken.audio.files import read_audio
from harken.features import NIPS4B, FrontEnd, file_frames, signal_frames, speech_features
from harken.features.frames import join_frames


def noise(n_samples, seed=0):
    return np.random.default_rng(seed).normal(0, 0.01, n_samples).astype(np.float32)


@pytest.mark.parametrize("number", ["001", "007", "300"])
def test_matches_the_challenge_matrices(shared_data, number):
    name = f"nips4b_birds_trainfile{number}"
    expected = np.loadtxt(shared_data / "nips4b/mfcc" / f"{name}.txt").T
    frames = file_frames(shared_data / "nips4b/audio" / f"{name}.flac", NIPS4B)
    np.testing.assert_allclose(frames.mfcc, expected, atol=1e-3)


@pytest.mark.parametrize("rate_hz", [4000, 16_000, 22_050, 48_000])
@pytest.mark.parametrize("n_samples", [50, 16_240, 40_001])
def test_matches_python_speech_features(shared_data, rate_hz, n_samples):
    samples = read_audio(shared_data / "finch-katahira2/001.flac")[0][:n_samples, 0]
    settings = speech_features(rate_hz)
    expected = python_speech_features.mfcc(samples * 32768.0, rate_hz, nfft=settings.n_fft)
    mfcc = signal_frames(samples, settings, rate_hz=rate_hz).mfcc
    np.testing.assert_allclose(mfcc, expected, atol=5e-3)


@given(
    cuts=st.lists(st.integers(0, 110_000), max_size=8),
    settings=st.sampled_from([NIPS4B, speech_features(16_000)]),
    rate_hz=st.sampled_from([16_000, 44_100, 48_000]),
)
def test_any_blocks_give_the_same_frames(cuts, settings, rate_hz):
    samples = noise(110_000)
    whole = signal_frames(samples, settings, rate_hz=rate_hz)
    front_end = FrontEnd(settings, source_rate_hz=rate_hz)
    pieces = []
    for block in np.split(samples.copy(), sorted(cuts)):
        pieces.append(front_end.push(block))
        block[:] = 0  # callers reuse their buffers
    joined = join_frames([*pieces, front_end.finish()])
    for field in ("mfcc", "log_bands", "floor"):
        np.testing.assert_array_equal(getattr(joined, field), getattr(whole, field))


@pytest.mark.parametrize("value", [0, 1, np.nan, np.inf, -3e38])
@pytest.mark.parametrize("rate_hz", [44_100, 48_000])
def test_any_samples_give_finite_frames(value, rate_hz):
    samples = noise(60_000)
    samples[10_000:30_000] = value
    frames = signal_frames(samples, NIPS4B, rate_hz=rate_hz)
    assert np.isfinite(frames.mfcc).all() and np.isfinite(frames.floor).all()


def test_the_floor_ignores_calls_and_follows_the_noise():
    samples = noise(44_100 * 24)
    quiet = signal_frames(samples, NIPS4B, rate_hz=44_100).floor
    samples[44_100 * 5 : 44_100 * 6] *= 100
    samples[44_100 * 12 :] *= 10
    rise = (signal_frames(samples, NIPS4B, rate_hz=44_100).floor - quiet).mean(axis=1)
    assert rise[258 * 5 + 100] == pytest.approx(0, abs=0.1)
    assert rise[-1] == pytest.approx(np.log(100), abs=0.01)


@pytest.mark.parametrize("change", [{"high_hz": 30_000}, {"step_samples": 0}, {"n_mfcc": 40}])
def test_impossible_settings_are_refused(change):
    with pytest.raises(ValueError, match="must"):
        replace(NIPS4B, **change)


def test_48_khz_audio_gives_the_frames_of_44_1_without_a_resampler(birds, clip):
    settings, samples = birds.species.front_end, read_audio(clip)[0][:, 0]
    assert settings.at_source_rate(48_000).rate_hz == 48_000
    expected = signal_frames(samples, settings, rate_hz=44_100).log_bands
    faster = soxr.resample(samples, 44_100, 48_000)
    gaps = signal_frames(faster, settings, rate_hz=48_000).log_bands - expected
    assert abs(gaps.mean()) < 0.01 and np.abs(gaps).mean() < 0.1
