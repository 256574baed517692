"""Geometry from terrain under the Sun."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

import torch
from torch import Tensor

from hsiforge.core.arrays import Values
from hsiforge.core.fields import IMAGE, Field
from hsiforge.core.memo import Memo
from hsiforge.io import read_elevation
from hsiforge.ops import draw
from hsiforge.stages.batch import Batch
from hsiforge.stages.lighting.angles import ANGLES, Bearing, Geometry, Zenith, spread
from hsiforge.stages.plan import LIT, Plan, check_crop
from hsiforge.stages.sources import Arrays
from hsiforge.stages.stage import Outputs
from hsiforge.stages.tables import Positive, setting
from hsiforge.terrain import relief
from hsiforge.terrain.lighting import Facets, Lighting

# For shading. The first two are over what level, open ground gets, and 0 where the sensor cannot see.
DIRECT, SKY = Field("_direct", IMAGE), Field("_sky", IMAGE)
SUNLIT, COS_SUN = Field("_sunlit", IMAGE, dtype="bool"), Field("_cos_sun")

_CRATERS: Memo[tuple[Any, ...]] = Memo(128 << 20)
_LARGEST_KEPT = 1 << 20  # pixels


class Terrain(Geometry):
    sun_zenith: Zenith = 30.0
    """The Sun's angle from the vertical, in degrees."""
    sun_azimuth: Bearing = 135.0
    """Its direction, in degrees clockwise from the top of the image."""
    view_zenith: Zenith = 0.0
    """The sensor's angle from the vertical, in degrees."""
    view_azimuth: Bearing = 0.0
    """Its direction, in degrees clockwise from the top of the image."""

    def setup(self, plan: Plan) -> None:
        plan.write(DIRECT, SKY, SUNLIT, COS_SUN)

    def lighting(self, batch: Batch, heights: Tensor, spacings: Sequence[Any] = (1.0,)) -> Lighting:
        suns = batch.settings(self.sun_zenith, self.sun_azimuth)
        return Lighting(
            heights, spacings, suns, batch.settings(self.view_zenith, self.view_azimuth)
        )

    def facets(self, batch: Batch) -> Facets:
        return batch.surveyed.rows(batch.span)

    def run(self, batch: Batch) -> Outputs:
        facets = self.facets(batch)
        made = dict(zip(ANGLES, facets.angles, strict=True)) | {LIT.name: facets.lit}
        if not any(name.startswith("_") for name in batch.wanted):
            return spread(batch, made)
        cos_sun = batch.tensor([math.cos(math.radians(z)) for z in batch.numbers(self.sun_zenith)])
        made[DIRECT.name] = (facets.cos_incidence / cos_sun[:, None, None]).where(facets.lit, 0)
        made[SKY.name] = ((1 + facets.cos_slope) / 2).where(facets.seen, 0)
        return spread(batch, made | {SUNLIT.name: facets.sunlit}) | {COS_SUN.name: cos_sun}


class Crater(Terrain):
    """A spherical bowl.

    It is the same in every scene with the same settings, so small ones are kept.
    """

    kind = "crater"

    diameter: float = setting(0.8, ge=1e-3, le=10)
    """As a part of the scene's shorter side."""
    depth: float = setting(0.15, ge=1e-4, le=0.5)
    """As a part of the diameter."""

    def survey(self, batch: Batch) -> Lighting | Tensor:
        each = (
            self.diameter,
            self.depth,
            self.sun_zenith,
            self.sun_azimuth,
            self.view_zenith,
            self.view_azimuth,
        )
        keys = [(*own, batch.size, batch.device) for own in batch.settings(*each)]
        if math.prod(batch.size) > _LARGEST_KEPT:
            return _crater_lighting(keys)
        return torch.stack(_CRATERS.each(keys, _crater_maps))

    def facets(self, batch: Batch) -> Facets:
        if isinstance(batch.surveyed, Lighting):
            return super().facets(batch)
        i, e, azimuth, sunlit, seen, *cosines = batch.surveyed[:, :, batch.span].unbind(1)
        return Facets((i, e, azimuth), sunlit.bool(), seen.bool(), *cosines)


def _crater_lighting(keys: list[tuple[Any, ...]]) -> Lighting:
    size, device = keys[0][6:]
    bowls = [relief.bowl(size, *key[:2])[None] for key in keys]
    heights = (bowls[0] if len(bowls) == 1 else torch.cat(bowls)).to(device)
    return Lighting(heights, [1.0], [key[2:4] for key in keys], [key[4:6] for key in keys])


def _crater_maps(keys: list[tuple[Any, ...]]) -> list[Tensor]:
    angles, *rest = _crater_lighting(keys).rows(slice(None))
    return [each.clone() for each in torch.stack([*angles, *rest], 1)]


class Fractal(Terrain):
    """Random rough terrain with craters and cliffs."""

    kind = "fractal"

    slope: float = setting(8.0, ge=0, le=60)
    """The root mean square slope, in degrees."""
    hurst: float = setting(0.8, gt=0, le=1)
    """The Hurst exponent: larger is smoother."""
    craters: int = setting(12, ge=0, le=relief.MAX_FEATURES)
    """How many craters."""
    cliffs: int = setting(1, ge=0, le=relief.MAX_FEATURES)
    """How many cliffs."""

    def survey(self, batch: Batch) -> Lighting:
        settings = batch.settings(self.slope, self.hurst, self.craters, self.cliffs)
        return self.lighting(
            batch, relief.fractal_scenes(batch.scenes, batch.seed, batch.size, settings)
        )


class Elevation(Terrain):
    """A random crop of an elevation model."""

    kind = "elevation"
    fixed = ("spacing",)

    path: str
    """A one-band image or an array of heights."""
    spacing: Positive | Annotated[list[Positive], setting(min_length=2, max_length=2)] | None = None
    """The distance between pixels in the unit of the heights: one number, or that between rows
    and that between columns. A georeferenced image has its own."""
    exaggeration: Positive = 1.0
    """Multiplies the heights."""
    _heights: Tensor
    _spacings: Values  # of each row

    def setup(self, plan: Plan) -> None:
        super().setup(plan)

        def file() -> Arrays:
            return dict(
                zip(("heights", "spacing"), read_elevation(self.path, self.spacing), strict=True)
            )

        stored = plan.source("elevation", file, (self.path, self.spacing))
        check_crop(self.path, stored["heights"].shape, plan.size)
        self._heights, self._spacings = torch.from_numpy(stored["heights"]), stored["spacing"]

    def survey(self, batch: Batch) -> Lighting:
        corners = batch.corners(draw.Stream.ELEVATION_CROP, self._heights.shape)
        heights = batch.crops(self._heights, corners).mul_(batch.each(self.exaggeration, 2))
        # On a grid of degrees the spacing changes with latitude; a crop takes its middle row's.
        middles = [top + batch.size[0] // 2 for top, _ in corners.tolist()]
        return self.lighting(batch, heights, self._spacings[middles].tolist())
