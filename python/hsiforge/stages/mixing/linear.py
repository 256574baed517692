"""Linear mixing y, and the models that add products to it."""

from torch import Tensor

from hsiforge.core.pixel_endmembers import Shared, parts_of
from hsiforge.ops.mix import mix
from hsiforge.stages.batch import Batch
from hsiforge.stages.plan import Plan
from hsiforge.stages.stage import Outputs, Stage
from hsiforge.stages.tables import Fraction, setting


class Linear(Stage):
    table, kind = "mixing", "linear"
    reads = ("abundances",)
    writes = ("cube",)
    batched = True
    halo = 0

    def setup(self, plan: Plan) -> None:
        plan.read_pixel_endmembers()

    def run(self, batch: Batch) -> Outputs:
        return {"cube": batch.pixel_endmembers().mixed(batch["abundances"], batch.bands)}


class Polynomial(Linear):
    """y + b y²."""

    kind = "polynomial"

    b: float = setting(0.25, ge=-1, le=10)

    def run(self, batch: Batch) -> Outputs:
        return {"cube": _add_squares(super().run(batch)["cube"], batch.each(self.b, 3))}


class Bilinear(Linear):
    """y + γ Σ aᵢaⱼ mᵢmⱼ over i < j. That sum is half of y² less the squares of its parts."""

    kind = "bilinear"

    gamma: Fraction = 1.0

    def run(self, batch: Batch) -> Outputs:
        shares, endmembers = batch["abundances"], batch.pixel_endmembers()
        if isinstance(endmembers, Shared):
            squares = _mixed_squares(
                endmembers.scaled(shares), endmembers.endmembers[:, None, None]
            )
        else:
            squares = endmembers.by_parts(shares, batch.bands, _mixed_squares)
        half = batch.each(self.gamma, 3) / 2
        return {"cube": _add_squares(super().run(batch)["cube"], half).addcmul_(squares, -half)}


def _mixed_squares(shares: Tensor, endmembers: Tensor) -> Tensor:
    return mix(shares * shares, endmembers * endmembers)


def _add_squares(cube: Tensor, factors: Tensor) -> Tensor:
    for scenes, rows in parts_of(cube.shape):
        part = cube[scenes, rows]
        part.addcmul_(part * factors[scenes], part)
    return cube
