"""`harken listen`: the daemon."""

import argparse
import logging
import signal
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from msgspec.structs import replace

from harken.cli.options import add_analysis_arguments, given, positive_int, with_arguments
from harken.config import Config, MqttConfig, SourceConfig, read_config

log = logging.getLogger(__name__)


def _broker(text: str) -> MqttConfig:
    with suppress(ValueError):
        address = urlsplit(text if "//" in text else f"mqtt://{text}")
        if address.hostname and address.scheme in ("mqtt", "mqtts") and not address.username:
            return MqttConfig(
                host=address.hostname, port=address.port, tls=address.scheme == "mqtts"
            )
    raise argparse.ArgumentTypeError("give HOST or HOST:PORT; a user and password go in --config")


def add_station_arguments(parser: argparse.ArgumentParser) -> None:
    """The arguments that describe a station. Each overrides the configuration file."""
    add = parser.add_argument
    add(
        "sources",
        nargs="*",
        metavar="SOURCE",
        help="mic, mic:NAME, a file, a folder, a stream's URL, or - for raw PCM (default: mic)",
    )
    add("--config", type=Path, metavar="FILE", help="a TOML file of settings")
    add_analysis_arguments(parser)
    add("--watch", action="append", default=[], metavar="DIR", help="analyse files as they arrive")
    add("--state", type=Path, metavar="DIR", help="keep events, clips and clusters here")
    add("--bind", metavar="ENDPOINT", help="publish here (default: tcp://127.0.0.1:5556)")
    add("--keys", type=Path, metavar="DIR", help="admit only the subscribers of `harken keys DIR`")
    add("--allow-unencrypted", action="store_true", help="publish to other machines without keys")
    add(
        "--mqtt",
        dest="broker",
        type=_broker,
        metavar="HOST[:PORT]",
        help="also send to this broker",
    )
    add("--rate", type=positive_int, metavar="HZ", help="of a microphone or of raw PCM")
    add("--channels", type=positive_int, metavar="N", help="of a microphone or of raw PCM")
    add("--sample-format", choices=["s16le", "s32le", "f32le"], help="of raw PCM (default: s16le)")
    add("--realtime", action="store_true", help="play files at their own pace")
    add("--demo", action="store_true", help="listen to a synthetic soundscape")


def station_config(arguments: argparse.Namespace) -> Config:
    config = read_config(arguments.config) if arguments.config else Config()
    inputs = [*arguments.sources, *["demo:"] * arguments.demo]
    sources = [SourceConfig(input=each) for each in inputs]
    sources += [SourceConfig(input=each, watch=True) for each in arguments.watch]
    capture = given(
        rate_hz=arguments.rate,
        channels=arguments.channels,
        sample_format=arguments.sample_format,
        realtime=arguments.realtime,
    )
    sources = sources or list(config.sources) or [SourceConfig(input="mic")]
    config = replace(config, sources=tuple(replace(each, **capture) for each in sources))
    if arguments.broker:  # the file's password is for the file's broker
        config = replace(config, mqtt=arguments.broker)
    return with_arguments(config, arguments)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_station_arguments(parser)
    printing = parser.add_mutually_exclusive_group()
    printing.add_argument("--json", action="store_true", help="print messages as JSON Lines")
    printing.add_argument("--quiet", action="store_true", help="print no messages")


def run(arguments: argparse.Namespace) -> int:
    from harken.outputs.console import Console
    from harken.runtime.heap import reuse_working_buffers, share_one_heap
    from harken.service.daemon import Daemon

    share_one_heap()
    reuse_working_buffers()
    if arguments.demo:
        log.info("the demo's sound is synthetic: the inference is real, but no bird is singing")
    outputs = [] if arguments.quiet else [Console(json=arguments.json)]
    daemon = Daemon(lambda: station_config(arguments), outputs)
    stopped = []

    def stop(*_: object) -> None:
        stopped.append(True)
        daemon.request_stop()

    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, lambda *_: daemon.request_reload())
    # A bad file last week is no reason to call a requested stop a failure.
    return 0 if daemon.run() or stopped else 1
