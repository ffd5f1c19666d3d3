"""From the makers' files to a whole species part, and from an older import to today's."""

from pathlib import Path
from typing import Literal

import numpy as np
import soxr
from msgspec.structs import replace

from harken.arrays import Floats
from harken.audio.files import AudioFile, read_span
from harken.errors import HarkenError
from harken.model.importing.files import read_network
from harken.model.importing.labels import LabelFile
from harken.model.importing.networks import NetworkOptions, birdnet_part, waveform_part
from harken.runtime.lite_graph import LiteGraph
from harken.species.range import RangeModel
from harken.species.stage import AnySpecies, with_heads
from harken.species.translations import Translations
from harken.species.waveform import WaveformPart

Kind = Literal["birdnet", "perch", "onnx"]
_PERCH = NetworkOptions(rate_hz=32_000, window_s=5, activation="softmax")


def imported_part(
    kind: Kind, path: Path, labels: LabelFile, given: NetworkOptions, ranges: RangeModel | None
) -> WaveformPart:
    if kind == "perch":
        given = NetworkOptions._make(own or usual for own, usual in zip(given, _PERCH, strict=True))
    if kind != "birdnet" and not (given.rate_hz and given.activation):
        raise HarkenError("an ONNX file does not say these itself: give --rate and --activation")
    build = birdnet_part if kind == "birdnet" else waveform_part
    part = build(read_network(path), labels.classes, given)
    translations = Translations.of(labels.translations) if labels.translations else None
    return replace(part, occurrence=ranges, translations=translations)


def needs_litert(part: AnySpecies) -> bool:
    base, ranges = part.base, part.base.ranges()
    has_lite_ranges = ranges is not None and isinstance(ranges.network, LiteGraph)
    return has_lite_ranges or (isinstance(base, WaveformPart) and base.litert is not None)


def upgraded(part: AnySpecies, *, check_on: Path | None = None) -> AnySpecies:
    """With its LiteRT graphs translated to ONNX where they are recognised. Heads stay.

    `check_on` is a recording, whose first minute joins the windows on which that is checked.
    """
    if not (needs_litert(part) and isinstance(part.base, WaveformPart)):
        return part
    from harken.model.importing.tflite.translation import translated

    base = translated(part.base, _first_windows(check_on, part.base) if check_on else None)
    return base if part is part.base else replace(with_heads(part), base=base)


def _first_windows(path: Path, part: WaveformPart) -> Floats:
    with AudioFile(path) as audio:
        rate_hz = audio.rate_hz
    samples = soxr.resample(read_span(path, 0, 60, channel=0), rate_hz, part.rate_hz)
    return np.pad(samples, (0, -len(samples) % part.window_samples)).reshape(
        -1, part.window_samples
    )
