"""Messages as lines for people to read."""

import os

from harken.messages import (
    Cluster,
    ClusterChange,
    Detection,
    Level,
    Message,
    Ranking,
    Score,
    Sound,
    Status,
    encode,
)

FIRST_PHRASES = {"ever": "first ever", "year": "first of the year", "day": "first of the day"}
_SHOWN_SPECIES = 3
# Labels and file names must not be able to drive the terminal.
_NO_CONTROLS = dict.fromkeys([*range(0x20), *range(0x7F, 0xA0)], " ")


class LineFormat:
    """JSON Lines, or readable lines in which a status shows only when it has changed."""

    def __init__(self, *, json: bool) -> None:
        self._json = json
        self._last_status = ""

    def __call__(self, message: Message) -> bytes:
        if self._json:
            return encode(message) + b"\n"
        if isinstance(message, Sound):
            line = f"{_place(message)}  {_finding(message)}"
        elif isinstance(message, Status) and (line := status_text(message)) != self._last_status:
            self._last_status = line
        else:
            return b""
        return f"{printable(line)}\n".encode()


def printable(text: str) -> str:
    """One line, with a space for each control character."""
    return text.translate(_NO_CONTROLS)


def _place(message: Sound) -> str:
    name = os.path.basename(message.file or message.source)  # noqa: PTH119 (runs for each line)
    channel = f" ch{message.channel}" if message.channel > 1 else ""
    if message.time and not message.file:
        return f"{message.time:%H:%M:%S}Z {name}{channel}"
    return f"{name}{channel} {message.start_s:6.1f}-{message.end_s:<6.1f}"


def _finding(message: Sound) -> str:
    duration_s = message.end_s - message.start_s
    match message:
        case Ranking():
            return "ranking    " + ", ".join(map(_scored, message.species[:_SHOWN_SPECIES]))
        case Detection():
            news = f", {FIRST_PHRASES[message.first]}" if message.first else ""
            return f"DETECTION  {_scored(message)}, for {duration_s:.0f} s{news}"
        case Cluster():
            remark = message.name or ("noise" if message.noise else "new" if message.new else "")
            return (
                f"cluster    #{message.cluster}{f' ({remark})' if remark else ''}: "
                f"{duration_s:.2f} s, {message.low_hz:.0f}-{message.high_hz:.0f} Hz, "
                f"probability {message.probability:.2f}"
            )
        case Level(broadband_db=None):
            return "level      digital silence"
        case Level():
            unit = "dBFS" if message.reference == "full_scale" else "dB"
            return f"level      {message.broadband_db:.1f} {unit} broadband, for {duration_s:.0f} s"
        case ClusterChange():
            other = f" and #{message.other}" if message.other != message.cluster else ""
            return f"cluster    {message.change}: #{message.cluster}{other}"
    return message.type


def _scored(species: Score | Detection) -> str:
    # BirdNET's labels end with the common name, which need not be shown twice.
    label = species.label.removesuffix(f"_{species.common_name}")
    name = f"{species.common_name} ({label})" if species.common_name else species.label
    return f"{name} {species.score:.2f}"


def status_text(status: Status) -> str:
    parts = [
        " ".join(filter(None, [each.source, each.state, each.problem and f"({each.problem})"]))
        for each in status.sources
    ]
    parts += [f"{each.output}: {each.problem}" for each in status.outputs if each.problem]
    return f"status {status.state}: {'; '.join(parts + status.notices)}"
