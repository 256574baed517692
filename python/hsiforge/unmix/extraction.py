"""Endmembers as the purest pixels of a cube [..., B].

Each function leaves out pixels with a NaN, or False in `mask`, and gives endmembers [R, B].
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from hsiforge import runtime
from hsiforge.core import checks
from hsiforge.core.arrays import Array, ArrayLike
from hsiforge.core.kinds import answers_in_kind
from hsiforge.unmix.cloud import Cloud, extremes, farthest, leading

_CLEAR_OF_NOISE = 10  # times the noise; a darker pixel has no direction to speak of
_BETTER = 1 + 1e-9  # beyond rounding


@answers_in_kind
@runtime.isolated
def vca(cube: ArrayLike, materials: int, seed: int = 0, mask: ArrayLike | None = None) -> Array:
    """Vertex component analysis (Nascimento and Bioucas-Dias 2005): endmembers [R, B] that are the
    most extreme pixels of a cube [..., B], with the noise outside their subspace removed."""
    cloud = Cloud(cube, materials, mask)
    return cloud.answer(vertices(cloud, seed))


def vertices(cloud: Cloud, seed: int) -> Tensor:
    materials, (powers, axes) = cloud.materials, leading(cloud.products)
    noise = float(powers[materials:].sum())
    signal = float(powers.sum()) * (1 - materials / len(axes)) - noise
    # The paper's threshold: a clean cube is projected along rays, which removes shading, and a
    # noisy one onto its affine hull, since rays would magnify the noise of dark pixels.
    # Rays also lose a black material, which shows as one dimension fewer above the noise.
    strongest_noise = float(powers[materials:][:1].sum()) + 1e-7 * float(powers[0])
    if signal > noise * materials * 10**1.5 and powers[materials - 1] > 2 * strongest_noise:
        axes, origin = axes[:materials].flip(0), torch.zeros_like(cloud.mean)
        scores = cloud.scores(axes)
        depth = (axes @ cloud.mean)[None] @ scores
        floor = (
            _CLEAR_OF_NOISE * math.sqrt(max(noise, 0) * materials / len(powers)) * cloud.mean.norm()
        )
        points = scores * depth.reciprocal().where(depth > floor + 1e-9 * depth.max(), 0)
    else:
        axes, origin = cloud.principal[1][: materials - 1].flip(0), cloud.mean
        scores = cloud.scores(axes) - axes @ origin[:, None]
        points = torch.cat([scores, scores.square().sum(0).max().sqrt().expand(1, cloud.count)])
    return scores[:, extremes(points, seed)].T @ axes + origin


@answers_in_kind
@runtime.isolated
def nfindr(cube: ArrayLike, materials: int, seed: int = 0, mask: ArrayLike | None = None) -> Array:
    """N-FINDR (Winter 1999): endmembers [R, B] that are the pixels of a cube [..., B] that span the
    largest simplex, noise included."""
    cloud = Cloud(cube, materials, mask)
    chosen = largest_simplex(cloud.affine()[0], seed).pixels
    return cloud.answer(cloud.blocks.spectra_at(cloud.places(chosen)))


class Simplex(NamedTuple):
    pixels: list[int]
    sweeps: int


def largest_simplex(points: Tensor, seed: int, most_sweeps: int = 1000) -> Simplex:
    """Of points [R, N] whose last coordinate is 1."""
    chosen, sweeps, grown = extremes(points, seed), 0, True
    while grown and sweeps < most_sweeps:
        sweeps, grown = sweeps + 1, False
        for vertex in range(len(chosen)):
            # A pixel in this vertex's place multiplies the volume by its barycentric coordinate.
            place, factor = farthest(torch.linalg.pinv(points[:, chosen])[vertex], points)
            if factor > _BETTER:
                chosen[vertex], grown = place, True
    return Simplex(chosen, sweeps)


@answers_in_kind
@runtime.isolated
def nabo(
    cube: ArrayLike,
    materials: int,
    seed: int = 0,
    mask: ArrayLike | None = None,
    *,
    patience: int = 10,
) -> Array:
    """Negative-abundance-oriented extraction (Marrero et al. 2013): endmembers [R, B] that are the
    pixels of a cube [..., B] that leave the others the least negative abundances, with the noise
    outside their subspace removed.

    Pixels are tried in each endmember's place, most negative first, until `patience` in a row fail.
    """
    checks.integer("patience", patience, 1)
    cloud = Cloud(cube, materials, mask)
    points, basis = cloud.affine()
    chosen = extremes(points, seed)
    while swap := _better_swap(torch.linalg.pinv(points[:, chosen]) @ points, patience):
        chosen[swap[0]] = swap[1]
    return cloud.answer(points[:, chosen].T @ basis)


def _better_swap(shares: Tensor, patience: int) -> tuple[int, int] | None:
    """A vertex and the pixel to take its place, given unconstrained abundances [R, N]."""

    def energy(abundances: Tensor) -> float:
        return -float(abundances.amin(0).clamp_(max=0).sum())

    now, trial = energy(shares), torch.empty_like(shares)
    lowest, pixels = shares.amin(0).topk(min(patience, shares.shape[1]), largest=False)
    for pixel in pixels[lowest < -1e-9].tolist():
        energies = {}
        for vertex, own in enumerate(shares[:, pixel].tolist()):
            if abs(own) > 1e-6:  # or the simplex would be flat
                weights = -shares[:, pixel] / own
                weights[vertex] += 1 / own
                energies[vertex] = energy(torch.addr(shares, weights, shares[vertex], out=trial))
        if energies and min(energies.values()) * _BETTER + 1e-9 < now:
            return min(energies, key=energies.__getitem__), pixel
    return None
