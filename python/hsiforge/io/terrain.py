"""Elevation models and maps of viewing angles."""

import logging
import math
from collections.abc import Sequence

import numpy as np

from hsiforge.core import storage
from hsiforge.core.arrays import Values
from hsiforge.hapke.parameters import Geometry
from hsiforge.io.image_reader import Raster, open_raster
from hsiforge.io.layouts import without_fill
from hsiforge.io.variables import ARRAY_SUFFIXES, open_variables

_log = logging.getLogger("hsiforge")

_CRISM_BANDS = (5, 6, 2)  # incidence and emergence on the terrain, and the phase angle


def read_elevation(
    path: storage.PathLike, spacing: float | Sequence[float] | None = None
) -> tuple[Values, Values]:
    """Elevations [H, W], NaN for no data, and each row's spacing [H, 2] between rows and columns.

    A georeferenced image has its spacing, and heights in metres. Any other needs `spacing`, in the
    unit of its heights.
    """
    file, found = storage.existing_file(path), None
    if file.suffix.lower() in ARRAY_SUFFIXES:
        variables = open_variables(file)
        heights = variables.choose(
            "elevation", ("elevation", "dem", "z"), lambda a: a.ndim == 2, None
        )
        if heights is None:
            raise ValueError(f"{file} holds no elevation map; it has {variables.listing()}")
    else:
        with open_raster(file) as raster:
            if raster.shape[2] != 1:
                raise ValueError(f"{file} has {raster.shape[2]} bands; an elevation model has one")
            heights, found = raster.read()[..., 0], _spacing_in_metres(raster)
    if spacing is not None:
        found = np.broadcast_to(np.asarray(spacing, np.float64), (len(heights), 2)).copy()
    if found is None:
        raise ValueError(
            f"{file} does not say how far apart its pixels are; give spacing, in the unit of its heights"
        )
    return without_fill(heights).astype(np.float32), found


def read_angles(
    path: storage.PathLike, bands: Sequence[int] | None = None, third: str | None = None
) -> Geometry:
    """Maps of incidence, emergence and azimuth in degrees, NaN for no data.

    A MATLAB or NumPy file names them "incidence", "emergence" and "azimuth" or "phase". In an image
    they are `bands`, counted from 0, and `third` says which of those two the last is; a CRISM
    geometry record and an image with those band names need neither.
    """
    file = storage.existing_file(path)
    named: dict[str, Values]
    if file.suffix.lower() in ARRAY_SUFFIXES:
        named = {name.lower(): array for name, array in open_variables(file).arrays.items()}
    else:
        with open_raster(file) as raster:
            layers = list(np.moveaxis(raster.read(), -1, 0))
            named = {
                str(name).strip().lower(): a
                for name, a in zip(raster.dataset.descriptions, layers, strict=True)
            }
            if "CRISM-6-DDR" in raster.dataset.tags().get("DATA_SET_ID", ""):
                bands, third = bands or _CRISM_BANDS, third or "phase"
        if third is not None:
            bands = bands or (0, 1, 2)
            if len(bands) != 3 or not all(0 <= band < len(layers) for band in bands):
                raise ValueError(
                    f"bands must be three of the {len(layers)} in {file}, counted from 0"
                )
            named = dict(
                zip(("incidence", "emergence", third), (layers[b] for b in bands), strict=True)
            )
    last = "azimuth" if "azimuth" in named and third != "phase" else "phase"
    if not {"incidence", "emergence", last} <= named.keys():
        raise ValueError(
            f"{file} has no maps named incidence, emergence and azimuth or phase; for an image, say "
            "which bands they are and whether the third is the azimuth or the phase"
        )
    maps = [
        without_fill(named[name]).astype(np.float32) for name in ("incidence", "emergence", last)
    ]
    if maps[0].ndim != 2 or len({each.shape for each in maps}) > 1:
        raise ValueError(f"the angles in {file} must be maps of one size")
    if all(np.all(~(np.abs(each) > 2 * math.pi)) for each in maps):
        _log.warning("all angles in %s are below 6.3: they are read as degrees, not radians", file)
    return Geometry(*maps) if last == "azimuth" else Geometry.from_phase(*maps)


def _spacing_in_metres(raster: Raster) -> Values | None:
    crs, grid = raster.dataset.crs, raster.dataset.transform
    if not crs or not (crs.is_geographic or crs.is_projected):
        return None
    steps = np.tile([math.hypot(grid.b, grid.e), math.hypot(grid.a, grid.d)], (raster.shape[0], 1))
    if crs.is_projected:
        return steps * crs.linear_units_factor[1]
    radius = float(crs.to_wkt().partition("SPHEROID[")[2].partition('",')[2].split(",")[0])
    latitudes = grid.f + grid.e * (np.arange(raster.shape[0]) + 0.5)
    steps[:, 1] *= np.cos(np.radians(latitudes))
    return np.radians(steps) * radius
