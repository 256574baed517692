"""The [mixing] table."""

from functools import partial
from typing import Annotated, Any, Literal

import torch
from pydantic import Field
from torch import Tensor

from hsiforge import hapke, variability
from hsiforge.core.scene import Scene
from hsiforge.hapke import Geometry, Photometry, mixtures
from hsiforge.ops.hapke import hapke_mix
from hsiforge.recipe.geometry import Angles, Constant
from hsiforge.recipe.stage import Fraction, Table

_Lobe = Annotated[float, Field(ge=0, lt=1)]
_Size = Annotated[float, Field(ge=0)]
_Slope = Annotated[float, Field(ge=0, lt=90)]


class Linear(Table):
    kind: Literal["linear"]

    def apply(self, scenes: Scene) -> Scene:
        return scenes


class Bilinear(Table):
    kind: Literal["bilinear"]
    gamma: Fraction = 1.0

    def apply(self, scenes: Scene) -> Scene:
        return variability.add_products(scenes, self.gamma, with_squares=False)


class Polynomial(Table):
    kind: Literal["polynomial"]
    b: float = Field(0.25, ge=-1, le=10)

    def apply(self, scenes: Scene) -> Scene:
        return variability.add_products(scenes, self.b, with_squares=True)


class Hapke(Table):
    kind: Literal["intimate", "areal"]
    b: _Lobe | list[_Lobe] = 0.0
    c: Fraction | list[Fraction] = 0.5
    h: _Size | list[_Size] = 0.0
    b0: _Size | list[_Size] = 0.0
    roughness: _Slope | list[_Slope] = 0.0
    h_function: Literal["1981", "1993", "2002", 1981, 1993, 2002] = "1981"
    radiance_factor: bool = False
    spectra: Literal["reflectance", "albedo"] = "reflectance"
    laboratory: Constant = Constant()

    def photometry(self, materials: int) -> Photometry:
        values: dict[str, Any] = {
            name: getattr(self, name) for name in ("b", "c", "h", "b0", "roughness")
        }
        for name, value in values.items():
            if isinstance(value, list) and len(value) != materials:
                raise ValueError(
                    f"mixing.{name} has {len(value)} values but there are {materials} materials"
                )
        return Photometry(**values)

    def make(self, maps: Tensor, mask: Tensor, spectra: Tensor, angles: Angles) -> Scene:
        """A batch from each scene's spectra [N, R, B]. Pixels that are not lit are black."""
        photometry, year = self.photometry(maps.shape[-1]), int(self.h_function)
        albedos, endmembers = self._both_forms(spectra, photometry)
        terms = mixtures.mixture_terms(
            maps, Geometry(*angles[:3]), photometry, year, self.radiance_factor
        )
        terms = terms.where(angles.lit, 0)
        return Scene(
            hapke_mix(maps, albedos[:, None, None], terms, year, self.kind == "areal"),
            mask & angles.lit,
            maps,
            endmembers,
            albedos=albedos,
            incidence=angles.incidence,
            emergence=angles.emergence,
            azimuth=angles.azimuth,
            variability=partial(mixtures.each_reflectance, albedos[:, None, None], terms, year),
        )

    def _both_forms(self, spectra: Tensor, photometry: Photometry) -> tuple[Tensor, Tensor]:
        """The albedos, and the reflectance factors at the laboratory's geometry."""
        lab = self.laboratory
        model = (
            Geometry(lab.incidence, lab.emergence, lab.azimuth),
            photometry,
            str(self.h_function),
        )
        given_albedos = self.spectra == "albedo"
        converted = (hapke.reflectance if given_albedos else hapke.albedo)(spectra, *model)
        if converted.isnan().any():
            where = tuple(torch.nonzero(converted.isnan())[0].tolist())
            problem = (
                "is outside [0, 1]" if given_albedos else "is that of no albedo at this photometry"
            )
            raise ValueError(
                f"material {where[1]}'s {self.spectra} of {spectra[where]:.3g} in band {where[2]} {problem}"
            )
        return (spectra, converted) if given_albedos else (converted, spectra)


Mixing = Annotated[Linear | Bilinear | Polynomial | Hapke, Field(discriminator="kind")]
