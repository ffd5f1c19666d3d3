"""`harken.embed`: the vector that a model makes of each window."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from harken.api.arguments import as_paths, parse_options
from harken.api.audio import Audio, array_recording, is_array
from harken.archive.plan import plan_files
from harken.arrays import Floats
from harken.audio.files import BLOCK_SAMPLES, AudioFile
from harken.audio.recording import Recording
from harken.cli.options import add_analysis_arguments, with_arguments
from harken.config import Config
from harken.errors import AudioError, HarkenError
from harken.features import FrontEnd
from harken.formats.rows import Rows
from harken.model.file import Model, load_model
from harken.pipeline.analysis import band_warning
from harken.pipeline.selection import Selection
from harken.species.stage import AnySpecies, open_stage
from harken.store.intake import settings_by_place
from harken.store.ledger import Ledger

_COLUMNS = ("source", "site", "file", "channel", "start_s", "end_s", "time", "embedding")
_Window = dict[str, Any]

log = logging.getLogger(__name__)


class Embeddings(Rows):
    """A row for each window. Vectors can be compared only if their `space` is the same."""

    def __init__(self, part: AnySpecies) -> None:
        super().__init__((), _COLUMNS)
        self.space = part.space.id
        self._width = part.space.width

    @property
    def vectors(self) -> Floats:
        """Each row's `embedding`, as a new array shaped (windows, dimensions)."""
        return np.array([row["embedding"] for row in self], np.float32).reshape(-1, self._width)

    def __repr__(self) -> str:
        with np.printoptions(threshold=8, edgeitems=2):
            return super().__repr__()


def embed(
    paths: Audio,
    *,
    rate_hz: int | None = None,
    start_time: datetime | str | None = None,
    **options: Any,
) -> Embeddings:
    """The embedding of every window that `harken.analyze` would rank.

    Parameters
    ----------
    paths, rate_hz, start_time
        As for `harken.analyze`.
    **options
        `model`, `timezone` and `sites`. The options that choose species are accepted, so that one
        set of options serves both functions, but change no embedding.

    Returns
    -------
    Embeddings
        Rows with `file`, `channel`, `start_s`, `end_s`, `time`, `site` and `embedding`, and with
        `to_pandas()` and `problems`. `vectors` is all the embeddings as one array.

    Examples
    --------
    >>> windows = harken.embed("card/", model="birds")
    >>> closeness_to_first = windows.vectors @ windows.vectors[0]
    """
    loaded = options.pop("model") if isinstance(options.get("model"), Model) else None
    config = with_arguments(Config(), parse_options(add_analysis_arguments, options))
    model = loaded or load_model(config.model)
    if not (model.species and model.species.space.width):
        raise HarkenError(f"the model {model.name} gives no embedding")
    rows = Embeddings(model.species)
    if is_array(paths, rate_hz, start_time):
        samples, recording = array_recording(paths, rate_hz, start_time, config)
        firsts = range(0, len(samples), BLOCK_SAMPLES)
        blocks = ((first, samples[first : first + BLOCK_SAMPLES]) for first in firsts)
        _embed_recording(model, recording, blocks, rows)
        return rows
    with closing(Ledger(config, archived=True)) as ledger:
        settings_at = settings_by_place(model, Selection())
        plan = plan_files(as_paths(paths), ledger, settings_at)  # type: ignore[arg-type]
    rows.problems += plan.problems
    for file in plan.files:
        try:
            with AudioFile(file.path, rate_hz=file.recording.rate_hz) as audio:
                _embed_recording(model, file.recording, audio.timed_blocks(), rows)
                audio.log_flaws()
        except AudioError as error:
            rows.problems.append(str(error))
    if rows.problems and not rows:
        raise HarkenError("\n".join(rows.problems))
    for problem in rows.problems:
        log.error("%s", problem)
    return rows


def _embed_recording(
    model: Model, recording: Recording, blocks: Iterable[tuple[int, Floats]], rows: Embeddings
) -> None:
    assert model.species
    if warning := band_warning(model, recording):
        log.warning("%s: %s", recording.name, warning)
    channels: list[_ChannelEmbedder] = []
    expected = None
    try:
        for first_sample, block in blocks:
            if first_sample != expected:  # the start, or a triggered recording skipped some quiet
                rows.add(window for each in channels for window in each.push(None))
                channels = [
                    _ChannelEmbedder(model.species, recording, index, first_sample)
                    for index in range(recording.channels)
                ]
            expected = first_sample + len(block)
            rows.add(window for each in channels for window in each.push(block))
    finally:  # what came before any damage still counts
        rows.add(window for each in channels for window in each.push(None))


class _ChannelEmbedder:
    """The windows of one channel of some unbroken audio."""

    def __init__(
        self, part: AnySpecies, recording: Recording, index: int, first_sample: int
    ) -> None:
        self._recording, self._index, rate_hz = recording, index, recording.rate_hz
        self._offset_s, self._end_sample = first_sample / rate_hz, first_sample
        self._stage = open_stage(part, source_rate_hz=rate_hz, embed=True)
        settings = dict.fromkeys(part.needs.front_ends)
        self._front_ends = [FrontEnd(each, source_rate_hz=rate_hz) for each in settings]

    def push(self, block: Floats | None) -> Iterator[_Window]:
        """Yield the windows that a block completes. A block of None ends the audio."""
        recording, last = self._recording, block is None
        samples = np.empty(0, np.float32) if block is None else block[:, self._index]
        frames = {f.settings: f.finish() if last else f.push(samples) for f in self._front_ends}
        spans_s, _, vectors = self._stage.push(samples, frames, last=last)
        self._end_sample += len(samples)
        position_s = self._end_sample / recording.rate_hz
        for number, ((start_s, end_s), vector) in enumerate(zip(spans_s, vectors, strict=True), 1):
            start_s, end_s = round(self._offset_s + start_s, 4), self._offset_s + end_s
            is_final = last and number == len(spans_s)  # frames stop a little short of the samples
            yield {
                "source": recording.source,
                "site": recording.site,
                "file": recording.file,
                "channel": self._index + 1,
                "start_s": start_s,
                "end_s": round(position_s if is_final else min(end_s, position_s), 4),
                "time": recording.start_time and recording.start_time + timedelta(seconds=start_s),
                "embedding": vector.copy(),
            }
