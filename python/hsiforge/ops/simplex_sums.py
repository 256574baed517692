"""One pass of SPICE over the pixels; csrc/math/simplex_sums.h has the formula."""

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import native
from hsiforge.ops.registration import define

_PIXELS_OF_A_SUM = 512


def _fake(points: Tensor, simplex: Tensor, held: Tensor, materials: int) -> Tensor:
    native.check_dtype((torch.float64,), points=points, simplex=simplex, held=held)
    checks.shape("points", points, "coordinates", "pixels")
    rows, pixels = points.shape
    checks.integer("the number of dimensions", rows - 1, 1, checks.MAX_MATERIALS)
    checks.integer("materials", materials, 1, checks.MAX_MATERIALS)
    checks.shape("simplex", simplex, materials * (rows + materials))
    checks.shape("held", held, pixels)
    return points.new_empty(-(-pixels // _PIXELS_OF_A_SUM), materials, rows - 1 + materials)


def _run(points: Tensor, simplex: Tensor, held: Tensor, materials: int) -> Tensor:
    out = _fake(points, simplex, held, materials)
    if pixels := held.numel():
        native.launch(
            "simplex_sums",
            points=points.contiguous(),
            simplex=simplex.contiguous(),
            held=held,
            out=out,
            pixels=pixels,
            materials=materials,
            dimensions=points.shape[0] - 1,
        )
    return out


# Gives the weighted sums of a x' and a a' over each part of the pixels, and notes in `held` which
# of each pixel's abundances a are above 0.
simplex_sums = define(
    "simplex_sums(Tensor points, Tensor simplex, Tensor(a!) held, int materials) -> Tensor",
    _run,
    _fake,
)
