"""The constant matrices of the front end: mel bands and the cepstral transform.

Every file of an archive asks for the same ones, so some are cached: never write to them.
"""

import functools

import numpy as np

from harken.arrays import Doubles
from harken.features.settings import FrontEndSettings

# Slaney's scale is linear up to the knee and logarithmic above it.
_KNEE_HZ = 1000.0
_KNEE_MEL = 15.0
_LOG_HZ_PER_MEL = np.log(6.4) / 27  # 27 mels from 1 to 6.4 kHz, as in his Auditory Toolbox
# HTK's scale is _HTK_MELS * log10(1 + hz / _HTK_CORNER_HZ).
_HTK_MELS, _HTK_CORNER_HZ = 2595, 700


@functools.lru_cache(maxsize=16)
def band_edges_hz(settings: FrontEndSettings) -> Doubles:
    """Band `b` rises from edge `b`, peaks at edge `b + 1` and ends at edge `b + 2`."""
    low, high, n_edges = settings.low_hz, settings.high_hz, settings.n_bands + 2
    if settings.band_scale == "octave":
        return np.geomspace(low, high, n_edges)
    if settings.band_scale == "htk":
        low_mel, high_mel = _HTK_MELS * np.log10(1 + np.array([low, high]) / _HTK_CORNER_HZ)
        mels = np.linspace(low_mel, high_mel, n_edges)
        return _HTK_CORNER_HZ * (10 ** (mels / _HTK_MELS) - 1)
    mels = np.linspace(_hz_to_slaney(low), _hz_to_slaney(high), n_edges)
    above_knee = _KNEE_HZ * np.exp((mels - _KNEE_MEL) * _LOG_HZ_PER_MEL)
    return np.where(mels < _KNEE_MEL, mels * _KNEE_HZ / _KNEE_MEL, above_knee)


def band_centres_hz(settings: FrontEndSettings) -> Doubles:
    return band_edges_hz(settings)[1:-1]


def _hz_to_slaney(hz: float) -> float:
    if hz < _KNEE_HZ:
        return hz * _KNEE_MEL / _KNEE_HZ
    return _KNEE_MEL + np.log(hz / _KNEE_HZ) / _LOG_HZ_PER_MEL


def filterbank(settings: FrontEndSettings) -> Doubles:
    """Weights shaped (bins, bands) that turn a power spectrum into band powers."""
    edges = band_edges_hz(settings)
    bins = np.arange(settings.n_fft // 2 + 1.0)[:, None]
    if settings.band_scale == "htk":
        edges = np.floor((settings.n_fft + 1) * edges / settings.rate_hz)
        heights = np.ones(settings.n_bands)
    else:
        heights = 2 / (edges[2:] - edges[:-2])
        edges = edges * settings.n_fft / settings.rate_hz
    widths = np.maximum(np.diff(edges), 1e-9)
    rising, falling = (bins - edges[:-2]) / widths[:-1], (edges[2:] - bins) / widths[1:]
    return np.where(bins < edges[1:-1], rising, falling).clip(min=0) * heights


@functools.lru_cache(maxsize=16)
def cepstral_matrix(settings: FrontEndSettings) -> Doubles:
    """Liftered DCT-II terms shaped (bands, n_mfcc - 1): all of an MFCC frame but its energy."""
    terms = np.arange(settings.n_mfcc - 1) + (settings.energy == "replace")
    centres = np.arange(settings.n_bands)[:, None] + 0.5
    matrix = np.sqrt(2 / settings.n_bands) * np.cos(np.pi * terms * centres / settings.n_bands)
    if settings.lifter:
        matrix *= 1 + settings.lifter / 2 * np.sin(np.pi * terms / settings.lifter)
    return matrix
