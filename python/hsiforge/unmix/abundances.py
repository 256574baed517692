"""Abundances by constrained least squares, solved exactly."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import pad

from hsiforge import runtime
from hsiforge.core import checks
from hsiforge.core.arrays import Array, ArrayLike, as_tensor, device_of, in_kind
from hsiforge.core.kinds import answers_in_kind
from hsiforge.ops.least_squares import least_squares
from hsiforge.ops.mix import mix_transposed
from hsiforge.ops.sparse_least_squares import PADDING, sparse_least_squares
from hsiforge.unmix.blocks import Blocks


@answers_in_kind
def fcls(cube: ArrayLike, endmembers: ArrayLike, mask: ArrayLike | None = None) -> Array:
    """Fully constrained least squares: the abundances [..., R], not negative and summing to 1, that
    best mix endmembers [R, B] into each pixel of a cube [..., B].

    It works in float64, a block at a time, and answers in the cube's precision. A pixel with a NaN,
    or False in `mask`, gives NaN. Of duplicate endmembers, the first gets the abundance.
    """
    return in_kind(_solve(cube, endmembers, mask, sum_to_one=True), cube, endmembers)


@answers_in_kind
def nnls(cube: ArrayLike, endmembers: ArrayLike, mask: ArrayLike | None = None) -> Array:
    """Non-negative least squares: abundances [..., R] as from `fcls`, but with any sum."""
    return in_kind(_solve(cube, endmembers, mask, sum_to_one=False), cube, endmembers)


@answers_in_kind
def scls(cube: ArrayLike, endmembers: ArrayLike, mask: ArrayLike | None = None) -> Array:
    """Scaled least squares: the abundances [..., R] of `nnls` divided by their sum, so that a
    pixel's brightness does not matter. A black pixel gives NaN."""
    weights = _solve(cube, endmembers, mask, sum_to_one=False)
    return in_kind(weights / weights.sum(-1, keepdim=True), cube, endmembers)


@answers_in_kind
@runtime.isolated
def ucls(cube: ArrayLike, endmembers: ArrayLike, mask: ArrayLike | None = None) -> Array:
    """Unconstrained least squares: abundances [..., R] as from `fcls`, but with any sign and
    sum."""
    blocks, spectra = checked(cube, endmembers, mask)
    inverse = torch.linalg.pinv(spectra).T
    found = torch.cat([mix_transposed(block, inverse).to(blocks.dtype) for block in blocks])
    return in_kind(found.view(*blocks.pixels, len(spectra)), cube, endmembers)


def checked(
    cube: ArrayLike, endmembers: ArrayLike, mask: ArrayLike | None, most: int = checks.MAX_SPECTRA
) -> tuple[Blocks, Tensor]:
    """The cube's blocks, and the endmembers in float64 beside them."""
    blocks = Blocks(cube, mask, device_of(cube, endmembers))
    spectra = as_tensor("endmembers", endmembers).to(blocks.device, torch.float64)
    checks.shape("endmembers", spectra, "materials", "bands")
    checks.integer("the number of materials", len(spectra), 1, most)
    if spectra.shape[1] != blocks.bands:
        raise ValueError(
            f"endmembers has {spectra.shape[1]} bands but the cube has {blocks.bands}; drop the "
            "bad bands or resample one of them"
        )
    if not spectra.isfinite().all():
        raise ValueError("endmembers holds NaN or infinity")
    if math.prod(blocks.pixels) * len(spectra) > checks.MAX_VALUES:
        raise ValueError(
            f"the abundances of {len(spectra)} spectra in {math.prod(blocks.pixels)} pixels are over "
            "the limit of 2^32 values; unmix the cube in parts"
        )
    return blocks, spectra


@runtime.isolated
def _solve(
    cube: ArrayLike, endmembers: ArrayLike, mask: ArrayLike | None, sum_to_one: bool
) -> Tensor:
    blocks, spectra = checked(cube, endmembers, mask)
    return blocks.gathered(solutions(blocks, spectra, sum_to_one))


def solutions(
    blocks: Blocks, spectra: Tensor, sum_to_one: bool, price: float = 0
) -> Iterator[Tensor]:
    """Part by part, the abundances [n, R] with the least half squared misfit plus `price` times
    their sum."""
    # With the sum fixed, what all endmembers share can go, and the problem is far better
    # conditioned. Without it, each endmember can have unit length.
    centre = spectra.mean(0) if sum_to_one else torch.zeros_like(spectra[0])
    lengths = (spectra - centre).norm(dim=1, keepdim=True)
    lengths = lengths.max() if sum_to_one else lengths
    lengths = lengths.where(lengths > 0, 1)
    axes, count = (spectra - centre) / lengths, len(spectra)
    large = count > checks.MAX_MATERIALS
    padded = pad(axes, (0, 0, 0, -count % PADDING)) if large else axes
    # A constant changes nothing where the sum is 1, and makes the centred matrix definite.
    gram = (axes @ padded.T if large else mix_transposed(axes, axes)).add_(sum_to_one / count)
    padded = padded / lengths if sum_to_one else padded
    offset = mix_transposed(centre, padded)
    if price and not sum_to_one:
        offset[:count] += price / lengths[:, 0]
    for part in blocks.parts(count):
        if large:
            products = torch.addmm(-offset, part.double(), padded.T)
            found = sparse_least_squares(products, gram, sum_to_one, blocks.bands)
        else:
            found = least_squares(mix_transposed(part, padded), gram, sum_to_one, offset)
        yield found if sum_to_one else found.div_(lengths.T)
