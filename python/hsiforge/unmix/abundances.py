"""Abundances by constrained least squares, solved exactly."""

from typing import Any

import torch
from torch import Tensor

from hsiforge import runtime
from hsiforge.core import checks
from hsiforge.core.arrays import ArrayLike, as_tensor, device_of, in_kind
from hsiforge.ops.least_squares import least_squares
from hsiforge.ops.mix import mix_transposed
from hsiforge.unmix.blocks import Blocks


def fcls(cube: ArrayLike, endmembers: ArrayLike, mask: ArrayLike | None = None) -> Any:
    """Fully constrained least squares: the abundances [..., R], not negative and summing to 1, that
    best mix endmembers [R, B] into each pixel of a cube [..., B].

    It works in float64, a block at a time, and answers in the cube's precision. A pixel with a NaN,
    or False in `mask`, gives NaN. Of duplicate endmembers, the first gets the abundance.
    """
    return in_kind(_solve(cube, endmembers, mask, sum_to_one=True), cube, endmembers)


def nnls(cube: ArrayLike, endmembers: ArrayLike, mask: ArrayLike | None = None) -> Any:
    """Non-negative least squares: `fcls` without the sum."""
    return in_kind(_solve(cube, endmembers, mask, sum_to_one=False), cube, endmembers)


def scls(cube: ArrayLike, endmembers: ArrayLike, mask: ArrayLike | None = None) -> Any:
    """Scaled least squares: `nnls` divided by its sum, so that a pixel's brightness does not
    matter. A black pixel gives NaN."""
    weights = _solve(cube, endmembers, mask, sum_to_one=False)
    return in_kind(weights / weights.sum(-1, keepdim=True), cube, endmembers)


@runtime.isolated
def ucls(cube: ArrayLike, endmembers: ArrayLike, mask: ArrayLike | None = None) -> Any:
    """Unconstrained least squares."""
    blocks, spectra = _checked(cube, endmembers, mask)
    inverse = torch.linalg.pinv(spectra).T
    found = torch.cat([mix_transposed(block, inverse).to(blocks.dtype) for block in blocks])
    return in_kind(found.view(*blocks.pixels, len(spectra)), cube, endmembers)


def _checked(
    cube: ArrayLike, endmembers: ArrayLike, mask: ArrayLike | None
) -> tuple[Blocks, Tensor]:
    blocks = Blocks(cube, mask, device_of(cube, endmembers))
    spectra = as_tensor("endmembers", endmembers).to(blocks.device, torch.float64)
    checks.shape("endmembers", spectra, "materials", "bands")
    checks.integer("the number of materials", len(spectra), 1, checks.MAX_MATERIALS)
    if spectra.shape[1] != blocks.bands:
        raise ValueError(
            f"endmembers has {spectra.shape[1]} bands but the cube has {blocks.bands}; drop the "
            "bad bands or resample one of them"
        )
    if not spectra.isfinite().all():
        raise ValueError("endmembers holds NaN or infinity")
    return blocks, spectra


@runtime.isolated
def _solve(
    cube: ArrayLike, endmembers: ArrayLike, mask: ArrayLike | None, sum_to_one: bool
) -> Tensor:
    blocks, spectra = _checked(cube, endmembers, mask)
    # With the sum fixed, what all endmembers share can go, and the problem is far better
    # conditioned. Without it, each endmember can have unit length.
    centre = spectra.mean(0) if sum_to_one else torch.zeros_like(spectra[0])
    lengths = (spectra - centre).norm(dim=1, keepdim=True)
    lengths = lengths.max() if sum_to_one else lengths
    lengths = lengths.where(lengths > 0, 1)
    axes = (spectra - centre) / lengths
    # A constant changes nothing where the sum is 1, and makes the centred matrix definite.
    gram = mix_transposed(axes, axes) + sum_to_one / len(axes)
    axes = axes / lengths if sum_to_one else axes
    offset = mix_transposed(centre, axes)

    def solved(block: Tensor) -> Tensor:
        found = least_squares(mix_transposed(block, axes) - offset, gram, sum_to_one)
        return (found if sum_to_one else found / lengths.T).to(blocks.dtype)

    return torch.cat([solved(block) for block in blocks]).view(*blocks.pixels, len(axes))
