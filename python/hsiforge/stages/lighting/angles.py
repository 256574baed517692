"""Geometry without terrain: constant, random, or from a file's maps."""

from collections.abc import Mapping
from typing import Annotated, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from hsiforge.io import read_angles
from hsiforge.ops import draw
from hsiforge.ops.facets import GRAZING
from hsiforge.stages.batch import Batch
from hsiforge.stages.plan import LIT, Plan
from hsiforge.stages.sources import Arrays
from hsiforge.stages.stage import Outputs, Stage
from hsiforge.stages.tables import setting

ANGLES = ("incidence", "emergence", "azimuth")
_MAPS = (*ANGLES, LIT.name)
Zenith = Annotated[float, setting(ge=0, le=GRAZING)]
Bearing = Annotated[float, setting(ge=-360, le=360)]


class Geometry(Stage):
    table = "geometry"
    writes = (*ANGLES, LIT)
    batched = True
    halo = 0


def spread(batch: Batch, maps: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Those that are wanted, from what broadcasts to the batch's maps."""
    return {name: maps[name].expand(batch.shape) for name in maps if name in batch.wanted}


def _all_lit(batch: Batch, *angles: Tensor) -> Outputs:
    lit = torch.ones(1, dtype=torch.bool, device=batch.device)
    return spread(batch, dict(zip(_MAPS, (*angles, lit), strict=True)))


class Constant(Geometry):
    """The same angles in every pixel."""

    kind = "constant"

    incidence: Zenith = 30.0
    """The Sun's angle from the surface normal, in degrees."""
    emergence: Zenith = 0.0
    """The sensor's angle from the surface normal, in degrees."""
    azimuth: Bearing = 0.0
    """The angle between their planes, in degrees; 0 on the Sun's side."""

    def run(self, batch: Batch) -> Outputs:
        return _all_lit(batch, *(batch.each(getattr(self, name), 2) for name in ANGLES))


class RandomAngles(Geometry):
    """Independent pixels, as in the Hapke baseline of Palsson, Ulfarsson and Sveinsson."""

    kind = "random"
    stream = draw.Stream.ANGLES

    max_angle: Zenith = 80.0
    """Incidence and emergence are uniform up to this, in degrees."""

    def run(self, batch: Batch) -> Outputs:
        (height, width), key, most = batch.size, batch.key(), batch.each(self.max_angle, 2)
        firsts = ((at * height + batch.rows.start) * width for at in range(3))
        i, e, azimuth = (
            draw.uniform(batch.scenes, *key, *batch.shape[1:], first=f) for f in firsts
        )
        return _all_lit(batch, i * most, e * most, azimuth * 180)


class AngleMaps(Geometry):
    """Maps of angles from a file, stretched to the scene."""

    kind = "angles"
    fixed = ("bands",)

    path: str
    """An image or arrays of angles in degrees."""
    bands: list[int] | None = None
    """Which three bands hold incidence, emergence and the third angle, if the file does not say."""
    third: Literal["azimuth", "phase"] | None = None
    """What the third angle is, if the file does not say."""
    _maps: list[Tensor]

    def setup(self, plan: Plan) -> None:
        def file() -> Arrays:
            return {"maps": np.stack(read_angles(self.path, self.bands, self.third).values())}

        maps = torch.from_numpy(plan.source("angles", file)["maps"]).clone()
        if maps.shape[1:] != plan.size:
            maps[2] = 180 - (maps[2] % 360 - 180).abs()  # so that 359 and 1 do not average to 180
            maps = interpolate(maps[None].double(), plan.size, mode="bilinear")[0].float()
        facing = ((maps[:2] >= 0) & (maps[:2] < GRAZING)).all(0)
        self._maps = [*maps, facing & maps[2].isfinite()]

    def run(self, batch: Batch) -> Outputs:
        maps = (batch.constant(each)[batch.span].clone() for each in self._maps)
        return spread(batch, dict(zip(_MAPS, maps, strict=True)))
