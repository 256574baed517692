"""Each detector's gain: stripes and dead bands."""

from typing import Annotated

import numpy as np
import torch
from torch import Tensor

from hsiforge.core.fields import Field
from hsiforge.ops import draw
from hsiforge.stages.batch import Batch
from hsiforge.stages.plan import Plan
from hsiforge.stages.stage import Outputs, Stage
from hsiforge.stages.tables import Fraction, setting

ALIVE = Field("_alive", ("band",), dtype="bool")
_Count = Annotated[int, setting(ge=0)]


class Gain(Stage):
    table = "sensor"
    reads = ("cube",)
    writes = ("cube", "gain")
    batched = True
    stream = draw.Stream.STRIPES
    halo = 0

    stripes: Fraction | None = None
    """The standard deviation of each column's gain in each band; stored as `gain`."""
    dead_bands: _Count | list[_Count] | None = None
    """Bands that read 0: a list of them, counted from 0, or how many to draw."""

    def wanted(self) -> bool:
        return self.stripes is not None or self.dead_bands is not None

    def setup(self, plan: Plan) -> None:
        if self.dead_bands is not None:
            plan.write(ALIVE)

    def run(self, batch: Batch) -> Outputs:
        errors = batch.normal(batch.size[1], batch.bands)
        gain = (
            errors.mul_(
                batch.table(float, 0 if self.stripes is None else self.stripes)[:, None, None]
            )
            .add_(1)
            .clamp_(min=0)
        )
        if (alive := self._alive(batch)) is not None:
            gain *= alive[:, None]
        return {"cube": batch["cube"].mul_(gain[:, None]), "gain": gain, ALIVE.name: alive}

    def _alive(self, batch: Batch) -> Tensor | None:
        if (given := self.dead_bands) is None:
            return None
        listed = isinstance(given, list)
        highest = [batch.ends(each)[1] for each in (given if isinstance(given, list) else [given])]
        if (most := max(highest, default=0)) + listed > batch.bands:
            stated = highest if listed else most
            raise ValueError(f"dead_bands is {stated} but the scene has {batch.bands} bands")
        alive = torch.ones(len(batch), batch.bands, dtype=torch.bool, device=batch.device)
        if isinstance(given, list):
            numbers = batch.table(lambda *own: own, *given, dtype=torch.int64)
            return alive.scatter_(1, numbers.expand(len(batch), -1), False)
        spared = batch.table(lambda count: np.arange(most) >= count, given, dtype=torch.bool)
        order = draw.distinct(batch.scenes, batch.seed, draw.Stream.DEAD_BANDS, most, batch.bands)
        return alive.scatter_(1, order, spared.expand(len(batch), -1))
