"""Every file is read whole, or something is said of it."""

import io
import itertools
import shutil
import subprocess

import numpy as np
import pytest
import soundfile

from harken.audio.files import AudioFile, read_audio, read_span
from harken.audio.flaws import AUDIO_LOST, CUT_SHORT, JOINED, NEVER_COMPLETED, PARTS_SKIPPED
from harken.audio.scanning import find_audio
from harken.errors import AudioError
from harken.store.database import reading
from harken.store.sounds import ClipFinder
from tests.store.rigs import analyse, heard_s, write_song
from tests.support import require_program


def encoded(kind, *, seed=0, rate_hz=32_000, **options):
    """Three seconds: noise, then near silence, so that a variable bit rate varies."""
    samples = np.random.default_rng(seed).uniform(-0.3, 0.3, 3 * rate_hz)
    samples[rate_hz:] *= 1e-4
    soundfile.write(buffer := io.BytesIO(), samples, rate_hz, format=kind, **options)
    return buffer.getvalue()


def read(tmp_path, content):
    """The seconds that are read, and the notes."""
    path = tmp_path / ("a: b.ogg" if b"OggS" in content else "a: b.mp3")
    path.write_bytes(content)
    with AudioFile(path) as audio:
        return sum(map(len, audio.blocks())) / audio.rate_hz, audio.notes


def ffmpeg(*arguments):
    require_program("ffmpeg")
    subprocess.run(["ffmpeg", "-v", "error", "-nostdin", *arguments], check=True)


@pytest.mark.parametrize(
    ("content", "length_s"),
    [
        (lambda: 2 * encoded("MP3"), 6),
        (lambda: encoded("MP3") + encoded("MP3", rate_hz=22_050), 6),
        (lambda: bytes(70_000) + encoded("MP3") + bytes(70_000), 3),
        (lambda: encoded("MP3").replace(b"Xing", b"none"), 3),
        (lambda: encoded("OGG") + encoded("OGG", seed=1), 6),
        (lambda: 2 * encoded("OGG", rate_hz=48_000, subtype="OPUS"), 6),
        (lambda: bytes(999) + encoded("OGG"), 3),
    ],
)
def test_joined_and_padded_files_are_read_whole(tmp_path, content, length_s):
    require_program("ffmpeg")
    assert read(tmp_path, content())[0] == pytest.approx(length_s, abs=0.2)


def test_without_ffmpeg_plain_files_are_read_and_others_say_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    for kind in ("MP3", "OGG"):
        assert read(tmp_path, encoded(kind)) == (3, [])
        assert read(tmp_path, encoded(kind) + encoded(kind, seed=1)) == (6, [JOINED])
    assert read(tmp_path, encoded("MP3").replace(b"Xing", b"none"))[0] == pytest.approx(3, abs=0.1)
    with pytest.raises(AudioError, match="install ffmpeg"):
        read(tmp_path, b"\0\0\0\x1cftypM4A ")


def test_a_join_that_cannot_be_read_is_named(tmp_path):
    ffmpeg("-f", "lavfi", "-i", "sine=d=3", phone := tmp_path / "a.m4a")
    for content in (encoded("AIFF"), encoded("CAF"), phone.read_bytes()):
        with pytest.raises(AudioError, match=r"only 3\.0 s could be read"):
            read(tmp_path, 2 * content)
    for kind in ("FLAC", "OGG"):
        assert read(tmp_path, encoded(kind) + encoded("WAV")) == (3, [PARTS_SKIPPED])


@pytest.mark.parametrize("options", ["a.wma", "a.tta", "a.flv", "-ac 6 a.wv", "-c:a alac a.caf"])
def test_a_join_is_named_in_any_format_that_ffmpeg_reads_only_the_first_of(tmp_path, options):
    *options, name = options.split()
    ffmpeg("-f", "lavfi", "-i", "sine=d=3:r=48000", *options, tmp_path / name)
    content = (tmp_path / name).read_bytes()
    assert read(tmp_path, content) == (pytest.approx(3, abs=0.1), [])
    with pytest.raises(AudioError, match=r"only 3\.0 s could be read, since another file follows"):
        read(tmp_path, 2 * content)


@pytest.fixture(scope="module")
def one_of_each(tmp_path_factory):
    """Three seconds in each common format, by suffix."""
    folder = tmp_path_factory.mktemp("formats")
    paths = [folder / f"a.{each}" for each in ("wav", "aiff", "mp3", "aac", "m4a", "webm", "ogg")]
    ffmpeg("-f", "lavfi", "-i", "anoisesrc=d=3:seed=1", *paths)
    return {path.suffix: path.read_bytes() for path in paths}


def test_a_file_of_another_format_that_is_joined_on_is_named(tmp_path, one_of_each):
    for first, second in itertools.permutations(one_of_each, 2):
        try:
            length_s, notes = read(tmp_path, one_of_each[first] + one_of_each[second])
        except AudioError as error:
            assert " 3.0 s" in str(error), (first, second)
        else:
            assert length_s > 5.8 or PARTS_SKIPPED in notes, (first, second)


@pytest.mark.parametrize(
    "options", ["b.aac", "-id3v2_version 0 b.mp3", "b.mp2", "b.ac3", "b.eac3", "b.ts", "b.caf"]
)
def test_what_is_joined_to_a_wav_is_never_read_as_its_samples(tmp_path, options):
    *options, name = options.split()
    ffmpeg("-f", "lavfi", "-i", "anoisesrc=d=1:seed=1:r=44100", *options, tmp_path / name)
    with pytest.raises(AudioError, match=r"only 3\.0 s could be read, though more follows"):
        read(tmp_path, encoded("WAV") + (tmp_path / name).read_bytes())
    bare = (tmp_path / name).rename(tmp_path / "data")
    assert bare in find_audio([tmp_path])


def test_a_wav_of_ac3_whose_header_says_zero_is_read_whole(tmp_path):
    ffmpeg("-f", "lavfi", "-i", "sine=d=3", "-c:a", "ac3", path := tmp_path / "a.wav")
    header, audio = path.read_bytes().split(b"data", 1)
    length_s, notes = read(tmp_path, header + b"data" + bytes(4) + audio[4:])
    assert length_s == pytest.approx(3, abs=0.1) and NEVER_COMPLETED in notes


def test_a_tag_does_not_hide_what_follows_it(tmp_path):
    tag = b"ID3\3\0\0\0\x08\0\0" + np.random.default_rng(0).bytes(1 << 17)
    assert read(tmp_path, encoded("AU") + tag) == (3, [])
    with pytest.raises(AudioError, match=r"only 3\.0 s could be read"):
        read(tmp_path, encoded("AU") + tag + 10 * encoded("MP3"))
    content = encoded("AIFF") + b"ID3 " + len(tag).to_bytes(4) + tag
    assert read(tmp_path, b"FORM" + (len(content) - 8).to_bytes(4) + content[8:]) == (3, [])


@pytest.mark.parametrize("suffix", [".wav", ".aiff", ".m4a", ".webm"])
def test_a_large_tag_at_the_end_is_neither_audio_nor_a_join(tmp_path, one_of_each, suffix):
    tag = b"ID3\3\0\0\0\1\0\0" + np.random.default_rng(0).bytes(1 << 14)
    assert read(tmp_path, one_of_each[suffix] + tag) == (pytest.approx(3, abs=0.03), [])


@pytest.mark.parametrize("kind", ["WAV", "AIFF", "AU", "MP3", "OGG"])
def test_a_cut_is_noted(tmp_path, kind):
    content = encoded(kind)
    assert read(tmp_path, content) == (3, [])
    assert read(tmp_path, content[:-900])[1] == [CUT_SHORT]


def test_a_whole_flac_that_claims_twice_its_length_is_not_damaged(tmp_path):
    content = bytearray(encoded("FLAC"))
    content[22:26] = (2 * int.from_bytes(content[22:26])).to_bytes(4)
    assert read(tmp_path, content) == (3, [CUT_SHORT])
    with AudioFile(tmp_path / "a: b.mp3") as audio:  # as a later section does
        audio.seek(5 * audio.rate_hz)
        assert not list(audio.blocks())
    with pytest.raises(AudioError, match="damaged or cut"):
        read(tmp_path, content[:-20])


def test_a_flac_of_no_stated_length_still_shows_damage(tmp_path):
    content = bytearray(encoded("FLAC"))
    content[22:26], content[20_000:21_000] = bytes(4), bytes(1000)
    assert read(tmp_path, content) == (3, [AUDIO_LOST])


@pytest.mark.parametrize("name", ["a.m4a", "a.ts"])
def test_a_span_is_the_same_audio_as_that_part_of_the_whole(tmp_path, name):
    ffmpeg("-f", "lavfi", "-i", "aevalsrc=sin(100*t*t)/2:d=24:s=16000", path := tmp_path / name)
    whole = read_audio(path)[0][:, 0]
    span = read_span(path, 22.3, 23, channel=0)
    np.testing.assert_allclose(span, whole[356_800:368_000], atol=0.02)
    assert len(read_span(path, 23, 30, channel=0)) == len(whole) - 368_000
    assert not len(read_span(path, 200, 201, channel=0))


def test_a_video_counts_once_and_its_clips_play(tmp_path, chorus):
    song, card, state = write_song(tmp_path / "a.wav", chorus), tmp_path / "card", tmp_path / "s"
    card.mkdir()
    picture = ("-f", "lavfi", "-i", "color=s=16x16:d=8:r=1")
    ffmpeg(
        *picture, "-i", song, "-c:v", "mpeg4", "-b:a", "256k", video := card / "20270501_050000.MP4"
    )
    assert analyse(card, state=state)
    ffmpeg("-i", video, "-vn", "-c", "copy", card / "copy_20270501_050000.m4a")
    shutil.copy(video, card / "no ending")
    assert analyse(card, state=state) and heard_s(state) == pytest.approx(8, abs=0.05)
    with reading(state) as database:
        (event,) = database.execute("SELECT max(id) FROM events WHERE change IS NULL").fetchone()
        clip = ClipFinder(database, state).of_event(event)
    samples = clip.read(keep_speech=True)[0]
    original = read_span(song, *clip.span_in_file[:2], channel=0)
    assert np.corrcoef(samples[: len(original)], original)[0, 1] > 0.8
    ffmpeg(*picture, "-c:v", "mpeg4", card / "mute.mp4")
    with pytest.raises(AudioError, match="no sound track"):
        AudioFile(card / "mute.mp4")


@pytest.mark.parametrize(
    "commands",
    [
        ["-i in.wav -c:a gsm_ms out.wav"],
        ["-i in.wav whole.ogg", "-ss 2.3 -i whole.ogg -c copy out.ogg"],
        ["-f lavfi -i color=s=16x16:r=1:d=30 -itsoffset 0.5 -i in.wav -c:v mpeg4 out.mp4"],
    ],
    ids=["a codec without seeking", "cut Vorbis", "sound that starts after the picture"],
)
def test_a_seek_lands_where_reading_from_the_start_does(tmp_path, monkeypatch, commands):
    monkeypatch.chdir(tmp_path)
    ffmpeg("-f", "lavfi", "-i", "aevalsrc=0.3*sin(2*PI*(300+40*t)*t):s=8000:d=30", "in.wav")
    for command in commands:
        ffmpeg(*command.split())
    [path] = tmp_path.glob("out.*")
    whole, rate_hz = read_audio(path)
    with AudioFile(path) as audio:
        for start in (23 * rate_hz, 5 * rate_hz):
            audio.seek(start)
            span = np.concatenate(list(audio.blocks(stop_sample=start + rate_hz)))
            np.testing.assert_allclose(span, whole[start : start + rate_hz], atol=0.02)


def test_an_aiff_that_was_written_to_a_pipe_is_whole(tmp_path):
    ffmpeg("-f", "lavfi", "-i", "sine=d=3", "-seekable", "0", path := tmp_path / "a.aiff")
    assert path.read_bytes().startswith(b"FORM\0\0\0\0")
    assert read(tmp_path, path.read_bytes()) == (3, [])


def test_a_scan_finds_the_rarer_formats_too(tmp_path):
    formats = {"a.m2a": "mp2", "b.ec3": "eac3", "c.MOD": "vob", "d.rm": "rm", "e": "w64"}
    outputs = [word for name, kind in formats.items() for word in ("-f", kind, tmp_path / name)]
    ffmpeg("-f", "lavfi", "-i", "sine=d=1:r=48000", *outputs)
    (tmp_path / "go.mod").write_text("module words")
    assert [path.name for path in find_audio([tmp_path])] == list(formats)


@pytest.mark.parametrize("codec", ["pcm_mulaw", "adpcm_ima_wav", "g726"])
def test_a_compressed_wav_whose_header_says_too_little_is_read_whole(tmp_path, codec):
    ffmpeg("-f", "lavfi", "-i", "sine=d=3:r=8000", "-c:a", codec, path := tmp_path / "a.wav")
    header, _, rest = path.read_bytes().partition(b"data")
    content = header + b"data" + (2048).to_bytes(4, "little") + rest[4:]
    assert read(tmp_path, content) == (pytest.approx(3, abs=0.3), [NEVER_COMPLETED])


def with_a_long_hole(path, *options):
    """Twenty seconds of noise, with 100 kB of zeros as a failing card leaves them."""
    ffmpeg("-f", "lavfi", "-i", "anoisesrc=d=20:r=48000:seed=1", *options, path)
    content = bytearray(path.read_bytes())
    content[len(content) // 3 : len(content) // 3 + 100_000] = bytes(100_000)
    return content


@pytest.mark.parametrize("codec", ["libopus -b:a 128k", "libvorbis -q:a 8", "flac"])
def test_ogg_is_read_on_after_a_long_hole(tmp_path, codec):
    content = with_a_long_hole(tmp_path / "a.ogg", "-c:a", *codec.split())
    assert read(tmp_path, content) == (pytest.approx(20, abs=0.1), [AUDIO_LOST])
    (path := tmp_path / "a|b.ogg").write_bytes(content)  # which ffmpeg would take for two files
    with pytest.raises(AudioError, match="damaged or cut"):
        read_audio(path)


def test_a_long_hole_is_named_in_wavpack_and_avi(tmp_path):
    with pytest.raises(AudioError, match="damaged or cut"):
        read(tmp_path, with_a_long_hole(tmp_path / "a.wv"))
    video = tmp_path / "a.avi"
    assert read(tmp_path, with_a_long_hole(video, "-c:a", "pcm_s16le"))[1] == [CUT_SHORT]
    assert read(tmp_path, video.read_bytes()) == (20, [])


def test_ogg_is_read_after_long_padding_or_an_early_hole(tmp_path):
    ffmpeg("-f", "lavfi", "-i", "anoisesrc=d=20:seed=1", "-b:a", "128k", tmp_path / "a.opus")
    content, zeros = (tmp_path / "a.opus").read_bytes(), bytes(100_000)
    assert read(tmp_path, zeros + content) == (20, [])
    heard_s, notes = read(tmp_path, content[:5000] + zeros + content[105_000:])
    assert 11 < heard_s < 15 and notes == [PARTS_SKIPPED]  # no stamp precedes the hole
