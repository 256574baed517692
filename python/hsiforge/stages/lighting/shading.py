"""Terrain shading and cast shadows, under any mixing.

The cube is what a sensor gives that takes the ground to be level: each pixel's radiance over that of
a level white surface.
"""

from dataclasses import dataclass
from typing import cast

from torch import Tensor

from hsiforge.core.fields import IMAGE, Field
from hsiforge.core.pixel_endmembers import PixelEndmembers, Scaled
from hsiforge.stages.batch import Batch
from hsiforge.stages.lighting.terrain import COS_SUN, DIRECT, SKY, SUNLIT
from hsiforge.stages.mixing.grains import Reflected
from hsiforge.stages.mixing.hapke import HAS_DATA, WHITE, Hapke
from hsiforge.stages.plan import LIT, VARIABILITY, Plan
from hsiforge.stages.stage import Outputs, Stage
from hsiforge.stages.tables import Fraction


class Shading(Stage):
    """Terrain shading and cast shadows."""

    table = "shading"
    reads = ("cube", "mask", "incidence")
    writes = (
        "cube",
        "mask",
        VARIABILITY,
        WHITE,
        Field("shading", IMAGE),
        Field("shadow", IMAGE, dtype="bool"),
    )
    batched = True
    halo = 0

    diffuse: Fraction = 0.15
    """The share of a level pixel's light that comes from an even sky."""
    _hapke: Hapke | None

    def setup(self, plan: Plan) -> None:
        if DIRECT.name not in plan.fields:
            raise ValueError(
                "shading needs terrain: geometry.kind 'fractal', 'crater' or 'elevation'"
            )
        plan.read(DIRECT.name, SKY.name, SUNLIT.name, HAS_DATA.name)
        plan.read_pixel_endmembers()
        self._hapke = plan.stage(Hapke)
        if self._hapke is not None:
            plan.read("abundances", "emergence", LIT.name, COS_SUN.name)

    def run(self, batch: Batch) -> Outputs:
        diffuse = batch.each(self.diffuse, 2)
        direct, sky = (1 - diffuse) * batch[DIRECT.name], diffuse * batch[SKY.name]
        shading = white = direct + sky
        has_data = batch[HAS_DATA.name if HAS_DATA.name in batch else "mask"]
        made = {"mask": has_data & (shading > 0), "shading": shading, "shadow": ~batch[SUNLIT.name]}
        if self._hapke is None:
            shaded = Scaled(batch.pixel_endmembers(), shading[..., None])
            return made | {
                "cube": batch["cube"].mul_(shading[..., None]),
                VARIABILITY.name: shaded,
                WHITE.name: white,
            }
        if self._hapke.radiance_factor:  # which holds the Sun's cosine already
            cos_sun = batch[COS_SUN.name][:, None, None]
            direct, sky, white = (1 - diffuse) * batch[LIT.name], sky * cos_sun, white * cos_sun
        in_sun = cast(Reflected, batch.pixel_endmembers())
        in_shade = in_sun.under_sky(batch["emergence"], sky)
        cube = batch["cube"].mul_(direct[..., None])
        cube.add_(in_shade.cube(batch["abundances"], batch.bands))
        both = _Sum(Scaled(in_sun, direct[..., None]), in_shade)
        return made | {"cube": cube, VARIABILITY.name: both, WHITE.name: white}


@dataclass(frozen=True, eq=False)
class _Sum(PixelEndmembers):
    first: PixelEndmembers
    second: PixelEndmembers

    def whole(self) -> Tensor:
        return self.first.whole() + self.second.whole()

    def cut(self, scenes: slice, rows: slice) -> "_Sum":
        return _Sum(self.first.cut(scenes, rows), self.second.cut(scenes, rows))
