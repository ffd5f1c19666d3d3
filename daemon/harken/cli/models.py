"""`harken models`: list the named models; fetch, remove or upgrade one."""

import argparse
import errno
import importlib
import logging
import os
import signal
from contextlib import suppress
from pathlib import Path

from harken.errors import HarkenError
from harken.model import catalogue
from harken.model.catalogue import PUBLISHED_MODELS

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("action", nargs="?", choices=["list", "get", "remove", "upgrade"], default="list")
    add(
        "name",
        nargs="?",
        metavar="NAME",
        help=f"{', '.join(PUBLISHED_MODELS)}; to upgrade, a model file",
    )
    add("--from", dest="source", metavar="DIR|URL", help="get: the makers' files, or a mirror")


def run(arguments: argparse.Namespace) -> int:
    action, name = arguments.action, arguments.name
    if arguments.source and action != "get":
        raise HarkenError("--from goes with: harken models get NAME")
    if action == "list":
        _list()
    elif not name:
        raise HarkenError(f"say which model: harken models {action} NAME")
    elif action == "get":
        _get(name.lower(), arguments.source)
    elif action == "remove":
        _remove(name.lower())
    else:
        _upgrade(catalogue.model_path(name))
    return 0


def _list() -> None:
    rows = [("NAME", "STATE", "SIZE", "LICENCE", "WHAT")]
    for name, path in catalogue.shipped().items():
        summary = catalogue.SHIPPED_SUMMARIES.get(name, "")
        rows.append((name, "shipped", _size(path), f"see {name}.md", summary))
    fetched = catalogue.fetched()
    for name, published in PUBLISHED_MODELS.items():
        path_of = fetched.get(name)
        state = ("fetched", _size(path_of)) if path_of else ("available", published.download)
        rows.append((name, *state, published.licence, published.summary))
    listed = {row[0] for row in rows}
    rows += [
        (name, "added", _size(at), "", "") for name, at in fetched.items() if name not in listed
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    print(f"\n`harken models get NAME` installs one in {catalogue.install_folder()}")


def _size(path: Path) -> str:
    return f"{path.stat().st_size / 1e6:.0f} MB"


def _get(name: str, source: str | None) -> None:
    from harken.model.fetching import ZENODO, install
    from harken.model.file import load_model

    if name in catalogue.shipped():
        log.info("%s comes with harken: use --model %s", name, name)
        return
    if not (published := PUBLISHED_MODELS.get(name)):
        raise HarkenError(
            f"{name}: no such model to fetch; there are {', '.join(PUBLISHED_MODELS)}"
        )
    folder = catalogue.install_folder()
    with suppress(HarkenError):  # one that is absent or damaged is fetched
        load_model(path := folder / f"{name}{catalogue.SUFFIX}")
        log.info("%s is already in %s: use --model %s", name, path, name)
        return
    if name == "birdnet":  # find out before the download whether the extra is missing
        importlib.import_module("harken.model.importing.tflite.translation")
    log.info(
        "%s. Its makers publish it at %s/records/%d", published.summary, ZENODO, published.record
    )
    log.info("its licence is %s. %s", published.licence, published.terms)
    os.umask(0o022)  # a service runs as another user
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the downloads are removed
    try:
        path = install(name, folder, source or ZENODO)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise HarkenError(f"{folder}: {error.strerror}; nothing was installed") from error
    log.info("installed %s: use --model %s", path, name)


def _remove(name: str) -> None:
    if name not in PUBLISHED_MODELS or not (path := catalogue.fetched().get(name)):
        raise HarkenError(f"{name}: is not a model that has been fetched")
    path.unlink()
    log.info("removed %s", path)


def _upgrade(path: Path) -> None:
    from msgspec.structs import replace

    from harken.model.file import check_model_replaceable, fingerprint, load_model, save_model
    from harken.model.importing.assembly import upgraded

    model = load_model(path)
    try:
        species = model.species and upgraded(model.species)
    except ValueError as error:
        raise HarkenError(f"{path}: is left as it was: {error}") from error
    if fingerprint(species) == fingerprint(model.species):
        log.info("%s: has nothing to upgrade", path)
        return
    check_model_replaceable(path)
    save_model(replace(model, species=species), path)
    log.info("upgraded %s", path)
