"""A cube's file with the geometry and the photometry of its pixels, a block at a time."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hsiforge.core.arrays import Values
from hsiforge.core.scene import Scene
from hsiforge.hapke import Geometry, Photometry
from hsiforge.io import formats
from hsiforge.io.lazy import Image, Window, size_of
from hsiforge.io.photometry import ParameterFile, as_parameters
from hsiforge.io.scale import BRIGHTEST, level_of
from hsiforge.io.scene_file import SceneFile


@dataclass(frozen=True, eq=False)
class Scattering:
    """Photometry from a file, from values that go before the file's, or from both."""

    given: Mapping[str, Any] = field(default_factory=dict)  # as `Photometry` takes them
    file: ParameterFile | None = None
    h_function: str | None = None

    def photometry(
        self, centres: Values | None, bands: int, pixels: Values | None = None
    ) -> Photometry:
        """`pixels` are the layers of the file, if that is a map."""
        if self.file is None:
            return Photometry(**self.given)
        if self.file.is_map and pixels is None:
            raise ValueError(
                f"{self.file.files[0]} is a map, and this needs one photometry for all pixels; "
                "`correct` the cube with it first"
            )
        own = as_parameters(self.file.on_bands(centres, bands, pixels))
        return Photometry(**{**own, **self.given, "phase_function": self.file.phase_function})


class Part(NamedTuple):
    place: Window
    scene: Scene
    geometry: Geometry


@dataclass(frozen=True, eq=False)
class Observation:
    """Angles are numbers, or the layers of an image as large as the file or as its window."""

    file: SceneFile
    angles: Geometry | Image
    radiance_factor: bool

    @classmethod
    def of(cls, file: SceneFile, angles: Geometry | Image, radiance_factor: bool) -> "Observation":
        if isinstance(angles, Image):
            check_covers("the angle maps are", angles, file)
        return cls(file, angles, _is_radiance_factor(file, radiance_factor))

    def parts(self, values: int) -> Iterator[Part]:
        for place, scene in self.file.blocks(values):
            yield Part(place, scene, self.geometry_at(place))

    def geometry_at(self, place: Window) -> Geometry:
        if isinstance(self.angles, Geometry):
            return self.angles
        return Geometry(*np.moveaxis(layers_at(self.angles, self.file, place), -1, 0))

    def photometry_at(self, place: Window, scattering: Scattering) -> Photometry:
        maps, pixels = scattering.file, None
        if maps is not None and maps.is_map:
            own = self.file.stated.placement()
            is_placed = all(each.get("crs") for each in (maps.placement, own))
            if is_placed and maps.placement != own:
                pixels = _nearest(maps, self.file, place)
            else:
                check_covers(
                    f"{maps.files[0]} is not on a map with the cube, and is", maps.image, self.file
                )
                pixels = layers_at(maps.image, self.file, place)
        return scattering.photometry(self.file.wavelengths, self.file.shape[2], pixels)


def check_covers(subject: str, image: Image, file: SceneFile) -> None:
    if image.shape[:2] not in (file.shape[:2], whole := file.stated.image.shape[:2]):
        raise ValueError(f"{subject} {list(image.shape[:2])} but {file.source} is {list(whole)}")


def layers_at(image: Image, file: SceneFile, place: Window) -> Values:
    """Of an image as large as the file or as its window, at a place in that window."""
    if image.shape[:2] == file.shape[:2]:
        return image.gather(place)
    rows, columns = (
        slice(p.start + w.start, p.stop + w.start, p.step)
        for p, w in zip(place, file.window, strict=True)
    )
    return image.gather((rows, columns))


def _nearest(maps: ParameterFile, file: SceneFile, place: Window) -> Values:
    """The layers of the map's cell that each pixel's centre lies in, or NaN."""
    from rasterio import warp

    own, (height, width, layers) = file.placement, maps.image.shape
    down, across = np.mgrid[place] + 0.5
    xs, ys = _moved(own["transform"], across.ravel(), down.ravel())
    if own["crs"] != maps.placement["crs"]:
        with formats.gdal.settings():
            xs, ys = map(np.array, warp.transform(own["crs"], maps.placement["crs"], xs, ys))
    columns, rows = _moved(~maps.placement["transform"], xs, ys)
    if (turn := _columns_around(maps)) is not None:  # maps run from 0 to 360°, and cubes from -180°
        columns %= turn
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    found = np.full((len(inside), layers), np.nan, np.float32)
    if inside.any():
        rows, columns = rows[inside].astype(int), columns[inside].astype(int)
        window = slice(rows.min(), rows.max() + 1), slice(columns.min(), columns.max() + 1)
        found[inside] = maps.image.gather(window)[rows - rows.min(), columns - columns.min()]
    return found.reshape(*size_of(place), layers)


def _moved(grid: Any, x: Values, y: Values) -> tuple[Values, Values]:
    return grid.a * x + grid.b * y + grid.c, grid.d * x + grid.e * y + grid.f


def _columns_around(maps: ParameterFile) -> float | None:
    """How many would go once around the body, if the map's columns are longitudes."""
    crs, step = maps.placement["crs"], abs(maps.placement["transform"].a)
    if crs.is_geographic:
        return float(360 / step)
    terms = crs.to_dict()
    if terms.get("proj") != "eqc" or not (radius := terms.get("R") or terms.get("a")):
        return None
    return float(2 * np.pi * radius * np.cos(np.radians(terms.get("lat_ts", 0))) / step)


def _is_radiance_factor(file: SceneFile, asked: bool) -> bool:
    if file.quantity == "counts" or (
        file.quantity in ("reflectance", "I/F")
        and level_of(file.survey.live) > BRIGHTEST * file.divisor
    ):
        raise ValueError(
            f"the values of {file.source} are not reflectance on a 0 to 1 scale; give the divisor "
            "(--divisor) that makes them so"
        )
    if file.quantity not in ("reflectance", "I/F") or (
        asked and file.stated.quantity == "reflectance"
    ):
        raise ValueError(
            f"{file.source} is {file.quantity}, not {'I/F' if asked else 'reflectance or I/F'}; if it "
            "is mistaken in that, give its quantity (--quantity)"
        )
    return asked or file.quantity == "I/F"
