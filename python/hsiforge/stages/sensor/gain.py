"""Each detector's gain: stripes and dead bands."""

from typing import Annotated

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
            errors.mul_(batch.each(0.0 if self.stripes is None else self.stripes, 2))
            .add_(1)
            .clamp_(min=0)
        )
        if (alive := self._alive(batch)) is not None:
            gain *= alive[:, None]
        return {"cube": batch["cube"].mul_(gain[:, None]), "gain": gain, ALIVE.name: alive}

    def _alive(self, batch: Batch) -> Tensor | None:
        if (given := self.dead_bands) is None:
            return None
        each = batch.settings(*given) if isinstance(given, list) else batch.settings(given)
        for own in each:
            if max(own, default=0) + isinstance(given, list) > batch.bands:
                stated = list(own) if isinstance(given, list) else own[0]
                raise ValueError(f"dead_bands is {stated} but the scene has {batch.bands} bands")
        numbers = batch.tensor(each, torch.int64).expand(len(batch), -1)
        alive = torch.ones(len(batch), batch.bands, dtype=torch.bool, device=batch.device)
        if isinstance(given, list):
            return alive.scatter_(1, numbers, False)
        most = max(count for (count,) in each)
        order = draw.distinct(batch.scenes, batch.seed, draw.Stream.DEAD_BANDS, most, batch.bands)
        return alive.scatter_(1, order, torch.arange(most, device=batch.device) >= numbers)
