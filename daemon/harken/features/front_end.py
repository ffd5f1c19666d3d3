"""The streaming front end: samples of one channel in, hops of frames out."""

from pathlib import Path

import numpy as np

from harken.arrays import Floats
from harken.audio.files import AudioFile
from harken.audio.resample import Resampler
from harken.errors import AudioError
from harken.features.frames import Frames, join_frames
from harken.features.mel import cepstral_matrix
from harken.features.noise_floor import MIN_POWER, NoiseFloor
from harken.features.settings import FrontEndSettings
from harken.features.spectrum import shared_spectrum

_NO_SAMPLES = np.empty(0, np.float32)


class FrontEnd:
    """Each hop is computed alone, so any block size gives the same frames to the bit."""

    def __init__(self, settings: FrontEndSettings, *, source_rate_hz: int) -> None:
        self.settings = settings
        self._framing = framing = settings.at_source_rate(source_rate_hz)
        # More samples in a frame, and more bins in a band, would raise every power.
        gain = (settings.rate_hz * settings.n_fft) / (framing.rate_hz * framing.n_fft)
        self._resampler = Resampler(from_hz=source_rate_hz, to_hz=framing.rate_hz)
        self._spectrum = shared_spectrum(framing, gain)
        self._floor = NoiseFloor(settings)
        self._cepstral = cepstral_matrix(settings).astype(np.float32)
        self._pending = [_NO_SAMPLES]
        self._n_pending = 0
        self._previous_sample = np.float32(0)
        self._next_frame = 0

    def push(self, samples: Floats) -> Frames:
        """Take mono samples of full scale 1 and return the hops that they complete."""
        self._append(self._resampler.push(samples))
        n_frames = self._whole_frames()
        return self._release(n_frames - n_frames % self._framing.hop_frames)

    def finish(self, samples: Floats = _NO_SAMPLES) -> Frames:
        """Take any last samples and return the remaining frames.

        Audio shorter than a frame is padded to give one.
        """
        self._append(self._resampler.push(samples, last=True))
        frame, step = self._framing.frame_samples, self._framing.step_samples
        if self._next_frame == 0 and 0 < self._n_pending < frame:
            self._pad(frame - self._n_pending)
        elif self._framing.pad_last_frame and self._n_pending:
            self._pad((frame - self._n_pending) % step)
        return self._release(self._whole_frames())

    @property
    def is_inside_hop(self) -> bool:
        """Whether the frames so far end inside a hop, which only those of `finish` can."""
        return self._next_frame % self._framing.hop_frames > 0

    def seconds_to_next_hop(self) -> float:
        """The least audio that can complete a hop."""
        settings = self._framing
        hop_span = (settings.hop_frames - 1) * settings.step_samples + settings.frame_samples
        return (hop_span - self._n_pending - self._resampler.held_samples()) / settings.rate_hz

    def _append(self, samples: Floats) -> None:
        if self._framing.preemphasis and len(samples):
            delayed = np.append(self._previous_sample, samples[:-1])
            self._previous_sample = samples[-1]
            samples = samples - np.float32(self._framing.preemphasis) * delayed
        self._pending.append(np.ascontiguousarray(samples))
        self._n_pending += len(samples)

    def _pad(self, n_samples: int) -> None:
        self._pending = [np.concatenate([*self._pending, np.zeros(n_samples, np.float32)])]
        self._n_pending += n_samples

    def _whole_frames(self) -> int:
        spare_samples = self._n_pending - self._framing.frame_samples
        return max(0, spare_samples // self._framing.step_samples + 1)

    def _release(self, n_frames: int) -> Frames:
        settings, first_frame = self._framing, self._next_frame
        log_bands = np.empty((n_frames, settings.n_bands), np.float32)
        mfcc = np.empty((n_frames, settings.n_mfcc), np.float32)
        for first in range(0, n_frames, settings.hop_frames):
            hop = slice(first, min(first + settings.hop_frames, n_frames))
            self._compute_hop(self._take_frames(hop.stop - first), log_bands[hop], mfcc[hop])
        self._next_frame += n_frames
        self._pending[-1] = self._pending[-1].copy()  # the caller may reuse its block
        return Frames(first_frame, log_bands, self._floor.push(log_bands), mfcc)

    def _take_frames(self, n_frames: int) -> Floats:
        """The next frames, as a view. Samples are copied only where a hop spans two blocks."""
        frame, step = self._framing.frame_samples, self._framing.step_samples
        n_spanned, n_used = (n_frames - 1) * step + frame, n_frames * step
        *earlier, latest = self._pending
        samples, n_earlier = latest, self._n_pending - len(latest)
        if n_earlier:
            samples = np.concatenate([*earlier, latest[: max(0, n_spanned - n_earlier)]])
        if n_used < n_earlier:
            self._pending = [samples[n_used:n_earlier].copy(), latest]
        else:
            self._pending = [latest[n_used - n_earlier :]]
        self._n_pending = max(0, self._n_pending - n_used)
        strides = (step * samples.itemsize, samples.itemsize)
        return np.ndarray((n_frames, frame), np.float32, samples, strides=strides)

    def _compute_hop(self, frames: Floats, log_bands: Floats, mfcc: Floats) -> None:
        energy = mfcc[:, 0] if self._framing.n_mfcc else None
        self._spectrum.powers(frames, bands_out=log_bands, energy_out=energy)
        np.log(np.maximum(log_bands, MIN_POWER, out=log_bands), out=log_bands)
        if energy is not None:
            mfcc[:, 0] = np.log(np.maximum(energy, MIN_POWER))
            mfcc[:, 1:] = log_bands @ self._cepstral


def signal_frames(samples: Floats, settings: FrontEndSettings, *, rate_hz: int) -> Frames:
    """All frames of a mono signal in memory."""
    return FrontEnd(settings, source_rate_hz=rate_hz).finish(samples.astype(np.float32, copy=False))


def file_frames(path: Path, settings: FrontEndSettings, *, channel: int = 0) -> Frames:
    """All frames of one channel of a file, counting channels from 0."""
    with AudioFile(path) as audio:
        if channel >= audio.channels:
            raise AudioError(f"{path}: has only {audio.channels} channel(s)")
        front_end = FrontEnd(settings, source_rate_hz=audio.rate_hz)
        pieces = [front_end.push(block[:, channel]) for block in audio.blocks()]
    return join_frames([*pieces, front_end.finish()])
