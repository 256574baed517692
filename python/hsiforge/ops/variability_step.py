"""A step of ELMM or PLMM on the abundances and scales."""

from typing import Any

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import edges, native
from hsiforge.ops.memory import new_output
from hsiforge.ops.registration import define


def _fake(
    products: Tensor, squares: Tensor, gram: Tensor, anchor: Tensor, state: Tensor, *more: Any
) -> Tensor:
    materials, *size = edges.check(torch.float64, *more[2:4])
    checks.integer("the number of materials", materials, 1, checks.MAX_MATERIALS)
    native.check_dtype(
        (torch.float64,), products=products, squares=squares, gram=gram, anchor=anchor, state=state
    )
    checks.shape("products", products, *size, materials)
    checks.shape("squares", squares, *size)
    checks.shape("gram", gram, materials, materials)
    checks.shape("state", state, "maps", *size)
    checks.shape("anchor", anchor, *state.shape)
    if state.shape[0] not in (materials, 2 * materials):
        raise ValueError(f"state must have {materials} or twice as many maps, not {state.shape[0]}")
    return state.new_empty(state.shape)


def _run(
    products: Tensor, squares: Tensor, gram: Tensor, anchor: Tensor, state: Tensor, *more: Any
) -> Tensor:
    out = new_output(state, _fake(products, squares, gram, anchor, state, *more).shape)
    out[:, :: out.shape[1] - 1] = 0
    tightness, smoothness, *rule = more
    native.launch(
        "variability_step",
        products=products.contiguous(),
        squares=squares.contiguous(),
        gram=gram.contiguous(),
        anchor=anchor.contiguous(),
        state=state.contiguous(),
        out=out,
        scaled=len(state) > len(gram),
        tightness=tightness,
        smoothness=smoothness,
        **edges.arguments(*rule),
    )
    return out


# Gives the next state, and changes the flows. csrc/math/variability_step.h has the step.
variability_step_ = define(
    "variability_step_(Tensor products, Tensor squares, Tensor gram, Tensor anchor, Tensor state, "
    f"float tightness, float smoothness, Tensor(a!) flows, {edges.SCHEMA}) -> Tensor",
    _run,
    _fake,
)
