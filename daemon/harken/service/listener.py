"""One source's side of the daemon's loop: its blocks go through the pipeline to the outputs."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from harken.audio.recent import MAX_CLIP_S, RecentAudio
from harken.audio.recording import Recording
from harken.audio.signal_meter import SignalMeter, Span
from harken.audio.sources.feed import Begin, Block, End, Feed
from harken.errors import AudioError
from harken.messages import Detection, Event, Message, Sound, SourceStatus, new_run
from harken.outputs.store.firsts import FirstMarker
from harken.outputs.store.writer import StoreWriter
from harken.pipeline.analysis import Analyser, Finding, band_warning
from harken.service.clusters import Clusterers
from harken.service.health import SourceHealth
from harken.service.models import LoadedModel
from harken.service.spectrograms import Spectrograms
from harken.speech.detector import CONTEXT_S
from harken.store.claims import Claim
from harken.store.entries import Analysis, Batch, Published, unix_time
from harken.store.intake import Intake
from harken.store.known import EarlierEvent


class FileTask(NamedTuple):
    """A file keeps the model that it was claimed for, whatever is reloaded meanwhile."""

    claim: Claim
    earlier: list[EarlierEvent]
    loaded: LoadedModel
    arrived_ns: int


@dataclass
class _Session:
    """The state of one unbroken part of a recording as it goes through one model."""

    recording: Recording
    loaded: LoadedModel
    intake: Intake
    analyser: Analyser | None  # None if the model cannot use this recording
    audio: RecentAudio | None
    meter: SignalMeter
    next_sample: int
    corrected_s: float = 0.0  # where the clock last changed the recording's start time


class Listener:
    """Set `loaded` to change the model: live audio changes at once, a file after its end."""

    def __init__(
        self,
        feed: Feed,
        loaded: LoadedModel,
        *,
        stamp: Callable[[Message], None],
        send: Callable[[Message], None],
        store: StoreWriter | None,
        clusterers: Clusterers,
        spectrograms: Spectrograms,
        firsts: FirstMarker | None = None,
    ) -> None:
        self.feed = feed
        self.loaded = loaded
        self.keep_speech = False
        self.sensitivity_db: float | None = None  # of live audio; the ledger gives a file's
        self._stamp = stamp
        self._send = send
        self._store = store
        self._clusterers = clusterers
        self._spectrograms = spectrograms
        self._firsts = firsts
        self._session: _Session | None = None
        self._file: tuple[Intake, LoadedModel] | None = None
        self._status = SourceStatus(source=feed.name)
        self._health = SourceHealth(feed)
        self._file_arrived_ns = 0
        self._file_has_signal = False
        self._capture_keys = map(f"{new_run()}-{{}}".format, itertools.count(1))

    def check_model(self, loaded: LoadedModel) -> None:
        """Raise if `loaded` could not use this source."""
        session = self._session
        if (
            session
            and session.analyser
            and not session.analyser.refusal
            and not session.recording.file
        ):
            band_warning(loaded.model, session.recording)

    def work(self) -> None:
        """Analyse whatever the feed holds."""
        for item in self.feed.take():
            if isinstance(item, Block):
                self._analyse(item)
            elif isinstance(item, Begin):
                self._begin_file(item.task)
            else:
                self._end(item)
        analyser = self._session and self._session.analyser
        self.feed.wanted_s = analyser.seconds_to_next_hop() if analyser else 0.0

    def close(self) -> None:
        if self._session:
            self._end(End(self._session.recording, complete=False))

    def status(self) -> SourceStatus:
        feed, session, status = self.feed, self._session, self._status
        state, problem = self._health.state()
        return SourceStatus(
            source=feed.name,
            state=state,
            problem=problem,
            warning=status.warning,
            model=self.loaded.model.name,
            rate_hz=status.rate_hz,
            channels=status.channels,
            level_db=session.meter.level_db if session else None,
            lag_s=round(max(status.lag_s if session else 0.0, feed.lag_s()), 3),
            analysed_s=round(status.analysed_s, 3),
            dropped_s=round(feed.dropped_s, 3),
        )

    def _begin_file(self, task: FileTask) -> None:
        selection = task.loaded.selection.at(task.claim.place, task.loaded.model)
        intake = Intake.of_file(task.claim, task.earlier, batch := Batch())
        self._file = intake, replace(task.loaded, selection=selection)
        self._file_arrived_ns, self._file_has_signal = task.arrived_ns, False
        self._save(batch)

    def _analyse(self, block: Block) -> None:
        session = self._session_for(block)
        session.next_sample = block.end_sample
        if session.analyser is None:
            return
        if block.recording.start_time != session.recording.start_time:
            session.corrected_s = block.first_sample / session.recording.rate_hz
        session.recording = session.analyser.recording = block.recording
        if session.audio:
            session.audio.add(
                block.first_sample, block.samples, held_s=session.analyser.open_peaks_s()
            )
        heard_s = [] if session.analyser.refusal else session.meter.measure(block.samples)
        self._emit(session, session.analyser.push(block.samples), heard_s)
        self._health.hear(session.meter, duration_s=block.duration_s, has_signal=bool(heard_s))
        self._file_has_signal |= bool(heard_s)
        self.feed.constant_s = min(session.meter.constant_s)
        settings = session.loaded.settings
        self._spectrograms.draw(
            block, model=settings.model, band_hz=settings.band_hz, keep_speech=self.keep_speech
        )
        self._status.analysed_s += block.duration_s
        self._status.lag_s = block.age_s()

    def _session_for(self, block: Block) -> _Session:
        """The present session if `block` continues it, or else a new one."""
        recording, first_sample = block.recording, block.first_sample
        if session := self._session:
            same_model = self._file or session.loaded.settings.key == self.loaded.settings.key
            same_channels = recording.channels == session.recording.channels
            if first_sample == session.next_sample and same_model and same_channels:
                return session
            self._finish(session)
            if not self._file:
                self._end_recording(session.intake, session, End(session.recording))
        # The stretches of a triggered file are one recording.
        intake, loaded = self._file or (self._capture(recording), self.loaded)
        analyser, self._health.refusal = None, None
        self._spectrograms.restart(recording.source)
        try:
            analyser = Analyser(
                loaded.model,
                recording if self._file else replace(recording, sensitivity_db=self.sensitivity_db),
                selection=loaded.selection,
                offset_s=first_sample / recording.rate_hz,
                keeps_scores=bool(self._store),
            )
            if analyser.warning and analyser.warning != self._status.warning:
                self.feed.notice(f"{recording.name}: {analyser.warning}")
            self._status.warning, self._health.refusal = analyser.warning, analyser.refusal
        except AudioError as error:
            self._health.refusal = str(error)
        if self._health.refusal:
            self.feed.fail(self._health.refusal)
        rate_hz, channels = recording.rate_hz, recording.channels
        self._status.rate_hz, self._status.channels = rate_hz, channels
        audio = None
        if self._store:
            audio = RecentAudio(rate_hz=rate_hz, keep_s=MAX_CLIP_S, context_s=CONTEXT_S)
        meter = SignalMeter(rate_hz=rate_hz, channels=channels, first_sample=first_sample)
        self._session = _Session(recording, loaded, intake, analyser, audio, meter, first_sample)
        return self._session

    def _capture(self, recording: Recording) -> Intake:
        key = next(self._capture_keys)
        return Intake(Analysis(key=key, recording=recording, settings=self.loaded.settings))

    def _end(self, end: End) -> None:
        (session, self._session), (file, self._file) = (self._session, None), (self._file, None)
        if file and self._store and not end.complete:
            return  # the next daemon goes on with this file, so nothing is cut short here
        if session:
            self._finish(session)
        if intake := file[0] if file else session and session.intake:
            self._end_recording(intake, session, end)

    def _end_recording(self, intake: Intake, session: _Session | None, end: End) -> None:
        was_analysed = bool(session and session.analyser and not session.analyser.refusal)
        problem = intake.finish(
            batch := Batch(),
            duration_s=session.next_sample / session.recording.rate_hz if session else 0.0,
            samples=end.fingerprint if was_analysed else None,
            read_whole=end.whole and end.complete,
        )
        self._save(batch)
        if problem:
            self.feed.fail(problem)
        if end.recording.file:
            cause = problem or self._health.refusal or f"{end.recording.file} cannot be read"
            self.feed.note_file(self._file_arrived_ns, None if self._file_has_signal else cause)
            self._health.end_file()

    def _finish(self, session: _Session) -> None:
        if session.analyser:
            self._emit(session, session.analyser.finish(), session.meter.finish())

    def _emit(self, session: _Session, findings: list[Finding], heard_s: list[Span]) -> None:
        batch, start_time, intake = Batch(), unix_time(session.recording), session.intake
        spans = [(max(start_s, session.corrected_s), end_s) for start_s, end_s in heard_s]
        intake.hear(spans, start_time, batch)
        messages: list[Sound] = []
        if news := intake.take(findings, start_time, batch):
            is_file = bool(session.recording.file)
            messages = self._clusterers.resolve(session.loaded.model, news, batch, is_file=is_file)
        if applied := self._store and self._store.thresholds.get(intake.analysis.settings.model_id):
            messages = [
                each
                for each in messages
                if not isinstance(each, Detection) or each.score >= applied.get(each.label, 0)
            ]
        if self._firsts and messages:
            self._firsts.mark(messages)
        for message in messages:
            self._stamp(message)
            if self._store and isinstance(message, Event):
                excerpt = (
                    session.audio.excerpt(message)
                    if session.audio and self._store.wants_clips
                    else None
                )
                batch.entries.append(Published(intake.analysis, message, excerpt))
        self._save(batch)  # first, so that a subscriber who asks the store misses nothing
        for message in messages:
            self._send(message)

    def _save(self, batch: Batch) -> None:
        if self._store:
            self._store.add(batch)
