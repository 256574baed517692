"""One spectrum of a library for each material, named or drawn."""

from typing import Literal, Self

import numpy as np
from pydantic import model_validator
from torch import Tensor

from hsiforge.core import checks
from hsiforge.core.scene import default_names
from hsiforge.library import Library, usual_draws
from hsiforge.ops import draw
from hsiforge.stages.batch import Batch
from hsiforge.stages.endmembers.apart import Apart
from hsiforge.stages.endmembers.measured import Measured, arrays_of
from hsiforge.stages.plan import Plan
from hsiforge.stages.sensor.bands import Bands
from hsiforge.stages.stage import Outputs
from hsiforge.stages.tables import setting


class FromLibrary(Measured):
    """Measured spectra, one for each material."""

    kind = "library"
    fixed = ("count",)

    names: list[str] | None = setting(None, min_length=1)
    """Spectra by name; `hsiforge info --library` lists them."""
    group: Literal["mineral", "vegetation", "water", "snow", "igneous"] | None = None
    """Draw only from this group."""
    count: int | None = setting(None, ge=1, le=checks.MAX_MATERIALS)
    """Draw this many for each scene: from `names`, from `group`, or from all that cover the
    bands, the igneous ones aside."""
    min_angle: float | None = setting(None, ge=0, le=90)
    """The least spectral angle between those drawn, in degrees."""
    _apart: Apart

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.group and (self.names or self.path):
            raise ValueError(
                "group picks from the bundled library, so it goes without names and path"
            )
        if not (self.names or self.count or self.path):
            raise ValueError("give names, or a count to draw in each scene")
        if self.min_angle is not None and self.count is None:
            raise ValueError("min_angle keeps drawn spectra apart, so it needs a count")
        return self

    def setup(self, plan: Plan) -> None:
        depends = self.names, self.group, self.count is None
        stored = self.load(plan, "library", lambda bands: arrays_of(self._chosen(bands)), *depends)
        plan.names = names = tuple(stored["names"].tolist())
        if self.count is None:
            return
        if self.count > len(names):
            raise ValueError(f"count is {self.count} but only {len(names)} spectra cover the bands")
        plan.names, plan.pool = default_names(self.count), names
        plan.write("library_rows")
        if self.min_angle is not None:
            self._apart = Apart(self._spectra, self.count, plan.ends("min_angle")[1])

    def candidates(self, material: int) -> Tensor:
        return self._spectra if self.count else self._spectra[material, None]

    def run(self, batch: Batch) -> Outputs:
        spectra, rows = batch.constant(self._spectra), None
        keys = batch.scenes, batch.seed, draw.Stream.LIBRARY
        if self.count is not None and self.min_angle is not None:
            rows = self._apart.rows(
                draw.uniform(*keys, len(spectra)), batch.each(self.min_angle, 1)
            )
        elif self.count is not None:
            rows = draw.distinct(*keys, self.count, len(spectra))
        endmembers = spectra.repeat(len(batch), 1, 1) if rows is None else spectra[rows]
        if (factors := self.rescaling(batch)) is not None:
            endmembers *= factors
        return {"endmembers": endmembers, "library_rows": rows, "scale": self.scale_of(batch)}

    def _chosen(self, bands: Bands | None) -> Library:
        whole = self.library()
        if self.names:
            return self.on_bands(whole.select(whole.rows(self.names)), bands).complete()
        if self.count is None:
            return self.on_bands(whole, bands).complete()
        if self.path is None and self.group is None:
            whole = usual_draws()
        whole = self.on_bands(whole, bands, drawn=True)
        covering = np.flatnonzero(np.isfinite(whole.spectra).all(1)).tolist()
        return whole.select(
            [row for row in covering if not self.group or whole.groups[row] == self.group]
        )
