"""Limits on how pure a pixel is and how many materials it holds."""

from typing import Any

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.core.arrays import ArrayLike, as_floats, in_kind
from hsiforge.ops.mix import mix


def limit(
    abundances: ArrayLike, max_purity: float | None = None, max_materials: int | None = None
) -> Any:
    """Abundances [..., R] that keep only each pixel's `max_materials` largest, and are then blended
    towards an even mixture of those just enough that none exceeds `max_purity`."""
    (maps,) = as_floats(abundances=abundances)
    checks.simplex("abundances", maps)
    return in_kind(limited(maps, max_purity, max_materials), abundances)


def limited(maps: Tensor, max_purity: float | None, max_materials: int | None) -> Tensor:
    kept, even = maps.shape[-1], None
    if max_materials is not None and checks.integer("max_materials", max_materials, 1) < kept:
        kept = max_materials
        largest = maps.argsort(dim=-1, descending=True, stable=True)[..., :kept]
        even = torch.zeros_like(maps).scatter_(-1, largest, 1 / kept)
        maps = normalised(maps * (even > 0))
    if max_purity is None:
        return maps
    if checks.number("max_purity", max_purity, 0, 1) < 1 / kept:
        raise ValueError(
            f"max_purity must be at least {1 / kept:.3g} with {kept} materials in a pixel"
        )
    purity = maps.amax(-1, keepdim=True)
    blend = (purity - max_purity).clamp(min=0) / (purity - 1 / kept).clamp(min=1e-30)
    return (maps + blend * ((1 / kept if even is None else even) - maps)).clamp_(0, max_purity)


def normalised(weights: Tensor) -> Tensor:
    """Divided by their sum, which `mix` adds in one order whatever the batch or thread count."""
    return weights / mix(weights, weights.new_ones(weights.shape[-1], 1))
