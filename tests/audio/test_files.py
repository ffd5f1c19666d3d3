import io
import struct

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from harken.audio.files import AudioFile, read_audio, read_span
from harken.audio.triggered import is_triggered
from harken.audio.wav import read_layout
from harken.errors import AudioError

RATE_HZ = 48_000
SAMPLES = np.random.default_rng(0).integers(-3000, 3000, (5 * RATE_HZ, 2), np.int16)


def encoded(kind="WAV", subtype=None, samples=SAMPLES):
    buffer = io.BytesIO()
    soundfile.write(buffer, samples / 32768, RATE_HZ, subtype, format=kind)
    return bytearray(buffer.getvalue())


def read_what_there_is(path):
    blocks, problem = [], None
    try:
        with AudioFile(path) as audio:
            blocks.extend(audio.blocks())
    except AudioError as error:
        problem = str(error)
    return np.concatenate(blocks) * 32768, problem


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "PCM_32", "FLOAT"])
@pytest.mark.parametrize("declared_bytes", [0, 48_000, 0xFFFFFFFF])
def test_a_wav_with_a_wrong_size_is_read_whole(tmp_path, subtype, declared_bytes):
    content = encoded("WAV", subtype)
    size_at = content.index(b"data") + 4
    content[size_at : size_at + 4] = struct.pack("<I", declared_bytes)
    content[4:8] = struct.pack("<I", 36)
    (tmp_path / "a.wav").write_bytes(content)
    np.testing.assert_array_equal(read_audio(tmp_path / "a.wav")[0] * 32768, SAMPLES)
    span = read_span(tmp_path / "a.wav", 3, 4, channel=1)
    np.testing.assert_array_equal(span * 32768, SAMPLES[3 * RATE_HZ : 4 * RATE_HZ, 1])


@pytest.mark.parametrize("kind", ["WAV", "RF64"])
@pytest.mark.parametrize("trailer", [b"id3 \xa0\x0f\0\0" + bytes(4000), b"TAG" + bytes(125)])
def test_what_follows_the_audio_is_not_audio(tmp_path, kind, trailer):
    (tmp_path / "a.wav").write_bytes(encoded(kind) + trailer)
    np.testing.assert_array_equal(read_audio(tmp_path / "a.wav")[0] * 32768, SAMPLES)


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "MP3", "OGG"])
def test_a_cut_file_gives_what_is_really_there(tmp_path, kind):
    content, path = encoded(kind), tmp_path / f"a.{kind}"
    path.write_bytes(content)
    whole = read_what_there_is(path)[0]
    path.write_bytes(content[: len(content) // 2])
    part, problem = read_what_there_is(path)
    assert 0.4 < len(part) / len(SAMPLES) < 0.52
    np.testing.assert_allclose(part, whole[: len(part)], atol=1)
    assert (problem and "damaged or cut at 2." in problem) if kind == "FLAC" else problem is None


def test_a_flac_of_unrecorded_length_is_read_whole(tmp_path):
    content = encoded("FLAC")
    content[22:26] = bytes(4)
    (tmp_path / "a.flac").write_bytes(content)
    np.testing.assert_array_equal(read_audio(tmp_path / "a.flac")[0] * 32768, SAMPLES)


def triggered_file(path, first, second, n_quiet_blocks):
    """As an AudioMoth writes it: the marker lies on a 512-byte boundary of the file."""
    marker = np.zeros(256, np.int16)
    marker[:32] = [1 if n_quiet_blocks >> bit & 1 else -1 for bit in range(32)]
    first = first[: (len(first) + 22) // 256 * 256 - 22]
    soundfile.write(path, np.concatenate([first, marker, second]), 44_100, format="WAV")
    return len(first) + 256 * n_quiet_blocks


@pytest.mark.parametrize("name", ["20240903_193130T.WAV", "20240903_193130T_siteB.wav"])
def test_a_triggered_recording_has_true_offsets(tmp_path, name):
    path = tmp_path / name
    resumes = triggered_file(path, SAMPLES[:5000, 0], SAMPLES[:3000, 1], 1001)
    with AudioFile(path) as audio:
        assert [first for first, _ in audio.timed_blocks()] == [0, resumes]
    samples = read_audio(path)[0][:, 0] * 32768
    np.testing.assert_array_equal(samples[resumes:], SAMPLES[:3000, 1])
    assert not samples[5000:resumes].any()
    triggered_file(path, SAMPLES[:5000, 0], SAMPLES[:3000, 1], 2**31)
    with pytest.raises(AudioError, match="31 days"):
        AudioFile(path)


def test_a_deployments_comment_shows_a_renamed_file_to_be_triggered():
    opening = "Recorded at 19:31:30 03/09/2024 (UTC) during deployment 0123456789ABCDEF"
    assert is_triggered("b.wav", f"{opening} at medium gain. Amplitude threshold was 10%.")
    assert not is_triggered("b.wav", f"{opening} at medium gain.")


@pytest.mark.parametrize(
    ("content", "complaint"),
    [(b"", "is empty"), (b"words", "not audio"), (encoded()[:44], "holds no audio")],
)
def test_a_file_without_audio_says_so(tmp_path, content, complaint):
    (tmp_path / "a.wav").write_bytes(content)
    with pytest.raises(AudioError, match=rf"a\.wav: .*{complaint}"):
        read_audio(tmp_path / "a.wav")


@given(edits=st.dictionaries(st.integers(12, 59), st.integers(0, 255)), length=st.integers(0, 900))
def test_a_layout_never_reaches_outside_the_file(edits, length):
    content = encoded(samples=SAMPLES[:200])
    for position, value in edits.items():
        content[position] = value
    if layout := read_layout(io.BytesIO(content[:length])):
        assert layout.present_bytes >= 0 and layout.data_offset + layout.present_bytes <= length


@pytest.mark.parametrize(("kind", "subtype"), [("MP3", None), ("OGG", "VORBIS"), ("OGG", "OPUS")])
def test_lossy_audio_is_the_same_in_blocks_and_after_a_seek(tmp_path, kind, subtype):
    # At a low bit rate, an MP3 frame borrows most from those before it.
    mode = {"bitrate_mode": "CONSTANT"} if kind == "MP3" else {}
    path = tmp_path / "lossy"
    soundfile.write(path, SAMPLES, RATE_HZ, subtype, format=kind, compression_level=0.97, **mode)
    whole = soundfile.read(path, dtype="float32")[0]
    with AudioFile(path) as audio:
        np.testing.assert_allclose(np.concatenate(list(audio.blocks(10_000))), whole, atol=1e-6)
    span = read_span(path, 3, 4, channel=1)
    np.testing.assert_allclose(span, whole[3 * RATE_HZ : 4 * RATE_HZ, 1], atol=1e-4)
