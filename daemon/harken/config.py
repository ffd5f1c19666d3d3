"""The daemon's settings: one TOML file, overridden by the command line."""

import difflib
import functools
import re
import tomllib
import typing
from datetime import timedelta, timezone, tzinfo
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, available_timezones

import msgspec
from msgspec import Meta

from harken.errors import HarkenError
from harken.messages import DEFAULT_ENDPOINT
from harken.stream_address import is_url
from harken.text import read_text

MAX_CONFIG_BYTES = 1 << 20
MAX_SOURCES = 1000
_BACKSLASH_ADVICE = r"; write a Windows path in single quotes, as in 'D:\birds'"

Positive = Annotated[int, Meta(gt=0)]
Port = Annotated[int, Meta(ge=1, le=65_535)]
_Latitude = Annotated[float, Meta(ge=-90, le=90)]
_Longitude = Annotated[float, Meta(ge=-180, le=180)]
_Sensitivity = Annotated[float, Meta(ge=-400, le=400)]
_Duration = Annotated[float, Meta(ge=0, le=1e6)]
_Address = Annotated[str, Meta(min_length=1, max_length=4000)]
_Short = Annotated[str, Meta(max_length=1000)]


class ConfigTable(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of the configuration file."""


class SourceConfig(ConfigTable, frozen=True, kw_only=True):
    """`input` is `mic`, `mic:NAME`, a URL, `-` for standard input, `demo:`, a file or a folder."""

    input: Annotated[str, Meta(min_length=1)]
    name: Annotated[str, Meta(min_length=1, max_length=200)] | None = None
    model: str | None = None
    latitude: _Latitude | None = None
    longitude: _Longitude | None = None
    sensitivity: _Sensitivity | None = None
    keep_speech: bool | None = None
    watch: bool = False
    settle_s: Annotated[float, Meta(ge=0, le=86_400)] = 5.0
    realtime: bool = False
    rate_hz: Positive | None = None
    channels: Positive | None = None
    sample_format: Literal["s16le", "s32le", "f32le"] = "s16le"

    def __post_init__(self) -> None:
        _place(self.latitude, self.longitude)

    @property
    def place(self) -> tuple[float, float] | None:
        return _place(self.latitude, self.longitude)

    @property
    def kind(self) -> Literal["watch", "microphone", "stream", "stdin", "demo", "files"]:
        lowered = self.input.lower()
        if is_url(self.input):
            return "stream"
        if self.watch:
            return "watch"
        if lowered == "mic" or lowered.startswith("mic:"):
            return "microphone"
        return "stdin" if lowered == "-" else "demo" if lowered == "demo:" else "files"

    @property
    def reads_files(self) -> bool:
        return self.kind in ("files", "watch")


class SchedulePeriod(ConfigTable, frozen=True, kw_only=True):
    start: str
    end: str


class MqttConfig(ConfigTable, frozen=True, kw_only=True):
    host: Annotated[str, Meta(min_length=1, max_length=253)]
    port: Port | None = None
    username: _Short | None = None
    password: _Short | None = None
    tls: bool = False
    ca_file: Path | None = None
    station: _Short | None = None
    topic: _Short = "harken"
    discovery_prefix: _Short = "homeassistant"

    def __post_init__(self) -> None:
        if re.search(r"[/@\s]", self.host) or self.host.count(":") == 1:
            raise ValueError("the broker's host is a name or address alone; port is its own key")
        if not self.topic or re.search(r"[+#\0]", self.topic + self.discovery_prefix):
            raise ValueError("an MQTT topic cannot be empty, or hold + or #")


class NotifyConfig(ConfigTable, frozen=True, kw_only=True):
    addresses: Annotated[tuple[_Address, ...], Meta(min_length=1, max_length=20)]
    firsts: Literal["ever", "year", "day", "none"] = "year"
    species: tuple[str, ...] = ()
    cooldown_minutes: _Duration = 60.0
    deaf_minutes: _Duration = 10.0
    no_files_hours: _Duration = 24.0


class Config(ConfigTable, frozen=True, kw_only=True):
    """systemd/harken.toml explains every key."""

    model: str = "birds"
    top: Positive = 5
    species: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    threshold: Annotated[float, Meta(gt=0, le=1)] | None = None
    thresholds: Path | None = None
    language: _Short | None = None
    names: Path | None = None
    ignore_range: bool = False
    sites: Path | None = None
    week: Annotated[int, Meta(ge=1, le=48)] | None = None
    levels: bool = False
    sensitivity: _Sensitivity | None = None
    state: Path | None = None
    clip_quota_mb: Annotated[float, Meta(ge=0, le=1e9)] = 1000.0
    keep_speech: bool = False
    bind: str = DEFAULT_ENDPOINT
    history_port: Annotated[int, Meta(ge=0, le=65_535)] = 0
    keys: Path | None = None
    allow_unencrypted: bool = False
    timezone: str | None = None
    time_expansion: Positive | None = None
    latitude: _Latitude | None = None
    longitude: _Longitude | None = None
    sources: Annotated[tuple[SourceConfig, ...], Meta(max_length=MAX_SOURCES)] = ()
    schedule: tuple[SchedulePeriod, ...] = ()
    mqtt: MqttConfig | None = None
    notify: NotifyConfig | None = None

    def __post_init__(self) -> None:
        _place(self.latitude, self.longitude)
        is_all_live = self.sources and not any(each.reads_files for each in self.sources)
        if self.time_expansion and is_all_live:
            raise ValueError("time expansion is for files and watched folders, not live audio")

    @property
    def place(self) -> tuple[float, float] | None:
        return _place(self.latitude, self.longitude)

    def sensitivity_of(self, source: SourceConfig) -> float | None:
        return self.sensitivity if source.sensitivity is None else source.sensitivity

    def keeps_speech_of(self, source: SourceConfig) -> bool:
        return self.keep_speech if source.keep_speech is None else source.keep_speech

    @property
    def zone(self) -> tzinfo | None:
        return time_zone(self.timezone) if self.timezone else None


@functools.cache
def time_zone(name: str) -> tzinfo:
    """A place such as Europe/Paris, or a fixed offset such as UTC+2 or -03:30."""
    if offset := re.fullmatch(r"(?:UTC|GMT)?\s*([+-])(0?\d|1[0-4])(?::?([0-5]\d))?", name.upper()):
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(-size if offset[1] == "-" else size)
    zones = {zone.lower(): zone for zone in available_timezones()}
    if name.lower() not in zones:
        raise HarkenError(f"unknown time zone {name!r}{_suggestion(name, zones)}")
    return ZoneInfo(zones[name.lower()])


def read_config(path: Path) -> Config:
    """Relative paths in the file start from its folder."""
    content = read_text(path, max_bytes=MAX_CONFIG_BYTES)
    try:
        table = tomllib.loads(content)
        _check_keys(table, Config)
        config = msgspec.convert(
            table, Config, strict=False, dec_hook=lambda _, text: _beside(path, text)
        )
    except tomllib.TOMLDecodeError as error:
        is_escape = re.match("Unescaped|Invalid hex", str(error))
        raise HarkenError(f"{path}: {error}{_BACKSLASH_ADVICE if is_escape else ''}") from error
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise HarkenError(f"{path}: {str(error).replace('`$.', '`')}") from error

    def model(name: str) -> str:
        is_path = "/" in name or "." in name or _beside(path, name).is_file()
        return str(_beside(path, name)) if is_path else name

    sources = [
        msgspec.structs.replace(
            each,
            input=str(_beside(path, each.input)) if each.reads_files else each.input,
            model=each.model and model(each.model),
        )
        for each in config.sources
    ]

    def listed(entries: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(
            str(file) if (file := _beside(path, each)).is_file() else each for each in entries
        )

    return msgspec.structs.replace(
        config,
        model=model(config.model),
        sources=tuple(sources),
        species=listed(config.species),
        exclude=listed(config.exclude),
        notify=config.notify
        and msgspec.structs.replace(config.notify, species=listed(config.notify.species)),
    )


def _place(latitude: float | None, longitude: float | None) -> tuple[float, float] | None:
    if (latitude is None) != (longitude is None):
        raise ValueError("latitude and longitude go together")
    return None if latitude is None or longitude is None else (latitude, longitude)


def _beside(config_path: Path, text: str) -> Path:
    if re.search(r"[\b\f\n\r\t]", text):  # what TOML makes of "D:\birds" or "D:\recordings"
        raise HarkenError(f"{config_path}: {text!r} holds a control character{_BACKSLASH_ADVICE}")
    return config_path.parent / Path(text).expanduser()


def _check_keys(table: Any, section: type[ConfigTable]) -> None:
    """Refuse an unknown key by naming the nearest known one, at any depth."""
    known = typing.get_type_hints(section)
    for key, value in table.items() if isinstance(table, dict) else ():
        if key not in known:
            hint = _suggestion(key, {each: each for each in known})
            if key in Config.__struct_fields__:
                hint = "; it belongs at the top of the file, above the first [heading]"
            raise ValueError(f"unknown key {key!r}{hint}")
        for inner in typing.get_args(known[key]):
            if isinstance(inner, type) and issubclass(inner, ConfigTable):
                for each in value if isinstance(value, list) else [value]:
                    _check_keys(each, inner)


def _suggestion(word: str, spellings: dict[str, str]) -> str:
    nearest = difflib.get_close_matches(word.lower(), spellings, n=1, cutoff=0.3)
    return f"; did you mean {spellings[nearest[0]]!r}?" if nearest else ""
