"""Learned maps whose features are larger or smaller than the real scene's."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.core.arrays import on_device
from hsiforge.gan.layout import FEATURE_SIZES, Layout, Plan


class Maps:
    """A batch of maps, planned whole and then made a strip at a time."""

    def __init__(
        self,
        layout: Layout,
        scenes: Tensor,
        seed: int,
        size: tuple[int, int],
        wanted: Tensor | None,
        feature_sizes: Sequence[float],
    ) -> None:
        """There is a feature size for each scene, and a row of `Layout.wanted` for each or all."""
        self._size, self._groups = size, []
        self._steps = np.array(
            [1 / checks.number("feature_size", each, *FEATURE_SIZES) for each in feature_sizes]
        )
        # A map depends on the size at which it is planned. Few sizes let scenes be planned together.
        members: dict[float, list[int]] = {}
        for at, exact in enumerate(self._steps):
            members.setdefault(2 ** (math.ceil(2 * math.log2(exact)) / 2), []).append(at)
        if wanted is not None:
            wanted = wanted.expand(len(scenes), -1).contiguous()
        for step, own in members.items():
            sides = [math.ceil(side * step) for side in size]
            if max(sides) > checks.MAX_SIDE:
                raise ValueError(
                    f"size over feature_size must be at most {checks.MAX_SIDE * 0.7:,.0f}"
                )
            chosen = slice(None) if len(members) == 1 else self._indices(own, scenes)
            shares = None if wanted is None else wanted[chosen]
            self._groups.append((own, layout.plan(scenes[chosen], seed, sides, shares)))

    def rows(self, rows: range) -> Tensor:
        """[N, rows, W, R]"""
        parts = [self._resized(plan, self._steps[own], rows) for own, plan in self._groups]
        if len(parts) == 1:
            return parts[0]
        order = np.argsort([at for own, _ in self._groups for at in own]).tolist()
        return torch.cat(parts)[self._indices(order, parts[0])]

    def _resized(self, plan: Plan, steps: np.ndarray, rows: range) -> Tensor:
        if (steps == 1).all():
            return plan.maps(rows)
        down, down_weights = _taps(rows, steps, plan.size[0])
        maps = plan.maps(range(down.min(), down.max() + 1))
        maps = _weighted(maps, down - down.min(), down_weights).transpose(1, 2)
        across = _taps(range(self._size[1]), steps, plan.size[1])
        return _weighted(maps, *across).transpose(1, 2).contiguous()

    @staticmethod
    def _indices(values: list[int], like: Tensor) -> Tensor:
        return on_device(values, torch.int64, like.device)


def _taps(pixels: range, steps: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """The places and weights [taps, N, pixels] of a tent that is as wide as the larger of the two pixels."""
    centres = (np.array(pixels) + 0.5) * steps[:, None] - 0.5
    reach = np.maximum(steps, 1)[:, None]
    places = np.floor(centres - reach) + 1 + np.arange(math.ceil(2 * reach.max()))[:, None, None]
    weights = np.maximum(0, 1 - np.abs(places - centres) / reach)
    return np.clip(places, 0, length - 1).astype(np.int64), weights / sum(weights)


def _weighted(maps: Tensor, places: np.ndarray, weights: np.ndarray) -> Tensor:
    """Sums of the rows of maps [N, H, W, R]."""
    lines = maps.reshape(-1, *maps.shape[2:])
    starts = np.arange(len(maps))[:, None] * maps.shape[1]
    indices = on_device((places + starts).reshape(len(places), -1), torch.int64, maps.device)
    factors = on_device(weights.reshape(len(places), -1, 1, 1), torch.float32, maps.device)
    total = lines.index_select(0, indices[0]).mul_(factors[0])
    for index, factor in zip(indices[1:], factors[1:], strict=True):
        total += lines.index_select(0, index).mul_(factor)
    return total.unflatten(0, (len(maps), -1))
