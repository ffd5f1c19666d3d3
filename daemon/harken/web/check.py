"""The Check page: a class's random sample, its precision, and the threshold that follows."""

from typing import Annotated, Any

import msgspec

from harken.errors import HarkenError
from harken.store.database import Database
from harken.store.detections import site_totals
from harken.store.labels import Labels
from harken.store.model_classes import ModelClass, detections_by_model, model_names
from harken.store.samples import Member, sampled_classes
from harken.store.sounds import ClipFinder
from harken.store.tallies import ALL_SITES, tallied_labels
from harken.store.thresholds import read_thresholds
from harken.survey.precision import MIN_ANSWERS, PrecisionFit
from harken.survey.validation import Validation, read_validation
from harken.web.changes import Id
from harken.web.history import describe_detection

_CURVE_POINTS = 24
_MAX_TRIED = 40


class CheckFilter(msgspec.Struct, kw_only=True):
    """`event` is asked about first. `skipped` lists, with commas, those passed over.

    `model` is a model's id, by default that of the newest which has detected the label.
    """

    label: str | None = None
    model: str | None = None
    precision: Annotated[float, msgspec.Meta(ge=0.5, le=0.999)] = 0.9
    event: Id | None = None
    skipped: str = ""


def check_page(database: Database, wanted: CheckFilter, sounds: ClipFinder) -> dict[str, Any]:
    labels, thresholds, names = Labels(database), read_thresholds(database), model_names(database)

    def describe_model(model_id: str, label: str) -> dict[str, Any]:
        threshold = thresholds.get(model_id, {}).get(label)
        return {"model": model_id, "name": names.get(model_id), "threshold": threshold}

    if wanted.label is None:
        totals = {each.label: 0 for each in sampled_classes(database)}
        totals |= {label: 0 for each in thresholds.values() for label in each}
        # A class that people have only relabelled others to has no scores to check.
        counts, detected = (
            site_totals(database).get(ALL_SITES, {}),
            tallied_labels(database, ALL_SITES),
        )
        totals |= {label: n for label, n in counts.items() if label in totals or label in detected}
        species = [
            labels.describe(label)
            | {"total": n}
            | {"applied": [describe_model(m, label) for m in thresholds if label in thresholds[m]]}
            for label, n in sorted(totals.items(), key=lambda each: -each[1])
        ]
        return {"species": species, "n_models": len(names)}

    models = detections_by_model(database, wanted.label)
    if not models or wanted.model not in (None, *names):
        raise HarkenError(f"there are no detections of “{labels.title(wanted.label)}” to check")
    of = ModelClass(wanted.label, wanted.model or next(iter(models)))
    page: dict[str, Any] = labels.describe(of.label) | {
        "model": of.model_id,
        "models": [describe_model(m, of.label) for m in dict.fromkeys([*models, of.model_id])],
        "n_detections": models.get(of.model_id, 0),
        "applied": thresholds.get(of.model_id, {}).get(of.label),
        "min_answers": MIN_ANSWERS,
        "sample": None,
    }
    if validation := read_validation(database, of):
        page |= _next_question(database, validation.sample.members, wanted, sounds)
        page["sample"] = _describe(validation, wanted.precision, page["applied"])
    return page


def _next_question(
    database: Database, members: list[Member], wanted: CheckFilter, sounds: ClipFinder
) -> dict[str, Any]:
    skipped, missing = set(wanted.skipped.split(",")), None
    events = [each.event for each in members if each.event == wanted.event]
    events += [m.event for m in members if not m.verdict and str(m.event) not in skipped]
    n_tried = 0
    for event in events:
        if not (clip := sounds.of_event(event, with_context=True)):
            continue  # its file has been analysed again
        if not (refusal := clip.refusal()):
            if found := describe_detection(database, event, sounds, with_context=True):
                return {"current": found, "missing": None}
            continue
        missing, n_tried = refusal, n_tried + bool(clip.path)
        if n_tried >= _MAX_TRIED:
            break
    return {"current": None, "missing": missing}


def _describe(validation: Validation, precision: float, applied: float | None) -> dict[str, Any]:
    sample, n_answers, n_right, fit = validation
    proposal = fit and fit.propose(precision)
    return {
        "drawn_time": sample.drawn_time,
        "size": len(sample.members),
        "n_detections": round(sum(n for _, n in sample.population)),
        "n_answers": n_answers,
        "n_right": n_right,
        "answers": [(m.score, m.verdict == "confirmed") for m in sample.members if m.verdict],
        "curve": fit and _curve(fit),
        "precision_now": validation.precision(applied),
        "proposal": proposal and proposal._asdict(),
    }


def _curve(fit: PrecisionFit) -> list[dict[str, Any]]:
    """At each score: the chance that one detection is right, and the precision from there up."""
    return [
        {"score": each, "chance": fit.chance_right(each), "kept": fit.precision(each)}
        for each in fit.spaced_thresholds(_CURVE_POINTS)
    ]
