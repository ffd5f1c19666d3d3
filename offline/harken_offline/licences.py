"""The terms that pass from a model to another that is made from it."""

from harken.model.catalogue import shipped
from harken.model.file import Model, load_model
from harken.species import SpeciesPart

# The shipped models record no licence, since their cards explain it. This is what the cards say.
_SHIPPED_TERMS = {
    "birds": "made from birds, which is for non-commercial use",
    "humpback": "made from humpback, so ask MBARI before any commercial use",
}
_SEPARATOR = "; "


def inherited_licence(*sources: Model | None) -> str | None:
    """The terms of all these models, each once. None if none are known."""
    terms = [each for model in sources if model for each in _terms_of(model)]
    return _SEPARATOR.join(dict.fromkeys(terms)) or None


def _terms_of(model: Model) -> list[str]:
    """A retrained or renamed copy of a shipped model is known by its encoder."""
    terms = model.licence.split(_SEPARATOR) if model.licence else []
    if encoder := _encoder_digest(model):
        terms += [
            text
            for name, text in _SHIPPED_TERMS.items()
            if _encoder_digest(load_model(shipped()[name], check=False)) == encoder
        ]
    return terms


def _encoder_digest(model: Model) -> str | None:
    base = model.species and model.species.base
    return base.encoder.digest if isinstance(base, SpeciesPart) else None
