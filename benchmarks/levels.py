"""Sound levels: agreement with SciPy and pypam, their cost, and a year's picture.

python -m benchmarks.levels [agreement] [speed] [cost] [year]

The first two need lifewatch-pypam, which is under the GPL and is no dependency. It pins NumPy 1, so
install it with `pip install --no-deps`, beside present releases of the libraries that it imports.
"""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import welch

from benchmarks.workloads import DATA, HARKEN, cost_of, run_chosen, write_audio
from harken.levels.bands import EDGES_HZ, NOMINAL_HZ, n_bands_at
from harken.levels.meter import LevelMeter
from tests.levels.planted import plant_levels
from tests.web.rigs import RunningDashboard

SOUNDTRAP = DATA / "recorders/67416073.210610033655.flac"


def harken_bands(samples: np.ndarray, rate_hz: int) -> np.ndarray:
    meter = LevelMeter(rate_hz)
    return (meter.push(samples) + meter.finish())[0].bands_db


def pypam_bands(samples: np.ndarray, rate_hz: int, *, frame_s: int, overlap: float) -> np.ndarray:
    """Its Fourier method: a Welch spectrum, summed into bands."""
    import xarray
    from pypam import utils
    from pypam.signal import Signal

    signal = Signal(samples, rate_hz)
    hz, density, _ = signal.spectrum(nfft=frame_s * rate_hz, db=False, overlap=overlap)
    edges_hz = EDGES_HZ[: n_bands_at(rate_hz) + 1]
    spectrum = xarray.DataArray([density], coords={"id": [0], "frequency": hz})
    bands = utils.spectra_ds_to_bands(
        spectrum, edges_hz, NOMINAL_HZ[: len(edges_hz) - 1], hz[1], db=False
    )
    return 10 * np.log10(bands.values[0] * np.diff(edges_hz))


def scipy_bands(samples: np.ndarray, rate_hz: int, window: object, length: int) -> np.ndarray:
    hz, density = welch(samples, rate_hz, window, length)
    edges = EDGES_HZ[: n_bands_at(rate_hz) + 1] / hz[1] + 0.5
    below = np.interp(edges, np.arange(len(hz) + 1), np.cumsum([0, *density * hz[1]]))
    return 10 * np.log10(np.diff(below))


def agreement(_: Path) -> None:
    recording, rate_hz = soundfile.read(SOUNDTRAP)
    print(f"{len(recording) / rate_hz:.1f} s at {rate_hz} Hz")
    for first in range(0, len(recording) - 10 * rate_hz, 60 * rate_hz):
        samples = recording[first : first + 60 * rate_hz]
        ours, samples = harken_bands(samples.astype(np.float32), rate_hz), samples - samples.mean()
        for name, theirs in {
            "SciPy, one periodogram": scipy_bands(samples, rate_hz, "boxcar", len(samples)),
            "SciPy, Welch of 4 s": scipy_bands(samples, rate_hz, "hann", 4 * rate_hz),
            "pypam, Welch of 1 s": pypam_bands(samples, rate_hz, frame_s=1, overlap=0.5),
        }.items():
            errors = abs(ours - theirs)
            worst = f"{errors.max():.2f} dB at {NOMINAL_HZ[errors.argmax()]:g} Hz"
            print(
                f"From {first // rate_hz} s, {name}: median {np.median(errors):.3f}, most {worst}"
            )


def least_cpu_s(work: Callable[..., object], *arguments: object, **options: object) -> float:
    times_s = []
    for _ in range(5):
        started = time.process_time()
        work(*arguments, **options)
        times_s.append(time.process_time() - started)
    return min(times_s)


def speed(_: Path) -> None:
    """A minute in memory. pypam gets its fastest setting, with no overlap."""
    from pypam.signal import Signal

    for rate_hz in (8000, 48_000, 96_000, 384_000):
        samples = np.random.default_rng(0).normal(0, 0.1, 60 * rate_hz).astype(np.float32)
        ours = least_cpu_s(harken_bands, samples, rate_hz)
        fourier = least_cpu_s(pypam_bands, samples, rate_hz, frame_s=1, overlap=0)
        filters = least_cpu_s(Signal(samples, rate_hz).third_octave_levels)
        print(
            f"{rate_hz} Hz: {1000 * ours:.1f} ms; {fourier / ours:.1f} times as fast as pypam's "
            f"spectrum, and {filters / ours:.1f} times its filters"
        )


def cost(scratch: Path) -> None:
    for model, rate_hz in (("birds", 48_000), ("humpback", 96_000)):
        path = write_audio(scratch / f"{model}.wav", duration_s=1800, rate_hz=rate_hz)
        command = [*HARKEN, "analyze", path, "--model", model, "--workers", 1]
        variants = ([], ["--levels"], ["--type", "level"])
        runs_s = [[cost_of(command + each).cpu_s for each in variants] for _ in range(4)]
        without, both, alone = np.min(runs_s, axis=0)
        print(
            f"{model}, half an hour at {rate_hz} Hz: {without:.2f} s of CPU, "
            f"{both / without - 1:.0%} more with levels; levels alone {alone:.2f} s"
        )


def year(scratch: Path) -> None:
    state = scratch / "state"
    plant_levels(state, datetime(2027, 1, 1, tzinfo=UTC), n_minutes=365 * 1440)
    print(f"{sum(each.stat().st_size for each in state.glob('harken.sqlite*')) / 1e6:.0f} MB")
    with RunningDashboard("--state", state) as dashboard:
        for days in (365, 30, 7, 1):
            times_ms = []
            for _ in range(5):
                started = time.perf_counter()
                dashboard.get("levels", days=days, zone="Europe/Paris")
                times_ms.append(round(1000 * (time.perf_counter() - started)))
            print(f"{days} days: {times_ms} ms")


if __name__ == "__main__":
    run_chosen(agreement, speed, cost, year)
