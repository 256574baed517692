"""Levenberg and Marquardt's method for photometry that pixels share, beside an albedo for each value.

The albedos are eliminated from each step's equations, which leaves a few unknowns for all bands or
for each. Slopes are differences in float64: they cost one quick pass each, and do not move the minimum
by more than their error times the noise.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from hsiforge.hapke import model
from hsiforge.hapke.parameters import PerBand
from hsiforge.hapke.terms import Variant

_NUDGE = 1e-7
_MOST_STEPS = 200
_SETTLED = 1e-4  # what a step may still gain, in variances of the noise
_EXACT = 1e-22  # a mean square that is rounding


class Solution(NamedTuple):
    """With one row G for all bands, or one for each."""

    places: Tensor  # [G, F]: of the free parameters, from 0 to 1 between their bounds
    cost: Tensor  # [G]: the sum of squares


@dataclass(frozen=True, eq=False)
class Views:
    """Reflectances [V, P, B] of P pixels, NaN where there is none, and the model to fit to them."""

    observed: Tensor
    parameters: model.Parameters  # the angles [V, P], and the photometry that is not free
    variant: Variant
    bounds: Mapping[str, Sequence[float]]  # of the free parameters

    def values_at(self, places: Tensor) -> Tensor:
        low, high = places.new_tensor(list(self.bounds.values())).T
        return low + places * (high - low)

    def albedos(self, places: Tensor) -> tuple[Tensor, Tensor]:
        """The best [P, B], NaN where no view has a value, and the residuals [V, P, B] they leave."""
        depth = self._first_depth(places)
        for _ in range(3):
            depth = self._refined(depth, places)
        residuals = self._residuals(depth, places)
        return (depth * (2 - depth)).where(self.observed.isfinite().any(0), torch.nan), residuals

    def solved(self, places: Tensor, steps: int = _MOST_STEPS) -> Solution:
        """The nearest minimum."""
        depth = self._refined(self._first_depth(places), places)
        cost = self._sum(self._residuals(depth, places).square(), places)
        damping, freedom = torch.full_like(cost, 1e-2), self.freedom(places).clamp(min=1)
        moving = torch.ones_like(cost, dtype=torch.bool)
        for _ in range(steps):
            normal, gradient, following = self._equations(depth, places)
            # A parameter that presses against a bound stays there.
            is_free = ~(((places <= 0) & (gradient < 0)) | ((places >= 1) & (gradient > 0)))
            normal, gradient = normal * (is_free[:, None] & is_free[..., None]), gradient * is_free
            promise = (_step(normal, gradient, 1e-9) * gradient).sum(1)
            moving &= (promise > _SETTLED * cost / freedom) & (cost > _EXACT * freedom)
            moving &= damping < 1e8
            if not moving.any():
                break
            tried = (places + _step(normal, gradient, damping[:, None])).clamp(0, 1)
            guess = depth - torch.linalg.vecdot(following, tried - places)
            deeper = self._refined(guess.clamp(0, 1), tried)
            own = self._sum(self._residuals(deeper, tried).square(), places)
            is_better = moving & (own < cost)
            places, depth = tried.where(is_better[:, None], places), deeper.where(is_better, depth)
            cost, damping = own.where(is_better, cost), (damping / 5).where(is_better, damping * 6)
        return Solution(places, cost)

    def errors(self, solution: Solution) -> Tensor:
        """[G, F]: the standard errors of the parameters' values."""
        places = solution.places
        depth = self._refined(self._refined(self._first_depth(places), places), places)
        normal, freedom = self._equations(depth, places)[0], self.freedom(places)
        spread = torch.linalg.inv_ex(_damped(normal, 1e-12)).inverse.diagonal(dim1=1, dim2=2)
        variance = (solution.cost / freedom).clamp(min=_EXACT).where(freedom > 0, torch.inf)
        spans = self.values_at(torch.ones_like(places)) - self.values_at(torch.zeros_like(places))
        return spans * (spread.abs() * variance[:, None]).sqrt()

    def freedom(self, places: Tensor) -> Tensor:
        """[G]: values less unknowns."""
        spare = (self.observed.isfinite().sum(0, keepdim=True) - 1).clamp(min=0)
        return self._sum(spare, places) - places.shape[1]

    def _model(self, places: Tensor) -> model.Parameters:
        columns = self.values_at(places).T
        own = map(PerBand, columns) if len(places) > 1 else columns[:, 0].tolist()
        return {**self.parameters, **dict(zip(self.bounds, own, strict=True))}

    def _first_depth(self, places: Tensor) -> Tensor:
        """1 - sqrt(1 - w), in which the model's slope is finite."""
        each = model.converted(self.observed, self._model(places), self.variant, True, True)
        return (1 - (1 - each).sqrt()).nanmean(0).nan_to_num(0.5)

    def _residuals(self, depth: Tensor, places: Tensor) -> Tensor:
        albedos = (depth * (2 - depth)).clamp_(max=1).expand(self.observed.shape)
        found = model.converted(albedos, self._model(places), self.variant)
        return torch.sub(self.observed, found, out=found).nan_to_num_(0)

    def _depth_slopes(self, depth: Tensor, places: Tensor, residuals: Tensor) -> Tensor:
        # Near w = 1 a smaller step would be lost in rounding w.
        nudge = torch.where(depth > 0.999, -1e-4, torch.full_like(depth, _NUDGE))
        return self._residuals(depth + nudge, places).sub_(residuals).div_(-nudge)

    def _refined(self, depth: Tensor, places: Tensor) -> Tensor:
        residuals = self._residuals(depth, places)
        slopes = self._depth_slopes(depth, places, residuals)
        step = (slopes * residuals).sum(0) / slopes.square().sum(0).clamp(min=1e-300)
        return (depth + step).clamp(0, 1)

    def _equations(self, depth: Tensor, places: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The normal matrices [G, F, F], their right sides [G, F], and how much each depth falls as
        each parameter rises [P, B, F]."""
        residuals = self._residuals(depth, places)
        own = self._depth_slopes(depth, places, residuals)
        weights = own / own.square().sum(0).clamp(min=1e-300) * (depth > 0) * (depth < 1)
        units = torch.eye(places.shape[1], dtype=places.dtype, device=places.device)
        slopes = torch.stack([self._residuals(depth, places + _NUDGE * each) for each in units])
        following = (slopes.sub_(residuals).div_(-_NUDGE) * weights).sum(1)
        slopes.addcmul_(following[:, None], own, value=-1)
        rows = slopes.view(len(units), -1, len(places)).permute(2, 0, 1).contiguous()
        gradient = rows @ residuals.view(-1, len(places)).T[..., None]
        return rows @ rows.mT, gradient[..., 0], following.permute(1, 2, 0)

    def _sum(self, values: Tensor, places: Tensor) -> Tensor:
        return values.reshape(-1, len(places)).sum(0)


def _damped(normal: Tensor, damping: Tensor | float) -> Tensor:
    sizes = normal.diagonal(dim1=1, dim2=2)
    # The mean keeps a parameter that does nothing yet, such as c while b is 0, from leaping.
    return normal + (damping * (sizes + 1e-3 * sizes.mean(1, keepdim=True)) + 1e-200).diag_embed()


def _step(normal: Tensor, gradient: Tensor, damping: Tensor | float) -> Tensor:
    return torch.linalg.solve_ex(_damped(normal, damping), gradient[..., None]).result[..., 0]
