"""The messages that harken publishes, and their wire form. docs/protocol.md is the contract."""

import os
import time
from collections import Counter
from datetime import datetime
from typing import Annotated, Literal

import msgspec

PROTOCOL_VERSION = 1
DEFAULT_ENDPOINT = "tcp://127.0.0.1:5556"

SourceState = Literal[
    "starting", "listening", "no_signal", "waiting", "asleep", "absent", "stalled", "finished"
]
First = Literal["ever", "year", "day"]


class Message(msgspec.Struct, kw_only=True, tag_field="type"):
    """What every message has. `Numbering` fills it in just before a message leaves."""

    version: int = PROTOCOL_VERSION
    run: str = ""
    seq: int = 0
    topic_seq: int = 0

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def topic(self) -> str:
        return f"{self.type}/"


class Sound(Message, kw_only=True):
    """A message about a span of one channel. `time` is that of `start_s`."""

    source: str
    file: str | None
    channel: int
    start_s: float
    end_s: float
    time: datetime | None
    time_source: str | None
    model: str
    site: str = ""

    @property
    def topic(self) -> str:
        return source_topic(
            "cluster" if isinstance(self, ClusterChange) else self.type, self.source
        )


def source_topic(family: str, source: str) -> str:
    # A slash in a name would let one source's topic be a prefix of another's.
    return f"{family}/{source.replace('%', '%25').replace('/', '%2F')}/"


class Score(msgspec.Struct, gc=False):
    label: str
    scientific_name: str | None
    common_name: str | None
    score: float


class Ranking(Sound, kw_only=True, tag="ranking"):
    species: list[Score]


class Detection(Sound, kw_only=True, tag="detection"):
    label: str
    scientific_name: str | None
    common_name: str | None
    score: float
    peak_start_s: float
    peak_end_s: float
    first: First | None = None


class Cluster(Sound, kw_only=True, tag="cluster"):
    mixture: str
    cluster: int
    probability: float
    new: bool
    low_hz: float
    high_hz: float
    peak_hz: float | None = None
    name: str | None = None
    noise: bool = False
    merged_from: int | None = None


class ClusterChange(Sound, kw_only=True, tag="cluster_change"):
    """A split, merge or retirement, with the span of the unit that brought it about."""

    mixture: str
    change: str
    cluster: int
    other: int


class Level(Sound, kw_only=True, tag="level"):
    """The mean square, in dB, of a minute or of a recording's end. None is digital silence."""

    bands_hz: list[float]
    levels_db: list[float | None]
    broadband_db: float | None
    reference: Literal["full_scale", "calibrated"]
    sensitivity_db: float | None = None


class Spectrogram(Sound, kw_only=True, tag="spectrogram"):
    """Columns of one byte for each band, from a socket of their own."""

    bands_hz: list[float]
    levels: bytes
    withheld: bool = False

    @property
    def topic(self) -> str:
        return f"{source_topic(self.type, self.source)}{self.channel}/"


class SourceStatus(msgspec.Struct, kw_only=True):
    source: str
    state: SourceState = "starting"
    problem: str | None = None
    warning: str | None = None
    model: str = ""
    rate_hz: int | None = None
    channels: int | None = None
    level_db: float | None = None
    lag_s: float = 0.0
    analysed_s: float = 0.0
    dropped_s: float = 0.0


class OutputStatus(msgspec.Struct, kw_only=True):
    output: str
    problem: str | None = None
    dropped: int = 0


class Status(Message, kw_only=True, tag="status"):
    time: datetime
    state: Literal["ok", "degraded", "stopped"]
    sources: list[SourceStatus]
    outputs: list[OutputStatus] = []
    notices: list[str] = []
    history: str | None = None
    spectrograms: str | None = None


AnyMessage = Ranking | Detection | Cluster | ClusterChange | Level | Status
# What the store keeps, and so what a subscriber can catch up on.
Event = Detection | Cluster | ClusterChange


class Position(msgspec.Struct, frozen=True):
    """A place in a daemon's messages. Any message decodes as its own position."""

    run: str
    seq: Annotated[int, msgspec.Meta(ge=0, le=1 << 53)]


class HistoryRequest(msgspec.Struct, kw_only=True):
    after: Position | None = None
    since: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class HistoryReply(msgspec.Struct, kw_only=True):
    """The first frame of an answer; each further frame is an event."""

    more: bool = False
    problem: str | None = None


encode = msgspec.json.Encoder().encode
encode_lines = msgspec.json.Encoder().encode_lines
_decoder = msgspec.json.Decoder(AnyMessage)


def decode(payload: bytes) -> AnyMessage | None:
    """Return the message, or None for a type that this release does not know."""
    try:
        return _decoder.decode(payload)
    except msgspec.ValidationError:
        return None


def companion_endpoint(endpoint: str, name: str, port: int | str) -> str:
    """The address of another socket of the daemon: a port of its host, or a file beside its own."""
    if endpoint.startswith("tcp"):
        return f"{endpoint.rpartition(':')[0]}:{port or '*'}"
    return f"{endpoint}.{name}"


def new_run() -> str:
    """The time in milliseconds and a random part, so that later runs sort after earlier ones."""
    return f"{time.time_ns() // 1_000_000:012x}{os.urandom(4).hex()}"


class Numbering:
    """Numbers the messages of one run from 1, overall and within each topic."""

    def __init__(self, run: str | None = None) -> None:
        self.run = run or new_run()
        self._seq = 0
        self._topic_seqs: Counter[str] = Counter()

    def stamp(self, message: Message) -> None:
        topic = message.topic
        self._seq += 1
        self._topic_seqs[topic] += 1
        message.run, message.seq, message.topic_seq = self.run, self._seq, self._topic_seqs[topic]
