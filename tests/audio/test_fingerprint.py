"""Fingerprints and effort must not depend on how audio is cut into blocks or sections."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from harken.audio.fingerprint import Fingerprinter
from harken.audio.signal_meter import SignalMeter, joined_spans

RATE_HZ = 100
# Whole seconds of sound and of silence, and then the places at which to cut.
SECONDS = st.lists(st.booleans(), min_size=2, max_size=30)
CUTS = st.lists(st.integers(1, 300).map(lambda n: 10 * n), unique=True).map(sorted)


def audio(seconds):
    noise = np.random.default_rng(0).normal(size=(len(seconds) * RATE_HZ, 1))
    return (noise * np.repeat(seconds, RATE_HZ)[:, None]).astype(np.float32)


def blocks(samples, cuts):
    return [
        (first, b) for first, b in zip([0, *cuts], np.split(samples, cuts), strict=True) if len(b)
    ]


def fingerprint(samples, cuts=(), **section):
    fingerprinter = Fingerprinter(RATE_HZ, **section)
    for block in blocks(samples, list(cuts)):
        fingerprinter.push(*block)
    return fingerprinter.finish()


@given(SECONDS, CUTS, st.integers(1, 29))
def test_blocks_and_sections_give_one_fingerprint(seconds, cuts, edge_s):
    samples = audio(seconds)
    first = fingerprint(samples, cuts, stop_sample=edge_s * RATE_HZ)
    second = fingerprint(samples, cuts, first_s=edge_s)
    assert first.followed_by(second, first_s=edge_s) == fingerprint(samples)


def test_a_beginning_is_told_from_other_audio():
    samples = audio([True] * 9)
    whole, other = fingerprint(samples), samples.copy()
    other[250] = 0
    assert fingerprint(samples[:433]).extent(whole) == "shorter"
    assert whole.extent(fingerprint(np.pad(samples[:433], [(0, 467), (0, 0)]))) == "longer"
    assert fingerprint(np.hstack([samples, samples])).extent(whole) == "same"
    assert fingerprint(other).extent(whole) is fingerprint(other[:433]).extent(whole) is None


@given(SECONDS, CUTS)
def test_effort_is_the_signal_and_its_pauses_of_under_three_seconds(seconds, cuts):
    meter = SignalMeter(rate_hz=RATE_HZ, channels=1)
    spans = [span for _, block in blocks(audio(seconds), cuts) for span in meter.measure(block)]
    heard = [False] * len(seconds)
    for start_s, end_s in joined_spans(spans + meter.finish()):
        heard[int(start_s) : int(end_s)] = [True] * int(end_s - start_s)
    pauses = "".join("x" if each else "." for each in seconds).split("x")
    expected = "x".join(each if len(each) >= 3 else "x" * len(each) for each in pauses)
    assert heard == [each == "x" and any(seconds) for each in expected]
