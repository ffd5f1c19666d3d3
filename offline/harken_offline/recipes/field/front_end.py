"""Choose the front end and the window for whatever animal the data holds."""

import math
from collections.abc import Sequence
from typing import Annotated

import msgspec
import numpy as np
from scipy.fft import next_fast_len

from harken.errors import HarkenError
from harken.features import FrontEndSettings, band_edges_hz
from harken.features.noise_floor import LOUD_BANDS_QUANTILE
from harken.model.file import Model, load_model
from harken_offline.datasets import Clip, clip_frames
from harken_offline.datasets.profile import AudioProfile, profile_audio
from harken_offline.encoders.field import N_BANDS, STRIDE_FRAMES
from harken_offline.recipe_base import Recipe

# Recorders and resamplers roll off differently above this share of the rate.
_USABLE_SHARE = 0.41
_FRAME_RATES_HZ = np.array([5, 10, 20, 40, 60, 100, 200, 400])
_STEPS_PER_FRAME = 1.74
_MAX_WINDOW_FRAMES = 500
_MAX_WINDOW_HOPS = 5
_FLOOR_HOPS = (8, 40)  # a floor with a short memory would rise to swallow a long call
_FLOOR_MARGIN = 0.8
_N_FLOOR_CLIPS = 100
_LEAST_CLIP_FRAMES = 150
# A clip that is cut close round its sound shows little background. The usual floor would lie
# inside the sound and take on its shape, so such clips get a low and nearly flat one.
_CLOSE_CUT_HOPS, _CLOSE_CUT_FLOOR = 1.5, {"floor_quantile": 0.05, "floor_depth": 0.5}

Hertz = Annotated[float, msgspec.Meta(ge=0, le=500_000)]


class FrontEndRecipe(Recipe, frozen=True, kw_only=True):
    """The settings that say what a model hears. Those left at None are chosen from the data."""

    rate_hz: Annotated[int, msgspec.Meta(ge=100, le=1_000_000)] | None = None
    low_hz: Hertz | None = None
    high_hz: Hertz | None = None
    frame_rate_hz: Annotated[float, msgspec.Meta(ge=1, le=2000)] | None = None
    window_s: Annotated[float, msgspec.Meta(gt=0, le=60)] | None = None
    front_end_of: str | None = None

    def front_end_and_window(self, clips: Sequence[Clip]) -> tuple[FrontEndSettings, int]:
        """The window is counted in hops."""
        found = profile_audio(clips)
        settings = self._borrowed_front_end() or with_floor_depth(
            choose_front_end(
                found,
                rate_hz=self.rate_hz,
                low_hz=self.low_hz,
                high_hz=self.high_hz,
                frame_rate_hz=self.frame_rate_hz,
            ),
            clips,
        )
        if self.window_s:
            return settings, max(1, round(self.window_s / settings.hop_s))
        return settings, choose_window_hops(found, clips, settings)

    def _borrowed_front_end(self) -> FrontEndSettings | None:
        if self.front_end_of is None:
            return None
        if {self.rate_hz, self.low_hz, self.high_hz, self.frame_rate_hz} != {None}:
            raise HarkenError("front_end_of already sets the rate, the band and the frame rate")
        if not (settings := usable_front_end(load_model(self.front_end_of))):
            raise HarkenError(f"{self.front_end_of}: has no front end that this recipe can use")
        return settings


def usable_front_end(model: Model) -> FrontEndSettings | None:
    """One of the model's front ends that our encoders can take. Its two parts then share it."""
    own = [*(model.species.needs.front_ends if model.species else ())]
    for settings in own + ([model.clusters.front_end] if model.clusters else []):
        if settings.n_bands == N_BANDS and settings.hop_frames % STRIDE_FRAMES == 0:
            return settings
    return None


def choose_front_end(
    found: AudioProfile,
    *,
    rate_hz: int | None,
    low_hz: float | None,
    high_hz: float | None,
    frame_rate_hz: float | None,
) -> FrontEndSettings:
    """Settings that are None come from a profile of the audio."""
    top_hz = high_hz or min(found.high_hz, round(_USABLE_SHARE * (rate_hz or found.rate_hz)))
    low_hz = min(found.low_hz, top_hz / 4) if low_hz is None else low_hz
    if rate_hz is None:
        rate_hz = found.rate_hz
        while rate_hz % 2 == 0 and top_hz <= _USABLE_SHARE * rate_hz / 2:
            rate_hz //= 2
    if not low_hz < top_hz <= rate_hz / 2:
        raise HarkenError(
            f"a band of {low_hz:g} to {top_hz:g} Hz does not fit audio at {rate_hz} Hz: "
            "low_hz must be under high_hz, and high_hz at most half the rate"
        )
    centre_hz = math.sqrt(max(low_hz, top_hz / 50) * top_hz)  # wind can drag low_hz far down
    frame_rate_hz = frame_rate_hz or _frame_rate_hz(centre_hz, found)
    step_samples = max(1, round(rate_hz / frame_rate_hz))
    frame_samples = next_fast_len(round(_STEPS_PER_FRAME * step_samples), real=True)
    try:
        settings = FrontEndSettings(
            rate_hz=rate_hz,
            step_samples=step_samples,
            frame_samples=frame_samples,
            hop_frames=STRIDE_FRAMES * max(1, round(frame_rate_hz / STRIDE_FRAMES)),
            n_bands=N_BANDS,
            low_hz=low_hz,
            high_hz=top_hz,
            floor_hops=int(np.clip(20 * (found.sound_s or 40 / frame_rate_hz), *_FLOOR_HOPS)),
        )
        # A band that fell between two bins would be empty.
        least_fft = math.ceil(rate_hz / (1.2 * np.diff(band_edges_hz(settings)).min()))
        if least_fft <= frame_samples:
            return settings
        return msgspec.structs.replace(settings, fft_samples=next_fast_len(least_fft, real=True))
    except ValueError as error:
        raise HarkenError(f"the band is too narrow for this rate: {error}") from error


def _frame_rate_hz(centre_hz: float, found: AudioProfile) -> float:
    """Higher voices move faster. A timed sound should last 8 to 50 frames, and a clip 150."""
    wanted_hz = 2.3 * math.sqrt(centre_hz)
    wanted_hz = max(wanted_hz, min(_LEAST_CLIP_FRAMES / found.clip_s, centre_hz / 8))
    if sound_s := found.sound_s:
        wanted_hz = min(max(wanted_hz, 8 / sound_s), 50 / sound_s, max(centre_hz / 8, wanted_hz))
    return float(_FRAME_RATES_HZ[np.abs(np.log(_FRAME_RATES_HZ / max(wanted_hz, 1))).argmin()])


def are_close_cut(clips: Sequence[Clip], settings: FrontEndSettings) -> bool:
    """Whether most clips are too short to show the background round their sound."""
    return bool(np.median([clip.duration_s for clip in clips]) < _CLOSE_CUT_HOPS * settings.hop_s)


def with_floor_depth(settings: FrontEndSettings, clips: Sequence[Clip]) -> FrontEndSettings:
    """Let the floor dip a little further than it usually does in these clips."""
    if are_close_cut(clips, settings):
        return msgspec.structs.replace(settings, **_CLOSE_CUT_FLOOR)
    dips = []
    for clip in clips[:: math.ceil(len(clips) / _N_FLOOR_CLIPS)]:
        floor = clip_frames(clip, settings).floor[-1]
        dips.append(np.quantile(floor, LOUD_BANDS_QUANTILE) - np.quantile(floor, 0.1))
    depth = round(float(np.median(dips)) + _FLOOR_MARGIN, 1)
    return msgspec.structs.replace(settings, floor_depth=depth)


def choose_window_hops(
    found: AudioProfile, clips: Sequence[Clip], settings: FrontEndSettings
) -> int:
    """As long as most clips, within limits; as long as a sound, where sounds leave no gaps."""
    timed_s = sum(event.end_s - event.start_s for clip in clips for event in clip.events)
    is_crowded = timed_s > 0.8 * sum(clip.duration_s for clip in clips)
    clip_s = float(np.quantile([clip.duration_s for clip in clips], 0.9))
    wanted_s = found.sound_s if found.sound_s and is_crowded else clip_s
    longest = min(_MAX_WINDOW_HOPS, _MAX_WINDOW_FRAMES // settings.hop_frames)
    return max(1, min(round(wanted_s / settings.hop_s), longest))
