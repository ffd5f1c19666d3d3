import io

import numpy as np
import pytest
import soundfile
from PIL import Image

from harken.formats.clip import clip_picture, clip_shades, clip_sound, picture_axis_hz


@pytest.mark.parametrize(
    ("rate_hz", "band_hz", "tone_hz", "length_s"),
    [(48_000, (200, 12_000), 3000, 4), (384_000, (1400, 117_000), 50_000, 0.06)],
)
def test_a_note_is_drawn_where_and_when_it_sounds(rate_hz, band_hz, tone_hz, length_s):
    times_s = np.arange(round(length_s * rate_hz)) / rate_hz
    note = np.sin(2 * np.pi * tone_hz * times_s) * (abs(times_s / length_s - 0.25) < 0.05)
    samples = (note + np.random.default_rng(0).normal(0, 0.1, len(note))).astype(np.float32)
    bright = np.argwhere(clip_shades(samples, rate_hz, band_hz)[::-1] > 220)
    height, across = bright.mean(axis=0) / clip_shades(samples, rate_hz, band_hz).shape
    axis_hz = picture_axis_hz(band_hz, n_marks=50)
    assert np.interp(height, np.linspace(0, 1, 50), axis_hz) == pytest.approx(tone_hz, rel=0.05)
    assert across == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize("n_samples", [1, 2, 100, 50_000])
@pytest.mark.parametrize("value", [0, np.nan, 0.5])
def test_any_samples_can_be_drawn_and_played(n_samples, value):
    clip = (np.full(n_samples, value, np.float32), 8000, (200, 12_000))
    for form in ("png", "jpeg"):
        assert Image.open(io.BytesIO(clip_picture(*clip, form=form))).format == form.upper()
    for form in ("wav", "mp3"):
        sound, rate_hz = soundfile.read(io.BytesIO(clip_sound(*clip, form=form)))
        assert np.isfinite(sound).all()
        assert len(sound) / rate_hz == pytest.approx(n_samples / 8000, abs=0.001)
