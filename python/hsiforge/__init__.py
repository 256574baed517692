"""Synthetic hyperspectral scenes with exact ground truth, for spectral unmixing."""

import importlib
from typing import TYPE_CHECKING, Any

from hsiforge import (
    abundance,
    gan,
    hapke,
    io,
    library,
    metrics,
    ops,
    runtime,
    sensor,
    terrain,
    unmix,
)
from hsiforge.core.scene import Scene
from hsiforge.hapke import Geometry, Photometry
from hsiforge.io import read_scene, write_scene
from hsiforge.ops.memory import release_memory
from hsiforge.ops.mix import mix
from hsiforge.ops.total_variation import total_variation
from hsiforge.version import __version__

if TYPE_CHECKING:
    from hsiforge import plot, stages
    from hsiforge.archive import Archive, open_archive, write_archive
    from hsiforge.dataset import SceneDataset, SceneStream
    from hsiforge.recipe import Recipe, SceneGraph
    from hsiforge.studies import evaluate, sweep

# These need pydantic, zarr or matplotlib, which take time to import and which the kernels do without.
_ON_DEMAND = {
    "Archive": "archive",
    "open_archive": "archive",
    "write_archive": "archive",
    "SceneDataset": "dataset",
    "SceneStream": "dataset",
    "Recipe": "recipe",
    "SceneGraph": "recipe",
    "evaluate": "studies",
    "sweep": "studies",
}

__all__ = [
    "Archive",
    "Geometry",
    "Photometry",
    "Recipe",
    "Scene",
    "SceneDataset",
    "SceneGraph",
    "SceneStream",
    "__version__",
    "abundance",
    "evaluate",
    "gan",
    "hapke",
    "io",
    "library",
    "metrics",
    "mix",
    "open_archive",
    "ops",
    "plot",
    "read_scene",
    "release_memory",
    "runtime",
    "sensor",
    "stages",
    "sweep",
    "terrain",
    "total_variation",
    "unmix",
    "write_archive",
    "write_scene",
]


def __getattr__(name: str) -> Any:
    if name in ("plot", "stages"):
        return importlib.import_module(f"hsiforge.{name}")
    if name not in _ON_DEMAND:
        raise AttributeError(f"module 'hsiforge' has no attribute {name!r}")
    return getattr(importlib.import_module(f"hsiforge.{_ON_DEMAND[name]}"), name)


def __dir__() -> list[str]:
    return __all__
