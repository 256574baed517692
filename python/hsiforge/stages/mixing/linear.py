"""Linear mixing y, and the models that add products to it."""

from torch import Tensor

from hsiforge.core.pixel_endmembers import PixelEndmembers, Shared, parts_of
from hsiforge.ops.memory import new_output
from hsiforge.ops.mix import mix
from hsiforge.stages.batch import Batch, is_ranged
from hsiforge.stages.plan import Plan
from hsiforge.stages.stage import Outputs, Stage
from hsiforge.stages.tables import Fraction, setting


class Linear(Stage):
    """y = Σ aᵢmᵢ, for abundances a and endmembers m."""

    table, kind = "mixing", "linear"
    reads = ("abundances",)
    writes = ("cube",)
    batched = True
    halo = 0

    def setup(self, plan: Plan) -> None:
        plan.read_pixel_endmembers()

    def run(self, batch: Batch) -> Outputs:
        shares, endmembers = batch["abundances"], batch.pixel_endmembers()
        cube = endmembers.mixed(shares)
        return {"cube": _mixed_in_parts(shares, endmembers, batch.bands) if cube is None else cube}


class Polynomial(Linear):
    """y + b y², where y is the linear mixture."""

    kind = "polynomial"

    b: float = setting(0.25, ge=-1, le=10)
    """The weight of the square."""

    def run(self, batch: Batch) -> Outputs:
        return {"cube": _add_square(batch, super().run(batch)["cube"], self.b)}


class Bilinear(Linear):
    """y + γ Σ aᵢaⱼ mᵢmⱼ over i < j, where y is the linear mixture.

    That sum is half of y² less the squares of its parts.
    """

    kind = "bilinear"

    gamma: Fraction = 1.0
    """γ, the weight of the products."""

    def run(self, batch: Batch) -> Outputs:
        shares, endmembers = batch["abundances"], batch.pixel_endmembers()
        if isinstance(endmembers, Shared):
            shares = endmembers.scaled(shares)
            squares = mix(shares * shares, endmembers.endmembers.square()[:, None, None])
        else:
            squares = _mixed_in_parts(shares * shares, endmembers, batch.bands, squared=True)
        return {"cube": _add_square(batch, super().run(batch)["cube"], self.gamma, 0.5, squares)}


def _mixed_in_parts(
    weights: Tensor, endmembers: PixelEndmembers, bands: int, squared: bool = False
) -> Tensor:
    cube = new_output(weights, (*weights.shape[:-1], bands))
    for part in parts_of((*weights.shape, bands)):
        own = endmembers.cut(*part).whole()
        mix(weights[part], own.square_() if squared else own, out=cube[part])
    return cube


def _add_square(
    batch: Batch, cube: Tensor, setting: float, factor: float = 1.0, less: Tensor | None = None
) -> Tensor:
    """Adds setting × factor × (cube² - less) in place."""
    if not cube.is_cpu:  # where launches cost more than a second cube
        squares = cube * cube if less is None else less.neg_().addcmul_(cube, cube)
        weights = batch.table(lambda own: own * factor, setting)
        return cube.addcmul_(squares, weights[:, None, None, None])
    # Scene by scene if it is ranged: torch works in place only with a weight that is a number.
    for at, (own,) in enumerate(batch.settings(setting)):
        scenes = slice(at, at + 1) if is_ranged(setting) else slice(None)
        cube[scenes].addcmul_(cube[scenes], cube[scenes], value=own * factor)
        if less is not None:
            cube[scenes].sub_(less[scenes], alpha=own * factor)
    return cube
