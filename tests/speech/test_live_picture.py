"""The live spectrogram shows birds, and no speech."""

from types import SimpleNamespace

import pytest

from harken.audio.recording import Recording
from harken.audio.sources.feed import Block
from harken.service import spectrograms
from tests.speech.voices import RATE_HZ, TALK_S, load


@pytest.mark.parametrize(("block_s", "keep_speech"), [(0.3, False), (1, False), (1, True)])
def test_pictures_of_speech_are_blank(garden_file, monkeypatch, block_s, keep_speech):
    monkeypatch.setattr(spectrograms, "_BURST_S", 100)
    samples, sent, n = load(garden_file)[:, None], [], round(block_s * RATE_HZ)
    publisher = SimpleNamespace(subscriptions={b""}, send=sent.append)
    drawer, recording = (
        spectrograms.Spectrograms(publisher, run="r"),
        Recording(source="a", rate_hz=RATE_HZ),
    )
    for first in range(0, len(samples), n):
        block = Block(recording, first, samples[first : first + n])
        drawer.draw(block, model="m", band_hz=(150, 15_000), keep_speech=keep_speech)
    drawer.restart("a")
    assert sum(p.end_s - p.start_s for p in sent) == pytest.approx(len(samples) / RATE_HZ, abs=0.3)
    talk = [p for p in sent if p.end_s > TALK_S[0] and p.start_s < TALK_S[1]]
    birds = [p for p in sent if p.end_s < TALK_S[0] - 3 or p.start_s > TALK_S[1] + 5]
    assert {(p.withheld, any(p.levels)) for p in talk} == {(not keep_speech, keep_speech)}
    assert birds and all(any(p.levels) and not p.withheld for p in birds)
