"""Acoustic wildlife monitoring: species rankings and online clusters over ZeroMQ.

The names here are the public Python API; docs/python.md and docs/subscribing.md show them in use.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

from harken.version import __version__ as __version__

# onnxruntime reports to its maker unless this is set before it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from harken.api.analysis import analyze as analyze
    from harken.api.embedding import embed as embed
    from harken.api.searching import search as search
    from harken.api.store import open_store as open_store
    from harken.errors import HarkenError as HarkenError
    from harken.formats.rows import Rows as Rows
    from harken.messages import Cluster as Cluster
    from harken.messages import ClusterChange as ClusterChange
    from harken.messages import Detection as Detection
    from harken.messages import Level as Level
    from harken.messages import Position as Position
    from harken.messages import Ranking as Ranking
    from harken.messages import Status as Status
    from harken.model.file import load_model as load_model
    from harken.pipeline.stream import Pipeline as Pipeline
    from harken.subscriber import subscribe as subscribe

# The module of each name. It is imported on first use, so a subscriber never loads NumPy.
_MODULES = {
    "analyze": "api.analysis",
    "embed": "api.embedding",
    "open_store": "api.store",
    "search": "api.searching",
    "Rows": "formats.rows",
    "HarkenError": "errors",
    "Cluster": "messages",
    "ClusterChange": "messages",
    "Detection": "messages",
    "Position": "messages",
    "Level": "messages",
    "Ranking": "messages",
    "Status": "messages",
    "load_model": "model.file",
    "Pipeline": "pipeline.stream",
    "subscribe": "subscriber",
}
__all__ = list(_MODULES)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})  # for a notebook's completion


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'harken' has no attribute {name!r}")
    return getattr(importlib.import_module(f"harken.{_MODULES[name]}"), name)
