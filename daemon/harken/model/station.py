"""Which model a station runs: the one that it is given, or what retraining has made of that one.

A retrained model is saved in the state folder, named by the fingerprint of the model that it
replaces. So it is found without any setting, and never replaces a different model. Each command
that analyses into the folder notes there which models it has loaded, for `train` and `rollback`.
"""

import time
from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from harken.atomic import replacing
from harken.errors import HarkenError
from harken.model.file import Model, fingerprint, load_model
from harken.state_folder import MODELS_NOTE, RETRAINED_FOLDER


@dataclass(frozen=True)
class StationModel:
    """`name` is the path or shipped name that the station is given."""

    name: str
    running: Model
    given_id: str
    running_id: str
    problem: str | None = None  # why the retrained model is not the one running

    @property
    def is_retrained(self) -> bool:
        return self.running_id != self.given_id


class LoadedModels(msgspec.Struct, frozen=True, kw_only=True):
    """The note of what was last loaded. `refusal` says why a reload has changed nothing."""

    version: int = 1
    names: list[str]
    running_ids: list[str]
    refusal: str | None = None
    written_ns: int = 0


def retrained_path(state: Path, given_id: str) -> Path:
    return state / RETRAINED_FOLDER / f"{given_id}.harken"


def retrained_paths(state: Path) -> list[Path]:
    return sorted((state / RETRAINED_FOLDER).glob("*.harken"))


def load_station_model(name: str, state: Path | None, loaded: Model | None = None) -> StationModel:
    """A retrained model that cannot be loaded is passed over, so that the station still listens."""
    running = loaded or load_model(name)
    running_id = given_id = fingerprint(running)
    problem = None
    if state and (path := retrained_path(state, given_id)).exists():
        try:
            running_id = fingerprint(running := load_model(path))
        except HarkenError as error:
            problem = str(error)
    return StationModel(name, running, given_id, running_id, problem)


def retraining_notices(
    models: Sequence[StationModel], state: Path, *, reported: Container[str]
) -> list[str]:
    """Notices for a station's owner about its retraining. `reported` are the labels it reports."""
    notices = [f"{each.problem}; {each.name} runs without it" for each in models if each.problem]
    notices += [
        f"{each.running.name} runs in place of {each.name}" for each in models if each.is_retrained
    ]
    parts = [each.running.species for each in models if each.running.species]
    learnt = {
        label for part in parts for head in part.heads if head.taught_by for label in head.labels
    }
    added = learnt.difference(each.label for part in parts for each in part.base.classes)
    if hidden := sorted(label for label in added if label not in reported):
        notices.append(f"the species list leaves out what retraining added: {', '.join(hidden)}")
    paths = set(retrained_paths(state))
    if paths and not (learnt or paths & {retrained_path(state, each.given_id) for each in models}):
        notices.append(
            f"the retraining in {state} was of another model; to teach this one, "
            f"run: harken train {state}"
        )
    return notices


def note_loaded(state: Path, models: Iterable[StationModel], *, refusal: str | None = None) -> None:
    running_ids = {_lasting_name(each.name, state): each.running_id for each in models}
    note = LoadedModels(
        names=list(running_ids),
        running_ids=list(running_ids.values()),
        refusal=refusal,
        written_ns=time.time_ns(),
    )
    # A full disk must not stop the listening; the store reports it.
    with suppress(OSError, UnicodeError), replacing(state / MODELS_NOTE) as file:
        file.write(msgspec.json.encode(note))


def last_loaded(state: Path) -> LoadedModels | None:
    """The note, with its names as `load_model` takes them."""
    try:
        note = msgspec.json.decode((state / MODELS_NOTE).read_bytes(), type=LoadedModels)
    except (OSError, msgspec.DecodeError):
        return None
    names = [str(state / name) if name.startswith("./") else name for name in note.names]
    return msgspec.structs.replace(note, names=names)


def _lasting_name(name: str, state: Path) -> str:
    """A name that finds the model from any working folder, and in a copy of the state folder."""
    if not (path := Path(name).absolute()).is_file():
        return name
    if path.is_relative_to(state.absolute()):
        return f"./{path.relative_to(state.absolute()).as_posix()}"
    return str(path)


def given_model(name: str | None, state: Path | None) -> Model:
    """The named model, or else the first that was last loaded for `state`, or else the default."""
    note = state and not name and last_loaded(state)
    name = note.names[0] if note and note.names else name
    return load_model(name) if name else load_model()
