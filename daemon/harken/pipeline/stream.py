"""The Python API: blocks of samples in, messages out."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np
from numpy.typing import ArrayLike

from harken.arrays import Floats
from harken.audio.recording import Recording
from harken.errors import AudioError, HarkenError
from harken.messages import Numbering, Sound
from harken.model.file import Model
from harken.pipeline.analysis import Analyser, Finding
from harken.pipeline.clusterer import Clusterer
from harken.pipeline.selection import DEFAULT_TOP, Selection

_FLOAT32 = np.dtype(np.float32)
_NO_SAMPLES = np.empty(0, np.float32)
MAX_BATCH_S = 600


def float_samples(samples: np.ndarray) -> Floats:
    """As float32 of full scale 1. This is the same array if it was that already."""
    if samples.dtype == _FLOAT32:
        return samples
    if samples.dtype in (np.int16, np.int32):
        samples = samples * np.float32(-1 / np.iinfo(samples.dtype).min)
    elif samples.dtype.kind != "f":
        raise AudioError(f"expected float, int16 or int32 samples, got {samples.dtype}")
    return samples.astype(np.float32, copy=False)


class Pipeline:
    """Push NumPy blocks of any size through a model, and get the daemon's messages back.

    Parameters
    ----------
    model : Model
        From `harken.load_model`.
    rate_hz, channels : int
        The sample rate and the number of channels of the blocks.
    source : str
        The name that the messages give the audio.
    start_time : datetime with a time zone, optional
        The time of the first sample.
    top : int
        The number of species in each ranking.
    species : names, optional
        Report only the classes with these labels or names.
    threshold : float, optional
        The least score of a detection. The default is the model's own for each class.
    clusterer : optional
        An earlier pipeline's `clusterer`, to go on with the clusters that it has learnt.
    batch_s : float
        Gather this many seconds of audio before analysing them, up to 600. Ten or more make small
        blocks about as fast as one large one. By default a result comes as soon as its audio has.

    Examples
    --------
    >>> pipeline = harken.Pipeline(harken.load_model("birds"), rate_hz=rate_hz)
    >>> messages = pipeline.push(samples) + pipeline.finish()
    >>> rankings = [each for each in messages if isinstance(each, harken.Ranking)]
    >>> len(rankings[0].species)
    5
    """

    def __init__(
        self,
        model: Model,
        *,
        rate_hz: int,
        channels: int = 1,
        source: str = "array",
        start_time: datetime | None = None,
        top: int = DEFAULT_TOP,
        species: Sequence[str] = (),
        threshold: float | None = None,
        clusterer: Clusterer | None = None,
        batch_s: float = 0.0,
    ) -> None:
        if not 0 <= batch_s <= MAX_BATCH_S:
            raise HarkenError(f"batch_s must be from 0 to {MAX_BATCH_S}, not {batch_s}")
        self._batch_s = batch_s
        recording = Recording(
            source=source,
            rate_hz=rate_hz,
            channels=channels,
            start_time=start_time,
            time_source="given" if start_time else None,
        )
        self.clusterer = clusterer or Clusterer(model)
        selection = Selection(top=top, species=tuple(species), threshold=threshold)
        self._analyser = Analyser(model, recording, selection=selection)
        self.warning = self._analyser.warning
        self._numbering = Numbering()
        self._finished = False
        self._channels = channels
        self._sample_shapes = [(), (1,)] if channels == 1 else [(channels,)]
        # Blocks too short to bring a result wait here, which spares them a trip through each stage.
        # They are copied, since the caller may reuse them, and bytes are the quickest copy.
        self._held: list[bytes] = []
        self._n_missing = batch_s * rate_hz

    def push(self, block: ArrayLike) -> list[Sound]:
        """Take samples shaped (samples,) or (samples, channels).

        Floats have full scale 1; int16 and int32 have the full scale of their type.
        """
        if self._finished:
            raise HarkenError("this pipeline has finished; make a new one for the next recording")
        samples = np.asarray(block)
        if not samples.ndim or samples.shape[1:] not in self._sample_shapes:
            raise AudioError(f"expected shape (samples, {self._channels}), got {samples.shape}")
        samples = float_samples(samples)
        self._n_missing -= len(samples)
        if self._n_missing >= 1:
            self._held.append(samples.tobytes())
            return []
        return self._publishable(self._analyse_held(samples))

    def finish(self) -> list[Sound]:
        """End the recording: returns its last ranking and any open detection or unit."""
        findings = [] if self._finished else self._analyse_held() + self._analyser.finish()
        self._finished = True
        return self._publishable(findings)

    def _analyse_held(self, samples: Floats = _NO_SAMPLES) -> list[Finding]:
        """The held samples, and then these."""
        analyser, held, self._held = self._analyser, self._held, []
        if held:
            samples = np.frombuffer(b"".join([*held, samples.tobytes()]), np.float32)
        findings = analyser.push(samples.reshape(-1, self._channels))
        missing_s = max(self._batch_s, analyser.seconds_to_next_hop())
        self._n_missing = missing_s * analyser.recording.rate_hz
        return findings

    def _publishable(self, findings: list[Finding]) -> list[Sound]:
        messages = self.clusterer.resolve(findings)
        for message in messages:
            self._numbering.stamp(message)
        return messages
