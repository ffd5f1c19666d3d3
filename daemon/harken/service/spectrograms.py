"""Live spectrograms, computed only for a channel that somebody has subscribed to."""

import time
from datetime import timedelta

from harken.audio.sources.feed import Block
from harken.features import FrontEnd
from harken.features.mel import band_centres_hz
from harken.formats.picture import picture_settings, shades
from harken.messages import Numbering, Spectrogram, source_topic
from harken.outputs.publisher import Publisher

_COLUMNS_PER_S = 80
# Files are analysed far faster than anyone can watch: past these, their audio is not drawn.
_MAX_SPEED = 4
_BURST_S = 30.0


class _Painter:
    """One unbroken stretch of one channel."""

    def __init__(self, block: Block, channel: int, band_hz: tuple[float, float]) -> None:
        rate_hz = block.recording.rate_hz
        self._channel = channel
        self._offset_s = block.first_sample / rate_hz
        self._settings = picture_settings(rate_hz, band_hz, columns_per_s=_COLUMNS_PER_S)
        self._front_end = FrontEnd(self._settings, source_rate_hz=rate_hz)
        self._bands_hz = band_centres_hz(self._settings).round(1).tolist()

    def paint(self, block: Block, model: str) -> Spectrogram | None:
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


class Spectrograms:
    """They have their own socket and numbering, so a subscriber to everything else gets none."""

    def __init__(self, publisher: Publisher, *, run: str) -> None:
        self.publisher = publisher
        self._numbering = Numbering(run)
        self._painters: dict[str, dict[int, _Painter]] = {}
        self._allowance: dict[str, tuple[float, float]] = {}

    def restart(self, source: str) -> None:
        """The next block of this source does not continue the last."""
        self._painters.pop(source, None)

    def draw(self, block: Block, *, model: str, band_hz: tuple[float, float]) -> None:
        source = block.recording.source
        earlier = self._painters.pop(source, {})
        if not (self.publisher.subscriptions and self._may_draw(source, block.duration_s)):
            return
        painters = self._painters[source] = {}
        prefixes, topic = tuple(self.publisher.subscriptions), source_topic("spectrogram", source)
        for channel in range(1, block.recording.channels + 1):
            if f"{topic}{channel}/".encode().startswith(prefixes):
                painters[channel] = earlier.get(channel) or _Painter(block, channel, band_hz)
                if message := painters[channel].paint(block, model):
                    self._numbering.stamp(message)
                    self.publisher.send(message)

    def _may_draw(self, source: str, duration_s: float) -> bool:
        now = time.monotonic()
        then, left_s = self._allowance.get(source, (now, _BURST_S))
        left_s = min(_BURST_S, left_s + _MAX_SPEED * (now - then))
        self._allowance[source] = (now, left_s - duration_s if left_s > 0 else left_s)
        return left_s > 0
