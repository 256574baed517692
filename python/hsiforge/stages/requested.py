"""What every recipe has without settings: the mask, and the fields that are made on request."""

import torch

from hsiforge.core.fields import IMAGE, PIXEL_ENDMEMBERS, Field
from hsiforge.ops.memory import new_output
from hsiforge.stages.batch import Batch
from hsiforge.stages.plan import Plan
from hsiforge.stages.stage import Outputs, Stage


class Everywhere(Stage):
    writes = ("mask",)
    halo = 0

    def run(self, batch: Batch) -> Outputs:
        return {"mask": torch.ones(batch.shape, dtype=torch.bool, device=batch.device)}


class Clean(Stage):
    """The cube before stripes, dead bands and noise."""

    reads = ("cube",)
    writes = (Field("clean", (*IMAGE, "band"), "reflectance", on_request=True),)
    halo = 0

    def run(self, batch: Batch) -> Outputs:
        return {"clean": new_output(cube := batch["cube"], cube.shape).copy_(cube)}


class Labels(Stage):
    """Each pixel's most abundant material, the first of equals; -1 outside the mask."""

    reads = ("abundances", "mask")
    writes = (Field("labels", IMAGE, dtype="int64", on_request=True),)
    halo = 0

    def run(self, batch: Batch) -> Outputs:
        return {"labels": batch["abundances"].max(-1).indices.where(batch["mask"], -1)}


class WholePixelEndmembers(Stage):
    writes = (PIXEL_ENDMEMBERS,)
    halo = 0

    def setup(self, plan: Plan) -> None:
        plan.read_pixel_endmembers()

    def run(self, batch: Batch) -> Outputs:
        return {PIXEL_ENDMEMBERS: batch.pixel_endmembers().whole()}
