"""Make the sources that a configuration names."""

import hashlib
from collections import Counter
from pathlib import Path

from msgspec.structs import replace

from harken.audio.recording import path_text, source_name
from harken.audio.scanning import find_audio
from harken.audio.sources.feed import Source
from harken.audio.sources.network import StreamSource
from harken.audio.sources.pcm import StandardInputSource
from harken.audio.sources.playback import DemoSource, FileSource, Player
from harken.audio.sources.process import MicrophoneSource
from harken.audio.sources.schedule import Schedule
from harken.audio.sources.watch import WatchSource
from harken.config import Config, SourceConfig
from harken.errors import HarkenError
from harken.store.site_table import SiteTable
from harken.stream_address import StreamAddress


def named_sources(config: Config) -> dict[str, SourceConfig]:
    """Sources by their names in messages. With none given, the default microphone."""
    named: dict[str, SourceConfig] = {}
    repeats: Counter[str] = Counter()
    for source in config.sources or (SourceConfig(input="mic"),):
        name = base = source.name or _default_name(source)
        while name in named:
            if source.name:
                raise HarkenError(f"two sources are named {name!r}")
            repeats[base] += 1
            name = f"{base} ({repeats[base] + 1})"
        named[name] = replace(source, name=name)
    return named


def with_site_table(config: Config, table: SiteTable) -> Config:
    """Give each live source the position and calibration of the row that has its name."""
    sources = list(config.sources)
    for at, (name, source) in enumerate(named_sources(config).items() if sources else ()):
        if not source.reads_files and (row := table.row_of(name)):
            latitude, longitude = row.place or (source.latitude, source.longitude)
            sensitivity = source.sensitivity if row.sensitivity_db is None else row.sensitivity_db
            sources[at] = replace(
                sources[at], latitude=latitude, longitude=longitude, sensitivity=sensitivity
            )
    return replace(config, sources=tuple(sources))


def with_reloaded_settings(running: Config, edited: Config) -> Config:
    """Take the models and the choices about speech. Anything else could only half take effect."""
    old, new = named_sources(running), named_sources(edited)
    if old.keys() != new.keys():
        raise HarkenError("changing the sources takes a restart")
    sources = tuple(
        replace(source, model=new[name].model, keep_speech=new[name].keep_speech)
        for name, source in old.items()
    )
    return replace(running, model=edited.model, keep_speech=edited.keep_speech, sources=sources)


def _default_name(source: SourceConfig) -> str:
    match source.kind:
        case "stream":  # never the user, password or query, since messages travel
            return StreamAddress.parse(source.input).host
        case "microphone":
            return path_text(source.input)
        case "stdin":
            return "stdin"
        case "demo":
            return "synthetic-demo"
    return source_name(Path(source.input))


def make_schedule(config: Config, source: SourceConfig | None = None) -> Schedule:
    periods = [(period.start, period.end) for period in config.schedule]
    return Schedule(periods, timezone=config.zone, place=(source and source.place) or config.place)


def make_source(
    source: SourceConfig, config: Config, *, model_rate_hz: int, player: Player
) -> Source:
    is_awake = make_schedule(config, source).is_awake
    path = Path(source.input)
    match source.kind:
        case "microphone":
            return MicrophoneSource(
                source.input.partition(":")[2],
                rate_hz=source.rate_hz,
                model_rate_hz=model_rate_hz,
                channels=source.channels,
                is_awake=is_awake,
            )
        case "stream":
            digest = hashlib.sha256(str(source.name).encode()).hexdigest()
            memory = config.state and config.state / f".stream-{digest[:16]}"
            return StreamSource(source.input, is_awake=is_awake, memory=memory)
        case "stdin":
            if not source.rate_hz:
                raise HarkenError("raw audio does not say its rate: give --rate, or rate_hz")
            return StandardInputSource(
                rate_hz=source.rate_hz,
                channels=source.channels or 1,
                sample_format=source.sample_format,
            )
        case "demo":
            return DemoSource()
        case "watch":
            return WatchSource(path, player, settle_s=source.settle_s)
    problems: list[str] = []
    return FileSource(find_audio([path], problems.append), player, problems=problems)
