"""Geometry from terrain under the Sun."""

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Annotated, NamedTuple

import torch
from torch import Tensor

from hsiforge.core.fields import IMAGE, Field
from hsiforge.io import read_elevation
from hsiforge.ops import draw
from hsiforge.ops.facets import facets
from hsiforge.ops.relief import MAX_FEATURES, bowls
from hsiforge.ops.shadows import shadows
from hsiforge.stages.batch import Batch, is_ranged
from hsiforge.stages.lighting.angles import ANGLES, Bearing, Geometry, Zenith
from hsiforge.stages.plan import LIT, Plan, check_crop
from hsiforge.stages.sources import Arrays
from hsiforge.stages.stage import Outputs
from hsiforge.stages.tables import Positive, setting
from hsiforge.terrain import relief
from hsiforge.terrain.lighting import rays_to

# For shading. The first two are over what level, open ground gets, and 0 where the sensor cannot see.
DIRECT, SKY = Field("_direct", IMAGE), Field("_sky", IMAGE)
SUNLIT, COS_SUN = Field("_sunlit", IMAGE, dtype="bool"), Field("_cos_sun")
_FOR_SHADING = frozenset(field.name for field in (DIRECT, SKY, SUNLIT))
_LARGEST_KEPT = 1 << 20  # pixels
_CORNER = "elevation_corner"
_Place = Annotated[int, setting(ge=0)]


class _Ground(NamedTuple):
    """All that is held of whole scenes, as ops/ground.py describes it."""

    heights: Tensor
    rays: Tensor
    steps: Tensor | None
    hidden: Tensor


class Terrain(Geometry):
    sun_zenith: Zenith = 30.0
    """The Sun's angle from straight above, in degrees."""
    sun_azimuth: Bearing = 135.0
    """Its bearing in degrees, clockwise from the top of the image."""
    view_zenith: Zenith = 0.0
    """The sensor's angle from straight above, in degrees."""
    view_azimuth: Bearing = 0.0
    """Its bearing in degrees, clockwise from the top of the image."""

    def setup(self, plan: Plan) -> None:
        plan.write(DIRECT, SKY, SUNLIT, COS_SUN)

    @property
    def angles(self) -> tuple[float, float, float, float]:
        return self.sun_zenith, self.sun_azimuth, self.view_zenith, self.view_azimuth

    def ground(self, batch: Batch, heights: Tensor, steps: Tensor | None = None) -> _Ground:
        rays = batch.table(rays_to, *self.angles, dtype=torch.float64)
        return _Ground(heights, rays, steps, shadows(heights, rays, steps))

    def maps(self, batch: Batch, shading: bool) -> Sequence[Tensor]:
        """As the op `facets` gives them."""
        return facets(*batch.surveyed, len(batch), batch.rows.start, len(batch.rows), shading)

    def run(self, batch: Batch) -> Outputs:
        shading = not _FOR_SHADING.isdisjoint(batch.wanted)
        angles, flags, light = self.maps(batch, shading)
        made = dict(zip(ANGLES, angles, strict=True)) | {LIT.name: flags[0]}
        if shading:
            made |= {SUNLIT.name: flags[1], DIRECT.name: light[0], SKY.name: light[1]}
        if COS_SUN.name in batch.wanted:
            cosines = batch.table(lambda zenith: math.cos(math.radians(zenith)), self.sun_zenith)
            made[COS_SUN.name] = cosines.expand(len(batch))
        return made


class Crater(Terrain):
    """A spherical bowl in a plain."""

    kind = "crater"

    diameter: float = setting(0.8, ge=1e-3, le=10)
    """As a part of the scene's shorter side."""
    depth: float = setting(0.15, ge=1e-4, le=0.5)
    """As a part of the diameter; 0.5 is a hemisphere."""

    def survey(self, batch: Batch) -> _Ground | None:
        shape = self.diameter, self.depth
        if not is_ranged(*shape, *self.angles) and math.prod(batch.size) <= _LARGEST_KEPT:
            return None
        shapes = batch.table(lambda *own: own, *shape, dtype=torch.float64)
        return self.ground(batch, bowls(shapes, *batch.size))

    def maps(self, batch: Batch, shading: bool) -> Sequence[Tensor]:
        if batch.surveyed is not None:
            return super().maps(batch, shading)
        kept = _crater(batch.size, (self.diameter, self.depth), self.angles, shading)
        return [batch.constant(own)[:, :, batch.span].repeat(1, len(batch), 1, 1) for own in kept]


@lru_cache(maxsize=6)
def _crater(
    size: tuple[int, int], shape: tuple[float, float], angles: tuple[float, ...], shading: bool
) -> Sequence[Tensor]:
    """It is the same in every scene, so small ones are kept."""
    rays = torch.tensor([rays_to(*angles)], dtype=torch.float64)
    ground = relief.bowl(size, *shape)[None], rays, None
    return facets(*ground, shadows(*ground), 1, 0, size[0], shading)


class Fractal(Terrain):
    """Rough ground with craters and cliffs, new in each scene."""

    kind = "fractal"

    slope: float = setting(8.0, ge=0, le=60)
    """The root mean square slope in degrees, before the craters and cliffs."""
    hurst: float = setting(0.8, gt=0, le=1)
    """Hurst's exponent: near 1 the ground is smooth, and near 0 jagged."""
    craters: int = setting(12, ge=0, le=MAX_FEATURES)
    """How many craters each scene has."""
    cliffs: int = setting(1, ge=0, le=MAX_FEATURES)
    """How many cliffs cross each scene."""

    def survey(self, batch: Batch) -> _Ground:
        laws = batch.table(partial(relief.power_law, batch.size), self.hurst)
        features = batch.table(relief.features, self.slope, self.craters, self.cliffs)
        heights = relief.fractal_scenes(batch.scenes, batch.seed, batch.size, laws, features)
        return self.ground(batch, heights)


class Elevation(Terrain):
    """A crop of an elevation model."""

    kind = "elevation"
    fixed = ("spacing",)

    path: str
    """The model's file."""
    spacing: Positive | Annotated[list[Positive], setting(min_length=2, max_length=2)] | None = None
    """The distance between pixels, or between rows and between columns, in the unit of the heights.
    A georeferenced file has its own."""
    exaggeration: Positive = 1.0
    """A factor on the heights."""
    corner: Annotated[list[_Place], setting(min_length=2, max_length=2)] | None = None
    """The row and column of the model, from 0, at which the crop begins; left out, anywhere at random.
    The field `elevation_corner` records it."""
    _heights: Tensor
    _spacings: Tensor  # of each row

    def setup(self, plan: Plan) -> None:
        super().setup(plan)

        def file() -> Arrays:
            return dict(
                zip(("heights", "spacing"), read_elevation(self.path, self.spacing), strict=True)
            )

        stored = plan.source("elevation", file, (self.path, self.spacing))
        self._heights, self._spacings = (
            torch.from_numpy(stored[n]) for n in ("heights", "spacing")
        )
        check_crop(self.path, whole := self._heights.shape, plan.size)
        for axis in range(len(self.corner or ())):
            if (last := plan.ends(f"corner.{axis}")[1]) + plan.size[axis] > whole[axis]:
                raise ValueError(
                    f"a crop of {plan.size[0]}×{plan.size[1]} from {('row', 'column')[axis]} "
                    f"{last} runs off {self.path}, which is {whole[0]}×{whole[1]}"
                )
        plan.write(Field(_CORNER, ("row_column",), dtype="int64", on_request=self.corner is None))
        plan.add_axis("row_column", 2)

    def survey(self, batch: Batch) -> _Ground:
        corners = self._corners(batch)
        heights = batch.crops(self._heights, corners)
        heights.mul_(batch.table(float, self.exaggeration)[:, None, None])
        # On a grid of degrees the spacing changes with latitude; a crop takes its middle row's.
        middles = batch.constant(self._spacings)[batch.size[0] // 2 :]
        return self.ground(batch, heights, middles[corners[:, :1]])

    def run(self, batch: Batch) -> Outputs:
        corners = {_CORNER: self._corners(batch).clone()} if _CORNER in batch.wanted else {}
        return {**super().run(batch), **corners}

    def _corners(self, batch: Batch) -> Tensor:
        if self.corner is None:
            return batch.corners(draw.Stream.ELEVATION_CROP, self._heights.shape)
        return batch.table(lambda *own: own, *self.corner, dtype=torch.int64).expand(len(batch), 2)
