"""Common names in the user's language."""

import itertools

from harken.errors import HarkenError
from harken.model.catalogue import fetched
from harken.model.file import Model, load_model
from harken.names import name_key


def common_names_in(language: str, model: Model) -> dict[str, str]:
    """By the key of the scientific name or label. A model without any borrows a fetched one's."""
    others = (load_model(path, check=False) for path in fetched().values())
    for each in itertools.chain([model], others):
        if each.species and (names := each.species.base.common_names(language)):
            return {
                name_key(named.scientific_name or named.label): name
                for named, name in zip(each.species.base.classes, names, strict=False)
                if name
            }
    raise HarkenError(
        f"neither {model.name} nor any fetched model has names in other languages; give --names, "
        "or fetch BirdNET with all of its makers' files: `harken models get birdnet`, "
        "after `harken models remove birdnet` if you have it already"
    )
