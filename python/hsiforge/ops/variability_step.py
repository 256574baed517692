"""A step of ELMM or PLMM on the abundances and scales."""

from typing import Any

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import edges, native
from hsiforge.ops.memory import new_output
from hsiforge.ops.registration import define


def _check(
    products: Tensor, gram: Tensor, anchor: Tensor, state: Tensor, flows: Tensor, usable: Tensor
) -> None:
    materials, *size = edges.check(torch.float64, flows, usable)
    checks.integer("the number of materials", materials, 1, checks.MAX_MATERIALS)
    native.check_dtype((torch.float64,), products=products, gram=gram, anchor=anchor, state=state)
    checks.shape("products", products, materials + 1, *size)
    checks.shape("gram", gram, materials, materials)
    checks.shape("state", state, "maps", *size)
    checks.shape("anchor", anchor, *state.shape)
    if state.shape[0] not in (materials, 2 * materials):
        raise ValueError(f"state must have {materials} or twice as many maps, not {state.shape[0]}")


def _fake(products: Tensor, gram: Tensor, anchor: Tensor, state: Tensor, *more: Any) -> Tensor:
    _check(products, gram, anchor, state, *more[2:4])
    return state.new_empty(state.shape)


def _run(
    products: Tensor,
    gram: Tensor,
    anchor: Tensor,
    state: Tensor,
    tightness: float,
    smoothness: float,
    *more: Any,
) -> Tensor:
    _check(products, gram, anchor, state, *more[:2])
    out = new_output(state, state.shape)
    out[:, :: out.shape[1] - 1] = 0
    native.launch(
        "variability_step",
        products=products.contiguous(),
        gram=gram.contiguous(),
        anchor=anchor.contiguous(),
        state=state.contiguous(),
        out=out,
        scaled=len(state) > len(gram),
        tightness=tightness,
        smoothness=smoothness,
        **edges.arguments(*more),
    )
    return out


# Gives the next state, and changes the flows. csrc/math/variability_step.h has the step.
variability_step_ = define(
    "variability_step_(Tensor products, Tensor gram, Tensor anchor, Tensor state, float tightness, "
    f"float smoothness, Tensor(a!) flows, {edges.SCHEMA}) -> Tensor",
    _run,
    _fake,
)
