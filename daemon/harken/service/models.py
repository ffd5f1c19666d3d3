"""Load the model of each of the daemon's sources, at the start and at each reload."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from harken.config import Config
from harken.model.file import Model
from harken.model.station import StationModel, load_station_model
from harken.pipeline.selection import Selection
from harken.service.sources import named_sources
from harken.store.entries import AnalysisSettings
from harken.store.intake import settings_by_place
from harken.store.ledger import SettingsAt


@dataclass(frozen=True)
class LoadedModel:
    """A model with the classes that it is to report, and its settings at each place."""

    model: Model
    selection: Selection
    settings_at: SettingsAt

    @property
    def settings(self) -> AnalysisSettings:
        return self.settings_at(None)

    @classmethod
    def of(cls, model: Model, *, selection: Selection) -> Self:
        """Raises `HarkenError` if the model has none of the chosen species."""
        return cls(model, selection, settings_by_place(model, selection))


def load_models(
    config: Config, selection: Selection, earlier: Sequence[StationModel]
) -> tuple[dict[str, LoadedModel], list[StationModel]]:
    """The model of each source, and each model once. Sources that name the same share it."""
    sources = named_sources(config)
    uses = {source: (each.model or config.model, each.place) for source, each in sources.items()}
    names = dict.fromkeys(name for name, _ in uses.values())
    found = {name: load_station_model(name, config.state) for name in names}
    # Audio under way keeps the old object, so reuse it if the model has not changed.
    for old in earlier:
        if (new := found.get(old.name)) and new.running_id == old.running_id:
            found[old.name] = replace(new, running=old.running)
    loaded = {}
    for name, place in dict.fromkeys(uses.values()):
        model = found[name].running
        loaded[name, place] = LoadedModel.of(model, selection=selection.at(place, model))
    return {source: loaded[use] for source, use in uses.items()}, list(found.values())
