"""ENVI, GeoTIFF and PDS3 images, through GDAL, a block of rows at a time."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from hsiforge.core.arrays import Values
from hsiforge.io.layouts import without_fill
from hsiforge.io.wavelengths import in_nanometres

STAMP = "hsiforge_export"  # the tag of an image that hsiforge exported
_DRIVERS = ["ENVI", "GTiff", "PDS", "ISIS3"]  # not VRT and the like, which can open other files
_ENVI_SUFFIXES = ("", ".img", ".dat", ".raw", ".bsq", ".bil", ".bip", ".bin")


class Raster:
    def __init__(self, dataset: Any, path: Path) -> None:
        self.dataset, self.path = dataset, path
        self.shape: tuple[int, int, int] = dataset.height, dataset.width, dataset.count
        self._envi = {key.lower(): value for key, value in dataset.tags(ns="ENVI").items()}
        if np.dtype(dataset.dtypes[0]).kind not in "iuf":
            raise ValueError(f"{path} holds {dataset.dtypes[0]}, not real numbers")
        # GDAL reads what a cut ENVI file lacks as zeros.
        if dataset.driver == "ENVI" and self._envi.get("file_compression", "0") == "0":
            needed = math.prod(self.shape) * np.dtype(dataset.dtypes[0]).itemsize
            needed += int(self._envi.get("header_offset", 0))
            if (size := path.stat().st_size) < needed:
                raise ValueError(
                    f"{path} is cut short: it has {size} bytes, its header says {needed}"
                )

    @property
    def divisor(self) -> float | None:
        """What the header says turns values into reflectance, beyond GDAL's scale and offset."""
        return float(self._envi.get("reflectance_scale_factor", 0)) or None

    @property
    def wavelengths(self) -> Values | None:
        listed = self._listed("wavelength")
        if listed is None:
            tags = [self.dataset.tags(band).get("wavelength") for band in self.dataset.indexes]
            listed = np.array(tags, dtype=np.float64) if all(tags) else None
        unit = self._envi.get("wavelength_units", "").lower()
        if listed is None or unit in ("index", "wavenumber", "ghz", "mhz"):
            return None
        return in_nanometres(listed, str(self.path), unit)

    @property
    def placement(self) -> dict[str, Any]:
        """On a map, as rasterio takes it."""
        return {"crs": self.dataset.crs, "transform": self.dataset.transform}

    @property
    def good_bands(self) -> Values:
        listed = self._listed("bbl")
        return np.ones(self.shape[2], bool) if listed is None else listed != 0

    @property
    def stamp(self) -> str | None:
        """An export's, unless another program has since made counts of it."""
        return self._envi.get(STAMP) if np.dtype(self.dataset.dtypes[0]).kind == "f" else None

    def stored(self, first: int = 0, last: int | None = None) -> Values:
        """Rows [first, last) as the file has them, [rows, W, B]."""
        import rasterio

        window = (
            (first, min(self.shape[0], self.shape[0] if last is None else last)),
            (0, self.shape[1]),
        )
        try:
            return np.moveaxis(self.dataset.read(window=window), 0, -1)
        except rasterio.RasterioIOError as error:
            raise ValueError(f"{self.path} is damaged: {error.__cause__ or error}") from None

    def read(self, first: int = 0, last: int | None = None) -> Values:
        """Those rows as floats, with NaN for no data."""
        stored = self.stored(first, last)
        values = without_fill(stored)
        values[stored == self.dataset.nodata] = np.nan
        if set(self.dataset.scales) != {1} or any(self.dataset.offsets):
            values *= np.array(self.dataset.scales, values.dtype)
            values += np.array(self.dataset.offsets, values.dtype)
        return values

    def _listed(self, key: str) -> Values | None:
        cells = self._envi.get(key, "").strip("{} ").replace(",", " ").split()
        return np.array(cells, dtype=np.float64) if len(cells) == self.shape[2] else None


@contextmanager
def quiet_about_maps() -> Iterator[None]:
    """Most cubes have no map projection, and rasterio warns of each."""
    from rasterio.errors import NotGeoreferencedWarning

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        yield


@contextmanager
def open_raster(path: Path) -> Iterator[Raster]:
    """An image, given its own file or, for ENVI and PDS3, its header."""
    import rasterio

    if path.suffix.lower() == ".hdr":
        names = {(path.stem + suffix).lower() for suffix in _ENVI_SUFFIXES}
        found = [
            file for file in path.parent.iterdir() if file.name.lower() in names and file.is_file()
        ]
        if len(found) != 1:
            raise ValueError(
                f"{path} has {len(found)} image files beside it; give the image itself"
            )
        path = found[0]
    elif path.suffix.lower() == ".img":  # GDAL opens a PDS3 image by its label alone
        beside = {file.name.lower(): file for file in path.parent.iterdir()}
        stem = path.stem.lower()
        if not beside.keys() & {f"{stem}.hdr", f"{stem}.img.hdr"}:
            path = beside.get(f"{stem}.lbl", path)
    try:
        with quiet_about_maps(), rasterio.Env():
            dataset = rasterio.DatasetReader(path.resolve(), driver=_DRIVERS)
    except rasterio.RasterioIOError as error:
        raise ValueError(
            f"{path} is not a MATLAB, NumPy, ENVI, GeoTIFF or PDS3 file, or is damaged: {error}"
        ) from None
    with dataset:
        yield Raster(dataset, path)
