"""Writes images as .npy, GeoTIFF or ENVI, a block of rows at a time."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np

from hsiforge.core import storage
from hsiforge.core.arrays import Values
from hsiforge.io.image_reader import STAMP, open_raster, quiet_about_maps

Write = Callable[[int, Values], object]  # the first row, and the rows [n, W, B]; in order

_DRIVERS = {".tif": "GTiff", ".tiff": "GTiff", ".img": "ENVI", ".dat": "ENVI"}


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
    with writing_image(target, image.shape, dtype=dtype, **description) as write:
        write(0, np.ascontiguousarray(image, dtype))


@contextmanager
def writing_image(
    target: Path,
    shape: tuple[int, ...],
    wavelengths: Values | None = None,
    names: Sequence[str] | None = None,
    placement: dict[str, Any] | None = None,
    dtype: Any = np.float32,
    stamp: str | None = None,
) -> Iterator[Write]:
    """The image replaces `target` once it is whole. `names` are those of its bands."""
    with storage.replacing_together(target.parent) as folder:
        path = folder / image_files(target)[0].name
        if path.suffix.lower() == ".npy":
            with path.open("wb") as file:
                header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
                yield lambda top, block: file.write(block.data)
            return
        checksums: dict[tuple[int, int], int] = {}

        def write(top: int, block: Values) -> None:
            checksums[rows := (top, top + len(block))] = _checksum(block)
            image.write(np.moveaxis(block, -1, 0), window=(rows, (0, shape[1])))

        with _naming_the_cause(target):
            with _raster(path, shape, dtype, placement or {}) as image:
                _describe(image, wavelengths, names, stamp)
                yield write
            for header_file in image_files(path)[1:]:
                header_file.write_bytes(_tidied(header_file.read_bytes()))
        if not _holds(path, checksums, wavelengths, names, stamp):
            raise _unwritten(target)


def _tidied(header: bytes) -> bytes:
    """GDAL describes an image by its temporary path, and cannot read its own lines when they are long."""
    header = re.sub(rb"(?s)description = \{.*?\}\n", b"", header, count=1)
    return re.sub(
        rb"(?m)^wavelength = .*",
        lambda line: re.sub(rb"((?:[^,]*,){8}) ", rb"\1\n ", line[0]),
        header,
    )


def _holds(
    path: Path,
    checksums: dict[tuple[int, int], int],
    wavelengths: Values | None,
    names: Sequence[str] | None,
    stamp: str | None,
) -> bool:
    """GDAL writes the last of an image as it closes it, and does not tell if that fails."""
    try:
        with _small_cache(), open_raster(path) as raster:
            return (
                raster.stamp == stamp
                and (wavelengths is None or raster.wavelengths is not None)
                and (names is None or all(raster.dataset.descriptions))
                and all(_checksum(raster.stored(*rows)) == own for rows, own in checksums.items())
            )
    except ValueError:
        return False


def _checksum(block: Values) -> int:
    return int(google_crc32c.value(np.ascontiguousarray(block).reshape(-1).view(np.uint8)))


def _unwritten(target: Path, detail: object = "") -> OSError:
    return OSError(
        f"{target} could not be written whole, and is left as it was; is the disk full? {detail}".strip()
    )


@contextmanager
def _naming_the_cause(target: Path) -> Iterator[None]:
    import rasterio

    try:
        yield
    except rasterio.RasterioIOError as error:
        raise _unwritten(target, error.__cause__ or error) from None


def _small_cache() -> Any:
    """GDAL's would otherwise grow to a twentieth of the machine's memory."""
    import rasterio

    return rasterio.Env(GDAL_CACHEMAX=64 << 20)


@contextmanager
def _raster(
    path: Path, shape: tuple[int, ...], dtype: Any, placement: dict[str, Any]
) -> Iterator[Any]:
    import rasterio

    driver = _DRIVERS[path.suffix.lower()]
    profile: dict[str, Any] = dict(zip(("height", "width", "count"), shape, strict=True))
    profile |= {"interleave": "bil"} if driver == "ENVI" else {"bigtiff": "if_safer"}
    with (
        quiet_about_maps(),
        _small_cache(),
        rasterio.open(
            path, "w", driver, dtype=dtype, nodata=np.nan, **profile, **placement
        ) as image,
    ):
        yield image
    path.with_name(f"{path.name}.aux.xml").unlink(missing_ok=True)


def _describe(
    image: Any, wavelengths: Values | None, names: Sequence[str] | None, stamp: str | None
) -> None:
    if stamp is not None:
        image.update_tags(ns="ENVI", **{STAMP: stamp})
    if wavelengths is not None:
        texts = [f"{wavelength:.10g}" for wavelength in wavelengths]
        units = {"wavelength_units": "Nanometers"}
        image.update_tags(ns="ENVI", wavelength=f"{{{', '.join(texts)}}}", **units)
        for band, text in enumerate(texts, 1):
            image.update_tags(band, wavelength=text, **units)
    if names is not None:
        image.descriptions = [
            header_text(n) if image.driver == "ENVI" or not n.strip() else n for n in names
        ]
