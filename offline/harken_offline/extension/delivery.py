"""What a retraining builds on, what it must beat, and where it goes so that stations run it."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from harken.atomic import copy_owner
from harken.errors import HarkenError
from harken.model.file import Model, fingerprint, load_model, model_at, model_name
from harken.model.station import StationModel, last_loaded, load_station_model, retrained_path
from harken.model.swap import install
from harken.service.reload import reload_station
from harken.species.stage import AnySpecies
from harken.store.retraining import last_model_names


@dataclass(frozen=True)
class Target:
    """A file for the candidate, the model that it takes over from, and the stations that run it."""

    path: Path
    current: Model
    states: tuple[Path, ...]


@dataclass(frozen=True)
class Delivery:
    name: str
    base: Model
    references: list[Model]  # the models that are running, which the candidate must not fall behind
    targets: list[Target]
    unreached: list[Path]  # state folders whose station runs a model of another kind

    def deliver(self, species: AnySpecies, *, answers: str) -> Iterator[str]:
        """Install the candidate, and yield a sentence for each thing that has happened."""
        changed = [each for each in self.targets if not _holds(each.path, species)]
        if not changed:
            yield "nothing new was learnt, so nothing was changed"
            return
        for target in changed:
            # Cluster numbers and names depend on the cluster part, so each target keeps its own.
            clusters = target.current.clusters or self.base.clusters
            candidate = replace(self.base, name=self.name, species=species, clusters=clusters)
            if not (folder := target.path.parent).exists():
                folder.mkdir()
                copy_owner(folder.parent.stat(), folder)
            install(candidate, target.path, base=target.current, answers=answers)
            yield f"wrote {target.path}"
            yield from (reload_station(state, candidate) for state in target.states)
        for state in self.unreached:
            yield f"the station on {state} has another model; to run this one, give it --model"
        reached = [state for each in changed for state in each.states]
        for undo in dict.fromkeys(reached or [changed[0].path]):
            yield f"to undo: harken rollback {shlex.quote(str(undo))}"


def plan_delivery(states: Sequence[Path], *, base: str | None, output: Path | None) -> Delivery:
    stations = [(state, each) for state in states for each in _station_models(state)]
    replaced = model_at(output) if output else None
    start = load_model(base) if base else replaced or _only_model(stations)
    if not (stations or output):  # nothing says what the station runs, except `--base`
        stations = [(state, load_station_model(str(base), state)) for state in states]

    def runs_output(station: StationModel) -> bool:
        return bool(output and replaced and _is_same_file(station.name, output))

    reached = [(s, each) for s, each in stations if runs_output(each) or _can_stand_in(start, each)]
    targets = [
        Target(retrained_path(state, each.given_id), each.running, (state,))
        for state, each in reached
        if not runs_output(each)
    ]
    if output:
        users = tuple(state for state, each in reached if runs_output(each))
        targets.insert(0, Target(output, replaced or start, users))
    elif not targets:
        raise HarkenError(f"the station does not run {base}; give -o MODEL to write a new model")
    running = {each.running_id: each.running for _, each in reached if each.running.species}
    return Delivery(
        name=model_name(output) if output else f"{model_name(Path(reached[0][1].name))}-retrained",
        base=start,
        references=list(running.values()) or [replaced if replaced and replaced.species else start],
        targets=targets,
        unreached=list(dict.fromkeys(s for s, _ in stations if s not in dict(reached))),
    )


def _station_models(state: Path) -> list[StationModel]:
    """The station's models that load here. A copied state folder may name files that are absent."""
    models = []
    for name in note.names if (note := last_loaded(state)) else last_model_names(state):
        with suppress(HarkenError):
            models.append(load_station_model(name, state))
    return models


def _only_model(stations: Sequence[tuple[Path, StationModel]]) -> Model:
    models = {each.given_id: each for _, each in reversed(stations) if each.running.species}
    if not models:
        raise HarkenError("say which species model the station runs, as in --base birds")
    if len(models) > 1:
        names = " or ".join(sorted(each.name for each in models.values()))
        raise HarkenError(f"say which model to retrain with --base: {names}")
    return models.popitem()[1].running


def _can_stand_in(start: Model, station: StationModel) -> bool:
    """Whether a retraining of `start` has the embedder and every class of the station's model."""
    ours, theirs = start.species, load_model(station.name).species
    return bool(
        ours
        and theirs
        and fingerprint(ours.base) == fingerprint(theirs.base)
        and {each.label for each in theirs.classes} <= {each.label for each in ours.classes}
    )


def _holds(path: Path, species: AnySpecies) -> bool:
    model = model_at(path)
    return bool(model and model.species and fingerprint(model.species) == fingerprint(species))


def _is_same_file(name: str, path: Path) -> bool:
    return Path(name).is_file() and path.samefile(name)
