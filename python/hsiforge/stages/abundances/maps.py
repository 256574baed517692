"""Abundances from a user's file."""

from typing import Literal

import torch
from torch import Tensor

from hsiforge.io import read_abundances
from hsiforge.ops import draw
from hsiforge.stages.batch import Batch
from hsiforge.stages.plan import Plan, check_crop
from hsiforge.stages.stage import Outputs, Stage


class FromFile(Stage):
    table = "abundances"
    writes = ("abundances",)
    fixed = ("size",)
    batched = True

    path: str | None = None
    """A file of abundance maps. They are used whole, or cropped at random to a smaller scene.
    The automaton starts from them."""
    size: list[int] | None = None
    """That file's height and width, if it holds a list of pixels and does not say."""
    order: Literal["row", "column"] | None = None
    """Whether such a list goes by row or by column."""
    _maps: Tensor

    def setup(self, plan: Plan) -> None:
        if (path := self.path) is None:
            return
        given = path, self.size, self.order
        stored = plan.source("abundances", lambda: {"maps": read_abundances(*given)}, given)
        self._maps = maps = torch.from_numpy(stored["maps"])
        plan.suggest_size(maps.shape[:2])
        check_crop("the abundance map", maps.shape, plan.size)
        if maps.shape[-1] != plan.materials:
            raise ValueError(
                f"the abundances have {maps.shape[-1]} materials but the endmembers {plan.materials}"
            )
        plan.write("mask")

    def run(self, batch: Batch) -> Outputs:
        """Random crops, with an even mixture in their holes."""
        crops = batch.crops(self._maps, batch.corners(draw.Stream.CROP, self._maps.shape))
        return {"mask": ~crops[..., 0].isnan(), "abundances": crops.nan_to_num(1 / crops.shape[-1])}


class RealMaps(FromFile):
    """A real scene's abundances."""

    kind = "scene"

    path: str
    """A file of abundance maps. They are used whole, or cropped at random to a smaller scene."""
