"""Replace a model while keeping the one before it, and go back to that one.

Beside a retrained `MODEL` lie `MODEL.previous`, the one before, and `MODEL.answers`, a digest of
the names and reviews that it learnt from. A rollback keeps the undone model as `MODEL.rolled-back`.
Each step replaces one whole file, in an order that loses no model if it is cut short.
"""

from pathlib import Path

from harken.atomic import copy_access, copy_owner, replacing
from harken.errors import HarkenError
from harken.model.file import Model, check_model_replaceable, load_model, model_at, save_model

_PREVIOUS, _ROLLED_BACK, _ANSWERS = "previous", "rolled-back", "answers"


def check_installable(path: Path) -> None:
    for each in (path, _beside(path, _PREVIOUS)):
        check_model_replaceable(each)


def install(candidate: Model, path: Path, *, base: Model, answers: str) -> None:
    """Save `candidate` at `path`, and keep what was there, or else `base`, for `roll_back`.

    A second retraining from the same `answers` leaves the kept model alone, so that a rollback
    still undoes those answers.
    """
    check_installable(path)
    is_new = not path.exists()
    if is_new or not can_roll_back(path) or learnt_from(path) != answers:
        save_model(model_at(path) or base, _beside(path, _PREVIOUS))
    save_model(candidate, path)
    _note_answers(path, answers)
    if is_new:
        copy_owner(path.parent.stat(), path)
    for ending in (_PREVIOUS, _ANSWERS):
        copy_access(path, _beside(path, ending))


def can_roll_back(path: Path) -> bool:
    return _beside(path, _PREVIOUS).is_file()


def is_rolled_back(path: Path) -> bool:
    return rolled_back_path(path).is_file() and not can_roll_back(path)


def rolled_back_path(path: Path) -> Path:
    return _beside(path, _ROLLED_BACK)


def retrained_ns(path: Path) -> int:
    """When a retraining last replaced `path`, whether or not that was undone; 0 if none has."""
    signs = (_beside(path, each) for each in (_ANSWERS, _PREVIOUS, _ROLLED_BACK))
    return next((each.stat().st_mtime_ns for each in signs if each.is_file()), 0)


def roll_back(path: Path) -> None:
    """Put the model from before the last retraining in its place."""
    previous = _beside(path, _PREVIOUS)
    if not previous.is_file():
        raise HarkenError(
            f"{path}: no retraining has replaced it, so there is nothing to go back to"
        )
    load_model(previous)  # never put a damaged file in a working one's place
    check_model_replaceable(rolled_back_path(path))
    if path.is_file():
        with replacing(rolled_back_path(path)) as file:
            file.write(path.read_bytes())
        for each in (rolled_back_path(path), previous):
            copy_access(path, each)
    previous.replace(path.resolve())


def rollback_holds(path: Path, *, answers: str) -> bool:
    """Whether someone has undone the retraining of `path` from these same answers."""
    if not is_rolled_back(path):
        return False
    if learnt_from(path) is None:  # the first release noted none
        _note_answers(path, answers)
    return learnt_from(path) == answers


def learnt_from(path: Path) -> str | None:
    """The digest of the answers with which `path` was last retrained."""
    note = _beside(path, _ANSWERS)
    return note.read_text() if note.is_file() else None


def _note_answers(path: Path, answers: str) -> None:
    with replacing(_beside(path, _ANSWERS)) as file:
        file.write(answers.encode())


def _beside(path: Path, ending: str) -> Path:
    return path.with_name(f"{path.name}.{ending}")
