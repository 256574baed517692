"""Writes float32 images as .npy, GeoTIFF or ENVI, a block of rows at a time."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from hsiforge.core import storage
from hsiforge.core.arrays import Values
from hsiforge.io.image_reader import quiet_about_maps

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


def write_image(target: Path, image: Values, **description: Any) -> None:
    with writing_image(target, image.shape, **description) as write:
        write(0, np.ascontiguousarray(image, np.float32))


@contextmanager
def writing_image(
    target: Path,
    shape: tuple[int, ...],
    wavelengths: Values | None = None,
    names: Sequence[str] | None = None,
    placement: dict[str, Any] | None = None,
) -> Iterator[Write]:
    """The image replaces `target` once it is whole. `names` are those of its bands."""
    with storage.replacing_together(target.parent) as folder:
        path = folder / image_files(target)[0].name
        if path.suffix.lower() == ".npy":
            with path.open("wb") as file:
                header = {"descr": np.dtype(np.float32).str, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
                yield lambda top, block: file.write(block.data)
            return
        with _raster(path, shape, placement or {}) as image:
            _describe(image, wavelengths, names)
            yield lambda top, block: image.write(
                np.moveaxis(block, -1, 0), window=((top, top + len(block)), (0, shape[1]))
            )
        for header_file in image_files(path)[1:]:  # GDAL describes the image by its temporary path
            text = header_file.read_bytes()
            header_file.write_bytes(re.sub(rb"(?s)description = \{.*?\}\n", b"", text, count=1))


@contextmanager
def _raster(path: Path, shape: tuple[int, ...], placement: dict[str, Any]) -> Iterator[Any]:
    import rasterio

    driver = _DRIVERS[path.suffix.lower()]
    profile: dict[str, Any] = dict(zip(("height", "width", "count"), shape, strict=True))
    profile |= {"interleave": "bil"} if driver == "ENVI" else {"bigtiff": "if_safer"}
    # GDAL's cache would otherwise grow to a twentieth of the machine's memory.
    with (
        quiet_about_maps(),
        rasterio.Env(GDAL_CACHEMAX=64 << 20),
        rasterio.open(
            path, "w", driver, dtype="float32", nodata=np.nan, **profile, **placement
        ) as image,
    ):
        yield image
    path.with_name(f"{path.name}.aux.xml").unlink(missing_ok=True)


def _describe(image: Any, wavelengths: Values | None, names: Sequence[str] | None) -> None:
    if wavelengths is not None:
        texts = [f"{wavelength:.10g}" for wavelength in wavelengths]
        units = {"wavelength_units": "Nanometers"}
        image.update_tags(ns="ENVI", wavelength=f"{{{', '.join(texts)}}}", **units)
        for band, text in enumerate(texts, 1):
            image.update_tags(band, wavelength=text, **units)
    if names is not None:
        image.descriptions = [header_text(n) if image.driver == "ENVI" else n for n in names]
