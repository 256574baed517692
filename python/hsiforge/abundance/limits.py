"""Limits on how pure a pixel is and how many materials it holds."""

import math

from torch import Tensor

from hsiforge.core import checks
from hsiforge.core.arrays import Array, ArrayLike, as_floats, in_kind
from hsiforge.core.kinds import answers_in_kind
from hsiforge.ops import limit as op
from hsiforge.ops.mix import mix


@answers_in_kind
def limit(
    abundances: ArrayLike, max_purity: float | None = None, max_materials: int | None = None
) -> Array:
    """Abundances [..., R] that keep only each pixel's `max_materials` largest, and are then blended
    towards an even mixture of those just enough that none exceeds `max_purity`.

    A pixel with a NaN is all NaN. There are no gradients.
    """
    (maps,) = as_floats(abundances=abundances)
    if maps.ndim == 0:
        raise ValueError("abundances must be [..., materials], not one number")
    checks.simplex("abundances", maps)
    pixels = maps.reshape(1, maps.shape[:-1].numel(), maps.shape[-1])
    limited = op.limit(pixels, *checked_limits(maps.shape[-1], max_purity, max_materials))
    return in_kind(limited.view(maps.shape), abundances)


def checked_limits(
    materials: int, max_purity: float | None, max_materials: int | None
) -> tuple[float, int]:
    """As the op takes them."""
    kept = max(1, materials)
    if max_materials is not None:
        kept = min(kept, checks.integer("max_materials", max_materials, 1))
    if max_purity is None:
        return math.inf, kept
    if checks.number("max_purity", max_purity, 0, 1) < 1 / kept:
        raise ValueError(
            f"max_purity must be at least {1 / kept:.3g} with {kept} materials in a pixel"
        )
    return float(max_purity), kept


def normalised(weights: Tensor) -> Tensor:
    """Divided by their sum, which `mix` adds in one order whatever the batch or thread count."""
    return weights / mix(weights, weights.new_ones(weights.shape[-1], 1))


def softmax(logs: Tensor) -> Tensor:
    """[N, H, W, R] from [N, R, H, W], the layout in which torch finds a maximum quickly."""
    return normalised((logs - logs.amax(1, keepdim=True)).exp_().permute(0, 2, 3, 1).contiguous())
