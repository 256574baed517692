"""The [geometry] table, for Hapke's model."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Annotated, Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import interpolate

from hsiforge.io import read_angles, read_elevation
from hsiforge.ops import draw
from hsiforge.recipe.stage import Arrays, Job, Positive, Sources, Table, check_crop
from hsiforge.terrain import lighting, relief

Zenith = Annotated[float, Field(ge=0, le=lighting.GRAZING)]
Bearing = Annotated[float, Field(ge=-360, le=360)]


class Angles(NamedTuple):
    """Each [N, H, W]."""

    incidence: Tensor
    emergence: Tensor
    azimuth: Tensor
    lit: Tensor


# Angles are made for the rows that are asked for, since a huge scene has no room for all.
AnglesOf = Callable[[slice], Angles]


def _for_each(job: Job, maps_of: Callable[[slice], Iterable[Tensor]]) -> AnglesOf:
    """From maps, or numbers, that all scenes share."""

    def angles(rows: slice) -> Angles:
        shape = len(job), rows.stop - rows.start, job.size[1]
        return Angles(*(each.to(job.device).expand(shape).clone() for each in maps_of(rows)))

    return angles


class _Geometry(Table):
    def read(self, sources: Sources, size: tuple[int, int]) -> Arrays:
        return {}


class Constant(_Geometry):
    kind: Literal["constant"] = "constant"
    incidence: Zenith = 30.0
    emergence: Zenith = 0.0
    azimuth: Bearing = 0.0

    def make(self, job: Job, stored: Arrays) -> AnglesOf:
        angles = torch.tensor([self.incidence, self.emergence, self.azimuth], dtype=torch.float32)
        return _for_each(job, lambda _: [*angles, torch.tensor(True)])


class RandomAngles(_Geometry):
    """Independent pixels, as in the Hapke baseline of Palsson, Ulfarsson and Sveinsson."""

    kind: Literal["random"]
    max_angle: Zenith = 80.0

    def make(self, job: Job, stored: Arrays) -> AnglesOf:
        (height, width), keys = job.size, (job.scenes, job.seed, draw.Stream.ANGLES)

        def angles(rows: slice) -> Angles:
            shape = rows.stop - rows.start, width
            i, e, azimuth = (
                draw.uniform(*keys, *shape, first=(at * height + rows.start) * width) * most
                for at, most in enumerate((self.max_angle, self.max_angle, 180))
            )
            return Angles(i, e, azimuth, torch.ones_like(i, dtype=torch.bool))

        return angles


class _Relief(_Geometry):
    sun_zenith: Zenith = 30.0
    sun_azimuth: Bearing = 135.0
    view_zenith: Zenith = 0.0
    view_azimuth: Bearing = 0.0

    def _lighting(self, heights: Tensor, spacing: float | list[float] = 1.0) -> lighting.Lighting:
        sun, view = (self.sun_zenith, self.sun_azimuth), (self.view_zenith, self.view_azimuth)
        return lighting.Lighting(heights, spacing, sun, view)


class Crater(_Relief):
    kind: Literal["crater"]
    diameter: float = Field(0.8, ge=1e-3, le=10)
    depth: float = Field(0.15, ge=1e-4, le=0.5)

    def make(self, job: Job, stored: Arrays) -> AnglesOf:
        return _for_each(job, _crater_maps(self, job.size, job.device))


@lru_cache(maxsize=2)
def _crater_maps(
    crater: Crater, size: tuple[int, int], device: torch.device
) -> Callable[[slice], list[Tensor]]:
    lit = crater._lighting(relief.bowl(size, crater.diameter, crater.depth).to(device))
    last = lru_cache(maxsize=1)(lambda top, bottom: lit.rows(slice(top, bottom)))
    return lambda rows: last(rows.start, rows.stop)


class Fractal(_Relief):
    kind: Literal["fractal"]
    slope: float = Field(8.0, ge=0, le=60)
    hurst: float = Field(0.8, gt=0, le=1)
    craters: int = Field(12, ge=0, le=relief.MAX_FEATURES)
    cliffs: int = Field(1, ge=0, le=relief.MAX_FEATURES)

    def make(self, job: Job, stored: Arrays) -> AnglesOf:
        features = self.slope, self.hurst, self.craters, self.cliffs
        lit = self._lighting(relief.fractal_scenes(job.scenes, job.seed, job.size, *features))
        return lambda rows: Angles(*lit.rows(rows))


class Elevation(_Relief):
    kind: Literal["elevation"]
    path: str
    spacing: Positive | Annotated[list[Positive], Field(min_length=2, max_length=2)] | None = None
    exaggeration: Positive = 1.0

    def read(self, sources: Sources, size: tuple[int, int]) -> Arrays:
        stored = sources.get(
            "elevation",
            lambda: dict(
                zip(("heights", "spacing"), read_elevation(self.path, self.spacing), strict=True)
            ),
        )
        check_crop(self.path, stored["heights"].shape, size)
        return stored

    def make(self, job: Job, stored: Arrays) -> AnglesOf:
        heights = torch.from_numpy(stored["heights"])
        corners = job.corners(draw.Stream.ELEVATION_CROP, heights.shape)
        # On a grid of degrees the spacing changes with latitude; a crop takes its middle row's.
        each = [
            self._lighting(
                crop * self.exaggeration, stored["spacing"][top + job.size[0] // 2].tolist()
            )
            for crop, (top, _) in zip(job.crops(heights, corners), corners, strict=True)
        ]
        return lambda rows: Angles(
            *map(torch.stack, zip(*(lit.rows(rows) for lit in each), strict=True))
        )


class AngleMaps(_Geometry):
    kind: Literal["angles"]
    path: str
    bands: list[int] | None = None
    third: Literal["azimuth", "phase"] | None = None

    def read(self, sources: Sources, size: tuple[int, int]) -> Arrays:
        def file() -> Arrays:
            return {"maps": np.stack(read_angles(self.path, self.bands, self.third).values())}

        maps = torch.from_numpy(sources.get("angles", file)["maps"]).clone()
        if maps.shape[1:] != size:
            maps[2] = 180 - (maps[2] % 360 - 180).abs()  # so that 359 and 1 do not average to 180
            maps = interpolate(maps[None].double(), size, mode="bilinear")[0].float()
        facing = ((maps[:2] >= 0) & (maps[:2] < lighting.GRAZING)).all(0)
        return {"maps": [*maps, facing & maps[2].isfinite()]}

    def make(self, job: Job, stored: Arrays) -> AnglesOf:
        return _for_each(job, lambda rows: (each[rows] for each in stored["maps"]))


Geometries = Annotated[
    Constant | RandomAngles | Crater | Fractal | Elevation | AngleMaps, Field(discriminator="kind")
]
