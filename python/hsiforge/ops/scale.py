"""The learned scale of each material, as a function of a pixel's abundances."""

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import native
from hsiforge.ops.memory import new_output
from hsiforge.ops.registration import define


def _check(abundances: Tensor, control: Tensor, warp: Tensor) -> None:
    native.check_dtype((torch.float32,), abundances=abundances, control=control, warp=warp)
    checks.shape("warp", warp, "materials")
    materials = checks.integer("the number of materials", warp.shape[0], 1, checks.MAX_MATERIALS)
    checks.shape("control", control, materials, materials, materials)
    checks.shape("abundances", abundances, *abundances.shape[:-1], materials)


def _run(abundances: Tensor, control: Tensor, warp: Tensor) -> Tensor:
    _check(abundances, control, warp)
    out = new_output(abundances, abundances.shape)
    if out.numel():
        native.launch(
            "scale",
            abundances=abundances.contiguous(),
            control=control.contiguous(),
            warp=warp.contiguous(),
            out=out,
            pixels=out.numel() // len(warp),
            materials=len(warp),
        )
    return out


def _fake(abundances: Tensor, control: Tensor, warp: Tensor) -> Tensor:
    _check(abundances, control, warp)
    return abundances.new_empty(abundances.shape)


scale = define("scale(Tensor abundances, Tensor control, Tensor warp) -> Tensor", _run, _fake)
