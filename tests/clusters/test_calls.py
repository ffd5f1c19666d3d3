"""Echolocation calls: made-up ones with echoes, and real ones that people have boxed."""

import numpy as np
import pytest

import harken
from benchmarks.units import match_boxes, read_boxes
from harken.clusters.units import UnitFinder
from harken.features import FrontEnd
from harken_offline.discovery.scale import call_front_end, call_settings
from tests.support import run_harken

RATE_HZ = 256_000
FRONT_END = call_front_end(source_rate_hz=RATE_HZ)
SETTINGS = call_settings(FRONT_END)
# Start and end pitch in Hz, length in seconds, and amplitude.
SWEEP, FAINT, STEADY = (60e3, 28e3, 0.006, 0.3), (85e3, 75e3, 0.005, 0.01), (82e3, 82e3, 0.05, 0.05)


def noise(duration_s):
    return np.random.default_rng(0).normal(0, 0.001, round(duration_s * RATE_HZ))


def fly(calls, duration_s):
    """Each (start_s, call) with its second harmonic and 40 ms of reverberation."""
    samples, rng = noise(duration_s), np.random.default_rng(1)
    for start_s, (first_hz, last_hz, length_s, amplitude) in calls:
        pitch_hz = np.linspace(first_hz, last_hz, round(length_s * RATE_HZ))
        phase = 2 * np.pi * pitch_hz.cumsum() / RATE_HZ
        call = np.sin(phase) + 0.05 * np.sin(2 * phase) * (2 * first_hz < RATE_HZ / 2)
        call *= amplitude * np.hanning(len(call)) ** 0.5
        room = rng.normal(0, 0.001, 10_000) * np.exp(-np.arange(10_000) / 3000)
        room[0] = 1
        heard = np.convolve(call, room)
        samples[round(start_s * RATE_HZ) :][: len(heard)] += heard
    return samples


def cut(samples, block_samples=10**8):
    """Rows of the first frame, the frame after the last, and the low, high and peak frequency."""
    front_end, finder = FrontEnd(FRONT_END, source_rate_hz=RATE_HZ), UnitFinder(FRONT_END, SETTINGS)
    blocks = np.split(samples.astype(np.float32), range(block_samples, len(samples), block_samples))
    frames = [*map(front_end.push, blocks), front_end.finish()]
    found = [*(finder.push(each) for each in frames if len(each)), finder.finish()]
    rows = [np.column_stack(each[:2]) for each in found if each]
    return np.concatenate([np.empty((0, 5)), *rows])


def test_a_call_is_cut_without_its_echoes_or_harmonic_and_hides_no_other():
    calls = [(0.3, SWEEP), (0.315, FAINT), (0.6, STEADY), (0.998, SWEEP), (1.5, SWEEP)]
    found = cut(fly(calls, 2.2))
    expected_s = [(start_s, start_s + call[2]) for start_s, call in calls]
    np.testing.assert_allclose(found[:, :2] / FRONT_END.frame_rate_hz, expected_s, atol=0.003)
    np.testing.assert_allclose(found[:, 2:4], [(call[1], call[0]) for _, call in calls], rtol=0.17)
    assert found[2, 4] == pytest.approx(82e3, rel=0.005)


def test_blocks_and_a_late_start_change_nothing():
    samples = fly([(0.1 + 0.0997 * n, (SWEEP, FAINT, STEADY)[n % 3]) for n in range(158)], 16)
    whole = cut(samples)
    assert len(whole) >= 158 and np.array_equal(cut(samples, 77_777), whole)
    late, settled = cut(samples[RATE_HZ:]), 14 * FRONT_END.hop_frames
    late[:, :2] += FRONT_END.hop_frames
    assert np.array_equal(late[late[:, 1] > settled], whole[whole[:, 1] > settled])


def test_noise_silence_and_a_steady_whine_give_no_calls():
    whine = 0.05 * np.sin(2 * np.pi * 40e3 * np.arange(5 * RATE_HZ) / RATE_HZ)
    assert [len(cut(each)) for each in (noise(5), 0 * whine, noise(5) + whine)] == [0, 0, 0]


def test_real_calls_are_cut_and_their_peaks_reach_the_tables_and_the_store(shared_data, tmp_path):
    bats, model, state = shared_data / "bats", tmp_path / "bats.harken", tmp_path / "state"
    run_harken("discover", bats, "-o", model, "--report", tmp_path)
    found = read_boxes(tmp_path / "units.csv")
    pairs = match_boxes(read_boxes(bats / "events.csv"), found)
    assert len(pairs) >= 40 and sum(map(len, found.values())) <= 60
    assert np.median(pairs[:, 1]) > 0.55 and np.median(pairs[:, 2]) > 0.65

    units = [u for u in harken.analyze(bats, model=model, state=state) if u.type == "cluster"]
    assert len(units) == sum(map(len, found.values()))
    assert all(unit.low_hz <= unit.peak_hz <= unit.high_hz for unit in units)
    horseshoes = [unit.peak_hz for unit in units if unit.end_s - unit.start_s > 0.03]
    assert horseshoes == pytest.approx([82_000] * 5, abs=1000)
    table = run_harken("export", "--state", state, "--format", "csv").stdout
    assert "peak_hz" in table.splitlines()[0] and f",{horseshoes[0]}" in table
