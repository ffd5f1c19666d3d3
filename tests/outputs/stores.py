"""Fill a real store by hand, through the daemon's own writer."""

from contextlib import contextmanager
from datetime import timedelta

import numpy as np

from harken.audio.recording import Recording
from harken.messages import Cluster, ClusterChange, Detection, Numbering
from harken.outputs.store.entries import Heard, Labels
from harken.outputs.store.writer import Store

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

    def begin(self, start_time, *, source="meadow", **recording):
        self._recording = Recording(
            source=source, rate_hz=RATE_HZ, start_time=start_time, **recording
        )
        self._hearing = self.store.begin(
            self._recording, model="m", model_id="1", mixture=MIXTURE, band_hz=(200, 8000), keep_s=5
        )

    def listen(self, start_s, end_s):
        start_time = self._recording.start_time
        unix_time = start_time and start_time.timestamp() + start_s
        self.store.add(Heard(self._hearing, start_s, end_s, unix_time))

    def detect(self, at_s, label="Parmaj_song", score=0.9):
        names = {"label": label, "scientific_name": None, "common_name": None}
        self._send(Detection, at_s, **names, score=score, peak_start_s=at_s, peak_end_s=at_s + 1)

    def unit(self, at_s, cluster, *, probability=1.0):
        unit = {"probability": probability, "new": False, "low_hz": 2900, "high_hz": 3100}
        return self._send(Cluster, at_s, mixture=MIXTURE, cluster=cluster, **unit)

    def merge(self, at_s, survivor, other):
        self._send(
            ClusterChange, at_s, mixture=MIXTURE, change="merge", cluster=survivor, other=other
        )

    def _send(self, kind, at_s, **fields):
        recording = self._recording
        if self._hearing.audio:
            times_s = np.arange(2 * RATE_HZ) / RATE_HZ
            tone = 1e-3 * np.sin(2 * np.pi * 3000 * times_s) * (abs(times_s - 0.5) < 0.2)
            samples = (tone + 0.3 * np.sin(2 * np.pi * 20 * times_s)).astype(np.float32)
            self._hearing.audio.add(round(at_s * RATE_HZ), samples[:, None], held_s=[])
        message = kind(
            source=recording.source,
            file=recording.file,
            channel=1,
            start_s=at_s,
            end_s=at_s + 1,
            time=recording.start_time and recording.start_time + timedelta(seconds=at_s),
            time_source=None,
            model="m",
            **fields,
        )
        self.store.naming.apply([message])
        self._numbering.stamp(message)
        self.store.send(message)
        return message


@contextmanager
def writing(state, start_time, *, quota_bytes=10**9, **recording):
    """One run of a daemon."""
    numbering = Numbering()
    state.mkdir(exist_ok=True)
    scribe = Scribe(Store(state, run=numbering.run, clip_quota_bytes=quota_bytes), numbering)
    scribe.store.add_labels("meadow", Labels(NAMES))
    scribe.begin(start_time, **recording)
    try:
        yield scribe
    finally:
        scribe.store.close(60)
    assert scribe.store.status.problem is None
