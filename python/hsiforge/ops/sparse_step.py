"""The part of an iteration of SUnSAL-TV that is not a matrix product."""

from typing import Any

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import edges, native
from hsiforge.ops.registration import define


def _check(maps: Tensor, price_step: float, most_price: float, *more: Any) -> None:
    shape = edges.check(torch.float32, *more[:2])
    native.check_dtype((torch.float32,), maps=maps)
    checks.shape("maps", maps, 4, *shape)


def _run(maps: Tensor, price_step: float, most_price: float, *more: Any) -> None:
    _check(maps, price_step, most_price, *more)
    native.launch(
        "sparse_step",
        **dict(zip(("fitted", "estimate", "prices", "shares"), maps, strict=True)),
        price_step=price_step,
        most_price=most_price,
        **edges.arguments(*more),
    )


# `maps` holds the four arrays of csrc/math/sparse_step.h, in order.
sparse_step_ = define(
    "sparse_step_(Tensor(a!) maps, float price_step, float most_price, Tensor(b!) flows, "
    f"{edges.SCHEMA}) -> ()",
    _run,
    _check,
)
