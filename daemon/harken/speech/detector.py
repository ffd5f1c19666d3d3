"""The shipped speech detector. `models/speech.md` describes it."""

import functools
from importlib import resources
from typing import TYPE_CHECKING

from harken.arrays import Floats
from harken.speech.features import FRONT_END, detector_input

if TYPE_CHECKING:
    from harken.runtime.graph import Graph

# A word is far easier to tell beside its neighbours. Whoever has the audio on each side of a
# clip passes this much of it too.
CONTEXT_S = 1.0
# Long audio is judged in overlapping pieces, which bounds the memory.
_PIECE_S = 30
_OVERLAP_S = 4


def holds_speech(samples: Floats, rate_hz: int) -> bool:
    """Whether someone speaks anywhere in the samples of one channel, of any rate and level."""
    return speech_score(samples, rate_hz) > 0


def speech_score(samples: Floats, rate_hz: int) -> float:
    """The highest logit of speech in the samples, less the detector's threshold."""
    if len(samples) * FRONT_END.frame_rate_hz < rate_hz:  # less than one step between frames
        return float("-inf")
    n_piece, n_overlap = _PIECE_S * rate_hz, _OVERLAP_S * rate_hz
    firsts = range(0, max(1, len(samples) - n_overlap), n_piece - n_overlap)
    pieces = (samples[first : first + n_piece] for first in firsts)
    return max(float(_graph()(detector_input(piece, rate_hz)).max()) for piece in pieces)


@functools.cache
def _graph() -> "Graph":
    """Commands that judge no audio, such as `export`, are spared loading onnxruntime."""
    from harken.runtime.graph import Graph

    return Graph(resources.files("harken.speech").joinpath("detector.onnx").read_bytes())
