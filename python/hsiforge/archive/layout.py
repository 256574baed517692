"""The arrays and attributes of an archive."""

import hashlib
import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from hsiforge.recipe import Recipe
from hsiforge.scene import AXES, Scene
from hsiforge.version import __version__

FORMAT = "hsiforge archive"
FORMAT_VERSION = 1
FINISHED = "finished"
SOURCES = "sources/npz"

_BATCH_BYTES = 32 << 20  # of cube, in one file where scenes are small
# Larger scenes are cut into bands of rows: buffers of this size are reused and stay warm.
_CHUNK_BYTES = 16 << 20
_SMALLEST_CHUNK_BYTES = 256 << 10  # below which a chunk costs more to handle than to read
_FLAGS_PER_CHUNK = 1 << 16


def identity(recipe: Recipe) -> str:
    """The same for two recipes only if they make the same scenes."""
    text = json.dumps([__version__, recipe.settings], sort_keys=True)
    return hashlib.sha256(text.encode() + recipe.sources.to_bytes()).hexdigest()


def batch_size(recipe: Recipe) -> int:
    """Scenes that are made together and share their files; a power of two."""
    fitting = _BATCH_BYTES // (4 * recipe.size[0] * recipe.size[1] * max(recipe.bands, 16))
    return 1 << min(10, max(0, fitting.bit_length() - 1))


def is_archive(path: Path) -> bool:
    try:
        return bool(json.loads((path / "zarr.json").read_bytes())["attributes"]["format"] == FORMAT)
    except (OSError, ValueError, LookupError, TypeError):
        return False


def create(path: Path, recipe: Recipe, example: Scene, count: int) -> None:
    """An archive with no scene finished. `example` is a batch that the recipe made."""
    attributes: dict[str, Any] = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "hsiforge_version": __version__,
        "recipe": recipe.settings,
        "identity": identity(recipe),
        "coordinates": "wavelength",
    }
    if recipe.wavelengths is None:
        del attributes["coordinates"]
    if recipe.pool is not None:
        attributes["library"] = list(recipe.pool)
    group = zarr.create_group(path, attributes=attributes)
    for name, values in example.fields().items():
        scene = values[0].cpu().numpy()
        group.create_array(
            name,
            shape=(count, *scene.shape),
            dtype=scene.dtype,
            fill_value=np.nan if scene.dtype.kind == "f" else 0,
            compressors=None,
            dimension_names=("scene", *AXES.get(name, ())),
            chunk_key_encoding={"name": "default", "separator": "."},
            **_chunking(scene.shape, scene.nbytes, batch_size(recipe)),
        )
    group.create_array(
        FINISHED, shape=(count,), dtype=bool, chunks=(_FLAGS_PER_CHUNK,), dimension_names=["scene"]
    )
    group.create_array(
        "material", shape=(len(recipe.names),), dtype=str, dimension_names=["material"]
    )[:] = np.array(recipe.names, dtype=object)
    if recipe.wavelengths is not None:
        wavelengths = recipe.wavelengths.numpy()
        group.create_array(
            "wavelength", data=wavelengths, dimension_names=["band"], attributes={"units": "nm"}
        )
    group.create_array(
        SOURCES, data=np.frombuffer(recipe.sources.to_bytes(), np.uint8), dimension_names=["byte"]
    )
    consolidate(path)


def consolidate(path: Path) -> None:
    """Gathers the arrays' metadata in one file, where xarray looks first."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata")
        zarr.consolidate_metadata(path)


def _chunking(shape: tuple[int, ...], scene_bytes: int, batch: int) -> dict[str, Any]:
    if scene_bytes > _CHUNK_BYTES:
        pieces = 1 << (scene_bytes // _CHUNK_BYTES).bit_length()
        return {"chunks": (1, -(-shape[0] // pieces), *shape[1:])}
    together = min(batch, 1 << (_SMALLEST_CHUNK_BYTES // scene_bytes).bit_length())
    if together == batch:
        return {"chunks": (batch, *shape)}
    return {"chunks": (together, *shape), "shards": (batch, *shape)}
