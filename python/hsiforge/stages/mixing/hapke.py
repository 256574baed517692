"""Mixing under Hapke's model. Pixels that are not lit are black."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.core.fields import IMAGE, Field
from hsiforge.core.pixel_endmembers import PixelEndmembers, Shared
from hsiforge.hapke.terms import Terms, terms_for
from hsiforge.ops.hapke_terms import ANGLES, PARAMETERS, mixed_terms
from hsiforge.ops.mix import mix
from hsiforge.stages.batch import Batch
from hsiforge.stages.endmembers.learned import Learned
from hsiforge.stages.endmembers.measured import Measured
from hsiforge.stages.mixing.grains import Albedos, Reflected, Samples
from hsiforge.stages.mixing.surface import ROWS, Surface
from hsiforge.stages.plan import LIT, VARIABILITY, Plan
from hsiforge.stages.stage import Outputs

HAS_DATA = Field("_has_data", IMAGE, dtype="bool")  # the mask, before shadows
WHITE = Field("_white", IMAGE)  # what a white matt surface would read
MASS = Field("mass_fractions", (*IMAGE, "material"))

_MARGIN = 1.02  # for how much darker the model may be between the values of a range that are tried


class Hapke(Surface):
    reads = ("abundances", "endmembers", "mask", *ANGLES, LIT.name)
    writes = ("cube", "mask", "endmembers", "albedos", VARIABILITY, HAS_DATA, WHITE)
    batched = True
    halo = 0

    # Whether every endmember that can come has an albedo, so that a GPU need not be asked.
    _is_solvable: bool

    def setup(self, plan: Plan) -> None:
        if plan.stage(Learned) is not None:
            raise ValueError(f"{self.kind} mixing needs endmembers.kind 'library' or 'bundles'")
        super().setup(plan)
        plan.read_pixel_endmembers()
        if self.density is not None or self.grain_size is not None:
            plan.write(MASS)
        source = plan.writer("endmembers")
        self._is_solvable = isinstance(source, Measured) and all(
            self._can_solve(at, source.candidates(at)) for at in range(plan.materials)
        )

    def run(self, batch: Batch) -> Outputs:
        shares, lit, table = batch["abundances"], batch[LIT.name], self.table_for(batch)
        made = self._maps(batch, table)
        if made.keys() >= {*batch.wanted}:
            return made

        samples, spectra = self._samples(batch, table), batch["endmembers"]
        albedos = self._albedos(samples, spectra)
        if samples.are_albedos or samples.growth is not None:
            spectra = samples.terms.convert(albedos)
        made |= {"albedos": albedos, "endmembers": spectra}
        if made.keys() >= {*batch.wanted}:
            return made

        own: PixelEndmembers = Shared(albedos, None, batch.shape[1:])
        if "scale" in batch or VARIABILITY.name in batch:
            own = Albedos(batch.pixel_endmembers(), samples)
        photometry, angles = table[len(ANGLES) : len(PARAMETERS)], [batch[each] for each in ANGLES]
        variant = self.variant(self.radiance_factor)
        values = mixed_terms(shares, photometry, *angles, lit, *variant)
        terms = Terms(values, variant.year, samples.terms.grains)
        made[VARIABILITY.name] = reflected = Reflected(own, terms, self.kind == "areal")
        if "cube" in batch.wanted:
            made["cube"] = reflected.cube(shares, batch.bands)
        return made

    def _maps(self, batch: Batch, table: Tensor) -> dict[str, Any]:
        """Those of the wanted fields that need no spectra."""
        shares, lit = batch["abundances"], batch[LIT.name]
        made = {HAS_DATA.name: batch["mask"]}
        if "mask" in batch.wanted:
            made["mask"] = batch["mask"] & lit
        if MASS.name in batch.wanted:
            weights = (table[ROWS.index("density")] * table[ROWS.index("grain_size")])[
                :, None, None
            ]
            made[MASS.name] = (shares * weights).div_(mix(shares, weights[..., None]))
        if WHITE.name in batch.wanted and self.radiance_factor:
            made[WHITE.name] = batch["incidence"].deg2rad().cos().where(lit, 0)
        elif WHITE.name in batch.wanted:
            made[WHITE.name] = lit.float()
        return made

    def _samples(self, batch: Batch, table: Tensor) -> Samples:
        rows, grains, variant = table.unbind(), self._by_band, self.variant()
        if grains is not None:
            grains = grains._replace(table=batch.constant(grains.table))
        values = terms_for(batch["endmembers"], dict(zip(PARAMETERS, rows, strict=False)), variant)
        *_, size, measured_size, index = rows
        moved = (
            (None, None) if self.laboratory.grain_size is None else (size / measured_size, index)
        )
        return Samples(Terms(values, variant.year, grains), self.spectra == "albedo", *moved)

    def _albedos(self, samples: Samples, spectra: Tensor) -> Tensor:
        albedos = samples.albedos(spectra, clip=self._is_solvable)
        if self._is_solvable or checks.is_recording(albedos) or not albedos.isnan().any():
            return albedos
        where = tuple(torch.nonzero(albedos.isnan())[0].tolist())
        problem = (
            "is outside [0, 1]"
            if samples.are_albedos
            else "is that of no albedo at this photometry"
        )
        raise ValueError(
            f"material {where[1]}'s {self.spectra} of {spectra[where]:.3g} in band {where[2]} {problem}"
        )

    def _can_solve(self, material: int, spectra: Tensor) -> bool:
        """Whether spectra [K, B] have albedos at the ends and the middle of every range."""
        if not spectra.min() >= 0:
            return False
        if self.spectra == "albedo":
            return bool(spectra.max() <= 1)
        ends = (each[: len(PARAMETERS), 0, material].tolist() for each in (self._least, self._most))
        tried = [np.unique(np.linspace(low, high, 3)) for low, high in zip(*ends, strict=True)]
        grid = [each.ravel() for each in np.meshgrid(*tried, indexing="ij")]
        white, variant = spectra.new_ones(len(grid[0]), 1), self.variant()
        values = terms_for(white, dict(zip(PARAMETERS, grid, strict=True)), variant)
        white = white.expand(-1, spectra.shape[1]) if self._by_band else white
        brightest = Terms(values, variant.year, self._by_band).convert(white)
        return bool((brightest.amin(0) >= _MARGIN * spectra.amax(0)).all())


class Intimate(Hapke):
    """Grains mixed together: Hapke's model of the mixed albedos."""

    kind = "intimate"


class Areal(Hapke):
    """Patches side by side: each material's Hapke reflectance, mixed linearly."""

    kind = "areal"
