"""Each pixel's own albedos, and the light that they scatter."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from hsiforge.core.pixel_endmembers import ALL, PixelEndmembers, Shared, parts_of
from hsiforge.hapke import grain_size, mixtures
from hsiforge.hapke.terms import Terms, Variant, terms_for
from hsiforge.ops.memory import new_output

# Isotropic grains reflect an even sky as they do a Sun at this angle: with the H function of 1981,
# both give (1 - γ) / (1 + 2 γ cos e).
_SKY_INCIDENCE = 60.0
# Of per-pixel albedos at once: what the CPU's cache holds, and what keeps a GPU's launches few.
_CPU_VALUES, _GPU_VALUES = 1 << 20, 1 << 28


@dataclass(frozen=True, eq=False)
class Samples:
    """How a library's spectra become albedos. Its tensors have one row for each scene, or for all."""

    terms: Terms  # [TERMS, N, R], of the laboratory
    are_albedos: bool
    growth: Tensor | None  # [N, R]: the grains' size over that of the samples
    index: Tensor | None  # [N, R]: their refractive index

    def albedos(self, spectra: Tensor, clip: bool) -> Tensor:
        """Of spectra [N, ..., R, B]. Without `clip`, NaN where there is none."""
        between = ALL, *[None] * (spectra.ndim - 3)
        if self.are_albedos:
            found = spectra.clamp(0, 1)
            found = found if clip else found.where(found == spectra, torch.nan)
        else:
            terms = replace(self.terms, values=self.terms.values[:, *between])
            found = terms.convert(spectra, inverse=True, clip=clip)
        if self.growth is None or self.index is None:
            return found
        return grain_size.moved(found, *(t[*between, :, None] for t in (self.growth, self.index)))

    def cut(self, scenes: slice) -> "Samples":
        if self.terms.values.shape[1] == 1:
            return self
        growth, index = (None if t is None else t[scenes] for t in (self.growth, self.index))
        return Samples(self.terms.cut(scenes, ALL), self.are_albedos, growth, index)


@dataclass(frozen=True, eq=False)
class Albedos(PixelEndmembers):
    """Of spectra that vary. One that has become too bright for any albedo gets 1."""

    spectra: PixelEndmembers
    samples: Samples

    def whole(self) -> Tensor:
        return self.samples.albedos(self.spectra.whole(), clip=True)

    def cut(self, scenes: slice, rows: slice) -> "Albedos":
        return Albedos(self.spectra.cut(scenes, rows), self.samples.cut(scenes))


@dataclass(frozen=True, eq=False)
class Reflected(PixelEndmembers):
    """What each material alone would reflect in each pixel."""

    albedos: PixelEndmembers
    terms: Terms  # [TERMS, N, H, W]
    are_patches: bool  # whether the materials lie side by side, and are not mixed as grains

    def whole(self) -> Tensor:
        return self.terms.for_each_material().convert(self._held())

    def cut(self, scenes: slice, rows: slice) -> "Reflected":
        return Reflected(
            self.albedos.cut(scenes, rows), self.terms.cut(scenes, rows), self.are_patches
        )

    def under_sky(self, emergence: Tensor, sky: Tensor) -> "Reflected":
        """The same grains, taken as isotropic, under an even sky of that brightness [N, H, W]."""
        angles = {"incidence": _SKY_INCIDENCE, "emergence": emergence}
        terms = terms_for(sky[..., None], angles, Variant()).where(sky > 0, 0)
        terms[0] *= sky
        return replace(self, terms=Terms(terms, Variant().year))

    def cube(self, shares: Tensor, bands: int) -> Tensor:
        """[N, H, W, B], of the materials mixed in those shares."""
        is_small = self.terms.grains is None or not self.are_patches
        parts = parts_of((*shares.shape, bands), _CPU_VALUES if shares.is_cpu else _GPU_VALUES)
        if (isinstance(self.albedos, Shared) and is_small) or len(parts) == 1:
            return self._mixed(shares)
        cube = new_output(shares, (*shares.shape[:-1], bands))
        for part in parts:
            cube[part] = self.cut(*part)._mixed(shares[part])
        return cube

    def _mixed(self, shares: Tensor) -> Tensor:
        return mixtures.mixed(shares, self._held(), self.terms, self.are_patches)

    def _held(self) -> Tensor:
        shared = self.albedos
        return shared.endmembers[:, None, None] if isinstance(shared, Shared) else shared.whole()
