"""The arrays and attributes of a new archive."""

import math
import threading
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import zarr
from torch import Tensor
from zarr.codecs import BloscCodec, Crc32cCodec, ZstdCodec

from hsiforge.core import checks
from hsiforge.core.fields import PIXEL_ENDMEMBERS, STANDARD, USUAL, Field
from hsiforge.recipe import Recipe
from hsiforge.store.header import (
    FINISHED,
    FORMAT,
    FORMAT_VERSION,
    RECIPE_KEYS,
    SOURCES,
    identity_of,
)
from hsiforge.version import __version__

DTYPES = ("float32", "float16")
ATTRIBUTES = (
    "format",
    "format_version",
    *RECIPE_KEYS,
    "coordinates",
    "library",
    "fields",
    "varies",
    "quantity",
)
CONSTANTS = ("material", "wavelength", "sources", SOURCES)

_BATCH_BYTES = 64 << 20  # of spectra, in one file where scenes are small
_CHUNK_BYTES = 16 << 20  # above which an array is cut into bands of rows
_WHOLE_BYTES = 128 << 20  # above which a scene is made in strips, each at most a batch's size
_SMALLEST_CHUNK_BYTES = 64 << 10  # below which a chunk costs more to handle than to read
_WARNING_FILTERS = threading.Lock()  # they belong to the whole process
_ONE_NUMBER = Field("number")


@dataclass(frozen=True)
class Options:
    """What is stored, and how."""

    dtype: str = "float32"  # of the arrays with a spectrum in each pixel; the other truth is exact
    compress: bool = False
    pixel_endmembers: bool = False
    fields: tuple[str, ...] = ()  # the others that are made on request, in the order of their names

    def __post_init__(self) -> None:
        checks.one_of("dtype", self.dtype, DTYPES)

    def names(self, recipe: Recipe) -> list[str]:
        """Of all the arrays with a value for each scene."""
        return [*recipe.chosen(None), *[PIXEL_ENDMEMBERS] * self.pixel_endmembers, *self.fields]

    def further_values(self, recipe: Recipe) -> int:
        """In one scene's arrays that are not a Scene's usual ones."""
        known = recipe.fields
        further = (known[n] for n in self.names(recipe) if n in known and n not in USUAL)
        return sum(math.prod(recipe.sizes.get(axis, 1) for axis in field.axes) for field in further)

    def scene_bytes(self, recipe: Recipe) -> int:
        """On disk, near enough; compression is not counted on."""
        pixels = math.prod(recipe.size)
        spectra = (pixels * recipe.bands + self.further_values(recipe)) * np.dtype(
            self.dtype
        ).itemsize
        return spectra + pixels * (8 * len(recipe.names) + 13)


def division(recipe: Recipe, options: Options) -> tuple[int, int]:
    """How many scenes are made together and share their files, and how many rows of them at once."""
    cube = math.prod(recipe.size) * recipe.bands
    values = max(recipe.values, 16 * math.prod(recipe.size))
    size = 4 * values * (cube + options.further_values(recipe)) // cube
    (height, _), multiple = recipe.size, recipe.row_multiple
    if size > _WHOLE_BYTES:
        return 1, multiple * _power_of_two(_BATCH_BYTES * height // size // multiple)
    return 1 if size > _CHUNK_BYTES else min(1024, _power_of_two(_BATCH_BYTES // size)), height


def files_of(
    recipe: Recipe, example: Mapping[str, Tensor], count: int, options: Options
) -> dict[str, bytes]:
    """Of an archive with no scene finished, by key. `example` is a batch, or a strip, of its arrays."""
    sources, fields = recipe.sources.to_bytes(), recipe.fields
    identity = identity_of(__version__, recipe.settings, sources)
    origin: dict[str, Any] = dict(
        zip(RECIPE_KEYS, (__version__, recipe.settings, identity), strict=True)
    )
    attributes = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        **origin,
        "varies": recipe.varies,
    }
    if recipe.wavelengths is not None:
        attributes["coordinates"] = "wavelength"
    if recipe.quantity != "reflectance":
        attributes["quantity"] = recipe.quantity
    if recipe.pool is not None:
        attributes["library"] = list(recipe.pool)
    if further := [name for name in example if name in fields and name not in STANDARD]:
        attributes["fields"] = {
            n: fields[n].stored() | {"on_request": fields[n].on_request} for n in further
        }
    files: dict[str, Any] = {}
    group = zarr.create_group(store := zarr.storage.MemoryStore(files), attributes=attributes)
    batch, strip = division(recipe, options)
    for name, values in {**example, FINISHED: example["mask"][:, 0, 0]}.items():
        field, shape = fields.get(name, _ONE_NUMBER), tuple(values.shape[1:])
        if field.has_rows:
            shape = (recipe.size[0] * shape[0] // example["cube"].shape[1], *shape[1:])
        dtype = np.dtype(
            options.dtype if field.has_spectra else str(values.dtype).removeprefix("torch.")
        )
        blosc = [BloscCodec(cname="lz4", shuffle="shuffle", typesize=dtype.itemsize)]
        rows = shape[0] * strip // recipe.size[0] if field.has_rows else None
        group.create_array(
            name,
            shape=(count, *shape),
            dtype=dtype,
            fill_value=np.nan if dtype.kind == "f" else 0,
            compressors=[*blosc * (options.compress and field.has_rows), Crc32cCodec()],
            dimension_names=("scene", *field.axes),
            chunk_key_encoding={"name": "default", "separator": "."},
            **_chunking(shape, dtype.itemsize, batch, rows),
        )
    group.create_group("sources", attributes=origin)  # a second copy, to mend the root from
    _add_constant(group, "material", np.array(recipe.names, dtype=object), "material", str)
    _add_constant(group, SOURCES, np.frombuffer(sources, np.uint8), "byte", np.uint8)
    if (wavelengths := recipe.wavelengths) is not None:
        centres = wavelengths.numpy()
        _add_constant(group, "wavelength", centres, "band", centres.dtype, units="nm")
    with _WARNING_FILTERS, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata")
        zarr.consolidate_metadata(store)  # where xarray looks first
    return {key: file.to_bytes() for key, file in files.items()}


def _add_constant(
    group: zarr.Group, name: str, values: Any, axis: str, dtype: Any, **attributes: str
) -> None:
    group.create_array(
        name,
        shape=values.shape,
        chunks=values.shape,
        dtype=dtype,
        compressors=[ZstdCodec(), Crc32cCodec()],
        dimension_names=[axis],
        attributes=dict(attributes),
        config={"write_empty_chunks": True},
    )[:] = values


def _chunking(
    shape: tuple[int, ...], itemsize: int, batch: int, strip: int | None
) -> dict[str, Any]:
    """`strip` is how many of its rows are made at once, if it has rows."""
    size = math.prod(shape) * itemsize
    if strip is not None and (strip < shape[0] or size > _CHUNK_BYTES):
        # Powers of two, so that the files of every array end where a strip does.
        most = strip & -strip if strip < shape[0] else _power_of_two(strip)
        return {
            "chunks": (1, min(most, _power_of_two(_CHUNK_BYTES * shape[0] // size)), *shape[1:])
        }
    together = min(batch, 1 << (_SMALLEST_CHUNK_BYTES // size).bit_length())
    if together == batch:
        return {"chunks": (batch, *shape)}
    return {"chunks": (together, *shape), "shards": (batch, *shape)}


def _power_of_two(most: int) -> int:
    return 1 << max(0, most.bit_length() - 1)
