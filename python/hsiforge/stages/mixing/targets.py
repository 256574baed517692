"""Sub-pixel targets: matt patches that cover a part of single pixels. They become further materials."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from hsiforge.core import checks
from hsiforge.core.fields import IMAGE, Field
from hsiforge.core.pixel_endmembers import PixelEndmembers, Shared
from hsiforge.ops import draw
from hsiforge.stages.batch import Batch
from hsiforge.stages.endmembers.measured import library_at
from hsiforge.stages.mixing.hapke import MASS, WHITE
from hsiforge.stages.plan import VARIABILITY, Plan
from hsiforge.stages.sources import Arrays
from hsiforge.stages.stage import Outputs, Stage
from hsiforge.stages.tables import Fraction, Positive, setting

# What the targets are in the other fields with a value for each material.
_FILLS = {"scale": 1, "library_rows": -1, "albedos": torch.nan, MASS.name: 0}


class Targets(Stage):
    """Matt targets that cover a part of single pixels."""

    table = "targets"
    reads = ("cube", "abundances", "endmembers")
    writes = (*reads, Field("targets", IMAGE, dtype="int64"))
    fixed = ("divisor",)
    batched = True
    stream = draw.Stream.TARGETS
    halo = 0

    names: list[str] = setting(min_length=1)
    """Spectra of the library, which take turns."""
    path: str | None = None
    """A file or folder of spectra; by default the bundled USGS library."""
    divisor: Positive | None = None
    """Divides its values to give reflectance; by default, as the file says."""
    count: int = setting(8, ge=0, le=10**6)
    """Targets in each scene, at most one in a pixel."""
    fraction: Fraction = 0.3
    """The part of its pixel that each covers."""
    _spectra: Tensor

    def setup(self, plan: Plan) -> None:
        def read() -> Arrays:
            if self.path is None and plan.wavelengths is None:
                raise ValueError("targets from the bundled library need a scene with wavelengths")
            whole = library_at(self.path, self.divisor)
            chosen = whole.select(whole.rows(self.names)).for_cube(plan.wavelengths)
            return {"names": chosen.names, "spectra": chosen.spectra.astype(np.float32)}

        bands = plan.bands if plan.wavelengths is None else plan.wavelengths.tolist()
        stored = plan.source("targets", read, (self.names, self.path, self.divisor, bands))
        self._spectra = torch.from_numpy(stored["spectra"])
        if self._spectra.shape[1] != plan.bands:
            raise ValueError(
                f"the targets have {self._spectra.shape[1]} bands but the scene {plan.bands}"
            )
        if (most := plan.ends("count")[1]) > (pixels := plan.size[0] * plan.size[1]):
            raise ValueError(f"targets.count is {most} but a scene has {pixels} pixels")
        plan.names += tuple(stored["names"].tolist())
        checks.integer(
            "the number of materials with the targets", plan.materials, 1, checks.MAX_MATERIALS
        )
        plan.change(*_FILLS, VARIABILITY.name)
        plan.read(WHITE.name)

    def run(self, batch: Batch) -> Outputs:
        spectra, kinds = batch.constant(self._spectra), len(self._spectra)
        places, which = self._placed(batch)
        targets = which.new_zeros(batch.shape)
        targets.view(-1).index_add_(0, places, which)
        fraction = batch.each(self.fraction, 3)
        covers = (targets[..., None] == torch.arange(1, kinds + 1, device=batch.device)) * fraction
        left = 1 - (targets[..., None] > 0) * fraction

        pixels, white = batch["cube"].view(-1, batch.bands), batch.get(WHITE.name)
        seen = (
            spectra[which - 1] if white is None else spectra[which - 1] * white.view(-1, 1)[places]
        )
        shares = (fraction.view(-1, 1) * (which.view(len(batch), -1) > 0)).view(-1, 1)
        pixels.index_add_(0, places, shares * (seen - pixels[places]))

        own = spectra.expand(len(batch), -1, -1)
        made = {
            "cube": batch["cube"],
            "abundances": torch.cat([batch["abundances"] * left, covers], -1),
            "endmembers": torch.cat([batch["endmembers"], own], 1),
            "targets": targets,
        }
        for name, fill in _FILLS.items():
            if name in batch:
                made[name] = pad(batch[name], (*[0, 0] * (name == "albedos"), 0, kinds), value=fill)
        if VARIABILITY.name not in batch:
            return made
        light = None if white is None else white[..., None].expand(*batch.shape, kinds)
        both = _Beside(batch.get(VARIABILITY.name), Shared(own, light, batch.shape[1:]))
        return made | {VARIABILITY.name: both}

    def _placed(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Each target's pixel among the batch's, and which it is from 1; 0 if it lies elsewhere.

        One lies in each of equal runs of pixels, so that no two share a pixel.
        """
        pixels, count = (
            batch.size[0] * batch.size[1],
            batch.table(int, self.count, dtype=torch.int64)[:, None],
        )
        order = torch.arange(max(1, batch.ends(self.count)[1]), device=batch.device)
        first, last = (at * pixels // count.clamp(min=1) for at in (order, order + 1))
        places = first + draw.below(batch.uniform(len(order)), last - first)
        places, here = places - batch.rows.start * batch.size[1], len(batch.rows) * batch.size[1]
        present = (order < count) & (places >= 0) & (places < here)
        which = ((order + batch.scenes[:, None]) % len(self._spectra) + 1) * present
        starts = torch.arange(len(batch), device=batch.device)[:, None] * here
        return (places * present + starts).flatten(), which.flatten()


@dataclass(frozen=True, eq=False)
class _Beside(PixelEndmembers):
    first: PixelEndmembers
    second: PixelEndmembers

    def whole(self) -> Tensor:
        return torch.cat([self.first.whole(), self.second.whole()], -2)

    def cut(self, scenes: slice, rows: slice) -> "_Beside":
        return _Beside(self.first.cut(scenes, rows), self.second.cut(scenes, rows))
