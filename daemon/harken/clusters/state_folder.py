"""Keep the online CRP in a state folder. Each mixture has a file of its own."""

import logging
import time
from pathlib import Path

from harken.atomic import replacing
from harken.clusters.crp import OnlineCRP
from harken.clusters.memory import NewerStateError, StateError, mixture_digest, parse_memory
from harken.clusters.part import ClusterPart, Mixture

log = logging.getLogger(__name__)


def state_path(folder: Path, mixture: Mixture) -> Path:
    return folder / "clusters" / f"{mixture_digest(mixture)}.state"


def load_state(folder: Path, part: ClusterPart) -> bytes | None:
    """The `state` for an `OnlineCRP` of `part`, or None if it must start from the model.

    A damaged file is set aside, with a warning. One from a later harken raises `StateError`.
    """
    path = state_path(folder, part.mixture)
    if not path.exists():
        if any(path.parent.glob("*.state")):
            log.warning(
                "this model starts its own clusters; those of other models stay in %s", path.parent
            )
        return None
    state = path.read_bytes()
    try:
        parse_memory(state, part.mixture)
    except NewerStateError as error:
        raise NewerStateError(f"{path}: {error}") from error
    except StateError as error:
        aside = path.replace(path.with_suffix(f".damaged-{time.time_ns()}"))
        log.warning("%s; kept as %s, and starting again from the model", error, aside)
        return None
    return state


def save_state(folder: Path, crp: OnlineCRP) -> None:
    """A crash leaves either the earlier state or this one."""
    path = state_path(folder, crp.mixture)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(crp.dump())
