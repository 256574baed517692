"""Abundances arranged like those of the real scene that a generator learned from."""

import torch

from hsiforge.gan.layout import FEATURE_SIZES, Layout
from hsiforge.gan.resizing import Maps
from hsiforge.stages.abundances.proportions import Proportioned
from hsiforge.stages.batch import Batch
from hsiforge.stages.endmembers.learned import Learned, stored_generator
from hsiforge.stages.plan import Plan
from hsiforge.stages.stage import Outputs
from hsiforge.stages.tables import setting


class LearnedLayout(Proportioned):
    """Maps that look like those of the real scene that a generator learned from."""

    table, kind = "abundances", "learned"
    writes = ("abundances",)
    batched = True
    halo = 0

    generator: str | None = None
    """Whose layout to follow; by default the endmembers' generator. It serves any endmembers
    with as many materials."""
    feature_size: float = setting(1.0, ge=FEATURE_SIZES[0], le=FEATURE_SIZES[1])
    """Multiplies the size of everything in the map."""
    _layout: Layout

    def setup(self, plan: Plan) -> None:
        if self.generator is not None:
            generator = stored_generator(plan.source, "layout", self.generator)
        elif (endmembers := plan.stage(Learned)) is not None:
            generator = endmembers.trained
        else:
            raise ValueError("learned abundances need a generator, here or in [endmembers]")
        self._layout = generator.learned_layout()
        if generator.materials != plan.materials:
            raise ValueError(
                f"the layout has {generator.materials} materials but the endmembers {plan.materials}"
            )
        self.check_proportions(plan)

    def survey(self, batch: Batch) -> Maps:
        layout, wanted, sizes = self._layout, None, batch.numbers(self.feature_size)
        if self.proportions is not None:
            shares = self.proportions
            wanted = batch.table(lambda *own: layout.wanted(own), *shares, dtype=torch.int64)
        return Maps(layout, batch.scenes, batch.seed, batch.size, wanted, sizes)

    def run(self, batch: Batch) -> Outputs:
        return {"abundances": batch.surveyed.rows(batch.rows)}
