"""List the microphones, or capture one, as a child process: PortAudio may abort or hang.

It imports no NumPy, so that a retry starts quickly and a capture stays small.
"""

import os
import signal
import struct
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from harken.errors import AudioError, HarkenError

# With no arguments it lists the microphones.
COMMAND = (sys.executable, "-P", "-m", "harken.audio.microphone")
AU_HEADER = ">4s5I"  # magic, offset of the samples, their size, encoding, rate, channels
# Sun AU's samples are big-endian. These stay in the machine's order, which spares copying them.
SAMPLE_FORMAT = "f32le" if sys.byteorder == "little" else "f32be"
OVERFLOW = b"overflow\n"
EXIT_NO_PORTAUDIO = 3
CRASHED = "PortAudio ended unexpectedly; check the sound system, as with `arecord -l`"
_AU_FLOAT = 6
# Each of the driver's periods wakes this process, and a result may wait for one to end.
_PERIOD_S = 0.1
_BUFFER_S = 4 * _PERIOD_S
# Sound servers and ALSA plugins claim at least this many channels, whatever lies behind them.
_VIRTUAL_CHANNELS = 32


class Microphone(NamedTuple):
    device: int
    name: str
    channels: int
    rate_hz: int
    is_default: bool


def _sounddevice() -> Any:
    try:
        import sounddevice
    except OSError as error:
        raise HarkenError(
            "microphones need PortAudio: sudo apt-get install libportaudio2"
        ) from error
    return sounddevice


def list_microphones() -> list[Microphone]:
    sounddevice = _sounddevice()
    return [
        Microphone(
            device["index"],
            device["name"],
            2 if channels >= _VIRTUAL_CHANNELS and "hw:" not in device["name"] else channels,
            round(device["default_samplerate"]),
            device["index"] == sounddevice.default.device[0],
        )
        for device in sounddevice.query_devices()
        if (channels := device["max_input_channels"])
    ]


def choose_microphone(microphones: Sequence[Microphone], name: str) -> Microphone:
    """Choose by name, never by number: numbers change when devices come and go."""
    words = name.casefold().split()
    if words:
        exact = [each for each in microphones if each.name.casefold().split() == words]
        matches = exact or [
            each for each in microphones if all(word in each.name.casefold() for word in words)
        ]
    else:
        matches = [each for each in microphones if each.is_default]
    if len(matches) == 1:
        return matches[0]
    names = ", ".join(repr(each.name) for each in matches or microphones) or "none"
    if matches:
        raise AudioError(f"several microphones match {name!r}: {names}")
    wanted = f"microphone matches {name!r}" if words else "default microphone"
    raise AudioError(f"no {wanted}; present: {names}")


def _capture(name: str, *, rate_hz: int, model_rate_hz: int, channels: int) -> None:
    """Write the microphone to standard output for ever. A setting of 0 is the device's own."""
    sounddevice = _sounddevice()
    microphone = choose_microphone(list_microphones(), name)
    settings = {"device": microphone.device, "channels": channels or microphone.channels}
    try:
        if not rate_hz:
            # Never below the device's own rate: a driver's resampler may alias.
            rate_hz = max(model_rate_hz, microphone.rate_hz)
            try:
                sounddevice.check_input_settings(samplerate=rate_hz, **settings)
            except sounddevice.PortAudioError:
                rate_hz = microphone.rate_hz
        n_samples = round(_PERIOD_S * rate_hz)
        stream = sounddevice.RawInputStream(
            rate_hz, n_samples, dtype="float32", latency=_BUFFER_S, **settings
        )
        stream.start()
        out = sys.stdout.buffer
        sizes = (struct.calcsize(AU_HEADER), 0xFFFFFFFF)
        shape = (round(stream.samplerate), stream.channels)
        out.write(struct.pack(AU_HEADER, b".snd", *sizes, _AU_FLOAT, *shape))
        while True:
            # Wait for the device's next delivery, then pass all of it on at once.
            out.write(b"".join([_read(stream, 1), _read(stream, stream.read_available)]))
            out.flush()
    except sounddevice.PortAudioError as error:
        raise AudioError(f"cannot record from {microphone.name!r}: {error.args[0]}") from error


def _read(stream: Any, n_samples: int) -> memoryview:
    data, overflowed = stream.read(n_samples)
    if overflowed:
        os.write(sys.stderr.fileno(), OVERFLOW)
    return memoryview(data)


def _print_microphones() -> None:
    microphones = list_microphones()
    if not microphones:
        raise AudioError("no microphone found; is one plugged in, and are you in the audio group?")
    for each in microphones:
        default = ", the default" if each.is_default else ""
        print(f"mic:{each.name}  ({each.channels} channel(s) at {each.rate_hz} Hz{default})")


def _main(arguments: Sequence[str]) -> None:
    if hasattr(signal, "SIGPIPE"):  # end with the daemon; on Windows the failed write does that
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        if arguments:
            rate_hz, model_rate_hz, channels = map(int, arguments[1:])
            _capture(arguments[0], rate_hz=rate_hz, model_rate_hz=model_rate_hz, channels=channels)
        else:
            _print_microphones()
    except HarkenError as error:
        print(error, file=sys.stderr, flush=True)
        # A normal exit would wait on PortAudio, which may be frozen.
        os._exit(1 if isinstance(error, AudioError) else EXIT_NO_PORTAUDIO)


if __name__ == "__main__":
    _main(sys.argv[1:])
