"""Impulse noise: a share of the cube's values read 0 or 1, with equal chances."""

import torch

from hsiforge.core.fields import IMAGE, Field
from hsiforge.ops.impulses import add_impulses_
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
    halo = 0

    impulses: Fraction | None = None
    """The share of values that read 0 or 1, with equal chances; marked in `impulses`."""

    def wanted(self) -> bool:
        return self.impulses is not None

    def setup(self, plan: Plan) -> None:
        plan.read(ALIVE.name)

    def run(self, batch: Batch) -> Outputs:
        cube, shares = batch["cube"], batch.table(float, self.impulses)[:, None]
        if ALIVE.name in batch:
            shares = shares * batch[ALIVE.name]
        hits, shares = (
            torch.empty_like(cube, dtype=torch.bool),
            shares.expand(len(batch), batch.bands),
        )
        add_impulses_(cube, hits, shares, batch.scenes, batch.seed, batch.rows.start)
        return {"cube": cube, "impulses": hits}
