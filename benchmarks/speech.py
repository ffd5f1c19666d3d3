"""The speech detector beside Silero VAD, on speakers, languages and places that it never heard.

python -m benchmarks.speech [--validation]

It needs `pip install --no-deps silero-vad`, and Debian's espeak-ng, fillets-ng-data-cs,
fillets-ng-data-nl, ktuberling-data and tuxpaint-stamps-default for their recordings.
With --validation it scores only what a change to the detector may be tuned on.
"""

import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import scipy.signal
import soxr

from benchmarks.workloads import DATA
from harken.audio.files import read_audio
from harken.audio.scanning import scan_folder
from harken.speech.detector import holds_speech
from harken_offline.speech import corpus
from harken_offline.speech.synthetic import espeak_voices

RATE_HZ = 48_000
CLIP = 5 * RATE_HZ
N_MIXTURES = 200
MAX_CLIPS = 400
SHARE = Path("/usr/share")
# ktuberling's other languages are English, or those of the prompts that the detector learnt from.
WORD_LANGUAGES = ["ca", "da", "de", "el", "fi", "ga", "gl", "lt", "nn", "pt", "ro", "sl", "uk"]
rng = np.random.default_rng(0)


def load(path):
    samples, rate_hz = read_audio(path)
    return soxr.resample(samples[:, 0] - samples[:, 0].mean(), rate_hz, RATE_HZ)


def some(items, limit):
    return [items[index] for index in rng.permutation(len(items))[:limit]]


def clips_of(files, n_samples=CLIP):
    """Each file in pieces of `n_samples`; a shorter file is one piece."""
    pieces = [
        samples[first : first + n_samples]
        for samples in map(load, files)
        for first in range(0, max(1, len(samples) - n_samples + 1), n_samples)
    ]
    return some([piece for piece in pieces if piece.any()], MAX_CLIPS)


def joined(files):
    """5 s of one speaker's single words."""
    return np.concatenate([load(file) for file in some(files, 12)])[:CLIP]


def voices(split):
    readers = list(map(load, corpus.READERS.files(DATA, split)))
    spoken = espeak_voices(split, per_language=5, rng=rng)
    found = {
        "English readers": readers,
        "espeak-ng": [soxr.resample(each, corpus.RATE_HZ, RATE_HZ)[:CLIP] for each in spoken],
    }
    if split == "test":
        for name, code in (("Czech actors", "cs"), ("Dutch actors", "nl")):
            lines = sorted(SHARE.glob(f"games/fillets-ng/sound/*/{code}/*-*.ogg"))
            lines = some([line for line in lines if line.stat().st_size > 10_000], 400)
            found[name] = [line[:CLIP] for line in map(load, lines) if len(line) > 0.8 * CLIP]
        folders = [SHARE / "ktuberling/sounds" / code for code in WORD_LANGUAGES]
        found["Words in 13 languages"] = [joined(scan_folder(folder)) for folder in folders * 6]
    return found


def other_sounds(split):
    files = {name: each.files(DATA, split) for name, each in corpus.NOT_SPEECH.items()}
    if split == "test":
        for folder in ("xeno-canto", "forest-day", "humpback-song", "finch-gy6or6"):
            files[folder] = scan_folder(DATA / folder)
        stamps = sorted(SHARE.glob("tuxpaint/stamps/animals/**/*.ogg"))
        files["other animals"] = [file for file in stamps if "_desc" not in file.name]
    return files


def mixed(voice, background, snr_db):
    """The voice somewhere in the background; the ratio is of their powers over the whole band."""
    voice = voice[: len(background)]
    first = rng.integers(len(background) - len(voice) + 1)
    mixture = background / background.std()
    mixture[first : first + len(voice)] += voice * (10 ** (snr_db / 20) / voice.std())
    return mixture


def echoing(voice):
    """Far off in a yard or a wood: an echo of 1 s that is 6 dB louder than the direct sound."""
    response = rng.standard_normal(RATE_HZ) * 10 ** (-3 * np.arange(RATE_HZ) / RATE_HZ)
    response *= 2 / np.linalg.norm(response)
    response[0] = 1
    return scipy.signal.fftconvolve(voice, response)[: len(voice)].astype(np.float32)


def loudest(voice, length_s):
    energy, n_samples = np.cumsum(np.square(voice, dtype=float)), round(length_s * RATE_HZ)
    first = (energy[n_samples:] - energy[:-n_samples]).argmax()
    return voice[first : first + n_samples]


class Detectors:
    def __init__(self):
        import silero_vad  # after harken, which turns off onnxruntime's telemetry

        model = silero_vad.load_silero_vad(sequence=True)

        def silero(clip, rate_hz):
            samples = soxr.resample(clip, rate_hz, 16_000)
            return bool(silero_vad.get_speech_timestamps_sequence(samples, model))

        self._detectors = {"harken": holds_speech, "Silero": silero}
        self.cpu_s, self.audio_s = Counter(), 0

    def row(self, name, clips):
        """Print the share of clips in which each finds speech. Silero needs a healthy level."""
        found = Counter()
        for clip in clips:
            clip = (0.5 * clip / np.abs(clip).max()).astype(np.float32)
            self.audio_s += len(clip) / RATE_HZ
            for detector, has_speech in self._detectors.items():
                started = time.process_time()
                found[detector] += has_speech(clip, RATE_HZ)
                self.cpu_s[detector] += time.process_time() - started
        shares = " | ".join(f"{found[detector] / len(clips):.1%}" for detector in self._detectors)
        print(f"| {name} | {len(clips)} | {shares} |", flush=True)


def main():
    split = "validation" if "--validation" in sys.argv else "test"
    detectors, spoken, files = Detectors(), voices(split), other_sounds(split)
    clips = {name: clips_of(paths) for name, paths in files.items()}
    song = clips["xeno-canto"] + clips["forest-day"] if split == "test" else clips["birds"]
    backgrounds = [clip for clip in song if len(clip) == CLIP and clip[: CLIP // 20].std() > 1e-7]

    def over_birds(voices, snr_db, *, n_samples=CLIP):
        return [
            mixed(voices[index % len(voices)], some(backgrounds, 1)[0][:n_samples], snr_db)
            for index in range(N_MIXTURES)
        ]

    print("| Speech over birdsong | Clips | harken | Silero |")
    for name, recordings in spoken.items():
        for snr_db in (0, -10):
            detectors.row(f"{name}, {snr_db} dB", over_birds(recordings, snr_db))
    readers = spoken["English readers"]
    detectors.row("Readers, -20 dB", over_birds(readers, -20))
    detectors.row("Echoing, 0 dB", over_birds(list(map(echoing, readers)), 0))
    detectors.row("Echoing, -10 dB", over_birds(list(map(echoing, readers)), -10))
    raised = [soxr.resample(voice, 1.4 * RATE_HZ, RATE_HZ) for voice in readers]
    detectors.row("Sped up 1.4 times, 0 dB", over_birds(raised, 0))
    detectors.row("1 s of speech in 5 s, 0 dB", over_birds([loudest(v, 1) for v in readers], 0))
    words = [loudest(voice, 0.3) for voice in readers]
    detectors.row("Clips of 0.3 s, 0 dB", over_birds(words, 0, n_samples=len(words[0])))

    print("| No speech | Clips | harken | Silero |")
    for name, pieces in clips.items():
        detectors.row(name, pieces)
    for name in ("birds", "humpbacks"):
        detectors.row(f"{name}, clips of 0.3 s", [loudest(clip, 0.3) for clip in clips[name]])
    for detector, cpu_s in detectors.cpu_s.items():
        print(
            f"{detector}: {1000 * cpu_s / detectors.audio_s:.2f} ms of CPU for a second at 48 kHz"
        )


if __name__ == "__main__":
    main()
