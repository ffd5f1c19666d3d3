"""Fitting the speech detector, and then its threshold on speakers and sounds kept aside."""

import logging
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, max_pool1d

from harken.arrays import Floats
from harken.runtime.graph import Graph
from harken.speech.features import detector_input
from harken_offline.datasets.noises import noise_signals
from harken_offline.encoders.optimiser import Optimiser
from harken_offline.export import export_module
from harken_offline.progress import progress
from harken_offline.speech import corpus
from harken_offline.speech.mixing import RATE_HZ, SpeechMixer
from harken_offline.speech.network import FRAMES_PER_STEP, SpeechNetwork, ThresholdedNetwork
from harken_offline.speech.synthetic import espeak_voices, synthetic_calls

log = logging.getLogger(__name__)

N_BATCHES = 10_000
_BATCH_FRAMES = 5120
_CLIP_FRAMES = (20, 32, 64, 96, 128, 160, 160, 200, 256, 320)  # 0.3 to 5 s
_VOICE_SHARE = 0.4
_PAUSE_STEPS = 3  # a pause is part of the speech if a word lies this near
# The threshold lets this share of the validation mixtures without a voice count as speech.
# They are harder than real clips: most hold a distractor in the voice's band.
_FALSE_ALARM_SHARE = 0.02
_N_VALIDATION_CLIPS = 2000
_VALIDATION_FRAMES = (20, 64, 160, 320)
# The threshold falls no further for clips under 0.6 s, or any click might pass it.
_MIN_THRESHOLD_STEPS = 10


def load_sounds(
    data: Path, split: corpus.Split, rng: np.random.Generator
) -> dict[str, list[Floats]]:
    """The sounds for a `SpeechMixer`. The four voices of the prompts are in every split."""
    files = {name: each.files(data, split) for name, each in corpus.NOT_SPEECH.items()}
    files["readers"] = corpus.READERS.files(data, split)
    files["prompts"] = corpus.in_split(corpus.prompt_files(), split)
    sounds = {name: list(map(corpus.load, paths)) for name, paths in files.items()}
    sounds["espeak"] = espeak_voices(split, per_language=8, rng=rng)
    sounds["calls"] = [synthetic_calls(rng) for _ in range(2 * len(sounds["espeak"]))]
    hiss = noise_signals(corpus.RATE_HZ, 8 * corpus.RATE_HZ, seed=int(rng.integers(1 << 31)))
    sounds["hiss"] = list(hiss)
    return sounds


def fit_network(mixer: SpeechMixer, rng: np.random.Generator, *, n_batches: int) -> SpeechNetwork:
    torch.manual_seed(int(rng.integers(1 << 31)))
    network = SpeechNetwork()
    network.spectral.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = Optimiser(network, n_steps=n_batches, rate_scale=0.7)
    losses = []
    for index in progress(range(n_batches), "training", unit="batch"):
        features, is_spoken = _batch(mixer, rng)
        with torch.autocast("cpu", torch.bfloat16, enabled=_has_bfloat16()):
            logits = network(features)
        network.zero_grad()
        (loss := _loss(logits, is_spoken)).backward()
        optimiser.step(index)
        losses.append(loss.item())
        if len(losses) >= n_batches / 20:
            log.info("batch %d: loss %.3f", index + 1, np.mean(losses))
            losses.clear()
    return network.eval()


@torch.no_grad()
def export_detector(network: SpeechNetwork, validation: SpeechMixer) -> Graph:
    """The network as a graph whose output is above 0 for speech."""
    thresholds = []
    for n_frames in _VALIDATION_FRAMES:
        peaks = []
        for _ in range(_N_VALIDATION_CLIPS):
            features = detector_input(validation.mix(n_frames, with_voice=False).samples, RATE_HZ)
            peaks.append(network(torch.from_numpy(features)[None]).max().item())
        thresholds.append(np.quantile(peaks, 1 - _FALSE_ALARM_SHARE))
    log.info("thresholds for %s frames: %s", _VALIDATION_FRAMES, np.round(thresholds, 2))
    n_steps = np.array(_VALIDATION_FRAMES) // FRAMES_PER_STEP
    slope, intercept = np.polyfit(np.log(n_steps), thresholds, 1).tolist()
    step_range = (_MIN_THRESHOLD_STEPS, int(n_steps[-1]))
    detector = ThresholdedNetwork(network, intercept=intercept, slope=slope, step_range=step_range)
    return export_module(detector, [features, features[:1], features[:37]], name="speech detector")


def _batch(mixer: SpeechMixer, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Clips of one length, and for each step of each whether someone speaks."""
    n_frames = int(rng.choice(_CLIP_FRAMES))
    n_clips = min(64, _BATCH_FRAMES // n_frames)
    mixtures = [
        mixer.mix(n_frames, with_voice=index < _VOICE_SHARE * n_clips) for index in range(n_clips)
    ]
    features = np.stack([detector_input(mixture.samples, RATE_HZ) for mixture in mixtures])
    in_frames = torch.from_numpy(np.stack([mixture.is_spoken for mixture in mixtures]))
    in_steps = max_pool1d(in_frames, FRAMES_PER_STEP)
    return torch.from_numpy(features), max_pool1d(in_steps, 2 * _PAUSE_STEPS + 1, 1, _PAUSE_STEPS)


def _loss(logits: Tensor, is_spoken: Tensor) -> Tensor:
    """The loss of each clip's highest logit, as in use, plus that of every step to learn faster."""
    of_clips = binary_cross_entropy_with_logits(logits.amax(1), is_spoken.amax(1))
    return of_clips + binary_cross_entropy_with_logits(logits, is_spoken)


def _has_bfloat16() -> bool:
    """Whether the processor has bfloat16. Without it torch emulates it, slower than float32."""
    return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
