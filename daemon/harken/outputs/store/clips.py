"""Clips of detections and of each cluster's best examples, within a byte quota.

A clip's row is committed before its file is written, and outlives its file. So whenever the
daemon dies, every file that it wrote is in the table, and it deletes no file that is not.
"""

import io
import shutil
import sqlite3
from collections.abc import Mapping, Set
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from harken.audio.resample import finite_samples
from harken.messages import Cluster, Detection
from harken.outputs.store.recent_audio import Excerpt

EXAMPLES_PER_CLUSTER = 24
# Bits of `keep`, any of which exempts a clip from deletion. 1 is for users to set themselves.
KEEP_REVIEWED = 2
KEEP_NAMED = 4
_MAX_FLAC_RATE_HZ = 655_350
# Clips leave this much of the disk to the database: the lesser of the two.
_RESERVE_BYTES = 256 << 20
_RESERVE_SHARE = 0.05


def cluster_subject(mixture: str, cluster: int) -> str:
    return f"cluster {mixture} {cluster}"


class ClipBatch:
    """The clips of one transaction: `offer` inside it, `write` after its commit.

    The clusters in `marked`, by mixture, go on collecting their best examples outside the quota.
    """

    def __init__(
        self,
        database: sqlite3.Connection,
        state: Path,
        *,
        quota_bytes: int,
        marked: Mapping[str, Set[int]],
    ) -> None:
        self._marked = marked
        self._database = database
        self._state = state
        self._quota_bytes = quota_bytes
        self._usage: dict[str, int] | None = None
        self._unwritten: dict[str, bytes] = {}

    def offer(
        self,
        event_id: int,
        message: Detection | Cluster,
        excerpt: Excerpt,
        *,
        capture: str,
        band_hz: tuple[float, float],
    ) -> None:
        """`capture` names live audio, and `band_hz` is where the model listens."""
        samples = finite_samples(excerpt.samples())
        if isinstance(message, Detection):
            subject, merit = f"label {message.label}", 0.0  # equal merit: the oldest goes first
        else:
            subject = cluster_subject(message.mixture, message.merged_from or message.cluster)
            merit = message.probability * _clarity(samples, excerpt, message)
            count, worst = self._database.execute(
                "SELECT count(*), min(merit) FROM clips WHERE keep = 0 AND subject = ?", (subject,)
            ).fetchone()
            if count >= EXAMPLES_PER_CLUSTER:
                if merit <= worst:
                    return
                self._evict_from(subject)

        content, suffix = _encode(samples, excerpt.rate_hz)
        if not self._make_room(len(content), exempt=self._is_exempt(subject)):
            return
        day = f"{message.time:%Y-%m-%d}" if message.time else "undated"
        path = f"clips/{day}/{message.run}-{message.seq}.{suffix}"
        row = _description(message, excerpt.start_s, len(samples) / excerpt.rate_hz) | {
            "event": event_id,
            "path": path,
            "bytes": len(content),
            "subject": subject,
            "merit": merit,
            "recording": message.file or capture,
            "band_low_hz": band_hz[0],
            "band_high_hz": min(band_hz[1], excerpt.rate_hz / 2),
        }
        query = f"INSERT INTO clips ({', '.join(row)}) VALUES (:{', :'.join(row)})"
        self._database.execute(query, row)
        if not self._is_exempt(subject):
            usage = self._bytes_by_subject()
            usage[subject] = usage.get(subject, 0) + len(content)
        self._unwritten[path] = content

    def remove(self, condition: str, parameters: tuple[object, ...]) -> None:
        """Delete the clips that meet an SQL condition, except those marked to keep."""
        query = f"SELECT event, path, bytes, subject FROM clips WHERE keep = 0 AND {condition}"
        for event, path, n_bytes, subject in self._database.execute(query, parameters).fetchall():
            if self._unwritten.pop(path, None) is None:
                (self._state / path).unlink(missing_ok=True)
            self._database.execute("DELETE FROM clips WHERE event = ?", (event,))
            if self._usage and subject in self._usage:
                self._usage[subject] -= n_bytes

    def write(self) -> None:
        for path, content in self._unwritten.items():
            file = self._state / path
            try:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content)
            except OSError:
                file.unlink(missing_ok=True)
                raise

    def _make_room(self, n_bytes: int, *, exempt: bool) -> bool:
        """Take from whichever species or cluster holds most, so that rare ones keep their clips."""
        usage, disk = self._bytes_by_subject(), shutil.disk_usage(self._state)
        spare = disk.free - min(_RESERVE_BYTES, _RESERVE_SHARE * disk.total)
        if exempt and spare >= n_bytes:
            return True
        # Something else filling the disk costs old clips only one for one.
        on_disk = sum(usage.values()) - sum(map(len, self._unwritten.values()))
        limit = min(self._quota_bytes, on_disk + max(0, spare))
        if n_bytes > limit:
            return False
        while sum(usage.values()) + n_bytes > limit:
            self._evict_from(max(usage, key=usage.__getitem__))
        return True

    def _evict_from(self, subject: str) -> None:
        worst = "SELECT event FROM clips WHERE keep = 0 AND subject = ? ORDER BY merit, event"
        self.remove(f"event = ({worst} LIMIT 1)", (subject,))

    def _bytes_by_subject(self) -> dict[str, int]:
        if self._usage is None:
            query = "SELECT subject, sum(bytes) FROM clips WHERE keep = 0 GROUP BY subject"
            usage = self._database.execute(query)
            self._usage = {subject: n for subject, n in usage if not self._is_exempt(subject)}
        return self._usage

    def _is_exempt(self, subject: str) -> bool:
        if not (self._marked and subject.startswith("cluster ")):
            return False
        _, mixture, cluster = subject.split()
        return int(cluster) in self._marked.get(mixture, ())


def _encode(samples: np.ndarray, rate_hz: int) -> tuple[bytes, str]:
    """A file's content and suffix. This is the dearest part of saving."""
    scaled = (samples * 2**15).clip(-(2**15), 2**15 - 1)
    is_16_bit = np.array_equal(whole := scaled.astype(np.int16), scaled)
    data, subtype = (whole, "PCM_16") if is_16_bit else (samples.clip(-1, 1), "PCM_24")
    # FLAC counts high rates in tens of hertz.
    fits_flac = rate_hz < 1 << 16 or (rate_hz % 10 == 0 and rate_hz <= _MAX_FLAC_RATE_HZ)
    suffix, level = ("flac", 0.0) if fits_flac else ("wav", None)
    buffer = io.BytesIO()
    soundfile.write(buffer, data, rate_hz, subtype, format=suffix, compression_level=level)
    return buffer.getvalue(), suffix


def _description(message: Detection | Cluster, start_s: float, duration_s: float) -> dict[str, Any]:
    """A clip describes itself: a reviewed one outlives its event if a file is analysed again."""
    particular: dict[str, Any]
    if isinstance(message, Detection):
        sound_s = (message.peak_start_s, message.peak_end_s)
        particular = {"label": message.label, "score": message.score}
    else:
        sound_s = (message.start_s, message.end_s)
        particular = {
            "mixture": message.mixture,
            "cluster": message.merged_from or message.cluster,
            "score": message.probability,
            "low_hz": message.low_hz,
            "high_hz": message.high_hz,
        }
    return particular | {
        "source": message.source,
        "channel": message.channel,
        "time": message.time and message.time.timestamp(),
        "start_s": start_s,
        "duration_s": duration_s,
        "sound_start_s": max(0.0, sound_s[0] - start_s),
        "sound_end_s": min(duration_s, sound_s[1] - start_s),
    }


def _clarity(samples: np.ndarray, excerpt: Excerpt, unit: Cluster) -> float:
    """From 0 to 1: how much a unit stands out from what surrounds it. Rumble does not count."""
    power = np.square(np.diff(samples, prepend=samples[0]))
    start, end = (
        max(0, round((time_s - excerpt.start_s) * excerpt.rate_hz))
        for time_s in (unit.start_s, unit.end_s)
    )
    inside = float(power[start:end].mean()) if start < min(end, len(power)) else 0.0
    return inside / (inside + float(power.mean()) + 1e-20)
