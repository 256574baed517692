"""Limits on any kind of abundances."""

from hsiforge.abundance.limits import limited
from hsiforge.stages.batch import Batch
from hsiforge.stages.stage import Outputs, Stage
from hsiforge.stages.tables import Fraction, setting


class Limits(Stage):
    table = "abundances"
    reads = writes = ("abundances",)
    batched = True
    halo = 0

    max_purity: Fraction | None = None
    """Blend pixels that are purer than this towards an even mixture of their materials."""
    max_materials: int | None = setting(None, ge=1)
    """Keep only this many of each pixel's largest abundances."""

    def wanted(self) -> bool:
        return self.max_purity is not None or self.max_materials is not None

    def run(self, batch: Batch) -> Outputs:
        given = self.max_purity, self.max_materials
        purity, kept = (
            None if own[0] is None else own for own in zip(*batch.settings(*given), strict=True)
        )
        return {"abundances": limited(batch["abundances"], purity, kept)}
