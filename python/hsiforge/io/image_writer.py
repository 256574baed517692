"""Writes images as .npy, GeoTIFF or ENVI, a block at a time."""

import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import google_crc32c
import numpy as np

from hsiforge.core import storage
from hsiforge.core.arrays import Values, spans_of
from hsiforge.core.scene import QUANTITY
from hsiforge.io.formats import envi, gdal
from hsiforge.io.lazy import BLOCK_VALUES, Raw, Window
from hsiforge.io.stated import STAMP, Placement

Write = Callable[[Window, Values], object]  # a place and its values; from the top down
_WriteRows = Callable[[int, Values], object]  # the first row, and the rows [n, W, B]; in order

_DRIVERS = {".tif": "GTiff", ".tiff": "GTiff", ".img": "ENVI", ".dat": "ENVI"}


class Description(NamedTuple):
    """What an image states. A .npy file cannot."""

    wavelengths: Values | None = None
    widths: Values | None = None
    names: Sequence[str] | None = None  # of its bands
    placement: Placement | None = None
    quantity: str | None = None
    stamp: str | None = None


def image_files(output: storage.PathLike) -> list[Path]:
    path = Path(output).expanduser()
    if path.suffix.lower() not in (".npy", *_DRIVERS):
        raise ValueError(f"{output} must end in .npy, .tif (GeoTIFF) or .img (ENVI)")
    is_envi = _DRIVERS.get(path.suffix.lower()) == "ENVI"
    return [path, path.with_suffix(".hdr")] if is_envi else [path]


def header_text(name: str) -> str:
    """ENVI has no escapes, so what would end a name or a list becomes its nearest likeness."""
    return " ".join(name.translate(str.maketrans("{},=", "();:")).split()).lstrip(";") or "unnamed"


def write_image(target: Path, image: Values, dtype: Any = np.float32, **description: Any) -> None:
    with writing_image(target, image.shape, Description(**description), dtype) as write:
        write((slice(0, len(image)), slice(0, image.shape[1])), image)


@contextmanager
def writing_image(
    target: Path, shape: tuple[int, ...], description: Description, dtype: Any = np.float32
) -> Iterator[Write]:
    """The image replaces `target` once it is whole."""
    with storage.replacing_together(target.parent) as folder:
        path = folder / image_files(target)[0].name
        rows = (
            _npy(path, shape, dtype)
            if path.suffix.lower() == ".npy"
            else _raster(path, target, shape, description, dtype)
        )
        with rows as write_rows, _in_rows(write_rows, shape, dtype, folder) as write:
            yield write


@contextmanager
def _in_rows(
    write_rows: _WriteRows, shape: tuple[int, ...], dtype: Any, folder: Path
) -> Iterator[Write]:
    """Blocks that are narrower than the image wait on the disk, since writing each where it belongs
    would go through the whole file for each."""
    waiting: list[tuple[Window, Raw]] = []
    with tempfile.TemporaryFile(dir=folder) as file:

        def write(place: Window, values: Values) -> None:
            block = np.ascontiguousarray(values, dtype)
            if block.shape[1] == shape[1]:
                write_rows(place[0].start, block)
                return
            start = file.tell()
            file.write(block.data)
            waiting.append((place, Raw(file, dtype, block.shape, start)))

        yield write
        for span in (
            spans_of(max(1, 16 * BLOCK_VALUES // (shape[1] * shape[2])), shape[0])
            if waiting
            else ()
        ):
            strip = np.empty((span.stop - span.start, *shape[1:]), dtype)
            for (rows, columns), block in waiting:
                if (top := max(span.start, rows.start)) < (bottom := min(span.stop, rows.stop)):
                    part = block[(slice(top - rows.start, bottom - rows.start),)]
                    strip[top - span.start : bottom - span.start, columns] = part
            write_rows(span.start, strip)


@contextmanager
def _npy(path: Path, shape: tuple[int, ...], dtype: Any) -> Iterator[_WriteRows]:
    with path.open("wb") as file:
        header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        yield lambda top, block: file.write(block.data)


@contextmanager
def _raster(
    path: Path, target: Path, shape: tuple[int, ...], description: Description, dtype: Any
) -> Iterator[_WriteRows]:
    import rasterio

    driver, checksums = _DRIVERS[path.suffix.lower()], dict[tuple[int, int], int]()
    profile: dict[str, Any] = dict(zip(("height", "width", "count"), shape, strict=True))
    profile |= {"interleave": "bil"} if driver == "ENVI" else {"bigtiff": "if_safer"}
    profile |= description.placement or {}

    def write(top: int, block: Values) -> None:
        checksums[rows := (top, top + len(block))] = _checksum(block)
        image.write(np.moveaxis(block, -1, 0), window=(rows, (0, shape[1])))

    try:
        with (
            gdal.settings(),
            rasterio.open(path, "w", driver, dtype=dtype, nodata=np.nan, **profile) as image,
        ):
            _describe(image, description)
            yield write
    except rasterio.RasterioIOError as error:
        raise _unwritten(target, error.__cause__ or error) from None
    path.with_name(f"{path.name}.aux.xml").unlink(missing_ok=True)
    for header_file in image_files(path)[1:]:
        header_file.write_bytes(_tidied(header_file.read_bytes()))
    if not _holds(path, driver, checksums, description):
        raise _unwritten(target)


def _tidied(header: bytes) -> bytes:
    """GDAL describes an image by its temporary path, and cannot read its own lines when they are long."""
    header = re.sub(rb"(?s)description = \{.*?\}\n", b"", header, count=1)
    return re.sub(
        rb"(?m)^(wavelength|fwhm) = .*",
        lambda line: re.sub(rb"((?:[^,]*,){8}) ", rb"\1\n ", line[0]),
        header,
    )


def _holds(
    path: Path, driver: str, checksums: dict[tuple[int, int], int], wanted: Description
) -> bool:
    """GDAL writes the last of an image as it closes it, and does not tell if that fails."""
    try:
        with ExitStack() as stack:
            found = (
                envi.cube(path, stack, None) if driver == "ENVI" else gdal.cube(path, stack, driver)
            )
            columns = found.image.everywhere[1]
            return (
                (found.stamp, found.quantity) == (wanted.stamp, wanted.quantity)
                and (wanted.wavelengths is None or found.wavelengths is not None)
                and (wanted.names is None or found.names is not None)
                and all(
                    _checksum(found.image.read(slice(*rows), columns)) == own
                    for rows, own in checksums.items()
                )
            )
    except ValueError:
        return False


def _checksum(block: Values) -> int:
    return int(google_crc32c.value(np.ascontiguousarray(block).reshape(-1).view(np.uint8)))


def _unwritten(target: Path, detail: object = "") -> OSError:
    return OSError(
        f"{target} could not be written whole, and is left as it was; is the disk full? {detail}".strip()
    )


def _describe(image: Any, description: Description) -> None:
    tags = {STAMP: description.stamp, QUANTITY: description.quantity}
    image.update_tags(ns="ENVI", **{key: text for key, text in tags.items() if text})
    for key, listed in ("wavelength", description.wavelengths), ("fwhm", description.widths):
        if listed is not None:
            texts, units = [f"{each:.10g}" for each in listed], {"wavelength_units": "Nanometers"}
            image.update_tags(ns="ENVI", **{key: f"{{{', '.join(texts)}}}"}, **units)
            for band, text in enumerate(texts, 1):
                image.update_tags(band, **{key: text}, **units)
    if description.names is not None:
        image.descriptions = [
            header_text(n) if image.driver == "ENVI" or not n.strip() else n
            for n in description.names
        ]
