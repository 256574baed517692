"""Mixing under Hapke's model. Pixels that are not lit are black."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import torch
from torch import Tensor

from hsiforge.core.fields import IMAGE, Field
from hsiforge.core.pixel_endmembers import PixelEndmembers
from hsiforge.hapke import mixtures, model
from hsiforge.ops import hapke
from hsiforge.ops.hapke_terms import PARAMETERS
from hsiforge.stages.batch import Batch, is_ranged
from hsiforge.stages.lighting.angles import ANGLES, Bearing, Zenith
from hsiforge.stages.plan import LIT, VARIABILITY, Plan
from hsiforge.stages.stage import Outputs, Stage
from hsiforge.stages.tables import Fraction, Table, setting

HAS_DATA = Field("_has_data", IMAGE, dtype="bool")  # the mask, before shadows
WHITE = Field("_white", IMAGE)  # what a white matt surface would read

_PHOTOMETRY = PARAMETERS[len(ANGLES) :]
_Lobe = Annotated[float, setting(ge=0, lt=1)]
_Size = Annotated[float, setting(ge=0)]
_Slope = Annotated[float, setting(ge=0, lt=90)]


class Laboratory(Table):
    kind: Literal["constant"] = "constant"
    incidence: Zenith = 30.0
    emergence: Zenith = 0.0
    azimuth: Bearing = 0.0


@dataclass(frozen=True, eq=False)
class Reflected(PixelEndmembers):
    albedos: Tensor  # [N, 1, 1, R, B]
    terms: Tensor  # [TERMS, N, H, W]
    year: int

    def whole(self) -> Tensor:
        return mixtures.each_reflectance(self.albedos, self.terms, self.year)

    def cut(self, scenes: slice, rows: slice) -> "Reflected":
        return Reflected(self.albedos[scenes], self.terms[:, scenes, rows], self.year)


class Hapke(Stage):
    table = "mixing"
    reads = ("abundances", "endmembers", "mask", *ANGLES, LIT.name)
    writes = ("cube", "mask", "endmembers", "albedos", VARIABILITY, HAS_DATA, WHITE)
    fixed = ("h_function",)
    batched = True
    halo = 0

    b: _Lobe | list[_Lobe] = 0.0
    """How narrow the phase function's two lobes are; 0 is isotropic. This and the next four are
    one number, or one per material."""
    c: Fraction | list[Fraction] = 0.5
    """The weight of the backward lobe."""
    h: _Size | list[_Size] = 0.0
    """The width of the opposition effect."""
    b0: _Size | list[_Size] = 0.0
    """The height of the opposition effect."""
    roughness: _Slope | list[_Slope] = 0.0
    """The mean slope, in degrees."""
    h_function: Literal["1981", "1993", "2002", 1981, 1993, 2002] = "1981"
    """Which of Hapke's approximations of Chandrasekhar's H, by its year."""
    radiance_factor: bool = False
    """Make the cube I/F, and not the reflectance factor."""
    spectra: Literal["reflectance", "albedo"] = "reflectance"
    """What the library holds: reflectances, or single-scattering albedos."""
    laboratory: Laboratory = Laboratory()
    """`{ incidence, emergence, azimuth }` in degrees, at which the library was measured and
    `scene.endmembers` is given."""

    def setup(self, plan: Plan) -> None:
        if plan.fields.keys() & {"scale", VARIABILITY.name}:
            raise ValueError(
                f"{self.kind} mixing needs endmembers.kind 'library', without scaling or variability"
            )
        for name in _PHOTOMETRY:
            if isinstance(value := getattr(self, name), list) and len(value) != plan.materials:
                raise ValueError(
                    f"mixing.{name} has {len(value)} values but there are {plan.materials} materials"
                )

    def run(self, batch: Batch) -> Outputs:
        shares, lit, year = batch["abundances"], batch[LIT.name], int(self.h_function)
        given = [getattr(self, name) for name in _PHOTOMETRY]
        # Numbers, or [N, R] where the materials or the scenes differ.
        photometry: list[Any] = [
            batch.each_of(each, batch.materials)
            if isinstance(each, list) or is_ranged(each)
            else each
            for each in given
        ]
        albedos, endmembers = self._both_forms(batch, photometry)
        made = {"mask": batch["mask"] & lit, "endmembers": endmembers, "albedos": albedos}
        in_pixels = [
            mixtures.mean_by_share(shares, own[0] if len(own) == 1 else own[:, None, None])
            if isinstance(each, list)
            else own[:, :1, None].expand(batch.shape)
            if is_ranged(each)
            else own
            for each, own in zip(given, photometry, strict=True)
        ]
        parameters = *(batch[name] for name in ANGLES), *in_pixels
        terms = model.terms_for(shares, parameters, year, self.radiance_factor)
        terms.view(torch.int32).bitwise_and_(
            -lit.int()
        )  # 0 where unlit, five times as fast as `where`
        spread = albedos[:, None, None]
        if "cube" in batch.wanted:
            made["cube"] = hapke.hapke_mix(shares, spread, terms, year, self.kind == "areal")
        if WHITE.name in batch.wanted:
            cosines = batch["incidence"].deg2rad().cos()
            made[WHITE.name] = cosines.where(lit, 0) if self.radiance_factor else lit.float()
        return made | {
            VARIABILITY.name: Reflected(spread, terms, year),
            HAS_DATA.name: batch["mask"],
        }

    def _both_forms(self, batch: Batch, photometry: list[Any]) -> tuple[Tensor, Tensor]:
        """The albedos, and the reflectance factors at the laboratory's geometry."""
        spectra, year = batch["endmembers"], int(self.h_function)
        angles = (getattr(self.laboratory, name) for name in ANGLES)
        parameters = *(batch.each(a, 1) if is_ranged(a) else a for a in angles), *photometry
        given_albedos, terms = (
            self.spectra == "albedo",
            model.terms_for(spectra, parameters, year, False),
        )
        converted = hapke.hapke(spectra, terms, year, not given_albedos, False)
        if converted.isnan().any():
            where = tuple(torch.nonzero(converted.isnan())[0].tolist())
            problem = (
                "is outside [0, 1]" if given_albedos else "is that of no albedo at this photometry"
            )
            raise ValueError(
                f"material {where[1]}'s {self.spectra} of {spectra[where]:.3g} in band {where[2]} {problem}"
            )
        return (spectra, converted) if given_albedos else (converted, spectra)


class Intimate(Hapke):
    """Grains mixed together: Hapke's model of the mixed albedos."""

    kind = "intimate"


class Areal(Hapke):
    """Patches side by side: each material's Hapke reflectance, mixed linearly."""

    kind = "areal"
