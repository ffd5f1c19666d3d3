"""miniaudio must give just what libsndfile alone would, whole or damaged."""

import numpy as np
import pytest
import soundfile

from harken.audio import quick_flac
from harken.audio.files import AudioFile
from harken.errors import AudioError

RATE_HZ, N_SAMPLES, BLOCK_SAMPLES = 16_000, 400_000, 70_000


def write(path, *, channels=1, subtype="PCM_16", silent=slice(0)):
    samples = np.random.default_rng(0).normal(0, 0.1, (N_SAMPLES, channels))
    samples[silent] = 0
    soundfile.write(path, samples, RATE_HZ, subtype)
    return path


def outcome(path, first_sample):
    blocks, problem = [], None
    with AudioFile(path) as audio:
        audio.seek(first_sample)
        try:
            blocks += (each.tobytes() for each in audio.blocks(BLOCK_SAMPLES))
        except AudioError as error:
            problem = str(error)
        return b"".join(blocks), problem, audio.notes, audio.first_lost


@pytest.fixture
def n_quick_blocks(monkeypatch):
    """Reads a file both ways, and counts the blocks that came from miniaudio."""

    def compare(path, *, first_sample=0):
        expected, blocks, read = outcome(path, first_sample), [], quick_flac.QuickFlac.read
        with monkeypatch.context() as patch:
            patch.setattr(quick_flac, "_MIN_FILE_SAMPLES", 0)
            patch.setattr(
                quick_flac.QuickFlac,
                "read",
                lambda *given: blocks.append(read(*given)) or blocks[-1],
            )
            is_same = outcome(path, first_sample) == expected
        assert is_same
        return sum(each is not None for each in blocks)

    return compare


@pytest.mark.parametrize(("channels", "subtype"), [(1, "PCM_16"), (2, "PCM_24"), (6, "PCM_S8")])
def test_a_whole_file_gives_the_same_samples(tmp_path, n_quick_blocks, channels, subtype):
    path = write(tmp_path / "Grünfink.flac", channels=channels, subtype=subtype)
    assert n_quick_blocks(path) == 6
    assert n_quick_blocks(path, first_sample=123_457) == 4


@pytest.mark.parametrize("silent", [slice(0), slice(195_000, 225_000)])
@pytest.mark.parametrize("harm", ["flip", "zero", "drop", "cut"])
@pytest.mark.parametrize("share", [0.1, 0.45, 0.999])
def test_damage_is_found_in_the_same_place(tmp_path, n_quick_blocks, silent, harm, share):
    path = write(tmp_path / "a.flac", silent=silent)
    content = bytearray(path.read_bytes())
    at = round(share * len(content))
    place, replacement = {
        "flip": (slice(at, at + 1), bytes([content[at] ^ 1])),
        "zero": (slice(at, at + 20_000), bytes(20_000)),
        "drop": (slice(at, at + 9_000), b""),
        "cut": (slice(at, None), b""),
    }[harm]
    content[place] = replacement
    path.write_bytes(content)
    assert n_quick_blocks(path) < 6
