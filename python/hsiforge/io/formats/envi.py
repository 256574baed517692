"""ENVI images and spectral libraries."""

import gzip
import math
import re
import zlib
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from hsiforge.io.formats import enmap, gdal
from hsiforge.io.formats.cells import Cells
from hsiforge.io.formats.companions import sibling
from hsiforge.io.formats.envi_header import Header, data_of, header_of, is_envi
from hsiforge.io.lazy import Image, Raw, pieces_of, spooled
from hsiforge.io.stated import Cube, Spectra

_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
INTERLEAVES = {"bsq": "byx", "bil": "ybx", "bip": "yxb"}
_MAP_KEYS = ("map info", "projection info", "coordinate system string")


def claims(path: Path, head: bytes) -> bool:
    return (header := header_of(path)) is not None and is_envi(header)


def is_library(path: Path) -> bool:
    return "library" in _header(path).text("file type").lower()


def cube(path: Path, stack: ExitStack, variable: str | None) -> Cube:
    header = _header(path)
    if is_library(path):
        raise ValueError(f"{path} is a spectral library, not an image")
    image = _image(path, header, stack)
    placement = partial(gdal.envi_placement, {key: header.text(key) for key in _MAP_KEYS})
    found = Cube((path, Path(str(header.source))), image, placement=placement)
    found = found.stating(**header.facts(image.shape[2]))
    if found.wavelengths is None and sibling(path, f"{path.name}.aux.xml"):
        with suppress(ValueError):  # GDAL's notes may add to the header, but never overrule it
            noted = gdal.cube(path, stack, "ENVI")
            if not header.text("wavelength"):
                found = found.stating(wavelengths=noted.wavelengths, widths=noted.widths)
    return enmap.described(found)


def spectra(path: Path, stack: ExitStack, variable: str | None) -> Spectra:
    header = _header(path)
    image = _image(path, header, stack)
    count, bands, layers = image.shape
    if layers != 1:
        raise ValueError(f"{path} is an ENVI image, not a spectral library")
    stated = Cube((path,), Image.of(image.gather(), 0, 2)).stating(**header.facts(bands))
    values = stated.values().gather()[:, 0].astype(np.float64)
    if stated.good is not None:
        values[:, ~stated.good] = np.nan
    names = header.texts("spectra names")
    if names and len(names) != count:
        raise ValueError(f"{header.source} has {len(names)} names for {count} spectra")
    titled = re.search(r"\*\s*(\d{1,9})", header.text("z plot titles"))
    divisor = stated.divisor or (float(titled[1]) if titled else None)
    found = Spectra(values, stated.wavelengths, names, {}, divisor, stated.quantity)
    table = sibling(path, f"{path.stem}.csv", f"{path.name}.csv")
    return found if table is None else replace(found, labels=_labels(table, names, count))


def described(found: Cube, header_file: Path | None = None) -> Cube:
    """A GeoTIFF or PDS3 image, with what an ENVI header of its own states."""
    data = found.files[0]
    if (file := header_file or header_of(data)) is None or not is_envi(file):
        return found
    with suppress(ValueError):
        if header_file is None and data_of(file) != data:
            return found
    header = Header.read(file)
    shape = [header.number(key) for key in ("lines", "samples", "bands")]
    if shape[2] not in (None, found.image.shape[2]):
        raise ValueError(
            f"{file} describes {shape[2]:g} bands, but {data} has {found.image.shape[2]}"
        )
    return found.stating(file, **header.facts(found.image.shape[2]))


def _header(path: Path) -> Header:
    if (file := header_of(path)) is None:
        raise ValueError(f"{path} needs its .hdr file beside it")
    return Header.read(file)


def _image(path: Path, header: Header, stack: ExitStack) -> Image:
    keys = {"y": "lines", "x": "samples", "b": "bands"}
    sides = {axis: header.integer(key, 1) for axis, key in keys.items()}
    code, order = header.integer("data type", 1), header.integer("byte order", 0, 0)
    axes = INTERLEAVES.get(header.text("interleave").lower() or "bsq")
    frames = header.numbers("major frame offsets", "minor frame offsets")
    if code not in _TYPES or order > 1 or axes is None or (frames is not None and frames.any()):
        raise ValueError(
            f"{header.source} must have a data type of real numbers, a byte order of 0 or 1, an "
            "interleave of bsq, bil or bip, and no frame offsets"
        )
    dtype, shape = np.dtype("<>"[order] + _TYPES[code]), [sides[axis] for axis in axes]
    offset, file = header.integer("header offset", 0, 0), stack.enter_context(path.open("rb"))
    if not header.integer("file compression", 0, 0):
        return Image.of(Raw(file, dtype, shape, offset), axes.index("y"), axes.index("x"))
    try:
        size = offset + math.prod(shape) * dtype.itemsize
        unpacked = Raw(
            spooled(pieces_of(gzip.GzipFile(fileobj=file), size), stack), dtype, shape, offset
        )
    except (gzip.BadGzipFile, EOFError, zlib.error, ValueError):
        raise ValueError(
            f"{path} is damaged or cut short: it does not unpack to {size} bytes"
        ) from None
    return Image.of(unpacked, axes.index("y"), axes.index("x"))


def _labels(table: Path, names: tuple[str, ...] | None, count: int) -> dict[str, tuple[str, ...]]:
    """From a table with a row for each spectrum, found by its name or else by its place."""
    headings, *rows = Cells.read(table).records() or [[]]
    columns = [tuple(row[at] for row in rows) for at in range(len(headings))]
    for column in columns:
        if names and column != names and set(names) <= set(column):
            places = {name: at for at, name in enumerate(column)}
            if len(places) == len(column):
                columns = [tuple(each[places[name]] for name in names) for each in columns]
                break
    fitting = bool(columns) and len(columns[0]) == count
    return dict(zip(headings, columns, strict=True)) if fitting else {}
