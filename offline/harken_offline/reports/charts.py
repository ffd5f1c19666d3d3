"""Charts for `templates/chart.html`, which sets their labels as text.

Only the data is a picture, so a chart fits any width, size of text and theme. Positions run from
0 to 1, from the left and from the bottom.
"""

import io
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from harken.arrays import Doubles
from harken_offline.reports.page import data_uri

# The widths of a plot at which it shows more labels. chart.css has a rule for each.
_WIDTHS_REM = (0, 13, 20, 30, 44)
_NARROWEST_REM = 7
_CHARACTER_REM, _LABEL_GAP_REM, _LINE_REM = 0.5, 0.7, 1.2
_FILL_STEPS = 5


class Tick(NamedTuple):
    """A label on an axis. It is shown if the plot is `least_rem` wide or more."""

    position: float
    text: str
    least_rem: int = 0


class Shape(NamedTuple):
    """An SVG path in the unit square. `style` is a class of the template; `name` is for the key."""

    style: str
    path: str
    name: str = ""


class ChartRow(NamedTuple):
    name: str
    picture: str


class ColourScale(NamedTuple):
    picture: str
    low: str
    high: str


@dataclass(frozen=True, kw_only=True)
class Chart:
    """A plot of `height_rem` with its `picture` and `shapes`, and named `rows` under it.

    Ticks are evenly spaced, and are thinned to fit. `x_landmarks` get room before `x_ticks`.
    """

    x_title: str = ""
    x_ticks: Sequence[Tick] = ()
    x_landmarks: Sequence[Tick] = ()
    y_title: str = ""
    y_ticks: Sequence[Tick] = ()
    height_rem: float = 0
    picture: str | None = None
    shapes: Sequence[Shape] = ()
    rows: Sequence[ChartRow] = ()
    scale: ColourScale | None = None

    def across(self) -> list[Tick]:
        """The ticks along the bottom, each with the width from which there is room for it."""
        label_rem = max((len(each.text) for each in self.x_ticks), default=0) * _CHARACTER_REM
        shown: dict[Tick, int] = {}
        for width_rem in _WIDTHS_REM:
            # Labels near the ends are moved inwards, and so closer to their neighbours.
            usable_rem = max(1, (width_rem or _NARROWEST_REM) - label_rem)
            gap = (label_rem + _LABEL_GAP_REM) / usable_rem
            for tick in (*self.x_landmarks, *_thinned(self.x_ticks, gap)):
                if all(abs(tick.position - other.position) >= gap for other in shown):
                    shown[tick] = width_rem
        return sorted(tick._replace(least_rem=width_rem) for tick, width_rem in shown.items())

    def upward(self) -> Sequence[Tick]:
        return _thinned(self.y_ticks, _LINE_REM / self.height_rem)


def _thinned(ticks: Sequence[Tick], gap: float) -> Sequence[Tick]:
    while len(ticks) > 1 and abs(ticks[1].position - ticks[0].position) < gap:
        ticks = ticks[::2]
    return ticks


class Axis(NamedTuple):
    """The values at the two ends of an axis."""

    low: float
    high: float

    def positions(self, values: ArrayLike) -> Doubles:
        return (np.asarray(values, float) - self.low) / ((self.high - self.low) or 1)

    def ticks(
        self, text: Callable[[float], str] = "{:,g}".format, *, whole: bool = False
    ) -> list[Tick]:
        """Ticks at round values."""
        values = MaxNLocator(8, steps=[1, 2, 5, 10], integer=whole).tick_values(*self)
        pairs = zip(self.positions(values).round(6).tolist(), values, strict=True)
        return [
            Tick(position, text(value + 0.0)) for position, value in pairs if 0 <= position <= 1
        ]


def cell_ticks(texts: Sequence[str], *, downward: bool = False) -> list[Tick]:
    """A tick at the middle of each cell, for an axis that is divided into equal cells."""
    positions = (np.arange(len(texts)) + 0.5) / len(texts)
    return list(map(Tick, (1 - positions if downward else positions).tolist(), texts))


def line(xs: ArrayLike, ys: ArrayLike) -> str:
    """An SVG path through positions. It passes over those that are NaN."""
    points = np.column_stack([xs, ys])
    return "M" + "L".join(f"{x:.4f} {y:.4f}" for x, y in points[np.isfinite(points).all(axis=1)])


def band(xs: Doubles, lows: Doubles, highs: Doubles) -> str:
    return line([*xs, *xs[::-1]], [*lows, *highs[::-1]]) + "z"


def uprights(xs: Iterable[float]) -> str:
    return "".join(f"M{x:.4f} 0V1" for x in xs)


def heat_picture(shares: Doubles, colours: str, *, fill: Doubles | None = None) -> str:
    """Cells of 0 to 1 in a colour map of matplotlib's, from the top down. NaN is left clear.

    With `fill`, only that share of each cell's height is painted. It is rounded down, but not to 0.
    """
    pixels = colormaps[colours](np.clip(shares, 0, 1), bytes=True)
    if fill is not None:
        pixels = pixels.repeat(_FILL_STEPS, axis=0)
        n_steps = np.floor(_FILL_STEPS * fill).clip(min=1).repeat(_FILL_STEPS, axis=0)
        from_bottom = np.arange(len(pixels))[::-1, None] % _FILL_STEPS
        pixels[from_bottom >= n_steps] = 0
    return png_uri(pixels)


def colour_scale(colours: str, low: str, high: str, *, power: float = 1) -> ColourScale:
    return ColourScale(heat_picture(np.linspace(0, 1, 64)[None] ** power, colours), low, high)


def png_uri(pixels: NDArray[np.uint8]) -> str:
    png = io.BytesIO()
    Image.fromarray(pixels).save(png, "png")
    return data_uri(png.getvalue(), "image/png")
