import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harken.clusters import UnitCutter
from harken.clusters.segmenter import Segmenter, SegmenterSettings
from harken.features import FrontEnd
from tests.clusters.sounds import NOISE, RATE_HZ, sing, singer_part

pytestmark = pytest.mark.filterwarnings("error")

SETTINGS = SegmenterSettings(
    smooth_frames=1,
    reach_frames=6,
    gap_frames=2,
    shortest_frames=4,
    longest_frames=30,
    edge_db=3,
    peak_db=6,
    range_db=30,
    valley_db=12,
)


def cut(samples, block_samples=None):
    part = singer_part()
    front_end, cutter = FrontEnd(part.front_end, source_rate_hz=RATE_HZ), UnitCutter(part)
    size = block_samples or len(samples)
    blocks = [samples[first : first + size] for first in range(0, len(samples), size)]
    frames = [*(front_end.push(block.astype(np.float32)) for block in blocks), front_end.finish()]
    return [unit for each in frames for unit in cutter.push(each)] + cutter.finish()


def segment(levels, size=10**6):
    segmenter, levels = Segmenter(SETTINGS), np.array(levels, np.float32)
    blocks = [levels[first : first + size] for first in range(0, len(levels), size)]
    return [span for block in blocks for span in segmenter.push(block)] + segmenter.finish()


def test_notes_are_cut_where_they_sound():
    samples, spans = sing("abcabc")
    units = cut(samples)
    np.testing.assert_allclose([u[:2] for u in units], [s[:2] for s in spans], atol=0.015)
    assert 1700 < units[2].low_hz < 2000 < units[2].high_hz < 2300


@pytest.mark.parametrize("pitch_hz", [1700, 2010, 3333, 4400])
def test_the_peak_frequency_is_a_steady_notes_pitch(pitch_hz):
    units = cut(sing("ttt", notes={"t": (pitch_hz, pitch_hz, 0.1)})[0])
    assert [unit.peak_hz for unit in units] == pytest.approx([pitch_hz] * 3, rel=0.015)


@pytest.mark.parametrize("block_samples", [333, 16_000, 50_001])
def test_any_block_size_gives_the_same_units_to_the_bit(block_samples):
    samples = sing("abc" * 8)[0]
    whole, pieces = cut(samples), cut(samples, block_samples)
    assert len(whole) == 24
    assert [unit[:4] for unit in whole] == [unit[:4] for unit in pieces]
    assert np.array_equal([unit.vector for unit in whole], [unit.vector for unit in pieces])


@given(
    st.lists(st.tuples(st.sampled_from([1, 1, 3, 30, 1e4]), st.integers(1, 40)), min_size=1),
    st.integers(1, 50),
)
def test_any_levels_give_the_same_spans_in_any_blocks(stretches, size):
    levels = [level for level, length in stretches for _ in range(length)]
    spans = segment(levels)
    assert segment(levels, size) == spans
    assert all(0 <= first < stop <= len(levels) for first, stop in spans)


@pytest.mark.parametrize("last_note_s", [0.03, 0.1, 0.3])
def test_a_last_push_gives_what_a_push_and_the_end_give(last_note_s):
    part, (samples, spans_s) = singer_part(), sing("abcab")
    samples = samples[: round((spans_s[-1][0] + last_note_s) * RATE_HZ)]
    frames = FrontEnd(part.front_end, source_rate_hz=RATE_HZ).finish(samples.astype(np.float32))
    at_once = UnitCutter(part).push(frames, last=True)
    assert [unit[:4] for unit in at_once] == [unit[:4] for unit in cut(samples)] != []


def test_a_deep_valley_parts_two_units_and_a_short_gap_does_not():
    assert len(segment([1] * 9 + [1e3] * 8 + [20] * 6 + [1e3] * 8 + [1] * 9)) == 2
    assert len(segment([1] * 9 + [1e3] * 8 + [1] * 3 + [1e3] * 8 + [1] * 9)) == 1


def test_units_at_both_ends_of_the_audio_are_kept():
    assert segment([100] * 8 + [1] * 20 + [100] * 8) == [(0, 9), (27, 36)]


def test_endless_sound_gives_no_unit_and_is_not_held():
    segmenter = Segmenter(SETTINGS)
    assert not any(segmenter.push(np.full(100, 50, np.float32)) for _ in range(20))
    assert 2000 - segmenter.open_frame <= SETTINGS.memory_frames
    assert not segmenter.finish()


def test_a_late_start_with_the_lead_in_gives_the_same_units():
    part, samples = singer_part(), sing("abc" * 30)[0]
    skipped = 3 * part.front_end.hop_frames * part.front_end.step_samples
    skipped_s = skipped / part.front_end.rate_hz
    expected = [unit for unit in cut(samples) if unit.end_s > skipped_s + part.lead_in_s]
    late = cut(samples[round(skipped_s * RATE_HZ) :])[-len(expected) :]
    assert len(expected) > 5
    np.testing.assert_allclose([u.vector for u in late], [u.vector for u in expected], atol=1e-4)


def backgrounds():
    times_s = np.arange(40 * RATE_HZ) / RATE_HZ
    noise = np.random.default_rng(1).normal(0, NOISE, len(times_s))
    return {
        "silence": 0 * noise,
        "constant": 0 * noise + 0.3,
        "not a number": np.nan * noise,
        "noise": noise,
        "hum": noise + 0.1 * np.sin(2 * np.pi * 2000 * times_s),
        "rising noise": noise * 10 ** (times_s / 200),
        "a step up": noise * np.where(times_s > 15, 30, 1),
        "a step down": noise * np.where(times_s > 15, 1, 30),
        "loud noise after silence": noise * np.where(times_s > 15, 1e8, 0),
    }


@pytest.mark.parametrize("name", backgrounds())
def test_background_gives_no_unit(name):
    assert cut(backgrounds()[name]) == []


def test_notes_are_still_found_after_the_floor_has_risen():
    samples, spans = sing("abc" * 20)
    samples[3 * RATE_HZ :] += np.random.default_rng(2).normal(0, 5 * NOISE, len(samples[48_000:]))
    late = [unit.start_s for unit in cut(samples) if unit.start_s > 15.05]
    np.testing.assert_allclose(late, [span[0] for span in spans if span[0] > 15.05], atol=0.03)


def test_loudness_does_not_change_a_vector():
    samples = sing("abc")[0]
    loud, quiet = ([unit.vector for unit in cut(gain * samples)] for gain in (1, 0.01))
    np.testing.assert_allclose(loud, quiet, atol=1e-3)
    assert np.linalg.norm(loud[0] - loud[1]) > 0.5
