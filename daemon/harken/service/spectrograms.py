"""Live spectrograms, computed only for a channel that somebody has subscribed to."""

import math
import time
from collections import deque
from datetime import timedelta

import numpy as np

from harken.arrays import Floats
from harken.audio.sources.feed import Block
from harken.features import FrontEnd
from harken.features.mel import band_centres_hz
from harken.formats.picture import picture_settings, shades
from harken.messages import Numbering, Spectrogram, source_topic
from harken.outputs.publisher import Publisher
from harken.speech.detector import CONTEXT_S, holds_speech

_COLUMNS_PER_S = 80
# Files are analysed far faster than anyone can watch: past these, their audio is not drawn.
_MAX_SPEED = 4
_BURST_S = 30.0
# The picture stays blank this long after speech, to cover a word that the detector misses.
_PAUSE_S = 2.0


class _ChannelSpectrogram:
    """Computes the spectrogram of some unbroken audio of one channel."""

    def __init__(self, block: Block, channel: int, band_hz: tuple[float, float]) -> None:
        rate_hz = block.recording.rate_hz
        self._channel = channel
        self._offset_s = block.first_sample / rate_hz
        self._settings = picture_settings(rate_hz, band_hz, columns_per_s=_COLUMNS_PER_S)
        self._front_end = FrontEnd(self._settings, source_rate_hz=rate_hz)
        self._bands_hz = band_centres_hz(self._settings).round(1).tolist()

    def push(self, block: Block, model: str) -> Spectrogram | None:
        recording, settings = block.recording, self._settings
        frames = self._front_end.push(block.samples[:, self._channel - 1])
        if not len(frames):
            return None
        centring_s = (settings.frame_samples - settings.step_samples) / 2 / settings.rate_hz
        start_s = self._offset_s + centring_s + settings.frames_to_seconds(frames.first_frame)
        return Spectrogram(
            source=recording.source,
            site=recording.site,
            file=recording.file,
            channel=self._channel,
            start_s=round(start_s, 4),
            end_s=round(start_s + settings.frames_to_seconds(len(frames)), 4),
            time=recording.start_time and recording.start_time + timedelta(seconds=start_s),
            time_source=recording.time_source,
            model=model,
            bands_hz=self._bands_hz,
            levels=shades(frames.log_bands - frames.floor).tobytes(),
        )


class _SpeechScreen:
    """Blanks the pictures of one channel in which someone speaks.

    A picture has enough detail to rebuild the words from it. Each is held until the audio after it
    has come, so that the detector has the same context as for a clip.
    """

    def __init__(self, block: Block) -> None:
        self._rate_hz = block.recording.rate_hz
        self._first_sample = block.first_sample
        self._blank_until_s = -math.inf
        self._blocks: list[Floats] = []
        self._waiting: deque[Spectrogram] = deque()

    def push(self, samples: Floats, picture: Spectrogram | None) -> list[Spectrogram]:
        self._blocks.append(samples)
        self._waiting += [picture] if picture else []
        end_s = (self._first_sample + sum(map(len, self._blocks))) / self._rate_hz
        return self.release(until_s=end_s - CONTEXT_S)

    def release(self, *, until_s: float = math.inf) -> list[Spectrogram]:
        ready = []
        while self._waiting and self._waiting[0].end_s <= until_s:
            ready.append(self._waiting.popleft())
        if ready:
            samples = np.concatenate(self._blocks)
            if holds_speech(samples, self._rate_hz):
                self._blank_until_s = ready[-1].end_s + _PAUSE_S
            for each in ready:
                if each.start_s < self._blank_until_s:
                    each.levels, each.withheld = bytes(len(each.levels)), True
            kept_from = round((ready[-1].end_s - CONTEXT_S) * self._rate_hz)
            n_spent = max(0, kept_from - self._first_sample)
            self._blocks, self._first_sample = [samples[n_spent:]], self._first_sample + n_spent
        return ready


class Spectrograms:
    """Publishes spectrograms, on a socket of their own so that other subscribers get none."""

    def __init__(self, publisher: Publisher, *, run: str) -> None:
        self.publisher = publisher
        self._numbering = Numbering(run)
        self._channels: dict[str, dict[int, tuple[_ChannelSpectrogram, _SpeechScreen | None]]] = {}
        self._allowance: dict[str, tuple[float, float]] = {}

    def restart(self, source: str) -> None:
        """The next block of this source does not continue the last, so send what is held back."""
        for _, screen in self._channels.pop(source, {}).values():
            self._send(screen.release() if screen else [])

    def draw(
        self, block: Block, *, model: str, band_hz: tuple[float, float], keep_speech: bool = False
    ) -> None:
        source = block.recording.source
        earlier = self._channels.pop(source, {})
        if not (self.publisher.subscriptions and self._may_draw(source, block.duration_s)):
            return
        channels = self._channels[source] = {}
        prefixes, topic = tuple(self.publisher.subscriptions), source_topic("spectrogram", source)
        for channel in range(1, block.recording.channels + 1):
            if f"{topic}{channel}/".encode().startswith(prefixes):
                spectrogram, screen = earlier.get(channel) or (
                    _ChannelSpectrogram(block, channel, band_hz),
                    None,
                )
                screen = None if keep_speech else screen or _SpeechScreen(block)
                channels[channel] = spectrogram, screen
                picture = spectrogram.push(block, model)
                if screen:
                    self._send(screen.push(block.samples[:, channel - 1], picture))
                elif picture:
                    self._send([picture])

    def _send(self, pictures: list[Spectrogram]) -> None:
        for picture in pictures:
            self._numbering.stamp(picture)
            self.publisher.send(picture)

    def _may_draw(self, source: str, duration_s: float) -> bool:
        now = time.monotonic()
        then, left_s = self._allowance.get(source, (now, _BURST_S))
        left_s = min(_BURST_S, left_s + _MAX_SPEED * (now - then))
        self._allowance[source] = (now, left_s - duration_s if left_s > 0 else left_s)
        return left_s > 0
