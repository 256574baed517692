"""Unmixing in which each pixel has its own endmembers, near given ones [R, B].

The cube is an image [H, W, B], or spectra [N, B] with no spatial terms. A pixel with a NaN, or False
in `mask`, gives NaN. The weights are in the cube's units, as in the authors' code.

A pixel's endmembers are the shared ones plus a multiple of its residual, so the iteration needs only
small products. They are made when asked for, and only then cut off at 0.
"""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from hsiforge import runtime
from hsiforge.core import checks
from hsiforge.core.arrays import Array, ArrayLike, in_kind, row_spans
from hsiforge.ops.endmember_sums import endmember_sums
from hsiforge.ops.least_squares import least_squares
from hsiforge.ops.memory import new_output
from hsiforge.ops.mix import mix, mix_transposed
from hsiforge.ops.spectral_gaps import spectral_gaps
from hsiforge.ops.variability_step import variability_step_
from hsiforge.unmix.abundances import checked
from hsiforge.unmix.classes import new_pixel_endmembers
from hsiforge.unmix.grid import Grid
from hsiforge.unmix.result import Unmixing, unmixes_in_kind
from hsiforge.unmix.sparse import weight_of

_VOLUME_SHARE = 0.2
_FLOW_STEP = 4.0  # times the weight of total variation: a flow crosses its range over a step of 1/2


class _Problem:
    """The cube with 0 in pixels that are not usable, and the maps that both methods iterate on.
    Products are divided by `unit`, the largest squared length of an endmember."""

    def __init__(
        self, method: str, cube: ArrayLike, endmembers: ArrayLike, mask: ArrayLike | None
    ) -> None:
        self._given = cube, endmembers
        self.blocks, spectra = checked(cube, endmembers, mask, checks.MAX_MATERIALS)
        self.grid, self.start = Grid(self.blocks, method), spectra.detach()
        if math.prod(self.blocks.pixels) * self.blocks.bands > checks.MAX_VALUES:
            raise ValueError(f"{method} takes a cube of at most 2^32 values; unmix it in parts")
        self.unit = float(self.start.square().sum(1).max())
        if not self.unit > 0:
            raise ValueError("the endmembers are all 0")
        self._cube = self.grid.spectra()
        self.spectra = self._cube.flatten(0, 1)
        squares = spectral_gaps(self._cube, self._cube.new_zeros(self.blocks.bands))[..., 0]
        if not (finite := squares.isfinite()).all():
            self._cube[~finite] = 0
        self.usable = torch.zeros_like(squares, memory_format=torch.contiguous_format)
        self.grid.inner(self.usable).copy_(self.grid.inner(finite))
        self.squares = squares.where(finite, 0).div_(self.unit).contiguous()
        self.flows = new_output(squares, (len(spectra), 2, *self.grid.shape)).zero_()
        self.set_endmembers(self.start)

    def set_endmembers(self, endmembers: Tensor) -> None:
        self.endmembers, self.gram = endmembers, endmembers @ endmembers.T / self.unit
        self.products = mix_transposed(self._cube, endmembers / self.unit)

    def first_abundances(self, sum_to_one: bool) -> Tensor:
        """FCLS's, or else scaled least squares' with an even mixture in black pixels."""
        found = least_squares(self.products.flatten(0, 1), self.gram + sum_to_one, sum_to_one)
        maps = new_output(found, self.flows[:, 0].shape)
        maps.flatten(1).copy_(found.T).add_(1e-300)
        return maps.mul_(self.usable / maps.sum(0))

    def stepped(
        self, anchor: Tensor, weights: tuple[float, float], rule: tuple[float, ...], steps: int
    ) -> Tensor:
        """The abundances and scales, after steps with the endmembers that `anchor` gives."""
        state, known = anchor, (self.products, self.squares, self.gram, anchor)
        for _ in range(steps):
            state = variability_step_(*known, state, *weights, self.flows, self.usable, *rule, 1.0)
        return state

    def result(self, state: Tensor, tightness: float) -> Unmixing[Array]:
        count, dtype = len(self.endmembers), self.blocks.dtype
        values = self.grid.answer(state, self.usable)
        shares = values[..., :count].contiguous()
        scale = values[..., count:].contiguous() if len(state) > count else None
        endmembers = self.endmembers.to(dtype, copy=True)
        factors = torch.ones_like(shares) if scale is None else scale
        # Copies, since the caller may change the arrays before asking.
        cube = self.grid.inner(self._cube.movedim(2, 0)).movedim(0, 2)
        parts = cube, endmembers.clone(), shares.clone(), factors.clone(), tightness
        is_tensor = any(isinstance(each, Tensor) for each in self._given)
        return Unmixing(
            in_kind(endmembers, *self._given),
            in_kind(shares, *self._given),
            partial(_pixel_endmembers, *parts, is_tensor),
            scale=None if scale is None else in_kind(scale, *self._given),
        )


@runtime.isolated
def _pixel_endmembers(
    cube: Tensor,
    endmembers: Tensor,
    shares: Tensor,
    scale: Tensor,
    tightness: float,
    is_tensor: bool,
) -> Any:
    whole = new_pixel_endmembers(cube, *shares.shape, cube.shape[-1])
    image = whole.view(*cube.shape[:2], *endmembers.shape)
    shares, scale = shares.view(image.shape[:3]), scale.view(image.shape[:3])
    amounts, weights = shares * scale, shares / (tightness + shares.square().sum(2, keepdim=True))
    for rows in row_spans(len(image), image[0].numel()) if image.is_cpu else [slice(None)]:
        residual = cube[rows] - mix(amounts[rows], endmembers)
        own = torch.mul(scale[rows, ..., None], endmembers, out=image[rows])
        own.addcmul_(weights[rows, ..., None], residual[:, :, None]).clamp_(min=0)
    return whole if is_tensor else whole.numpy()


def _check_settings(tightness: float, iterations: int, tolerance: float, steps: int) -> None:
    checks.number("tightness", tightness, 1e-6, 1e12), checks.number("tolerance", tolerance, 0)
    checks.integer("iterations", iterations, 1), checks.integer("steps", steps, 1)


def _has_settled(now: Tensor, before: Tensor, parts: int, tolerance: float) -> bool:
    squares = spectral_gaps(now.flatten(1), before.flatten(1)).view(parts, -1, 3).sum(1)
    return bool((squares[:, 2] <= tolerance**2 * squares[:, 1]).all())


@unmixes_in_kind
@runtime.isolated
def elmm(
    cube: ArrayLike,
    endmembers: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    tightness: float = 0.5,
    smoothness: float | None = None,
    scale_smoothness: float | None = None,
    iterations: int = 100,
    tolerance: float = 1e-3,
    steps: int = 2,
) -> Unmixing[Array]:
    """The extended linear mixing model (Drumetz et al. 2016) of a cube [H, W, B]: a pixel's
    endmembers lie near the given ones [R, B] times a scale for each.

    Against half the squared misfit, `tightness` weighs half their squared distance from there,
    `smoothness` (0.015) the abundances' total variation, and `scale_smoothness` (0.05) half the
    scales' squared differences. Those two defaults are multiplied by the square of the endmembers'
    peak. It alternates from `scls`, with `steps` on the spatial terms in each iteration, until
    neither abundances nor scales move by `tolerance` of their norm.
    """
    _check_settings(tightness, iterations, tolerance, steps)
    problem = _Problem("elmm", cube, endmembers, mask)
    limit, linking = (
        weight_of(name, given, usual, problem.start) * problem.grid.is_image / problem.unit
        for name, given, usual in (
            ("smoothness", smoothness, 0.015),
            ("scale_smoothness", scale_smoothness, 0.05),
        )
    )
    shares = problem.first_abundances(sum_to_one=False)
    state = torch.cat([shares, problem.usable.expand_as(shares)])
    weights, rule = (tightness, linking), (_FLOW_STEP * limit, 1.0, limit)
    for _ in range(iterations):
        before, state = (
            state,
            problem.stepped(state, weights, rule, steps if limit or linking else 1),
        )
        if _has_settled(state, before, 2, tolerance):
            break
    return problem.result(state, tightness)


@unmixes_in_kind
@runtime.isolated
def plmm(
    cube: ArrayLike,
    endmembers: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    tightness: float = 1.0,
    smoothness: float | None = None,
    volume: float | None = None,
    iterations: int = 100,
    tolerance: float = 1e-3,
    steps: int = 2,
) -> Unmixing[Array]:
    """The perturbed linear mixing model (Thouvenin, Dobigeon and Tourneret 2016) of a cube
    [H, W, B]: a pixel's endmembers lie near shared ones [R, B], which are fitted too, starting from
    those given.

    Against the squared misfit, `tightness` weighs their squared distance from the shared ones,
    `smoothness` the squared differences between each pixel's abundances and its four neighbours',
    and `volume` those between each shared endmember and the others. By default `smoothness` follows
    the authors' rule, and the last term starts at a fifth of FCLS's misfit. It alternates from
    `fcls`, with `steps` on the spatial term in each iteration, until neither abundances nor
    endmembers move by `tolerance` of their norm.
    """
    _check_settings(tightness, iterations, tolerance, steps)
    problem = _Problem("plmm", cube, endmembers, mask)
    shares, count = problem.first_abundances(sum_to_one=True), len(problem.start)
    apart = 2 * (count * torch.eye(count).to(shares) - 1)  # the slope of half the mutual distances
    usual_smoothness, usual_volume = _usual_weights(problem, shares, apart)
    linking = (
        usual_smoothness
        if smoothness is None
        else checks.number("smoothness", smoothness, 0, 1e100)
    )
    pull = usual_volume if volume is None else checks.number("volume", volume, 0, 1e100)
    linking *= 2 * problem.grid.is_image / problem.unit  # each edge counts from both ends
    rule = linking / 4, 0.8, math.inf  # kept = 1 / (1 + step / weight)
    for _ in range(iterations):
        old_shares, old_endmembers = shares, problem.endmembers
        shares = problem.stepped(shares, (tightness, 0.0), rule, steps if linking else 1)
        problem.set_endmembers(_shared(problem, old_shares, shares, tightness, pull * apart))
        moved = (problem.endmembers, old_endmembers), (shares, old_shares)
        if all(_has_settled(*each, 1, tolerance) for each in moved):
            break
    return problem.result(shares, tightness)


def _usual_weights(problem: _Problem, shares: Tensor, apart: Tensor) -> tuple[float, float]:
    """From the terms' sizes at the start."""
    flat, usable = shares.flatten(1), problem.usable
    slopes = problem.gram @ flat - 2 * problem.products.flatten(0, 1).T
    misfit = problem.squares.sum() + (flat * slopes).sum()
    across = shares.diff(dim=2).square().sum(0) * usable[:, 1:] * usable[:, :-1]
    down = shares.diff(dim=1).square().sum(0) * usable[1:] * usable[:-1]
    roughness, spread = 2 * (across.sum() + down.sum()), (apart * problem.gram).sum()
    size, count = max(0.0, float(misfit)), len(shares)
    return (
        4 * count / problem.blocks.bands * size * problem.unit / float(roughness)
        if roughness > 1e-9
        else 0.0,
        _VOLUME_SHARE * size / float(spread) if spread > 1e-12 else 0.0,
    )


def _shared(
    problem: _Problem, anchor: Tensor, shares: Tensor, tightness: float, penalty: Tensor
) -> Tensor:
    """The endmembers, not negative, that best fit what the perturbations at `anchor` leave."""
    sums = endmember_sums(problem.spectra, anchor.flatten(1), shares.flatten(1), tightness)
    products, carried, gram = sums.split([problem.blocks.bands, len(shares), len(shares)], 1)
    products, gram = torch.addmm(products, carried, problem.endmembers), gram + penalty
    # A material that no pixel holds stays where it is.
    hold = 1e-9 * gram.diagonal().max().clamp(min=1)
    gram.diagonal().add_(hold)
    products += hold * problem.endmembers
    size = gram.diagonal().max()
    return least_squares(products.T / size, gram / size, False).T.contiguous()
