"""The highest ground before each pixel, along rays that come down the rows of a map."""

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import native
from hsiforge.ops.memory import new_output
from hsiforge.ops.registration import define


def _check(levels: Tensor, floors: Tensor, drift: float, drifts: Tensor | None = None) -> None:
    native.check_dtype(levels=levels, floors=floors)
    checks.shape("levels", levels, "maps", "height", "width")
    checks.shape("floors", floors, levels.shape[0])
    checks.number("drift", drift, 0, 1)
    native.check_optional("drifts", drifts, torch.float64, levels.shape[0])


def _run(levels: Tensor, floors: Tensor, drift: float, drifts: Tensor | None = None) -> Tensor:
    _check(levels, floors, drift, drifts)
    out = new_output(levels, levels.shape)
    if out.numel():
        count, height, width = out.shape
        native.launch(
            "horizon",
            levels=levels.contiguous(),
            floors=floors.contiguous(),
            out=out,
            count=count,
            height=height,
            width=width,
            drift=drift,
            drifts=native.contiguous(drifts),
        )
    return out


def _fake(levels: Tensor, floors: Tensor, drift: float, drifts: Tensor | None = None) -> Tensor:
    _check(levels, floors, drift, drifts)
    return levels.new_empty(levels.shape)


# The rays move `drift` columns to the right in each row. Outside a map, the ground is at its floor.
# `drifts` give each map its own, of at most `drift`.
horizon = define(
    "horizon(Tensor levels, Tensor floors, float drift, Tensor? drifts=None) -> Tensor", _run, _fake
)
