"""Independent pixels from a Dirichlet distribution."""

from typing import Annotated

import torch

from hsiforge.abundance.limits import softmax
from hsiforge.core.arrays import row_spans
from hsiforge.ops import draw
from hsiforge.ops.memory import new_output
from hsiforge.stages.abundances.proportions import Proportioned, shares_of
from hsiforge.stages.batch import Batch
from hsiforge.stages.plan import Plan
from hsiforge.stages.stage import Outputs
from hsiforge.stages.tables import setting

_Alpha = Annotated[float, setting(ge=draw.GAMMA_SHAPES[0], le=draw.GAMMA_SHAPES[1])]


class Dirichlet(Proportioned):
    """Independent pixels from a Dirichlet distribution."""

    table, kind = "abundances", "dirichlet"
    writes = ("abundances",)
    batched = True
    halo = 0

    alpha: _Alpha | list[_Alpha] = 1.0
    """The concentration: one number, or one per material. Small values give pure pixels. With
    `proportions` it is the mean over the materials."""

    def setup(self, plan: Plan) -> None:
        self.check_proportions(plan)
        if not isinstance(self.alpha, list):
            return
        if self.proportions is not None:
            raise ValueError("a list for alpha sets the proportions already; give one number")
        if len(self.alpha) != plan.materials:
            raise ValueError(
                f"alpha has {len(self.alpha)} values but there are {plan.materials} materials"
            )

    def run(self, batch: Batch) -> Outputs:
        alphas, absent = batch.each_of(self.alpha, batch.materials).expand(len(batch), -1), None
        if self.proportions is not None:
            absent = (weights := batch.table(shares_of, *self.proportions))[..., None, None] == 0
            alphas = (alphas * batch.materials * weights).clamp(min=1e-20)
        _, height, width = batch.shape
        maps = new_output(alphas, (*batch.shape, batch.materials))
        for rows in row_spans(height, maps[:, 0].numel()):
            shape, first = (rows.stop - rows.start, width), batch.rows[rows.start] * width
            keys = batch.scenes, batch.seed
            logs = torch.stack(
                [
                    draw.log_gamma(*keys, draw.Stream.DIRICHLET + at, alpha, *shape, first=first)
                    for at, alpha in enumerate(alphas.unbind(1))
                ],
                1,
            )
            maps[:, rows] = softmax(
                logs if absent is None else logs.masked_fill_(absent, -torch.inf)
            )
        return {"abundances": maps}
