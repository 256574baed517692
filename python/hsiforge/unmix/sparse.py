"""Sparse regression on a library of up to 10,000 spectra [N, B].

The weights are in the cube's units, as in the authors' code. Their defaults are the usual ones for
a library that peaks at 1, times the square of its peak, so that the data's scale does not matter.
"""

import math

import torch
from torch import Tensor

from hsiforge import runtime
from hsiforge.core import checks
from hsiforge.core.arrays import Array, ArrayLike, in_kind
from hsiforge.core.kinds import answers_in_kind
from hsiforge.ops.sparse_step import sparse_step_
from hsiforge.unmix.abundances import checked, solutions
from hsiforge.unmix.grid import Grid

_USUAL_WEIGHT = 1e-3
# The steps on the prices and on the flows, the latter counted 8 times, must sum to 1 at most.
_PRICE_STEP, _FLOW_STEP, _RELAXATION = 0.5, 0.5 / 8, 1.8
_STIFFNESS = 60  # times the root of the smoothness; the quickest on the USGS library
_LEAST_ROOT = 3e-3  # with less, float32 would lose the abundances beside the prices
_LOOK_EVERY = 10
_MOST_TV_VALUES = 2**28  # in each of eight arrays


def weight_of(name: str, given: float | None, usual: float, spectra: Tensor) -> float:
    """A weight against the squared misfit."""
    if given is None:
        return usual * float(spectra.detach().abs().max()) ** 2
    return checks.number(name, given, 0, 1e100)


@answers_in_kind
@runtime.isolated
def sunsal(
    cube: ArrayLike,
    spectra: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    sparsity: float | None = None,
    sum_to_one: bool = False,
) -> Array:
    """The abundances [..., N] that SUnSAL (Bioucas-Dias and Figueiredo 2010) converges to: not
    negative, with the least half squared misfit plus `sparsity` (0.001) times their sum.

    They are found exactly, by an active set and not by ADMM. A pixel with a NaN, or False in `mask`,
    gives NaN.
    """
    blocks, library = checked(cube, spectra, mask)
    price = weight_of("sparsity", sparsity, _USUAL_WEIGHT, library)
    found = blocks.gathered(solutions(blocks, library, bool(sum_to_one), price))
    return in_kind(found, cube, spectra)


@answers_in_kind
@runtime.isolated
@torch.no_grad()
def sunsal_tv(
    cube: ArrayLike,
    spectra: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    sparsity: float | None = None,
    smoothness: float | None = None,
    iterations: int = 1000,
    tolerance: float = 1e-4,
) -> Array:
    """SUnSAL-TV (Iordache, Bioucas-Dias and Plaza 2012) on a cube [H, W, B]: `sunsal`, plus
    `smoothness` (0.001) times the absolute differences between adjacent pixels' abundances.

    It is a primal-dual iteration in float32 from `sunsal`'s answer, and stops once an iteration
    moves the abundances by less than `tolerance` of their norm.
    """
    checks.integer("iterations", iterations, 1), checks.number("tolerance", tolerance, 0)
    blocks, library = checked(cube, spectra, mask)
    if len(blocks.pixels) != 2:
        raise ValueError("sunsal_tv needs an image: the cube must be [height, width, bands]")
    grid, count = Grid(blocks, "sunsal_tv"), len(library)
    if count * grid.shape[0] * grid.shape[1] > _MOST_TV_VALUES:
        raise ValueError(
            f"sunsal_tv takes at most 2^28 pixels times spectra, not {list(blocks.pixels)} times "
            f"{count}; use a part of the cube or of the library"
        )
    price = weight_of("sparsity", sparsity, _USUAL_WEIGHT, library)
    limit = weight_of("smoothness", smoothness, _USUAL_WEIGHT, library)
    peak = float(library.abs().max())
    stiffness = _STIFFNESS * peak * max(math.sqrt(limit), _LEAST_ROOT * peak)
    exact = solutions(blocks, library, False, price)
    if limit == 0 or peak == 0:
        return in_kind(blocks.gathered(exact), cube, spectra)

    # The misfit's proximal step takes a point T to T + axes (aims - gains axes' T).
    axes, sizes, bands = torch.linalg.svd(library, full_matrices=False)
    damped = sizes / (sizes.square() + stiffness)
    start, usable = grid.maps(
        (
            torch.cat(
                [
                    found,
                    (part - found @ library) @ library.T / stiffness,
                    part.double() @ bands.T * damped,
                ],
                1,
            )
            for part, found in zip(blocks.parts(count), exact, strict=True)
        ),
        torch.float32,
    )
    first, prices, aims = start.split([count, count, len(sizes)])
    maps, aims = torch.stack([first - prices, first, prices, first]), aims.flatten(1).clone()
    del start, first, prices
    fitted, shares, reduced = maps[0].flatten(1), maps[3], torch.empty_like(aims)
    lowering, axes = (axes * (-sizes * damped)).T.float().contiguous(), axes.float()
    flows, before = maps.new_zeros(count, 2, *grid.shape), shares.clone()
    rule = usable, _FLOW_STEP, 1.0, limit / stiffness, _RELAXATION
    for iteration in range(1, iterations + 1):
        fitted.addmm_(axes, torch.addmm(aims, lowering, fitted, out=reduced))
        sparse_step_(maps, _PRICE_STEP, price / stiffness, flows, *rule)
        if iteration % _LOOK_EVERY == 0:
            if before.sub_(shares).norm() <= _LOOK_EVERY * tolerance * shares.norm():
                break
            before.copy_(shares)
    return in_kind(grid.answer(shares, usable), cube, spectra)
