"""What the teacher hears in the audio as it is, with people's labels laid over that."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse

from harken.arrays import Booleans, Floats, Integers
from harken.atomic import replacing
from harken.audio.resample import Resampler
from harken.errors import AudioError
from harken.features import Frames, FrontEndSettings, signal_frames
from harken.species.stage import AnySpecies, score_signal
from harken_offline.datasets import Clip, clip_samples
from harken_offline.extension.examples import LabelledClip
from harken_offline.progress import progress
from harken_offline.recipes.distillation.workspace import Arrays, Workspace

# The teacher's lower scores are stored as 0. From `FAINT` up, it may well have heard something.
_LEAST_SCORE, FAINT = 0.02, 0.1
_CLIPS_PER_SHARD = 100
_LOUD_SHARE = 0.5  # of the amplitude of a clip's loudest window

log = logging.getLogger(__name__)


class WindowScorer:
    """Any species part, as a judge of windows of its own length."""

    def __init__(self, part: AnySpecies, *, rate_hz: int) -> None:
        self.part, self.rate_hz = part, rate_hz
        silence = np.zeros(round(part.needs.memory_s * rate_hz), np.float32)
        spans_s = score_signal(part, silence, rate_hz=rate_hz).spans_s
        self.window_s = max(end_s - start_s for start_s, end_s in spans_s)
        self.window_samples = round(self.window_s * rate_hz)

    def __call__(self, window: Floats) -> tuple[Floats, Floats]:
        """Each class's score, and the window's embedding, which may be empty."""
        _, scores, embeddings = score_signal(self.part, window, rate_hz=self.rate_hz)
        return scores.max(axis=0), embeddings[-1]


@dataclass(frozen=True)
class ScoredAudio:
    """A row for each window. The windows tile the clips, whose samples lie in the workspace."""

    clips: Sequence[LabelledClip]
    clip_of: Integers
    starts: Integers  # in samples of the clip
    loudness: Floats
    scores: scipy.sparse.csc_array  # (windows, the teacher's classes)
    _places: list[tuple[Path, int, int]]  # each clip's file, first sample and length
    window_samples: int
    rate_hz: int

    @classmethod
    def score(
        cls, clips: Sequence[LabelledClip], teacher: WindowScorer, workspace: Workspace
    ) -> "ScoredAudio":
        shards = []
        places: list[tuple[Path, int, int]] = []
        for first in progress(range(0, len(clips), _CLIPS_PER_SHARD), "listening", unit="part"):
            path = workspace.folder / f"samples-{first}.f16"
            some = [each.clip for each in clips[first : first + _CLIPS_PER_SHARD]]
            shard = workspace.step(f"scores-{first}", partial(_listen, some, teacher, path))
            lengths = shard["lengths"].tolist()
            places += zip(
                [path] * len(some), np.cumsum([0, *lengths]).tolist(), lengths, strict=False
            )
            shards.append((shard["clip_of"] + first, shard["starts"], shard["loudness"], shard))
        clip_of, starts, loudness, parts = zip(*shards, strict=True)
        n_classes = len(teacher.part.classes)
        scores = [
            scipy.sparse.coo_array(
                (each["scores"], each["cells"]), (len(each["starts"]), n_classes)
            )
            for each in parts
        ]
        return cls(
            clips,
            np.concatenate(clip_of),
            np.concatenate(starts),
            np.concatenate(loudness),
            scipy.sparse.vstack(scores, format="csc"),
            places,
            teacher.window_samples,
            teacher.rate_hz,
        )

    def samples(self, window: int, *, shift: int = 0, n_samples: int | None = None) -> Floats:
        """Audio from a window's start, moved by `shift` within its clip. Silence pads its end."""
        n_samples = n_samples or self.window_samples
        path, first, length = self._places[self.clip_of[window]]
        start = max(0, min(self.starts[window] + shift, length - n_samples))
        read = np.fromfile(path, np.float16, min(n_samples, length), offset=2 * (first + start))
        return np.pad(read.astype(np.float32), (0, n_samples - len(read)))

    def clip_frames(self, number: int, settings: FrontEndSettings) -> Frames:
        """From the workspace's copy of a clip, since its file may have gone by now."""
        path, first, length = self._places[number]
        samples = np.fromfile(path, np.float16, length, offset=2 * first).astype(np.float32)
        return signal_frames(samples, settings, rate_hz=self.rate_hz)

    def marked(
        self, label_columns: dict[str, list[int]], scores: Floats
    ) -> tuple[Booleans, Booleans]:
        """What people say is present, and is absent, in each window, shaped like `scores`.

        A label without times holds where the teacher hears it too, or else in the loud windows.
        One that has several columns, such as a song and a call, takes the teacher's likeliest.
        """
        present, absent = np.zeros((2, *scores.shape), np.bool_)
        for number, example in enumerate(self.clips):
            rows = np.arange(*np.searchsorted(self.clip_of, [number, number + 1]))
            if not (example.is_checked and len(rows)):
                continue
            absent[rows] = example.is_complete
            for label in example.absent & label_columns.keys():
                absent[rows[:, None], label_columns[label]] = True
            timed = {each.label for each in example.clip.events}
            spans_s = (self.starts[rows, None] + [0, self.window_samples]) / self.rate_hz
            for label in label_columns.keys() & set(example.clip.labels):
                own = scores[rows[:, None], label_columns[label]]
                if label in timed:
                    is_in = np.array(
                        [label in example.clip.labels_between(*each) for each in spans_s]
                    )
                elif not (is_in := own.max(axis=1) >= FAINT).any():
                    is_in = self.loudness[rows] >= _LOUD_SHARE * self.loudness[rows].max()
                present[rows, np.take(label_columns[label], own.argmax(axis=1))] |= is_in
        return present, absent & ~present


def _listen(clips: Sequence[Clip], teacher: WindowScorer, path: Path) -> Arrays:
    size, lengths, windows, scores = teacher.window_samples, [], [], []
    with replacing(path) as file:
        for number, clip in enumerate(clips):
            samples = _samples_at(clip, teacher.rate_hz)
            file.write(samples.astype(np.float16).data)
            lengths.append(len(samples))
            n_windows = max(1, round(len(samples) / size)) if samples.any() else 0
            for start in np.linspace(0, max(0, len(samples) - size), n_windows).astype(int):
                window = samples[start : start + size]
                scores.append(teacher(np.pad(window, (0, size - len(window))))[0])
                windows.append((number, start, np.diff(window, prepend=0).std()))
    clip_of, starts, loudness = np.reshape(windows, (-1, 3)).T
    dense = np.reshape(scores, (len(windows), len(teacher.part.classes))).astype(np.float32)
    return {
        "lengths": np.array(lengths),
        "clip_of": clip_of.astype(np.int64),
        "starts": starts.astype(np.int64),
        "loudness": loudness,
        "cells": np.array((dense >= _LEAST_SCORE).nonzero()),
        "scores": dense[dense >= _LEAST_SCORE],
    }


def _samples_at(clip: Clip, rate_hz: int) -> Floats:
    try:
        samples = clip_samples(clip).clip(-1000, 1000)  # within the range of 16-bit floats
    except AudioError as error:
        log.warning("left out: %s", error)
        return np.zeros(0, np.float32)
    return Resampler(from_hz=clip.rate_hz, to_hz=rate_hz).push(samples, last=True)
