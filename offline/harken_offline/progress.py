"""Progress bars on standard error, shown only on a terminal."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def progress(items: Iterable[Item], title: str, *, unit: str = "it") -> Iterable[Item]:
    return tqdm(items, desc=title, unit=unit, disable=None, leave=False, delay=0.5)
