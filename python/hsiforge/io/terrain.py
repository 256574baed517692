"""Elevation models and maps of viewing angles."""

import logging
import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from hsiforge.core import checks, storage
from hsiforge.core.arrays import Values
from hsiforge.hapke.parameters import Geometry
from hsiforge.io import formats
from hsiforge.io.exported import exported
from hsiforge.io.layouts import Variables, last_name
from hsiforge.io.lazy import Array, Image
from hsiforge.io.manifest import beside
from hsiforge.io.screening import USUAL_FILL
from hsiforge.io.stated import Cube, Placement, without_fill
from hsiforge.ops.hapke_terms import ANGLES
from hsiforge.terrain import illuminate

_log = logging.getLogger("hsiforge")

_THIRDS = ("azimuth", "phase")
# Besides our own names, CRISM's for the angles on the terrain, and M3's, AVIRIS's and EMIT's.
_LAYERS = {
    "incidence": r"incidence|ina at surface.*",
    "emergence": r"emergence|ema at surface.*",
    "azimuth": r"azimuth",
    "phase": r"(solar )?phase\b.*",
    "sun zenith": r"to.sun zenith.*",
    "sun azimuth": r"to.sun az.*",
    "view zenith": r"to.(inst|m3|sensor) zenith.*",
    "view azimuth": r"to.(inst|m3|sensor) az.*",
    "slope": r"(facet )?slope( \(.*)?",
    "aspect": r"(facet )?aspect( \(.*)?",
}


def read_elevation(
    path: storage.PathLike, spacing: float | Sequence[float] | None = None
) -> tuple[Values, Values]:
    """Elevations [H, W], NaN for no data, and each row's spacing [H, 2] between rows and columns.

    A georeferenced image has its spacing, and heights in metres. Any other needs `spacing`, in the
    unit of its heights.
    """
    with ExitStack() as stack:
        _, file = formats.open_cube(path, stack)
        if isinstance(file, Variables):
            file.has_options = False
            array = file.choose(
                "elevation", ("elevation", "dem", "z"), lambda a: len(a.shape) == 2, None
            )
            if array is None:
                raise ValueError(f"{file.source} holds no elevation map; it has {file.listing()}")
            file = Cube((file.path,), Image.of(array))
        if file.image.shape[2] != 1:
            raise ValueError(
                f"{file.source} has {file.image.shape[2]} bands; an elevation model has one"
            )
        # Of the usual fill, only that of signed integers: an ocean floor may lie at -9999 m too.
        image = file.stating(fill=(-32768.0, -32767.0, -99999.0)).values()
        heights = image.gather()[..., 0].astype(np.float32, copy=False)
        if not (heights == -9999).any() or not ((heights > -9999) & (heights < -9900)).any():
            heights[heights == -9999] = np.nan
        if spacing is not None:
            return heights, np.broadcast_to(
                np.asarray(spacing, np.float64), (len(heights), 2)
            ).copy()
        if (found := _spacing_in_metres(file.placement(), *heights.shape)) is None:
            raise ValueError(
                f"{file.source} does not say how far apart its pixels are; give spacing, in the unit "
                "of its heights"
            )
        return heights, found


def read_angles(
    path: storage.PathLike, bands: Sequence[int] | None = None, third: str | None = None
) -> Geometry:
    """Maps of incidence, emergence and azimuth in degrees, NaN for no data.

    A MATLAB or NumPy file names them "incidence", "emergence" and "azimuth" or "phase". In an image
    they are `bands`, counted from 0, and `third` says which of those two the last is; an image with
    those band names, CRISM's and M3's geometry, and a scene that hsiforge exported need neither.
    """
    with ExitStack() as stack:
        image, _ = open_angles(path, stack, bands, third)
        return Geometry(*np.moveaxis(image.gather(), -1, 0).copy())


def open_angles(
    path: storage.PathLike, stack: ExitStack, bands: Sequence[int] | None, third: str | None
) -> tuple[Image, tuple[Path, ...]]:
    """Those maps as three layers, and the files that they stay in."""
    third = None if third is None else checks.one_of("third", third, _THIRDS)
    _, file = formats.open_cube(path, stack)
    if bands is None and (own := _exported_angles(file, stack)) is not None:
        return own
    if isinstance(file, Cube) and file.names is None:
        with suppress(ValueError):  # M3's label describes its radiance first
            file = formats.open_cube(path, stack, "OBS_IMAGE")[1]
    if isinstance(file, Variables):
        image, names = stacked(file, (*ANGLES, "phase").__contains__, "angles")
    else:
        image, names = file.stating(fill=USUAL_FILL).values(), list(file.names or ())
    places = {
        key: at
        for key, pattern in _LAYERS.items()
        for at, name in enumerate(names)
        if re.fullmatch(pattern, name.strip().lower())
    }
    if isinstance(file, Cube) and (bands or (third and not places)):
        bands, last = bands or (0, 1, 2), third or ("phase" if "phase" in places else "")
        if len(bands) != 3 or not all(0 <= band < image.shape[2] for band in bands):
            raise ValueError(
                f"bands must be three of the {image.shape[2]} in {file.source}, counted from 0"
            )
        places = dict(zip(("incidence", "emergence", last), bands, strict=True))
    angles = image.through(_conversion(places, third, file.source), 3, np.float32)
    sample = image.pixels_in(next(image.spread(4096)))[:, list(places.values())]
    if not (np.abs(sample) > 2 * math.pi).any():
        _log.warning(
            "all angles in %s are below 6.3: they are read as degrees, not radians", file.source
        )
    return angles, file.files if isinstance(file, Cube) else (file.path,)


def angles_on(
    elevation: storage.PathLike, spacing: float | None, sun: Sequence[float], view: Sequence[float]
) -> Image:
    """The three layers on an elevation model, NaN where a pixel is not lit or not seen."""
    geometry, lit = illuminate(*read_elevation(elevation, spacing), sun, view)
    return Image.of(np.where(lit[..., None], np.stack(geometry.values(), -1), np.float32(np.nan)))


def angles_in(maps: Mapping[str, Image]) -> Image | None:
    """The three layers, from the truth of one of our scenes."""
    if not maps.keys() >= {*ANGLES}:
        return None

    def read(rows: slice, columns: slice) -> Values:
        return np.concatenate([maps[name].read(rows, columns) for name in ANGLES], -1)

    first = maps[ANGLES[0]]
    return Image((*first.shape[:2], len(ANGLES)), np.dtype(np.float32), read, first.grain)


def _exported_angles(
    file: Variables | Cube, stack: ExitStack
) -> tuple[Image, tuple[Path, ...]] | None:
    """Given the export, or the image of any of its three angles."""
    if isinstance(file, Cube) and file.stamp and file.names and file.names[0] in ANGLES:
        path = file.files[0]
        cube = path.with_stem(path.stem.removesuffix(f"_{file.names[0]}"))
        parts = [formats.open_cube(beside(cube, name), stack)[1] for name in ANGLES]
        own = {
            p.names[0]: p
            for p in parts
            if isinstance(p, Cube) and p.stamp == file.stamp and p.names
        }
        if (image := angles_in({name: part.values() for name, part in own.items()})) is None:
            raise ValueError(f"{path} needs the other two angle maps of its export beside it")
        return image, tuple(each for part in own.values() for each in part.files)
    if (export := exported(file, stack)) is None or (image := angles_in(export[1].maps)) is None:
        return None
    return image, (*export[0].files, *export[1].files)


def stacked(
    file: Variables, is_wanted: Callable[[str], bool], what: str
) -> tuple[Image, list[str]]:
    """Some of a file's maps as layers, and their names."""
    arrays: dict[str, Array] = {
        last_name(n): a for n, a in file.arrays.items() if is_wanted(last_name(n))
    }
    if len(shapes := {array.shape for array in arrays.values()}) > 1 or any(
        len(each) != 2 for each in shapes
    ):
        raise ValueError(f"the {what} in {file.source} must be maps of one size")
    first = Image.of(next(iter(arrays.values()), np.zeros((1, 1))))

    def read(rows: slice, columns: slice) -> Values:
        return without_fill(
            np.stack([each[rows, columns] for each in arrays.values()], -1), USUAL_FILL
        )

    return Image((*first.shape[:2], len(arrays)), np.dtype(np.float32), read, first.grain), list(
        arrays
    )


def _conversion(
    places: Mapping[str, int], third: str | None, source: str
) -> Callable[[Values], Values]:
    """From the file's layers to incidence, emergence and azimuth."""
    last = "azimuth" if "azimuth" in places and third != "phase" else "phase"
    on_facets = list(_LAYERS)[3:]
    if not ({"incidence", "emergence", last} <= places.keys() or set(on_facets) <= places.keys()):
        raise ValueError(
            f"{source} has no maps named incidence, emergence and azimuth or phase; for an image, say "
            "which bands they are (--angle-bands) and whether the third is the azimuth or the phase "
            "(--third)"
        )

    def converted(values: Values) -> Values:
        maps = {key: values[..., at].astype(np.float32) for key, at in places.items()}
        for name, side in ("incidence", "sun"), ("emergence", "view"):
            if name not in maps:
                zenith, slope = np.radians(maps[f"{side} zenith"]), np.radians(maps["slope"])
                facing = np.cos(np.radians(maps[f"{side} azimuth"] - maps["aspect"]))
                cosine = np.cos(zenith) * np.cos(slope) + np.sin(zenith) * np.sin(slope) * facing
                maps[name] = np.degrees(np.arccos(cosine.clip(-1, 1)))
        three = maps["incidence"], maps["emergence"], maps[last]
        return np.stack(
            three if last == "azimuth" else list(Geometry.from_phase(*three).values()), -1
        )

    return converted


def _spacing_in_metres(placement: Placement, height: int, width: int) -> Values | None:
    """On the ground, down the middle of the map, which a projection may stretch."""
    from rasterio import warp
    from rasterio.crs import CRS

    crs, grid = placement.get("crs"), placement.get("transform")
    if not crs or grid is None or not (crs.is_geographic or crs.is_projected):
        return None
    radius = float(crs.to_wkt().partition("SPHEROID[")[2].partition('",')[2].split(",")[0])
    steps = np.tile([math.hypot(grid.b, grid.e), math.hypot(grid.a, grid.d)], (height, 1))
    rows = np.arange(height) + 0.5
    if crs.is_geographic:
        steps[:, 1] *= np.cos(np.radians(grid.f + grid.e * rows))
        return np.radians(steps) * radius
    steps *= crs.linear_units_factor[1]
    # Each row's middle, and the points half a pixel above, below, left and right of it.
    down, across = rows + np.c_[[-0.5, 0.5, 0, 0]], width / 2 + np.c_[[0, 0, -0.5, 0.5]]
    xs, ys = grid.a * across + grid.b * down + grid.c, grid.d * across + grid.e * down + grid.f
    wkt = crs.to_wkt()
    body = (
        CRS.from_wkt(wkt[wkt.index("GEOGCS[") : wkt.index(",PROJECTION[")])
        if ",PROJECTION[" in wkt
        else None
    )
    if body is None:
        return steps
    with formats.gdal.settings():
        longitudes, latitudes = np.radians(warp.transform(crs, body, xs.ravel(), ys.ravel()))
    points = np.stack(
        [
            np.cos(latitudes) * np.cos(longitudes),
            np.cos(latitudes) * np.sin(longitudes),
            np.sin(latitudes),
        ]
    ).reshape(3, 2, 2, height)
    ground = 2 * radius * np.arcsin(np.linalg.norm(points[:, :, 0] - points[:, :, 1], axis=0).T / 2)
    # Within a percent, the map's own spacing is nearer the truth than a sphere's.
    return (
        steps if not np.isfinite(ground).all() or np.allclose(ground, steps, rtol=0.01) else ground
    )
