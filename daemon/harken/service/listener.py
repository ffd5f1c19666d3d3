"""One source's side of the daemon's loop: its blocks go through the pipeline to the outputs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from harken.audio.recording import Recording
from harken.audio.sources.feed import Block, End, Feed
from harken.errors import AudioError
from harken.messages import Message, SourceStatus
from harken.model.file import Model, fingerprint, load_model
from harken.outputs.store.entries import Finished, Heard, Hearing, Labels
from harken.outputs.store.recent_audio import MAX_CLIP_S
from harken.outputs.store.writer import Store
from harken.pipeline.analysis import Analyser, Finding, HeardUnit, band_warning, model_needs
from harken.pipeline.clusterer import mixture_id
from harken.pipeline.selection import Selection
from harken.service.clusters import Clusterers
from harken.service.signal_meter import SignalMeter
from harken.service.spectrograms import Spectrograms


@dataclass(frozen=True)
class LoadedModel:
    model: Model
    model_id: str
    mixture: str
    band_hz: tuple[float, float]

    @classmethod
    def load(cls, name: str) -> Self:
        model = load_model(name)
        return cls(model, fingerprint(model), mixture_id(model), model_needs(model).band_hz)


@dataclass
class _Run:
    """An unbroken run of one recording through one model."""

    recording: Recording
    loaded: LoadedModel
    analyser: Analyser | None  # None if the model cannot use this recording
    hearing: Hearing | None
    meter: SignalMeter
    next_sample: int
    effort_start_s: float | None = None


class Listener:
    """Set `loaded` to change the model: live audio changes at once, a file after its end.

    With `repeatable`, the CRP is saved only between files, so that a crash changes no result.
    """

    def __init__(
        self,
        feed: Feed,
        loaded: LoadedModel,
        *,
        selection: Selection,
        publish: Callable[[Message], None],
        store: Store | None,
        clusterers: Clusterers,
        spectrograms: Spectrograms,
    ) -> None:
        self.feed = feed
        self.loaded = loaded
        self.repeatable = False
        self._selection = selection
        self._publish = publish
        self._store = store
        self._clusterers = clusterers
        self._spectrograms = spectrograms
        self._run: _Run | None = None
        self._status = SourceStatus(source=feed.name)
        self._refusal: str | None = None
        self._labelled: LoadedModel | None = None
        self.check_model(loaded)

    def check_model(self, loaded: LoadedModel) -> None:
        """Raise if `loaded` has none of the chosen species, or could not use this source."""
        self._selection.catalogue(loaded.model)
        if self._run and self._run.analyser and not self._run.recording.file:
            band_warning(loaded.model, self._run.recording)

    def work(self) -> None:
        """Analyse whatever the feed holds."""
        for item in self.feed.take():
            if isinstance(item, End):
                self._end(item)
            else:
                self._hear(item)
        analyser = self._run and self._run.analyser
        self.feed.wanted_s = analyser.seconds_to_next_hop() if analyser else 0.0

    def close(self) -> None:
        if self._run:
            self._end(End(self._run.recording, complete=False))

    def status(self) -> SourceStatus:
        feed, run, status = self.feed, self._run, self._status
        state, problem, warning = feed.state, feed.problem, status.warning
        if run and state == "listening":
            dead = run.meter.dead_channels()
            if self._refusal:
                state, problem = "no_signal", self._refusal
            elif len(dead) == run.recording.channels:
                state, problem = "no_signal", "the samples do not change; is the input muted?"
            elif dead:
                problem = f"no signal on channel {', '.join(map(str, dead))}"
        return SourceStatus(
            source=feed.name,
            state=state,
            problem=problem,
            warning=warning,
            model=self.loaded.model.name,
            rate_hz=status.rate_hz,
            channels=status.channels,
            level_db=run.meter.level_db if run else None,
            lag_s=round(max(status.lag_s if run else 0.0, feed.lag_s()), 3),
            analysed_s=round(status.analysed_s, 3),
            dropped_s=round(feed.dropped_s, 3),
        )

    def _hear(self, block: Block) -> None:
        run = self._run_for(block)
        run.next_sample = block.end_sample
        if run.analyser is None:
            return
        if block.recording.start_time != run.recording.start_time:
            run.effort_start_s = None  # the clock was corrected: effort goes on in a new span
        run.recording = run.analyser.recording = block.recording
        if run.hearing and run.hearing.audio:
            held_s = run.analyser.open_peaks_s()
            run.hearing.audio.add(block.first_sample, block.samples, held_s=held_s)
        self._emit(run, run.analyser.push(block.samples))
        self._note_effort(run, block)
        self._spectrograms.draw(block, model=run.loaded.model.name, band_hz=run.loaded.band_hz)
        self._status.analysed_s += block.duration_s
        self._status.lag_s = block.age_s()

    def _run_for(self, block: Block) -> _Run:
        """The present run if `block` continues it, or else a new one."""
        recording = block.recording
        if run := self._run:
            unbroken = block.first_sample == run.next_sample
            same_model = recording.file or run.loaded.model_id == self.loaded.model_id
            if unbroken and same_model and recording.channels == run.recording.channels:
                return run
            self._finish(run)
        loaded = run.loaded if run and recording.file else self.loaded
        analyser, self._refusal = None, None
        self._spectrograms.restart(recording.source)
        try:
            offset_s = block.first_sample / recording.rate_hz
            analyser = Analyser(
                loaded.model, recording, selection=self._selection, offset_s=offset_s
            )
            if analyser.warning and analyser.warning != self._status.warning:
                self.feed.notice(f"{recording.name}: {analyser.warning}")
            self._status.warning = analyser.warning
        except AudioError as error:
            self._refusal = str(error)
            self.feed.fail(self._refusal)
        self._status.rate_hz, self._status.channels = recording.rate_hz, recording.channels
        # The stretches of a triggered file are one recording.
        hearing = run.hearing if run and recording.file else self._begin(recording)
        meter = SignalMeter(recording.channels)
        self._run = _Run(recording, loaded, analyser, hearing, meter, block.first_sample)
        return self._run

    def _begin(self, recording: Recording) -> Hearing | None:
        loaded = self.loaded
        if self._store is None:
            return None
        if loaded is not self._labelled:
            self._labelled = loaded
            names = self._selection.catalogue(loaded.model).names
            self._store.add_labels(self.feed.name, Labels(names))
        return self._store.begin(
            recording,
            model=loaded.model.name,
            model_id=loaded.model_id,
            mixture=loaded.mixture,
            band_hz=loaded.band_hz,
            keep_s=MAX_CLIP_S,
        )

    def _end(self, end: End) -> None:
        run, self._run = self._run, None
        watched = end.recording.revision is not None
        # The next daemon will take an interrupted file again, so it must not be cut short here.
        if run and (end.complete or not (watched and self._store)):
            self._finish(run)
        hearing = run.hearing if run else self._begin(end.recording) if watched else None
        if self._store and hearing and end.complete:
            duration_s = run.next_sample / run.recording.rate_hz if run else 0.0
            checkpoint = self._clusterers.checkpoint(hearing.mixture) if watched else None
            self._store.add(Finished(hearing, duration_s, checkpoint))

    def _finish(self, run: _Run) -> None:
        if run.analyser:
            self._emit(run, run.analyser.finish())

    def _emit(self, run: _Run, findings: list[Finding]) -> None:
        if not findings:
            return
        if clusterer := self._clusterers.get(run.loaded.model, run.loaded.mixture):
            messages = clusterer.resolve(findings)
        else:
            messages = [each for each in findings if not isinstance(each, HeardUnit)]
        if self._store:
            self._store.naming.apply(messages)
        if not self.repeatable:
            self._clusterers.save_if_due(run.loaded.mixture, messages)
        for message in messages:
            if run.hearing and run.hearing.already_stored[message.type] > 0:
                run.hearing.already_stored[message.type] -= 1
            else:
                self._publish(message)

    def _note_effort(self, run: _Run, block: Block) -> None:
        alive = run.meter.measure(block.samples, block.duration_s)
        self.feed.constant_s = min(run.meter.constant_s)
        if not alive:
            run.effort_start_s = None
        elif self._store and run.hearing:
            rate_hz, start_time = run.recording.rate_hz, run.recording.start_time
            if run.effort_start_s is None:
                run.effort_start_s = block.first_sample / rate_hz
            unix_time = start_time.timestamp() + run.effort_start_s if start_time else None
            end_s = block.end_sample / rate_hz
            self._store.add(Heard(run.hearing, run.effort_start_s, end_s, unix_time))
