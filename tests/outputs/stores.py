"""Fill a real store by hand, through the daemon's own writer."""

from contextlib import contextmanager
from datetime import timedelta

import numpy as np

from harken.audio.fingerprint import Fingerprint
from harken.audio.recent import RecentAudio
from harken.audio.recording import Recording
from harken.messages import Cluster, ClusterChange, Detection, Numbering, new_run
from harken.outputs.store.writer import StoreWriter
from harken.store.entries import (
    Analysis,
    AnalysisSettings,
    Batch,
    Finished,
    Published,
    ReportedClass,
    unix_time,
)

RATE_HZ = 16_000
MIXTURE = "m1"
NAMES = [
    ("Parmaj_song", "Parus major", "Great Tit"),
    ("Parmaj_call", "Parus major", "Great Tit"),
    ("Turmer_song", "Turdus merula", "Common Blackbird"),
]


class Scribe:
    """Plays the daemon's part. Every event is a second long, with a quiet tone over rumble."""

    def __init__(self, store, numbering):
        self.store = store
        self._numbering = numbering

    def begin(self, start_time, *, source="meadow", key=None, model="m", **recording):
        """Equal `key`s are one recording, which each `model` analyses apart."""
        self._recording = Recording(
            source=source, rate_hz=RATE_HZ, start_time=start_time, **recording
        )
        settings = AnalysisSettings(
            key=model,
            model=model,
            model_id=model,
            mixture=MIXTURE,
            band_hz=(200, 8000),
            score_floor=0.05,
            classes=[ReportedClass(*names, 0.5) for names in NAMES],
        )
        self.analysis = Analysis(
            key=key or new_run(), recording=self._recording, settings=settings, head=key and b"head"
        )
        self._audio = RecentAudio(rate_hz=RATE_HZ, keep_s=5)

    def listen(self, start_s, end_s):
        self.store.add(Batch(effort={(self.analysis, unix_time(self._recording), start_s): end_s}))

    def finish(self, duration_s):
        finished = Finished(self.analysis, duration_s, [(0, duration_s)], Fingerprint())
        self.store.add(Batch([finished]))

    def detect(self, at_s, label="Parmaj_song", score=0.9, first=None):
        names = {"label": label, "scientific_name": None, "common_name": None}
        peak = {"peak_start_s": at_s, "peak_end_s": at_s + 1}
        self._send(Detection, at_s, **names, **peak, score=score, first=first)

    def unit(self, at_s, cluster, *, probability=1.0):
        unit = {"probability": probability, "new": False, "low_hz": 2900, "high_hz": 3100}
        return self._send(Cluster, at_s, mixture=MIXTURE, cluster=cluster, **unit)

    def merge(self, at_s, survivor, other):
        self._send(
            ClusterChange, at_s, mixture=MIXTURE, change="merge", cluster=survivor, other=other
        )

    def _send(self, kind, at_s, **fields):
        recording = self._recording
        if self.store.wants_clips:
            times_s = np.arange(2 * RATE_HZ) / RATE_HZ
            tone = 1e-3 * np.sin(2 * np.pi * 3000 * times_s) * (abs(times_s - 0.5) < 0.2)
            samples = (tone + 0.3 * np.sin(2 * np.pi * 20 * times_s)).astype(np.float32)
            self._audio.add(round(at_s * RATE_HZ), samples[:, None], held_s=[])
        message = kind(
            source=recording.source,
            site=recording.site,
            file=recording.file,
            channel=1,
            start_s=at_s,
            end_s=at_s + 1,
            time=recording.start_time and recording.start_time + timedelta(seconds=at_s),
            time_source=None,
            model=self.analysis.settings.model,
            **fields,
        )
        self.store.naming.apply([message])
        self._numbering.stamp(message)
        excerpt = self._audio.excerpt(message) if self.store.wants_clips else None
        self.store.add(Batch([Published(self.analysis, message, excerpt)]))
        return message


@contextmanager
def writing(state, start_time, *, quota_bytes=10**9, **recording):
    """One run of a daemon."""
    numbering = Numbering()
    state.mkdir(exist_ok=True)
    scribe = Scribe(StoreWriter(state, run=numbering.run, clip_quota_bytes=quota_bytes), numbering)
    scribe.begin(start_time, **recording)
    try:
        yield scribe
    finally:
        scribe.store.close(60)
    assert scribe.store.status.problem is None
