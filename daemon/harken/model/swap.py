"""Replace a model while keeping the one before it, and go back to that one."""

from pathlib import Path

from harken.atomic import replacing
from harken.errors import HarkenError
from harken.model.file import Model, fingerprint, load_model, save_model


def previous_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.previous")


def install(candidate: Model, path: Path, *, base: Model) -> bool:
    """What `path` held, or `base` if it is new, is kept for `roll_back`.

    Returns False, and leaves the way back as it is, if `path` already holds the candidate.
    """
    current = load_model(path) if path.is_file() else base
    if path.is_file() and fingerprint(current) == fingerprint(candidate):
        return False
    save_model(current, previous_path(path))
    save_model(candidate, path)
    return True


def roll_back(path: Path) -> None:
    """Exchange a model with the one before it, so that doing it again undoes it."""
    previous = previous_path(path)
    if not previous.is_file():
        raise HarkenError(
            f"{path}: no retraining has replaced it, so there is nothing to go back to"
        )
    load_model(previous)  # never put a damaged file in a working one's place
    contents = {path: previous.read_bytes()} | (
        {previous: path.read_bytes()} if path.is_file() else {}
    )
    for target, content in contents.items():
        with replacing(target) as file:
            file.write(content)
