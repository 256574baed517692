"""Limits on any kind of abundances."""

import math
from functools import partial

import torch

from hsiforge.abundance.limits import checked_limits
from hsiforge.ops.limit import limit
from hsiforge.stages.batch import Batch, is_ranged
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
        maps, given = batch["abundances"], (self.max_purity, self.max_materials)
        pixels, checked = maps.flatten(1, 2), partial(checked_limits, maps.shape[-1])
        if is_ranged(*given):
            limited = limit(pixels, math.inf, 1, batch.table(checked, *given, dtype=torch.float64))
        else:
            limited = limit(pixels, *checked(*given))
        return {"abundances": limited.view(maps.shape)}
