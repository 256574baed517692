"""Where the cube of an HDF5 or netCDF file lies on a map."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from hsiforge.io.formats import gdal
from hsiforge.io.formats.netcdf import Variable
from hsiforge.io.lazy import whole
from hsiforge.io.stated import Placement

_CORNERS = re.compile(
    r"UpperLeftPointMtrs=\((-?[\d.]+),(-?[\d.]+)\)\s*LowerRightMtrs=\((-?[\d.]+),(-?[\d.]+)\)"
)


def placement(every: Mapping[str, Variable], cube: Variable, rows: int, columns: int) -> Placement:
    """None for a swath. EMIT's own transform is that of its lookup table, not of its cube."""
    from rasterio import Affine

    named = {each.name.lower(): each for each in every.values()}
    if "map_info" in named:  # NEON
        found = gdal.envi_placement({"map info": named["map_info"].contents()})
        code = named["epsg code"].contents() if "epsg code" in named else ""
        return found | {"crs": crs_of(f"EPSG:{code}")} if found and code else found
    if "structmetadata.0" in named and "/GRIDS/" in cube.path:  # Tanager
        corners = _CORNERS.search(named["structmetadata.0"].contents())
        codes = [each.text("epsg_code") for each in every.values() if each.text("epsg_code")]
        if not (corners and codes):
            return {}
        left, top, right, bottom = map(float, corners.groups())
        steps = (right - left) / cube.shape[columns], (bottom - top) / cube.shape[rows]
        return {
            "crs": crs_of(f"EPSG:{codes[0]}"),
            "transform": Affine(steps[0], 0, left, 0, steps[1], top),
        }
    mapping = named.get(
        cube.text("grid_mapping").lower().rpartition("/")[2] or "transverse_mercator"
    )
    if mapping is None or not (text := mapping.text("crs_wkt", "spatial_ref")):
        return {}
    x, y = (named.get(cube.axes[axis].lower() or "?") for axis in (columns, rows))
    if (
        x
        and y
        and x.shape == cube.shape[columns:][:1]
        and y.shape == cube.shape[rows:][:1]
        and min(x.shape + y.shape) > 1
    ):
        (left, across), (top, down) = _edge_and_step(x), _edge_and_step(y)
        return {"crs": crs_of(text), "transform": Affine(across, 0, left, 0, down, top)}
    if len(terms := mapping.text("geotransform").split()) != 6:
        return {}
    return {"crs": crs_of(text), "transform": Affine.from_gdal(*map(float, terms))}


def crs_of(text: str) -> Any:
    from rasterio.crs import CRS

    with gdal.settings():
        return (
            CRS.from_epsg(int(float(text[5:]))) if text.startswith("EPSG:") else CRS.from_wkt(text)
        )


def _edge_and_step(axis: Variable) -> tuple[float, float]:
    centres = whole(axis).astype(np.float64)
    step = (centres[-1] - centres[0]) / (len(centres) - 1)
    return centres[0] - step / 2, step
