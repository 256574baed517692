"""Limits on how pure a pixel is and how many materials it holds."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.core.arrays import ArrayLike, as_floats, in_kind, on_device
from hsiforge.ops.mix import mix


def limit(
    abundances: ArrayLike, max_purity: float | None = None, max_materials: int | None = None
) -> Any:
    """Abundances [..., R] that keep only each pixel's `max_materials` largest, and are then blended
    towards an even mixture of those just enough that none exceeds `max_purity`."""
    (maps,) = as_floats(abundances=abundances)
    checks.simplex("abundances", maps)
    kept = None if max_materials is None else [checks.integer("max_materials", max_materials, 1)]
    purity = None if max_purity is None else [checks.number("max_purity", max_purity, 0, 1)]
    return in_kind(limited(maps[None], purity, kept)[0], abundances)


def limited(
    maps: Tensor, max_purity: Sequence[float] | None, max_materials: Sequence[int] | None
) -> Tensor:
    """Maps [N, ..., R], with one value of each limit for all, or one for each."""

    def each(values: Sequence[float]) -> Tensor:
        return on_device(values, maps.dtype, maps.device).view(-1, *[1] * (maps.ndim - 1))

    materials = maps.shape[-1]
    kept = [min(most, materials) for most in max_materials or [materials]]
    even = share = each([1 / count for count in kept])
    if min(kept) < materials:
        order = maps.argsort(dim=-1, descending=True, stable=True)[..., : max(kept)]
        among = torch.arange(max(kept), device=maps.device) < each(kept)
        even = torch.zeros_like(maps).scatter_(-1, order, (share * among).expand(order.shape))
        fewer = normalised(maps * (even > 0))
        maps = fewer if max(kept) < materials else fewer.where(each(kept) < materials, maps)
    if max_purity is None:
        return maps
    for most_pure, count in zip(max_purity, itertools.cycle(kept)):
        _check_limits(most_pure, count)
    purity, most = maps.amax(-1, keepdim=True), each(max_purity)
    blend = (purity - most).clamp(min=0) / (purity - share).clamp(min=1e-30)
    return (maps + blend * (even - maps)).clamp_(min=0).minimum(most)


def _check_limits(max_purity: float, kept: int) -> None:
    if max_purity < 1 / kept:
        raise ValueError(
            f"max_purity must be at least {1 / kept:.3g} with {kept} materials in a pixel"
        )


def normalised(weights: Tensor) -> Tensor:
    """Divided by their sum, which `mix` adds in one order whatever the batch or thread count."""
    return weights / mix(weights, weights.new_ones(weights.shape[-1], 1))


def softmax(logs: Tensor) -> Tensor:
    """[N, H, W, R] from [N, R, H, W], the layout in which torch finds a maximum quickly."""
    return normalised((logs - logs.amax(1, keepdim=True)).exp_().permute(0, 2, 3, 1).contiguous())
