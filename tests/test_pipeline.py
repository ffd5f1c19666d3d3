from datetime import UTC, datetime, timedelta, timezone

import msgspec
import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from harken import Cluster, Detection, HarkenError, Pipeline, Ranking
from harken.audio.files import read_audio
from harken.audio.recording import Recording
from harken.messages import encode
from harken.pipeline.analysis import Analyser
from harken.pipeline.clusterer import Clusterer

RATE_HZ = 44_100


def hear(model, samples, *, cuts=(), rate_hz=RATE_HZ, **options):
    channels = samples.shape[1] if samples.ndim == 2 else 1
    pipeline = Pipeline(model, rate_hz=rate_hz, channels=channels, **options)
    blocks = np.split(samples, sorted(cuts))
    return [message for block in blocks for message in pipeline.push(block)] + pipeline.finish()


def only(kind, messages):
    return [message for message in messages if isinstance(message, kind)]


def best_label(messages):
    return max((each.species[0] for each in only(Ranking, messages)), key=lambda s: s.score).label


@settings(max_examples=8)
@given(cuts=st.lists(st.integers(0, 700_000), max_size=12))
def test_any_blocks_give_the_same_results(birds, chorus, cuts):
    stereo = np.stack([chorus[:700_000], chorus[700_000:1_400_000]], axis=1)
    whole, pieces = hear(birds, stereo), hear(birds, stereo, cuts=cuts)
    for kind, outcome in [
        (Ranking, lambda each: each.species[0].label),
        (Detection, lambda each: each.label),
        (Cluster, lambda each: each.cluster),
    ]:
        expected, found = (
            [(each.channel, each.start_s, each.end_s, outcome(each)) for each in only(kind, run)]
            for run in (whole, pieces)
        )
        assert found == expected != []
    scores = [[each.species[0].score for each in only(Ranking, run)] for run in (whole, pieces)]
    np.testing.assert_allclose(*scores, atol=2e-4)


def assert_same_results(found, expected):
    def outcomes(messages):
        names = ("type", "start_s", "end_s", "label", "cluster")
        return sorted(repr([getattr(each, name, None) for name in names]) for each in messages)

    assert outcomes(found) == outcomes(expected) != []
    scores = ([each.species[0].score for each in only(Ranking, run)] for run in (found, expected))
    np.testing.assert_allclose(*scores, atol=2e-4)


# Three whole hops of frames take 132,627 samples.
@pytest.mark.parametrize("n_samples", [500, 132_300, 132_627, 132_700, 133_100, 600_000])
@pytest.mark.parametrize("rate_hz", [RATE_HZ, 32_000])
def test_the_last_block_may_come_with_the_end(birds, chorus, n_samples, rate_hz):
    block = (chorus[:n_samples, None] / 32768).astype(np.float32)
    apart, together = (Analyser(birds, Recording(source="a", rate_hz=rate_hz)) for _ in range(2))
    runs = (together.finish(block), apart.push(block) + apart.finish())
    assert_same_results(*(Clusterer(birds).resolve(findings) for findings in runs))


def test_batches_only_make_the_results_wait(birds, chorus):
    samples, pipeline = chorus[: 25 * RATE_HZ], Pipeline(birds, rate_hz=RATE_HZ, batch_s=10)
    answers = [pipeline.push(block) for block in samples.reshape(250, -1)] + [pipeline.finish()]
    assert [at for at, answer in enumerate(answers) if answer] == [99, 199, 250]
    assert_same_results([each for answer in answers for each in answer], hear(birds, samples))
    with pytest.raises(HarkenError, match="batch_s"):
        Pipeline(birds, rate_hz=RATE_HZ, batch_s=float("nan"))


def test_each_channel_is_analysed_apart(birds, clip):
    samples = read_audio(clip)[0][:, 0]
    alone = only(Ranking, hear(birds, samples))
    rankings = only(Ranking, hear(birds, np.stack([0 * samples, samples, -samples], axis=1)))
    by_channel = {n: [each.species for each in rankings if each.channel == n] for n in (1, 2, 3)}
    assert by_channel[2] == by_channel[3] == [each.species for each in alone] != by_channel[1]


@pytest.mark.parametrize("rate_hz", [44_100, 48_000, 96_000, 192_000])
def test_any_rate_gives_the_same_species_and_times(birds, clip, rate_hz):
    samples = read_audio(clip)[0][:, 0]
    messages = hear(birds, soxr.resample(samples, RATE_HZ, rate_hz), rate_hz=rate_hz)
    assert best_label(messages) == "Sylmel_song"
    ends_s = [
        [each.end_s for each in only(Ranking, run)] for run in (messages, hear(birds, samples))
    ]
    np.testing.assert_allclose(*ends_s, atol=1e-3)


@pytest.mark.parametrize("n_samples", [1, 500, 5_000, 44_100, 45_000, 60_000])
def test_audio_shorter_than_a_window_is_ranked(birds, chorus, n_samples):
    rankings = only(Ranking, hear(birds, chorus[:n_samples]))
    assert rankings[0].start_s == 0
    assert rankings[-1].end_s == pytest.approx(n_samples / RATE_HZ, abs=0.03)


def test_a_ranking_comes_every_second_best_first(birds, chorus):
    rankings = only(Ranking, hear(birds, chorus[: 20 * RATE_HZ], top=7))
    assert [round(each.end_s) for each in rankings] == list(range(1, 21))
    for ranking in rankings:
        scores = [each.score for each in ranking.species]
        assert len(scores) == 7 and scores == sorted(scores, reverse=True)
        assert scores[-1] >= 0 and scores[0] <= 1


@pytest.mark.parametrize("value", [0.0, 0.25, np.nan, np.inf])
def test_dead_input_is_finite_and_changes_no_cluster(birds, value):
    pipeline = Pipeline(birds, rate_hz=RATE_HZ)
    before = pipeline.clusterer.crp.dump()
    messages = pipeline.push(np.full(12 * RATE_HZ, value)) + pipeline.finish()
    assert {each.type for each in messages} == {"ranking"}
    assert np.isfinite([score.score for each in messages for score in each.species]).all()
    assert pipeline.clusterer.crp.dump() == before


def test_integers_have_the_full_scale_of_their_type(birds, chorus):
    samples = chorus[: 3 * RATE_HZ]
    runs = [samples, samples / 32768, samples.astype(np.int32) << 16]
    first, *others = ([each.species for each in only(Ranking, hear(birds, run))] for run in runs)
    assert others == [first, first]


def test_times_are_utc(birds, chorus):
    start = datetime(2027, 3, 28, 2, 59, 55, tzinfo=timezone(timedelta(hours=2)))
    messages = hear(birds, chorus[: 10 * RATE_HZ], start_time=start)
    assert max(each.start_s for each in messages) > 4
    for message in messages:
        assert message.time == start + timedelta(seconds=message.start_s)
        assert message.time.tzinfo is UTC
        assert msgspec.json.decode(encode(message))["time"].endswith("Z")


def test_a_rate_that_cuts_the_band_is_told_or_refused(birds):
    assert Pipeline(birds, rate_hz=48_000).warning is None
    assert "nothing above 4000 Hz" in Pipeline(birds, rate_hz=8_000).warning
    with pytest.raises(HarkenError, match="10 Hz audio"):
        Pipeline(birds, rate_hz=10)


@pytest.mark.parametrize("block", [np.zeros((2, 500)), np.zeros((5, 1, 1)), [1, 2], ["a"], 0.5])
def test_a_wrong_block_is_refused(birds, block):
    with pytest.raises(HarkenError, match="expected"):
        Pipeline(birds, rate_hz=RATE_HZ).push(block)
