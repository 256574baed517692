"""The highest ground before each pixel, along rays that come down the rows of a map."""

from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import native
from hsiforge.ops.memory import new_output


def _check(levels: Tensor, floors: Tensor, drift: float) -> None:
    native.check_dtype(levels=levels, floors=floors)
    checks.shape("levels", levels, "maps", "height", "width")
    checks.shape("floors", floors, levels.shape[0])
    checks.number("drift", drift, 0, 1)


def _run(levels: Tensor, floors: Tensor, drift: float) -> Tensor:
    _check(levels, floors, drift)
    out = new_output(levels, levels.shape)
    if out.numel():
        maps = levels.contiguous(), floors.contiguous(), out
        native.launch("horizon", *maps, *out.shape, float(drift))
    return out


def _fake(levels: Tensor, floors: Tensor, drift: float) -> Tensor:
    _check(levels, floors, drift)
    return levels.new_empty(levels.shape)


# The rays move `drift` columns to the right in each row. Outside a map, the ground is at its floor.
horizon = native.define("horizon(Tensor levels, Tensor floors, float drift) -> Tensor", _run, _fake)
