"""All the training audio end to end, split into what stands out and the background behind it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from harken.arrays import Doubles, Floats, Integers
from harken.errors import HarkenError
from harken.features import Frames, FrontEndSettings
from harken_offline.datasets import Clip, clip_frames
from harken_offline.datasets.noises import N_NOISE_HOPS, N_NOISES, noise_frames, white_frames
from harken_offline.progress import progress

MAX_FRAMES = 51_500_000  # birds have a hundred a second

# Bands further above their floor than this (87 dB) were cut out of digital silence.
_HIGHEST_LEVEL = 20.0
# A spectral gate parts sound from background. It works in standard deviations of white noise: it
# is half open this far above the usual level, and shut a little lower.
_GATE_DEVIATIONS, _GATE_SLOPE, _SHUT_DEVIATIONS = 3.2, 3, 1.2
_LEAST_DEVIATION = 0.25
# A frame's salience grows with its loudest band's excess over the gate, up to a limit.
_SALIENCE_DEVIATIONS, _MOST_SALIENCE, _LEAST_SALIENCE = 3, 3, 0.02
_SALIENCE_REACH_FRAMES = 10  # it is averaged over this many frames on each side


@dataclass(frozen=True)
class FrameCorpus:
    """The frames of many tracks, end to end. A track is one clip, or one synthetic noise.

    Powers are relative to the floor, shaped (frames, bands), in 16 bits to halve the memory.
    """

    sound: Tensor
    background: Tensor
    edges: Integers  # track `n` runs from frame `edges[n]` to `edges[n + 1]`
    salience: Doubles  # how far sound stands out, summed over all earlier frames

    @classmethod
    def of_tracks(
        cls, tracks: Iterable[Frames], settings: FrontEndSettings, *, max_frames: int
    ) -> "FrameCorpus":
        white = _smoothed(_power(white_frames(settings)))
        usual, deviation = white.mean(0), white.std(0).clamp(min=_LEAST_DEVIATION)
        sound, background = torch.empty(2, max_frames, settings.n_bands, dtype=torch.bfloat16)
        edges, saliences = [0], []
        for frames in tracks:
            power = _power(frames)
            excess = (_smoothed(power) - usual) / deviation - _GATE_DEVIATIONS
            gate = torch.sigmoid(_GATE_SLOPE * excess) * (excess > -_SHUT_DEVIATIONS)
            track = slice(edges[-1], edges[-1] + len(frames))
            sound[track] = standing_out = (power - usual.exp()).relu() * gate
            background[track] = (power - standing_out).clamp(min=1e-3)
            saliences.append(_salience(excess))
            edges.append(track.stop)
        salience = np.cumsum(np.concatenate([[0.0], *saliences]) + _LEAST_SALIENCE)
        used = slice(edges[-1])
        return cls(sound[used], background[used], np.array(edges), salience)

    def salient_frames(self, first: Integers, end: Integers, rng: np.random.Generator) -> Integers:
        """A random frame of each stretch, most often where something stands out."""
        drawn = rng.uniform(self.salience[first], self.salience[end])
        return np.clip(np.searchsorted(self.salience, drawn) - 1, first, end - 1)

    def bounds(self, frames: Integers) -> tuple[Integers, Integers]:
        """The first frame and the end of the track that holds each frame."""
        tracks = self.tracks_of(frames)
        return self.edges[tracks], self.edges[tracks + 1]

    def tracks_of(self, frames: Integers) -> Integers:
        return np.searchsorted(self.edges, frames, side="right") - 1


def corpus_of_clips(
    clips: Sequence[Clip],
    settings: FrontEndSettings,
    *,
    seed: int,
    adjust: Callable[[Frames], Frames] = lambda frames: frames,
) -> FrameCorpus:
    """A corpus of `N_NOISES` synthetic noises, and then the clips."""
    n_frames = sum(most_frames(clip, settings) for clip in clips)
    if n_frames > MAX_FRAMES:
        hours = settings.frames_to_seconds(MAX_FRAMES) / 3600
        raise HarkenError(f"this recipe takes at most {hours:.0f} hours of audio")
    n_frames += N_NOISES * N_NOISE_HOPS * settings.hop_frames
    tracks = map(adjust, tracks_of_clips(clips, settings, seed=seed))
    return FrameCorpus.of_tracks(tracks, settings, max_frames=n_frames)


def tracks_of_clips(
    clips: Sequence[Clip], settings: FrontEndSettings, *, seed: int
) -> Iterator[Frames]:
    yield from noise_frames(settings, seed=seed)
    yield from (clip_frames(clip, settings) for clip in progress(clips, "frames", unit="clip"))


def most_frames(clip: Clip, settings: FrontEndSettings) -> int:
    return settings.seconds_to_frames(clip.duration_s) + 2


def _power(frames: Frames) -> Tensor:
    return torch.from_numpy(frames.log_bands - frames.floor).clamp(max=_HIGHEST_LEVEL).exp()


def _salience(excess: Tensor) -> Floats:
    peaks = (excess.amax(1) / _SALIENCE_DEVIATIONS).clamp(0, _MOST_SALIENCE)
    reach = _SALIENCE_REACH_FRAMES
    return functional.avg_pool1d(peaks[None], 2 * reach + 1, 1, reach)[0].numpy()


def _smoothed(power: Tensor) -> Tensor:
    padded = functional.pad(power[None], (1, 1, 1, 1), mode="replicate")
    return functional.avg_pool2d(padded, 3, 1)[0].log()
