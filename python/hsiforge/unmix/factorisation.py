"""Blind unmixing by non-negative matrix factorisation."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from hsiforge import runtime
from hsiforge.core import checks
from hsiforge.core.arrays import Array, ArrayLike
from hsiforge.ops.memory import new_output
from hsiforge.ops.nmf import BAND_PADDING, nmf_
from hsiforge.unmix.abundances import fcls
from hsiforge.unmix.cloud import Cloud
from hsiforge.unmix.extraction import vertices
from hsiforge.unmix.result import Unmixing, unmixes_in_kind

_FLOOR = 1e-3  # of the start, since a multiplicative update never leaves zero
_TINY = 1e-15  # keeps products clear of denormal numbers
_LOOK_EVERY = 10
_USUAL_SHARE = 0.1


@unmixes_in_kind
@runtime.isolated
def nmf(
    cube: ArrayLike,
    materials: int,
    seed: int = 0,
    mask: ArrayLike | None = None,
    *,
    sparsity: float | str | None = None,
    sum_weight: float = 15.0,
    iterations: int = 1000,
    tolerance: float = 1e-5,
) -> Unmixing[Array]:
    """L1/2-NMF (Qian, Jia, Zhou and Robles-Kelly 2011): the endmembers [R, B] and abundances
    [..., R] of a cube [..., B], started from VCA and FCLS.

    `sparsity` weighs the abundances' square roots against the misfit of the cube over its maximum;
    "paper" is the paper's estimate, which draws dark materials towards the others, and the default
    is a tenth of that. `sum_weight` holds their sum near 1, and they are normalised at the end. It
    stops once a step moves no endmember by `tolerance`. It works on a float32 copy, with negative
    values as 0. Pixels with a NaN, or False in `mask`, give NaN.
    """
    checks.integer("iterations", iterations, 1), checks.number("tolerance", tolerance, 0)
    constant = checks.number("sum_weight", sum_weight, 0, 1e6) ** 2
    cloud = Cloud(cube, materials, mask)
    spectra, peak = _normalised(cloud)
    if sparsity is None or sparsity == "paper":
        sparsity = _sparseness(cloud) * (_USUAL_SHARE if sparsity is None else 1)
    sparsity = checks.number("sparsity", sparsity, 0)
    bands, padded = cloud.blocks.bands, spectra.shape[1]
    endmembers = pad((vertices(cloud, seed) / peak).float().clamp(min=_FLOOR), (0, padded - bands))
    shares = fcls(spectra, endmembers).clamp_(min=_FLOOR)
    products, gram = shares.T @ spectra, shares.T @ shares
    for iteration in range(1, iterations + 1):
        before = endmembers
        endmembers = (before * products).div_((gram @ before).add_(_TINY)).clamp_(min=_TINY)
        sums = nmf_(spectra, endmembers, shares, constant, sparsity)
        products, gram = sums[:, :padded], sums[:, padded:]
        if iteration % _LOOK_EVERY == 0 and (endmembers - before).abs().max() < tolerance:
            break
    return Unmixing(
        cloud.answer(endmembers[:, :bands].double() * peak),
        cloud.maps(shares / shares.sum(1, keepdim=True)),
    )


def _normalised(cloud: Cloud) -> tuple[Tensor, float]:
    """The spectra over their maximum, with bands of zeros as the kernel wants them."""
    peak = max(float(block.max()) for block in cloud.spectra() if len(block))
    if peak <= 0:
        raise ValueError("the cube has no positive value, so it has no non-negative factors")
    bands, first = cloud.blocks.bands, 0
    spectra = new_output(cloud.mean, (cloud.count, bands + -bands % BAND_PADDING), torch.float32)
    for block in cloud.spectra():
        spectra[first : first + len(block)] = pad(
            (block / peak).clamp_(min=0), (0, -bands % BAND_PADDING)
        )
        first += len(block)
    return spectra, peak


def _sparseness(cloud: Cloud) -> float:
    """Hoyer's measure of each band, summed and divided by the root of their number."""
    evenness = (
        (cloud.mean.abs() / cloud.products.diagonal().sqrt()).nan_to_num(1, 1, 1).clamp(max=1)
    )
    return float((1 - evenness).sum()) * math.sqrt(cloud.count / (cloud.count - 1) / len(evenness))
