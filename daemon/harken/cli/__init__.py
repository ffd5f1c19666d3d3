"""The `harken` command. Only the module of the chosen command is imported."""

import argparse
import atexit
import gc
import importlib
import io
import logging
import os
import re
import sys
from collections.abc import Sequence
from typing import NoReturn

from harken.cli.logs import be_verbose, start_logging
from harken.errors import HarkenError
from harken.stream_address import without_secrets
from harken.version import __version__

# Each module has `add_arguments(parser)` and `run(arguments) -> exit status`.
COMMANDS = {
    "listen": ("harken.cli.listen", "analyse live audio and publish the results"),
    "subscribe": ("harken.cli.subscribe", "print what a daemon publishes"),
    "web": ("harken.cli.web", "serve the dashboard: live view, history, clusters and review"),
    "analyze": ("harken.cli.analyze", "analyse audio files and folders"),
    "search": ("harken.cli.search", "find the sounds that are like an example"),
    "devices": ("harken.cli.devices", "list microphones"),
    "export": ("harken.cli.export", "write what a store holds"),
    "report": ("harken.cli.report", "write a survey's report from a store"),
    "backup": ("harken.cli.backup", "copy a state folder whole, even while its daemon runs"),
    "speech": ("harken.cli.speech", "list or remove stored clips in which someone speaks"),
    "keys": ("harken.cli.keys", "make keys for subscribers on other machines"),
    "doctor": ("harken.cli.doctor", "test a station from microphone to subscriber"),
    "notify": ("harken.cli.notify", "send a test notification to a station's addresses"),
    "models": ("harken.cli.models", "list the named models, and fetch BirdNET"),
    "import": ("harken.cli.import_model", "make a model of BirdNET, Perch or an ONNX network"),
    "train": ("harken_offline.cli.train", "train a species model on labelled audio"),
    "rollback": ("harken.cli.rollback", "go back to the model before the last retraining"),
    "evaluate": ("harken_offline.cli.evaluate", "score a recipe or a model on labelled audio"),
    "discover": ("harken_offline.cli.discover", "find the kinds of sound in unlabelled audio"),
}
# The extra that provides each optional import.
_EXTRAS = {"apprise": "notify", "distributed": "archive", "paho": "mqtt"}
_EXTRAS |= dict.fromkeys(["ai_edge_litert", "flatbuffers"], "birdnet")
_EXTRAS |= dict.fromkeys(["jinja2", "joblib", "matplotlib", "numba", "onnx", "scipy"], "offline")
_EXTRAS |= dict.fromkeys(["praatio", "sklearn", "threadpoolctl", "torch"], "offline")
_EXTRAS |= dict.fromkeys(["PIL", "prometheus_client", "starlette", "uvicorn"], "web")
_OBJECTS_BETWEEN_COLLECTIONS = 20_000  # Python's own is 700

log = logging.getLogger("harken")


class _RedactingParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(without_secrets(message))


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # the process is ours
        # Imports make many lasting objects. Looking through them for garbage, again and again and
        # once more at exit, takes a sixth of a short command's time.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    argv = list(sys.argv[1:] if argv is None else argv)
    _hide_secrets_from_process_list(argv)
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        # Windows gives a pipe or file its code page, which cannot spell every name.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    start_logging()
    if argv[:1] == ["--verbose"] and argv[1:]:  # it may also come before the command
        argv[:2] = argv[1], argv[0]
    try:
        return _dispatch(argv)
    except HarkenError as error:
        _log_refusal(error)
    except ModuleNotFoundError as error:
        if not (extra := _EXTRAS.get((error.name or "").partition(".")[0])):
            log.exception("unexpected error")
            return 1
        if argv[0] in ("import", "models"):  # onnx comes with either extra, and this one is smaller
            extra = "birdnet"
        log.error(
            "this needs the %s extra: %s -m pip install 'harken[%s]'", extra, sys.executable, extra
        )
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        _log_refusal(f"{error.filename}: {error.strerror}" if error.filename else error)
    except KeyboardInterrupt:
        return 130
    except Exception:
        log.exception("unexpected error")
    return 1


def _log_refusal(cause: object) -> None:
    """Log an error that the user can put right. Only `--verbose` adds its traceback."""
    log.error("%s", cause, exc_info=log.isEnabledFor(logging.DEBUG))


def _hide_secrets_from_process_list(argv: list[str]) -> None:
    # Some streams have their key in the path, so no part of one is shown.
    shown = [re.sub(r"(?is)^\s*(rtsps?|https?):.*", r"\1://...", each) for each in argv]
    if (shown := list(map(without_secrets, shown))) != argv:
        os.environ.setdefault("SPT_NOENV", "1")  # the title is shorter, and needs no more room
        from setproctitle import setproctitle

        setproctitle(" ".join(["harken", *shown]))


def _dispatch(argv: list[str]) -> int:
    parser = _RedactingParser(prog="harken", description="Acoustic wildlife monitoring.")
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, (module_name, summary) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if argv[:1] == [name]:
            if module_name.startswith("harken."):
                # The daemon's matrix products are so small that more threads would only spin.
                os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
            # torch's threads spin as they wait, which is slow on a machine with other work.
            os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
            module = importlib.import_module(module_name)
            module.add_arguments(command)
            meaning = "log more, with times and tracebacks"
            command.add_argument("--verbose", action="store_true", help=meaning)
            arguments = command.parse_intermixed_args(argv[1:])
            if arguments.verbose:
                be_verbose()
            return module.run(arguments)
    if parser.parse_args(argv).version:
        print("harken", __version__)
        return 0
    parser.print_help()
    return 2
