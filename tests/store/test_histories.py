"""Random histories of files, runs and answers, against a simple model of what must be counted."""

import os
import random
import shutil
from collections import Counter
from contextlib import suppress
from functools import cache
from unittest import mock

import pytest
from msgspec.structs import replace

import harken
from harken.archive import storing
from harken.config import Config, SourceConfig
from harken.model.file import save_model
from harken.service.daemon import Daemon
from harken.store.database import reading
from tests.store.rigs import (
    RATE_HZ,
    analyse,
    answer,
    assert_totals_match_rows,
    events,
    heard_s,
    write_song,
)

LENGTHS_S = (3, 6, 9)
N_TAKES = 3


class Killed(BaseException):
    pass


class World:
    """A take is audio with its own day. The model knows only the longest version of each."""

    def __init__(self, folder, chorus, models, seed):
        self.random = random.Random(seed)
        self.card, self.state = folder / "card", folder / "state"
        self.chorus, self.models = chorus, models
        self.files = {}  # the take and length of each path
        self.longest = {}  # the length and settings with which each take was last heard
        self.answers = {}
        self.settings = {"model": "birds", "threshold": 0.1}
        self.n_names = 0
        self.expected = cache(self._analyse_alone)

    def new_path(self, take, suffix=".wav"):
        self.n_names += 1
        folder = self.card / self.random.choice(["", "day1", "done/old"])
        folder.mkdir(parents=True, exist_ok=True)
        return folder / f"n{self.n_names}_2027050{take + 1}_060000{suffix}"

    def write(self, path, take, length_s):
        path.unlink(missing_ok=True)  # or a link's other name would change too
        subtype = self.random.choice(["PCM_16", "PCM_24"])
        write_song(path, self.chorus, 10 * take, length_s, subtype=subtype)
        os.utime(path, (0, self.random.randrange(2**30)))
        self.files[path] = (take, length_s)

    def any_file(self):
        path = self.random.choice(sorted(self.files))
        return path, *self.files[path]

    def record(self):
        take = self.random.randrange(N_TAKES)
        self.write(self.new_path(take), take, self.random.choice(LENGTHS_S))

    def grow_or_put_back(self):
        path, take, _ = self.any_file()
        self.write(path, take, self.random.choice(LENGTHS_S))

    def re_encode(self):
        _, take, length_s = self.any_file()
        self.write(self.new_path(take, ".flac"), take, length_s)

    def copy_link_or_move(self):
        path, take, length_s = self.any_file()
        action = self.random.choice([shutil.copy, shutil.copy2, os.link, os.rename])
        action(path, target := self.new_path(take, path.suffix))
        self.files[target] = self.files.pop(path) if action is os.rename else (take, length_s)

    def change_settings(self):
        self.settings = {
            "model": self.random.choice(self.models),
            "threshold": self.random.choice([0.06, 0.1, 0.3]),
        }

    def review(self):
        if self.longest and (found := events(self.state, reviews="ignore")):
            chosen = self.random.choice(found)
            verdict = self.random.choice(["confirmed", "rejected"])
            answer(self.state, chosen, verdict)
            self.answers[chosen.time.day - 1, chosen.label, chosen.start_s, chosen.end_s] = verdict

    def killed_run(self):
        """Dies at one of its commits, and is then run again."""
        n_left, save = self.random.randrange(1, 6), storing.save_batch

        def save_or_die(*arguments, **options):
            nonlocal n_left
            if not (n_left := n_left - 1):
                raise Killed
            return save(*arguments, **options)

        patches = {"save_batch": save_or_die, "_COMMIT_EVERY_S": 0}
        with mock.patch.multiple(storing, **patches), suppress(Killed):
            analyse(self.card, state=self.state, timezone="UTC", **self.settings)
        self.run()

    def run(self):
        if self.random.random() < 0.8:
            assert analyse(self.card, state=self.state, timezone="UTC", **self.settings)
        else:
            source, bind = SourceConfig(input=str(self.card)), "tcp://127.0.0.1:*"
            config = Config(
                sources=(source,), bind=bind, state=self.state, timezone="UTC", **self.settings
            )
            assert Daemon(lambda: config).run()
        for take, length_s in self.files.values():
            if length_s >= self.longest.get(take, (0,))[0]:
                self.longest[take] = (length_s, *self.settings.values())
        self.check()

    def check(self):
        assert heard_s(self.state) == sum(each[0] for each in self.longest.values())
        expected = [row for take, how in self.longest.items() for row in self.expected(take, *how)]
        found = events(self.state, reviews="ignore") + [
            each for each in events(self.state, "cluster") if each.type == "cluster"
        ]
        assert Counter(_row(each.time.day - 1, each) for each in found) == Counter(expected)

        with reading(self.state) as database:
            assert len(database.execute("SELECT 1 FROM annotations").fetchall()) == len(
                self.answers
            )
        shown = {_row(each.time.day - 1, each) for each in events(self.state)}
        for row in filter(lambda row: row[1], expected):
            touching = [v for key, v in self.answers.items() if _overlap(key, row)]
            is_rejected = self.answers.get(row, max(touching, key="rejected".__ne__, default=None))
            assert (row not in shown) == (is_rejected == "rejected")
        assert_totals_match_rows(self.state)

    def _analyse_alone(self, take, length_s, model, threshold):
        pipeline = harken.Pipeline(harken.load_model(model), rate_hz=RATE_HZ, threshold=threshold)
        samples = self.chorus[10 * take * RATE_HZ :][: length_s * RATE_HZ]
        messages = pipeline.push(samples) + pipeline.finish()
        return [_row(take, each) for each in messages if each.type in ("detection", "cluster")]


def _row(take, event):
    return take, getattr(event, "label", None), event.start_s, event.end_s


def _overlap(one, other):
    return one[:2] == other[:2] and one[2] < other[3] and other[2] < one[3]


@pytest.fixture(scope="module")
def models(birds, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "retrained.harken"
    save_model(replace(birds, name="retrained"), path)
    return ["birds", str(path)]


@pytest.mark.parametrize("seed", range(int(os.environ.get("HARKEN_HISTORIES", 6))))
def test_any_history_counts_each_sound_once_and_keeps_every_answer(tmp_path, chorus, models, seed):
    world = World(tmp_path, chorus, models, seed)
    world.record()
    steps = [world.record, world.grow_or_put_back, world.re_encode, world.copy_link_or_move]
    steps += [world.change_settings, world.review, world.review, world.run, world.killed_run]
    for _ in range(30):
        world.random.choice(steps)()
    world.run()
