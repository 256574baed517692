"""Exact non-negative least squares on the normal equations, with or without a sum of 1."""

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import native
from hsiforge.ops.registration import define


def _fake(products: Tensor, gram: Tensor, sum_to_one: bool, offset: Tensor | None = None) -> Tensor:
    native.check_dtype((torch.float64,), products=products, gram=gram)
    checks.shape("products", products, "pixels", "materials")
    materials = checks.integer(
        "the number of materials", products.shape[1], 1, checks.MAX_MATERIALS
    )
    native.check_optional("offset", offset, torch.float64, materials)
    checks.shape("gram", gram, materials, materials)
    return products.new_empty(products.shape)


def _run(products: Tensor, gram: Tensor, sum_to_one: bool, offset: Tensor | None = None) -> Tensor:
    out = _fake(products, gram, sum_to_one, offset)
    if out.numel():
        native.launch(
            "least_squares",
            products=products.contiguous(),
            offset=native.contiguous(offset),
            gram=gram.contiguous(),
            out=out,
            pixels=len(out),
            materials=len(gram),
            sum_to_one=sum_to_one,
        )
    return out


# Minimises a'Ga / 2 - q'a over a >= 0 for each row q of `products - offset`. G's entries must be
# near 1 or below, and with the sum fixed G must be definite on affinely independent materials.
least_squares = define(
    "least_squares(Tensor products, Tensor gram, bool sum_to_one, Tensor? offset=None) -> Tensor",
    _run,
    _fake,
)
