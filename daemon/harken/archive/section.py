"""A worker's job: rank one section of a file and cut its units."""

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from harken.archive.plan import SECTION_S, Section
from harken.arrays import Floats
from harken.audio.files import AudioFile
from harken.audio.fingerprint import Fingerprint, Fingerprinter
from harken.audio.signal_meter import NO_SIGNAL_AFTER_S, SignalMeter, Span, joined_spans
from harken.errors import AudioError
from harken.model.file import Model
from harken.pipeline.analysis import Analyser, Finding, lookahead_s, model_needs
from harken.pipeline.selection import Selection
from harken.runtime.interleaving import pause, run_interleaved

# The meter must see past a pause that crosses the edge of a section.
_PAUSE_CONTEXT_S = NO_SIGNAL_AFTER_S + 1
# The files of a group are open, and in memory, at once.
_GROUP_FILES, _GROUP_SAMPLES = 16, 2_400_000
_PARTLY_DEAD = "in part of it the samples never change, which does not count as listening"


class SectionResult(msgspec.Struct):
    findings: list[Finding] = []
    heard_s: list[Span] = []
    fingerprint: Fingerprint = Fingerprint()
    end_s: float = 0.0  # how far into the file the section reached
    warnings: list[str] = []
    problem: str | None = None


# Results travel, and wait on disk, as MessagePack: it is faster than pickle, and runs no code.
encode_result = msgspec.msgpack.Encoder(enc_hook=np.ndarray.tolist).encode
decode_result = msgspec.msgpack.Decoder(
    SectionResult, dec_hook=lambda _, values: np.array(values, np.float32)
).decode


@dataclass(frozen=True)
class Job:
    """Everything that a section's result depends on, besides its audio."""

    model: Model
    selection: Selection
    for_store: bool = False  # which wants window scores, and a fingerprint of the samples

    def run(self, sections: Sequence[Section]) -> list[bytes]:
        results = (
            run_interleaved([_SectionRun(self, section).result for section in group])
            for group in _groups(sections, model_needs(self.model).rate_hz)
        )
        return [encode_result(each) for group in results for each in group]


def _groups(sections: Sequence[Section], model_rate_hz: int) -> Iterator[list[Section]]:
    """Short files to be analysed together, and the rest alone.

    A file of unknown length may be long, and usually needs an ffmpeg process while it is open.
    """
    group: list[Section] = []
    n_samples = 0.0
    for section in sections:
        recording = section.file.recording
        audio_s = section.audio_s if section.file.has_known_length else math.inf
        own_samples = audio_s * max(recording.rate_hz, model_rate_hz) * recording.channels
        if group and (len(group) == _GROUP_FILES or n_samples + own_samples > _GROUP_SAMPLES):
            yield group
            group, n_samples = [], 0.0
        group.append(section)
        n_samples += own_samples
    if group:
        yield group


@dataclass
class _UnbrokenAudio:
    """Audio without a gap: all of a section, unless its file is triggered or damaged."""

    analyser: Analyser
    meter: SignalMeter
    start_s: float
    heard_s: list[Span]
    last_block: Floats | None = None  # held back, so that `finish` can take it


class _SectionRun:
    """Reads a little on either side of a section, and keeps what ends inside it.

    The pauses make a group of short files take each step together, while its code is in the cache.
    """

    def __init__(self, job: Job, section: Section) -> None:
        self._job = job
        self._file = section.file
        self._start_s = section.number * SECTION_S
        self._end_s = math.inf if section.is_last else self._start_s + SECTION_S
        self._result = SectionResult()
        self._unbroken: _UnbrokenAudio | None = None
        self._refusal: str | None = None
        rate_hz = section.file.recording.rate_hz
        stop_sample = int(min(sys.maxsize, self._end_s * rate_hz))
        self._fingerprinter = Fingerprinter(
            rate_hz, first_s=int(self._start_s), stop_sample=stop_sample
        )

    def result(self) -> SectionResult:
        try:
            with AudioFile(self._file.path, rate_hz=self._file.recording.rate_hz) as audio:
                pause()
                self._read(audio)
                pause()
                self._result.warnings += audio.notes
        except AudioError as error:  # what came before the damage still counts
            self._result.problem = str(error).replace(
                str(self._file.path), self._file.recording.name
            )
        pause()
        self._end_unbroken()
        pause()
        if self._refusal:  # with no fingerprint, the store keeps another model's results
            self._result.problem, self._result.heard_s = self._refusal, []
        else:
            self._result.fingerprint = self._fingerprinter.finish()
        return self._result

    def _read(self, audio: AudioFile) -> None:
        model, rate_hz = self._job.model, audio.rate_hz
        # Starting on a hop of the whole file puts the windows where an unbroken run has them.
        needs = model_needs(model)
        before_s, after_s = (max(s, _PAUSE_CONTEXT_S) for s in (needs.memory_s, lookahead_s(model)))
        first_s = max(0, (self._start_s - before_s) // needs.hop_s) * needs.hop_s
        stop_sample = min(sys.maxsize, (self._end_s + after_s) * rate_hz)
        audio.seek(expected := round(first_s * rate_hz))
        blocks = audio.timed_blocks(stop_sample=int(stop_sample), batch_s=needs.batch_s)
        for first_sample, block in blocks:
            if first_sample != expected:  # a triggered recorder skipped some quiet, or damage
                self._end_unbroken()
                first_s = first_sample / rate_hz
            expected = first_sample + len(block)
            if self._job.for_store:
                self._fingerprinter.push(first_sample, block)
                self._fingerprinter.first_lost = audio.first_lost
            block = block[:, : self._file.recording.channels]
            if self._job.selection.each_window and block.shape[1] > 1:
                block = block.mean(axis=1, keepdims=True)  # BirdNET-Analyzer mixes the channels
            pause()
            unbroken = self._unbroken or self._begin_unbroken(first_s, first_sample)
            pause()
            unbroken.heard_s += unbroken.meter.measure(block)
            if expected == audio.n_samples:  # the end, unless the header is wrong
                unbroken.last_block = block
                continue
            if unbroken.last_block is not None:
                block, unbroken.last_block = np.concatenate([unbroken.last_block, block]), None
            self._keep(unbroken.analyser.push(block))
        if audio.has_gaps:
            self._result.end_s = min(self._end_s, audio.n_samples / rate_hz)

    def _begin_unbroken(self, offset_s: float, first_sample: int) -> _UnbrokenAudio:
        job, recording = self._job, self._file.recording
        if job.selection.each_window:
            recording = replace(recording, channels=1)
        analyser = Analyser(
            job.model,
            recording,
            selection=job.selection.at(self._file.place, job.model),
            offset_s=offset_s,
            keeps_scores=job.for_store,
            wanted_s=(self._start_s, self._end_s),
        )
        meter = SignalMeter(
            rate_hz=recording.rate_hz, channels=recording.channels, first_sample=first_sample
        )
        self._result.warnings += filter(None, [analyser.warning])
        self._refusal = analyser.refusal
        self._unbroken = _UnbrokenAudio(analyser, meter, offset_s, [])
        return self._unbroken

    def _end_unbroken(self) -> None:
        unbroken, self._unbroken = self._unbroken, None
        if not unbroken:
            return
        self._keep(unbroken.analyser.finish(unbroken.last_block))
        heard_s = self._inside(joined_spans(unbroken.heard_s + unbroken.meter.finish()))
        self._result.heard_s += heard_s
        for start_s, end_s in self._inside([(unbroken.start_s, unbroken.analyser.position_s)]):
            self._result.end_s = max(self._result.end_s, end_s)
            if heard_s and sum(end - start for start, end in heard_s) < end_s - start_s - 1:
                self._result.warnings.append(_PARTLY_DEAD)
            elif heard_s and unbroken.meter.dead_channels():
                self._result.warnings.append("a channel has samples that never change")

    def _inside(self, spans: list[Span]) -> list[Span]:
        cut = ((max(self._start_s, start_s), min(self._end_s, end_s)) for start_s, end_s in spans)
        return [(start_s, end_s) for start_s, end_s in cut if start_s < end_s]

    def _keep(self, findings: list[Finding]) -> None:
        start_s = self._start_s or -1  # the first section keeps what ends at 0 too
        self._result.findings += [each for each in findings if start_s < each.end_s <= self._end_s]
