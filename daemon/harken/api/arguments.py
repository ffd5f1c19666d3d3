"""Read keyword arguments with a command's own parser, so that both accept exactly the same."""

import argparse
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, NoReturn

from harken.errors import HarkenError

AnyPath = str | os.PathLike[str]
_REPEATABLE = ("species", "exclude")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Raise in place of exiting, and call options what Python calls them."""
        message = message.removeprefix("argument ")
        raise HarkenError(re.sub(r"^--([\w-]+)", lambda m: m[1].replace("-", "_"), message))


def parse_options(
    add_arguments: Callable[[argparse.ArgumentParser], None],
    options: Mapping[str, Any],
    *,
    required: Iterable[str] = (),
    without: Collection[str] = (),
) -> argparse.Namespace:
    """`required` are the words that the command cannot do without. None means the default."""
    parser, words = _Parser(allow_abbrev=False), list(required)
    add_arguments(parser)
    known = [name for name in vars(parser.parse_args(words)) if name not in without]
    for name, value in options.items():
        if name not in known:
            raise TypeError(f"unknown option {name!r}; the options are {', '.join(sorted(known))}")
        flag = f"--{name.replace('_', '-')}"
        if value is None or value is False:
            continue
        if value is True:
            words.append(flag)
        elif name in _REPEATABLE and isinstance(value, Iterable) and not isinstance(value, str):
            if not (values := list(value)) and name == "species":
                raise HarkenError("species: the list is empty; give None for all species")
            words += [f"{flag}={_text(each)}" for each in values]
        else:
            words.append(f"{flag}={_text(value)}")
    return parser.parse_args(words)


def as_paths(paths: AnyPath | Iterable[AnyPath]) -> list[Path]:
    """One path or several. No shell is there to expand a `~`."""
    is_several = isinstance(paths, Iterable) and not isinstance(paths, str)
    several: list[Any] = list(paths) if is_several else [paths]  # type: ignore[arg-type]
    if not several:
        raise HarkenError("no files or folders were given")
    if not all(isinstance(each, str | os.PathLike) for each in several):
        raise HarkenError("give paths, or one array of samples together with its rate_hz")
    return [Path(_text(each)) for each in several]


def _text(value: object) -> str:
    text = os.fspath(value) if isinstance(value, os.PathLike) else str(value)
    return os.path.expanduser(text)  # noqa: PTH111 (most values are not paths)
