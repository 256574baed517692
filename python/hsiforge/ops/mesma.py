"""MESMA's search through the models."""

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import native
from hsiforge.ops.registration import define

MAX_LEVELS = 6


def _fake(
    products: Tensor, gram: Tensor, next_class: Tensor, levels: int, shade: bool, most_shade: float
) -> Tensor:
    native.check_dtype((torch.float64,), products=products, gram=gram)
    native.check_dtype((torch.int64,), next_class=next_class)
    checks.shape("products", products, "spectra", "pixels")
    spectra, pixels = products.shape
    checks.integer("the number of spectra", spectra, 1, checks.MAX_SPECTRA + 1)
    checks.shape("gram", gram, spectra, spectra)
    checks.shape("next_class", next_class, spectra)
    checks.integer("levels", levels, 1, MAX_LEVELS)
    return products.new_empty(levels, 1 + 2 * (levels + shade), pixels)


def _run(
    products: Tensor, gram: Tensor, next_class: Tensor, levels: int, shade: bool, most_shade: float
) -> Tensor:
    out = _fake(products, gram, next_class, levels, shade, most_shade)
    if out.numel():
        native.launch(
            "mesma",
            products=products.contiguous(),
            gram=gram.contiguous(),
            next_class=next_class.contiguous(),
            out=out,
            pixels=products.shape[1],
            spectra=len(gram),
            levels=levels,
            shade=shade,
            most_shade=most_shade,
        )
    return out


# The best model of each size for each pixel. csrc/math/mesma.h has the layout.
best_models = define(
    "mesma(Tensor products, Tensor gram, Tensor next_class, int levels, bool shade, "
    "float most_shade) -> Tensor",
    _run,
    _fake,
)
