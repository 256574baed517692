"""The arrays and attributes of an archive."""

import hashlib
import json
import math
import threading
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec, ZstdCodec

from hsiforge.archive.place import Place
from hsiforge.core import checks
from hsiforge.core.scene import AXES, IMAGE, Scene
from hsiforge.recipe import Recipe
from hsiforge.recipe.pipeline import ROW_MULTIPLE
from hsiforge.version import __version__

FORMAT = "hsiforge archive"
FORMAT_VERSION = 1
FINISHED = "finished"
SOURCES = "sources/npz"
PIXEL_ENDMEMBERS = "pixel_endmembers"
METADATA = "zarr.json"
STORED_AXES = AXES | {PIXEL_ENDMEMBERS: (*IMAGE, "material", "band")}

_BATCH_BYTES = 64 << 20  # of spectra, in one file where scenes are small
_CHUNK_BYTES = 16 << 20  # above which an array is cut into bands of rows
_WHOLE_BYTES = 128 << 20  # above which a scene is made in strips, each at most a batch's size
_SMALLEST_CHUNK_BYTES = 64 << 10  # below which a chunk costs more to handle than to read
_WARNING_FILTERS = threading.Lock()  # they belong to the whole process


@dataclass(frozen=True)
class Options:
    """How the values are stored."""

    dtype: str = "float32"  # of the cube and the per-pixel endmembers; the other truth is exact
    compress: bool = False
    pixel_endmembers: bool = False

    def __post_init__(self) -> None:
        checks.one_of("dtype", self.dtype, ("float32", "float16"))

    def spectra_in_pixel(self, recipe: Recipe) -> int:
        return 1 + len(recipe.names) * self.pixel_endmembers

    def scene_bytes(self, recipe: Recipe) -> int:
        """On disk, near enough; compression is not counted on."""
        spectra = recipe.bands * self.spectra_in_pixel(recipe) * np.dtype(self.dtype).itemsize
        return math.prod(recipe.size) * (spectra + 8 * len(recipe.names) + 13)


def identity(recipe: Recipe, version: str = __version__) -> str:
    """The same for two recipes only if they make the same scenes."""
    return identity_of(version, recipe.settings, recipe.sources.to_bytes())


def identity_of(version: str, settings: Any, sources: bytes) -> str:
    return hashlib.sha256(
        json.dumps([version, settings], sort_keys=True).encode() + sources
    ).hexdigest()


def division(recipe: Recipe, options: Options) -> tuple[int, int]:
    """How many scenes are made together and share their files, and how many rows of them at once."""
    values = max(recipe.values, 16 * math.prod(recipe.size))
    size = 4 * values * options.spectra_in_pixel(recipe)
    if size > _WHOLE_BYTES:
        return 1, max(ROW_MULTIPLE, _power_of_two(_BATCH_BYTES * recipe.size[0] // size))
    return 1 if size > _CHUNK_BYTES else min(
        1024, _power_of_two(_BATCH_BYTES // size)
    ), recipe.size[0]


def root_metadata(place: Place) -> dict[str, Any] | None:
    """None if there is no archive."""
    try:
        root = json.loads(place.read(METADATA) or b"")
        return root if root["attributes"]["format"] == FORMAT else None
    except (IsADirectoryError, ValueError, LookupError, TypeError, RecursionError):
        return None


def fields_of(batch: Scene, pixel_endmembers: bool) -> dict[str, Any]:
    return batch.fields() | (
        {PIXEL_ENDMEMBERS: batch.pixel_endmembers()} if pixel_endmembers else {}
    )


def create(place: Place, recipe: Recipe, example: Scene, count: int, options: Options) -> None:
    """An archive with no scene finished. `example` is a batch, or a strip, that the recipe made.

    The same call writes the same bytes, so several jobs may make it at once.
    """
    attributes: dict[str, Any] = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "hsiforge_version": __version__,
        "recipe": recipe.settings,
        "identity": identity(recipe),
    }
    if recipe.wavelengths is not None:
        attributes["coordinates"] = "wavelength"
    if recipe.pool is not None:
        attributes["library"] = list(recipe.pool)
    files: dict[str, Any] = {}
    group = zarr.create_group(store := zarr.storage.MemoryStore(files), attributes=attributes)
    fields = fields_of(example, options.pixel_endmembers) | {FINISHED: example.mask[:, 0, 0]}
    for name, values in fields.items():
        axes = STORED_AXES.get(name, ())
        is_image, has_spectra = axes[:2] == IMAGE, name in ("cube", PIXEL_ENDMEMBERS)
        shape = (recipe.size[0], *values.shape[2:]) if is_image else values.shape[1:]
        dtype = np.dtype(options.dtype) if has_spectra else values[:0].cpu().numpy().dtype
        blosc = [BloscCodec(cname="lz4", shuffle="shuffle", typesize=dtype.itemsize)]
        group.create_array(
            name,
            shape=(count, *shape),
            dtype=dtype,
            fill_value=np.nan if dtype.kind == "f" else 0,
            compressors=[*blosc * (options.compress and is_image), Crc32cCodec()],
            dimension_names=("scene", *axes),
            chunk_key_encoding={"name": "default", "separator": "."},
            **_chunking(shape, dtype.itemsize, is_image, *division(recipe, options)),
        )
    _add_constants(group, recipe)
    with _WARNING_FILTERS, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata")
        zarr.consolidate_metadata(store)  # where xarray looks first
    # The root first, which claims the folder, and the flags last, which say that it is ready.
    for key in sorted(files, key=lambda key: (key != METADATA, key.startswith(FINISHED))):
        place.write(key, [files[key].to_bytes()])


def extend(place: Place, names: list[str], count: int) -> None:
    """Lengthens the named arrays; the flags last, since they give the archive's length."""
    root = root_metadata(place)
    assert root is not None
    files = {
        name: json.loads(place.read(f"{name}/{METADATA}") or b"") for name in (*names, FINISHED)
    }
    for name, metadata in files.items():
        metadata["shape"][0] = count
        root["consolidated_metadata"]["metadata"][name]["shape"][0] = count
    for key, metadata in (
        {METADATA: root} | {f"{n}/{METADATA}": m for n, m in files.items()}
    ).items():
        place.write(key, [json.dumps(metadata, indent=2).encode()])


def _add_constants(group: zarr.Group, recipe: Recipe) -> None:
    def add(name: str, values: Any, axis: str, dtype: Any, **attributes: str) -> None:
        codecs = [ZstdCodec(), Crc32cCodec()]
        shape = (len(values),)
        group.create_array(
            name,
            shape=shape,
            chunks=shape,
            dtype=dtype,
            compressors=codecs,
            dimension_names=[axis],
            attributes=dict(attributes),
        )[:] = values

    add("material", np.array(recipe.names, dtype=object), "material", str)
    add(SOURCES, np.frombuffer(recipe.sources.to_bytes(), np.uint8), "byte", np.uint8)
    if recipe.wavelengths is not None:
        wavelengths = recipe.wavelengths.numpy()
        add("wavelength", wavelengths, "band", wavelengths.dtype, units="nm")


def _chunking(
    shape: tuple[int, ...], itemsize: int, is_image: bool, batch: int, strip: int
) -> dict[str, Any]:
    size = math.prod(shape) * itemsize
    if is_image and (strip < shape[0] or size > _CHUNK_BYTES):
        # Powers of two, so that the files of every array end where a strip does.
        rows = min(_power_of_two(strip), _power_of_two(_CHUNK_BYTES * shape[0] // size))
        return {"chunks": (1, rows, *shape[1:])}
    together = min(batch, 1 << (_SMALLEST_CHUNK_BYTES // size).bit_length())
    if together == batch:
        return {"chunks": (batch, *shape)}
    return {"chunks": (together, *shape), "shards": (batch, *shape)}


def _power_of_two(most: int) -> int:
    return 1 << max(0, most.bit_length() - 1)
