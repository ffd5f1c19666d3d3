"""Joined and damaged files are read whole, each sound at its true time, and count once."""

import io
import itertools

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import harken
from harken.audio.files import AudioFile, read_audio, read_span
from harken.audio.flaws import AUDIO_LOST, JOINED
from harken.errors import AudioError
from harken.speech.features import FRONT_END
from harken_offline.datasets import load_dataset
from harken_offline.discovery.tracks import open_tracks
from tests.audio.test_whole_files import ffmpeg
from tests.store.rigs import analyse, heard_s
from tests.support import run_harken

RATE_HZ = 32_000


def noise(length_s, *, seed=0):
    """Of low pitch, so that lossy formats keep its waveform, and loud and quiet by turns."""
    white = np.random.default_rng(seed).normal(0, 0.05, round(length_s * RATE_HZ))
    loudness = 1.1 + np.sin(np.arange(len(white)) / RATE_HZ * 5)
    return np.round(np.convolve(white, np.hanning(9) / 2, "same") * loudness * 2**15) / 2**15


def encoded(samples, kind, *, rate_hz=RATE_HZ, comment=None, **options):
    buffer, channels = io.BytesIO(), samples.size // len(samples)
    with soundfile.SoundFile(buffer, "w", rate_hz, channels, format=kind, **options) as file:
        if comment:
            file.comment = comment
        file.write(samples)
    return buffer.getvalue()


def spoiled(content, how, *, at=0.4, share=0.1):
    start, n_bytes = round(at * len(content)), round(share * len(content))
    filling = {
        "zeros": bytes(n_bytes),
        "random": np.random.default_rng(1).bytes(n_bytes),
        "removed": b"",
        "foreign": content[-n_bytes:],  # as from a card whose clusters are cross-linked
    }[how]
    return content[:start] + filling + content[start + n_bytes :]


def read(path):
    """The samples of channel 1, with NaN where there were none, and the notes."""
    with AudioFile(path) as audio:
        blocks = list(audio.timed_blocks(50_000))
        samples = np.full(blocks[-1][0] + len(blocks[-1][1]), np.nan)
        for first, block in blocks:
            samples[first : first + len(block)] = block[:, 0]
        return samples, audio.notes


def delay_s(samples, original, at_s):
    """How much later `samples` have what `original` has at this time."""
    start = round(at_s * RATE_HZ)
    near = np.nan_to_num(samples[start - RATE_HZ // 2 : start + RATE_HZ // 2])
    sought = original[start : start + 2000]
    energies = np.correlate(near**2, np.ones(len(sought))) * np.sum(sought**2)
    fit = np.correlate(near, sought) / np.sqrt(energies)
    assert fit.max() > 0.8
    return fit.argmax() / RATE_HZ - 0.5


@pytest.mark.parametrize("at", [0.002, 0.4])
@pytest.mark.parametrize("how", ["zeros", "random", "removed", "foreign"])
def test_damaged_flac_loses_only_the_damaged_frames(tmp_path, how, at):
    original, path = noise(12), tmp_path / "a.flac"
    path.write_bytes(spoiled(encoded(original, "FLAC"), how, at=at))
    samples, notes = read(path)
    is_there = ~np.isnan(samples)
    assert notes == [AUDIO_LOST] and 0.86 < is_there.mean() < 0.91
    np.testing.assert_array_equal(samples[is_there], original[is_there])
    for start_s in (0, 4, 5.5, 7):
        span = read_span(path, start_s, start_s + 2, channel=0)
        np.testing.assert_array_equal(
            span, np.nan_to_num(samples)[int(start_s * RATE_HZ) :][:64_000]
        )


def test_a_single_bad_frame_is_filled_with_silence(tmp_path):
    content = bytearray(encoded(original := noise(3), "FLAC"))
    content[len(content) // 2] ^= 1
    (tmp_path / "a.flac").write_bytes(content)
    samples, notes = read(tmp_path / "a.flac")
    wrong = np.flatnonzero(samples != original)
    assert notes == [AUDIO_LOST] and 4000 < np.ptp(wrong) < 4096 and not samples[wrong].any()


@given(st.sampled_from(["FLAC", "MP3", "OGG", "WAV"]), st.data())
def test_wrong_bytes_anywhere_give_audio_or_a_plain_error(tmp_path_factory, kind, data):
    original, path = noise(0.8), tmp_path_factory.mktemp("bytes") / "a"
    content = bytearray(2 * encoded(original, kind))
    places = st.integers(0, len(content) - 1) | st.integers(0, 60).map((len(content) // 2).__add__)
    for place, byte in data.draw(st.dictionaries(places, st.integers(0, 255), max_size=4)).items():
        content[place] = byte
    path.write_bytes(content)
    try:
        with AudioFile(path) as audio:
            spans = [(first, first + len(block)) for first, block in audio.timed_blocks()]
    except AudioError as error:
        assert str(path) in str(error)
    else:
        assert all(one[1] <= other[0] for one, other in itertools.pairwise(spans))


@pytest.mark.parametrize("length_s", [2, 20])  # a long FLAC is not searched, but probed
@pytest.mark.parametrize("kind", ["WAV", "RF64", "FLAC"])
def test_joined_lossless_files_are_read_whole_without_ffmpeg(tmp_path, monkeypatch, kind, length_s):
    monkeypatch.setenv("PATH", "")
    parts, path = [noise(length_s, seed=seed) for seed in range(3)], tmp_path / "a"
    path.write_bytes(b"".join(encoded(each, kind) for each in parts))
    samples, notes = read(path)
    np.testing.assert_array_equal(samples, np.concatenate(parts))
    assert notes == [JOINED]
    for index, part in enumerate(parts):
        span = read_span(path, index * length_s + 1, index * length_s + 2, channel=0)
        np.testing.assert_array_equal(span, part[RATE_HZ : 2 * RATE_HZ])


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "MP3", "OGG"])
def test_a_joined_file_of_another_format_takes_the_firsts(tmp_path, kind):
    stereo = np.column_stack(2 * [np.sin(2 * np.pi * 1000 * np.arange(96_000) / 48_000) / 2])
    (tmp_path / "a").write_bytes(encoded(noise(1), kind) + encoded(stereo, kind, rate_hz=48_000))
    samples = read(tmp_path / "a")[0][RATE_HZ:]
    assert len(samples) == 2 * RATE_HZ and np.abs(np.fft.rfft(samples)).argmax() == 2000
    assert samples.std() == pytest.approx(0.5 / np.sqrt(2), rel=0.05)


@pytest.mark.parametrize("size", [None, 0, 3000, 0xFFFFFFFF])
def test_a_wav_that_was_cut_or_never_completed_ends_where_the_next_begins(tmp_path, size):
    first, second = (encoded(noise(2, seed=seed), "WAV", subtype="PCM_24") for seed in range(2))
    if size is not None:
        first = first[:40] + size.to_bytes(4, "little") + first[44:]
    (tmp_path / "a.wav").write_bytes(first[: 44 + 3 * RATE_HZ + 1] + second)
    samples, notes = read(tmp_path / "a.wav")
    np.testing.assert_array_equal(samples, np.r_[noise(2)[:RATE_HZ], noise(2, seed=1)])
    assert JOINED in notes


def test_joined_recordings_that_state_their_times_keep_them(tmp_path):
    comments = [f"Recorded at 05:0{n}:00 01/05/2027 (UTC) by AudioMoth 24" for n in (0, 1, 0)]
    (tmp_path / "a.wav").write_bytes(
        b"".join(encoded(noise(2), "WAV", comment=c) for c in comments)
    )
    with AudioFile(tmp_path / "a.wav") as audio:
        assert [first / RATE_HZ for first, _ in audio.timed_blocks()] == [0, 60, 62]


def test_a_flac_that_was_cut_out_of_another_starts_at_zero(tmp_path):
    (tmp_path / "a.flac").write_bytes(encoded(noise(8), "FLAC"))
    ffmpeg("-i", tmp_path / "a.flac", "-ss", "3", "-c", "copy", path := tmp_path / "b.flac")
    samples = read(path)[0]
    np.testing.assert_array_equal(samples, noise(8)[-len(samples) :])
    assert len(samples) == pytest.approx(5 * RATE_HZ, abs=4096)
    np.testing.assert_array_equal(read_span(path, 3.5, 4, channel=0), samples[112_000:128_000])


@pytest.mark.parametrize(
    ("name", "how", "options"),
    [
        ("a.mp3", "zeros", ["-q:a", "2"]),
        ("a.mp3", "removed", ["-q:a", "2"]),
        ("a.mp3", "random", ["-b:a", "96k", "-write_xing", "0"]),
        ("a.mp2", "zeros", []),
        ("a.aac", "zeros", []),
        ("a.aac", "random", []),
        ("a.ac3", "zeros", []),
        ("a.eac3", "random", []),
        ("a.ogg", "random", []),
        ("a.opus", "removed", ["-ar", "48000"]),
        ("a.m4a", "zeros", []),
        ("a.ts", "removed", []),
    ],
)
def test_audio_after_a_hole_in_a_lossy_file_is_on_time(tmp_path, name, how, options):
    soundfile.write(tmp_path / "a.wav", noise(30), RATE_HZ)
    ffmpeg("-i", tmp_path / "a.wav", *options, path := tmp_path / name)
    whole, notes = read(path)
    assert not notes and not np.isnan(whole).any()
    path.write_bytes(spoiled(path.read_bytes(), how))
    samples, notes = read(path)
    assert notes == [AUDIO_LOST] and 0.08 < np.isnan(samples).mean() < 0.18
    assert delay_s(samples, whole, 5) == 0 and abs(delay_s(samples, whole, 25)) < 0.1
    rate_hz = read_audio(path)[1]
    for start_s in (13, 24):
        expected = np.nan_to_num(samples[start_s * rate_hz : (start_s + 5) * rate_hz])
        span = read_span(path, start_s, start_s + 5, channel=0)
        assert np.corrcoef(span, expected)[0, 1] > 0.98


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "MP3", "MP3 of no stated length", "OGG"])
def test_a_file_that_is_joined_to_another_after_its_analysis_counts_once(tmp_path, kind):
    first, second = (encoded(noise(6, seed=seed), kind.split()[0]) for seed in range(2))
    if " " in kind:
        first = first[first.index(first[:2], 100) :]
    (card := tmp_path / "card").mkdir()
    for content, length_s in [(first, 6), (first + second, 12), (first + second + first, 18)]:
        (card / "20270501_050000.mp3").write_bytes(content)
        analyse(card, state=tmp_path / "state")
        assert heard_s(tmp_path / "state") == pytest.approx(length_s, abs=0.2)


def test_damage_is_named_and_is_no_effort_and_a_good_copy_replaces_it(tmp_path):
    content, path, state = encoded(noise(20), "FLAC"), tmp_path / "a.flac", tmp_path / "state"
    path.write_bytes(spoiled(content, "random"))
    result = run_harken("analyze", path, "--state", state)
    assert result.returncode == 0 and f"a.flac: {AUDIO_LOST}" in result.stderr
    assert heard_s(state) == pytest.approx(17.9, abs=0.3)
    for later in (content, spoiled(content, "zeros", at=0.7)):
        path.write_bytes(later)
        analyse(path, state=state)
        assert heard_s(state) == pytest.approx(20)


@pytest.mark.parametrize(
    "job",
    [
        lambda path: harken.search(path, path, start=1, end=2),
        harken.embed,
        lambda path: load_dataset(path.parents[1]),
        lambda path: [list(each.frames(FRONT_END)) for each in 2 * open_tracks([path])],
    ],
)
def test_jobs_without_a_summary_name_a_damaged_file_once(tmp_path, caplog, job):
    (path := tmp_path / "wren/a.flac").parent.mkdir()
    path.write_bytes(spoiled(encoded(noise(5), "FLAC"), "zeros", at=0.7))
    job(path)
    assert caplog.messages.count(f"{path}: {AUDIO_LOST}") == 1
