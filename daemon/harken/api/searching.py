"""`harken.search`: the command's own job, with rows in place of a file."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from harken.api.arguments import AnyPath, as_paths, parse_options
from harken.api.audio import Audio, array_recording, is_array
from harken.cli import search as command
from harken.config import Config
from harken.errors import HarkenError
from harken.formats.rows import Rows
from harken.model.file import Model
from harken.retrieval.answers import HitAnswer, answers_in, read_answers
from harken.retrieval.example import example_of
from harken.retrieval.hits import HIT_COLUMNS

_NOT_OPTIONS = ("examples", "paths", "answers", "format", "output")


def search(
    examples: Audio,
    paths: AnyPath | Iterable[AnyPath] | None = None,
    *,
    rate_hz: int | None = None,
    answers: Any = None,
    **options: Any,
) -> Rows:
    """Find the sounds that are most like an example, as `harken search` does.

    Parameters
    ----------
    examples : path, paths or array
        Audio that holds the sound.
    paths : path or paths
        The files and folders to search. Give this or `state`.
    rate_hz : int
        The sample rate, if the example is an array.
    answers : DataFrame, rows or path, optional
        Earlier hits with an `answer`: True or "yes", False or "no", or nothing.
    **options
        `start` and `end` in seconds, `low` and `high` in Hz and `channel`, each one value or a list
        with one for each example; and `state`, `top`, `model`, `timezone`, `sites` and `workers`.

    Returns
    -------
    Rows
        The hits, best first, with `to_pandas()` and `problems`.

    Examples
    --------
    >>> hits = harken.search("song.wav", "card/", start=5, end=8, low=2000, high=8000)
    >>> more = harken.search("song.wav", state="state", start=5, end=8, top=200).to_pandas()
    """
    model = options.pop("model") if isinstance(options.get("model"), Model) else None
    box = {name: options.pop(name, None) for name in command.BOX_OPTIONS}
    arguments = parse_options(command.add_arguments, options, required=["."], without=_NOT_OPTIONS)
    for name, values in box.items():
        parsed = [
            getattr(parse_options(command.add_arguments, {name: each}, required=["."]), name)
            for each in np.atleast_1d(np.array(values, object))
        ]
        setattr(arguments, name, [each and each[0] for each in parsed])
    arguments.paths = None if paths is None else as_paths(paths)
    if is_array(examples, rate_hz, None):
        samples, recording = array_recording(examples, rate_hz, None, Config())
        (limits,) = command.limits_of(arguments, 1)
        found = [example_of(samples, recording.rate_hz, limits, name="the example")]
    else:
        found = command.read_examples(as_paths(examples), arguments)  # type: ignore[arg-type]
    result, hits = command.find(arguments, found, _answers(answers), model=model)
    return Rows(hits, HIT_COLUMNS, problems=result.problems)


def _answers(given: Any) -> list[HitAnswer]:
    if given is None:
        return []
    if isinstance(given, str) or hasattr(given, "__fspath__"):
        return read_answers(*as_paths(given))
    try:
        return answers_in(given.to_dict("records") if hasattr(given, "to_dict") else given)
    except (KeyError, AttributeError, TypeError, ValueError) as error:
        raise HarkenError("answers: each needs file, start_s, end_s and answer") from error
