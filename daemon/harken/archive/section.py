"""A worker's job: rank one section of a file and cut its units."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from harken.archive.plan import SECTION_S, Section
from harken.audio.files import AudioFile
from harken.errors import AudioError
from harken.model.file import Model
from harken.pipeline.analysis import Analyser, Finding, lookahead_s, model_needs
from harken.pipeline.selection import Selection


class SectionResult(msgspec.Struct):
    findings: list[Finding] = []
    heard_s: list[tuple[float, float]] = []
    end_s: float = 0.0  # how far into the file the section reached
    warnings: list[str] = []
    problem: str | None = None


# Results travel, and wait on disk, as MessagePack: several times faster than pickle, and inert.
encode_result = msgspec.msgpack.Encoder(enc_hook=np.ndarray.tolist).encode
decode_result = msgspec.msgpack.Decoder(
    SectionResult, dec_hook=lambda _, values: np.array(values, np.float32)
).decode


@dataclass(frozen=True)
class Job:
    """Everything that a section's result depends on, besides its audio."""

    model: Model
    selection: Selection

    def run(self, sections: Sequence[Section]) -> list[bytes]:
        return [encode_result(_SectionRun(self, section).result()) for section in sections]


class _SectionRun:
    """Reads a little on either side of a section, and keeps what ends inside it."""

    def __init__(self, job: Job, section: Section) -> None:
        self._job = job
        self._file = section.file
        self._start_s = section.number * SECTION_S
        self._end_s = math.inf if section.is_last else self._start_s + SECTION_S
        self._result = SectionResult()
        self._analyser: Analyser | None = None
        self._offset_s = 0.0

    def result(self) -> SectionResult:
        try:
            with AudioFile(self._file.path) as audio:
                self._result.warnings += filter(None, [audio.note])
                self._read(audio)
        except AudioError as error:  # what came before the damage still counts
            self._result.problem = str(error).replace(
                str(self._file.path), self._file.recording.name
            )
        self._end_stretch()
        return self._result

    def _read(self, audio: AudioFile) -> None:
        model, rate_hz = self._job.model, audio.rate_hz
        # Starting on a hop of the whole file puts the windows where an unbroken run has them.
        needs = model_needs(model)
        first_s = max(0, (self._start_s - needs.memory_s) // needs.hop_s) * needs.hop_s
        stop_sample = min(sys.maxsize, (self._end_s + lookahead_s(model)) * rate_hz)
        audio.seek(expected := round(first_s * rate_hz))
        for first_sample, block in audio.timed_blocks(stop_sample=int(stop_sample)):
            if first_sample != expected:  # a triggered recording skipped some quiet
                self._end_stretch()
                first_s = first_sample / rate_hz
            expected = first_sample + len(block)
            self._keep((self._analyser or self._begin_stretch(first_s)).push(block))
        if audio.has_gaps:
            self._result.end_s = min(self._end_s, audio.n_samples / rate_hz)

    def _begin_stretch(self, offset_s: float) -> Analyser:
        model, selection, self._offset_s = self._job.model, self._job.selection, offset_s
        self._analyser = Analyser(
            model, self._file.recording, selection=selection, offset_s=offset_s
        )
        self._result.warnings += filter(None, [self._analyser.warning])
        return self._analyser

    def _end_stretch(self) -> None:
        analyser, self._analyser = self._analyser, None
        if analyser:
            self._keep(analyser.finish())
            heard_s = max(self._start_s, self._offset_s), min(self._end_s, analyser.position_s)
            if heard_s[0] < heard_s[1]:
                self._result.heard_s.append(heard_s)
                self._result.end_s = max(self._result.end_s, heard_s[1])

    def _keep(self, findings: list[Finding]) -> None:
        start_s = self._start_s or -1  # the first section keeps what ends at 0 too
        self._result.findings += [each for each in findings if start_s < each.end_s <= self._end_s]
