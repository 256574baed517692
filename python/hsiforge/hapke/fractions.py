"""Fractions of cross-section, in which albedos mix, and of mass, in which samples are weighed."""

import torch
from torch import Tensor

from hsiforge import runtime
from hsiforge.core import checks
from hsiforge.core.arrays import Array, ArrayLike, as_floats, as_tensor, in_kind
from hsiforge.core.kinds import answers_in_kind

_MOST_STEPS = 200


@answers_in_kind
def cross_section_fractions(
    mass: ArrayLike, density: ArrayLike = 1.0, grain_size: ArrayLike = 1.0
) -> Array:
    """The fractions that mix albedos, from mass fractions [..., R] of equant grains.

    `density` and `grain_size` are numbers or [R], in any units; only their product counts.
    """
    return _reweighed("mass", mass, density, grain_size, -1)


@answers_in_kind
def mass_fractions(
    cross_section: ArrayLike, density: ArrayLike = 1.0, grain_size: ArrayLike = 1.0
) -> Array:
    """Fractions of mass [..., R]: the inverse of `cross_section_fractions`."""
    return _reweighed("cross_section", cross_section, density, grain_size, 1)


@answers_in_kind
@runtime.isolated
def calibrate(cross_section_fractions: ArrayLike, mass_fractions: ArrayLike) -> Array:
    """Density times grain size [R], from mixtures [..., R] whose fractions are known both ways.

    It is known up to a factor, and has a geometric mean of 1. Given as the `density` of
    `mass_fractions` or `minerals`, it makes the least squared error in the mixtures' mass fractions.
    Mixtures with a NaN are left out; the others must link each material to all the rest.
    """
    given = cross_section_fractions, mass_fractions
    found, known = as_floats(cross_section_fractions=given[0], mass_fractions=given[1])
    if found.ndim == 0:
        raise ValueError("cross_section_fractions must be [..., materials]")
    checks.shape("mass_fractions", known, *found.shape)
    checks.simplex("cross_section_fractions", found)
    checks.simplex("mass_fractions", known)
    pairs = torch.stack([found, known]).detach().reshape(2, -1, found.shape[-1]).cpu().double()
    shares, masses = pairs[:, pairs.sum((0, 2)).isfinite()].clamp(min=0)
    _check_linked((shares > 0) & (masses > 0))
    return in_kind(_fitted_logarithms(shares, masses).exp().to(found), *given)


def per_material(name: str, value: object, like: Tensor) -> Tensor:
    """[R], from that or a number, for fractions like [..., R]."""
    values = as_tensor(name, value).to(like)
    if values.ndim:
        checks.shape(f"{name}, with one value per material,", values, like.shape[-1])
    return values.expand(like.shape[-1])


def mass_per_area(density: ArrayLike, grain_size: ArrayLike, like: Tensor) -> Tensor:
    """[R], up to a factor."""
    product = like.new_ones(like.shape[-1])
    for name, value in ("density", density), ("grain_size", grain_size):
        factors = per_material(name, value, like)
        if not ((factors > 0) & factors.isfinite()).all():
            raise ValueError(f"{name} must be positive and finite")
        product = product * (factors / factors.max())
    return product


def _reweighed(
    name: str, given: ArrayLike, density: ArrayLike, size: ArrayLike, power: int
) -> Array:
    (fractions,) = as_floats(**{name: given})
    if fractions.ndim == 0:
        raise ValueError(f"{name} must be [..., materials]")
    checks.simplex(name, fractions)
    fractions = fractions * mass_per_area(density, size, fractions) ** power
    return in_kind(fractions / fractions.sum(-1, keepdim=True), given, density, size)


def _check_linked(present: Tensor) -> None:
    reached = torch.arange(present.shape[1]) == 0
    for _ in range(len(reached)):
        reached = reached | present[(present & reached).any(1)].any(0)
    if not reached.all():
        raise ValueError(
            f"no chain of mixtures links material {int(reached.int().argmin())} to material 0, so "
            "their ratio cannot be found; add a mixture that holds both"
        )


def _fitted_logarithms(shares: Tensor, masses: Tensor) -> Tensor:
    """By Levenberg and Marquardt's method."""

    def predicted(logarithms: Tensor) -> Tensor:
        return (shares.log() + logarithms).softmax(-1)

    found, damping = shares.new_zeros(shares.shape[1]), 1e-2
    for _ in range(_MOST_STEPS):
        now = predicted(found)
        slopes = (now.diag_embed() - now[:, :, None] * now[:, None]).flatten(0, 1)
        normal = slopes.T @ slopes + damping * torch.eye(len(found), dtype=found.dtype)
        step = torch.linalg.solve(normal, slopes.T @ (masses - now).flatten())
        if step.abs().max() < 1e-12:
            break
        is_better = (predicted(found + step) - masses).norm() < (now - masses).norm()
        found = found + step if is_better else found
        damping = max(damping / 4, 1e-12) if is_better else damping * 8
    return found - found.mean()
