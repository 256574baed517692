"""Impulse noise: a share of the cube's values read 0 or 1, with equal chances."""

import torch

from hsiforge.core.fields import IMAGE, Field
from hsiforge.ops import draw
from hsiforge.stages.batch import Batch
from hsiforge.stages.plan import Plan
from hsiforge.stages.sensor.gain import ALIVE
from hsiforge.stages.stage import Outputs, Stage
from hsiforge.stages.tables import Fraction


class Impulses(Stage):
    table = "sensor"
    reads = ("cube",)
    writes = ("cube", Field("impulses", (*IMAGE, "band"), dtype="bool"))
    batched = True
    stream = draw.Stream.IMPULSES
    halo = 0

    impulses: Fraction | None = None
    """The share of values that read 0 or 1, with equal chances; marked in `impulses`."""

    def wanted(self) -> bool:
        return self.impulses is not None

    def setup(self, plan: Plan) -> None:
        plan.read(ALIVE.name)

    def run(self, batch: Batch) -> Outputs:
        assert self.impulses is not None
        cube, ranks, share = (
            batch["cube"],
            batch.uniform_map(batch.bands),
            batch.each(self.impulses, 3),
        )
        if ALIVE.name in batch:
            share = share * batch[ALIVE.name][:, None, None]
        hit = ranks < share
        return {"cube": torch.where(hit, ranks.lt_(share / 2), cube, out=cube), "impulses": hit}
