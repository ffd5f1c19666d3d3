"""Fetch a model that the catalogue offers, and install it. Nothing else here uses the network."""

import logging
import shutil
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import msgspec
import pooch
import requests

from harken.errors import HarkenError
from harken.model.catalogue import PUBLISHED_MODELS, SUFFIX, PublishedModel
from harken.model.file import Model, load_model, save_model
from harken.model.importing.published import published_part

ZENODO = "https://zenodo.org"
_TIMEOUT_S = 30
_WORK_PREFIX = ".fetching-"
_ABANDONED_AFTER_S = 24 * 3600


class _ZenodoFile(msgspec.Struct):
    key: str
    checksum: str  # such as md5:0123...


class _ZenodoRecord(msgspec.Struct):
    files: list[_ZenodoFile]


def install(name: str, folder: Path, source: str = ZENODO) -> Path:
    """`source` is Zenodo's address, a mirror's, or a folder that holds the makers' files.

    The model is one file, which appears only once it is whole.
    """
    published, is_address = (
        PUBLISHED_MODELS[name],
        source.lower().startswith(("http://", "https://")),
    )
    if not (is_address or Path(source).is_dir()):
        raise HarkenError(f"{source}: no such folder; it should hold {', '.join(published.files)}")
    folder.mkdir(parents=True, exist_ok=True)
    for earlier in folder.glob(f"{_WORK_PREFIX}*"):
        if time.time() - earlier.stat().st_mtime > _ABANDONED_AFTER_S:
            shutil.rmtree(earlier, ignore_errors=True)
    # Beside the result: /tmp may be in memory, and a rename cannot cross disks.
    with TemporaryDirectory(prefix=_WORK_PREFIX, dir=folder) as work_name:
        work = Path(work_name)
        files = (
            _download(published, source.rstrip("/"), work / "files") if is_address else Path(source)
        )
        part = published_part(name, files, work / "unpacked")
        clusters = load_model().clusters
        model = Model(name=name, species=part, clusters=clusters, licence=published.licence)
        save_model(model, work / "model")
        return (work / "model").replace(folder / f"{name}{SUFFIX}")


def _download(published: PublishedModel, address: str, folder: Path) -> Path:
    """Each file is checked against the checksum that its record publishes."""
    pooch.get_logger().setLevel(logging.WARNING)
    url = f"{address}/api/records/{published.record}"
    try:
        (answer := requests.get(url, timeout=_TIMEOUT_S)).raise_for_status()
        record = msgspec.json.decode(answer.content, type=_ZenodoRecord)
        checksums = {each.key: each.checksum for each in record.files}
        if missing := [name for name in published.files if name not in checksums]:
            raise HarkenError(f"{url}: the record no longer has {missing[0]}")
        for name in published.files:
            url = f"{address}/records/{published.record}/files/{quote(name, safe='+')}"
            downloader = pooch.HTTPDownloader(progressbar=True, timeout=_TIMEOUT_S)
            pooch.retrieve(url, checksums[name], name, folder, downloader=downloader)
    except requests.HTTPError as error:
        status = error.response
        raise HarkenError(f"{url}: answered {status.status_code} {status.reason}") from error
    except requests.RequestException as error:
        raise HarkenError(
            f"{url}: the connection failed ({type(error).__name__}); try again, or fetch "
            f"{', '.join(published.files)} elsewhere and give their folder with --from"
        ) from error
    except msgspec.DecodeError as error:
        raise HarkenError(f"{url}: the answer is not a Zenodo record") from error
    except ValueError as error:
        raise HarkenError(f"{url}: the download has the wrong checksum; try again") from error
    return folder
