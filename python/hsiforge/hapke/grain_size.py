"""A grain's albedo from its optical constants and size, by Hapke's equivalent slab.

    w = Se + (1 - Se) (1 - Si) Θ / (1 - Si Θ)        Θ = exp(-4π k ⟨D⟩ / λ)

docs/hapke-model.md has the rest. Nothing scatters inside the grain.
"""

import math

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.core.arrays import Array, ArrayLike, as_floats, as_tensor, device_of, in_kind
from hsiforge.core.kinds import answers_in_kind
from hsiforge.hapke.terms import check_maps

USUAL_INDEX = 1.6  # of silicates

_NANOMETRES = 1000  # in a micrometre
_MOST_STEPS = 30


@answers_in_kind
def slab_albedo(n: ArrayLike, k: ArrayLike, wavelengths: ArrayLike, grain_size: ArrayLike) -> Array:
    """The single-scattering albedos [..., B] of grains whose refractive index is `n` + i`k`.

    `n`, `k` and `wavelengths` in nanometres are numbers or [..., B]. `grain_size`, the diameter in
    micrometres, is a number or [...]. A negative `k` gives NaN. Differentiable.
    """
    k_, n_, places, size = _given({"k": k, "n": n, "wavelengths": wavelengths}, grain_size)
    passed = (-k_.where(k_ >= 0, torch.nan) * size * _depth(n_, places)).exp()
    return in_kind(_albedo(passed, n_, _outer(n_, k_)), n, k, wavelengths, grain_size)


@answers_in_kind
def absorption_index(
    albedo: ArrayLike, n: ArrayLike, wavelengths: ArrayLike, grain_size: ArrayLike
) -> Array:
    """The `k` [..., B] with which `slab_albedo` gives those albedos; the smaller, if two do.

    It is NaN for an albedo above 1, or so low that only the grain's surface reflects.
    """
    w, n_, places, size = _given({"albedo": albedo, "n": n, "wavelengths": wavelengths}, grain_size)
    depth, k = size * _depth(n_, places), torch.zeros_like(w)
    for _ in range(_MOST_STEPS):  # k enters Se too, though hardly unless the grain is opaque
        k, before = -_passed(w, n_, _outer(n_, k)).log() / depth, k
        k = k.where((w <= 1) & (k < math.inf), torch.nan)
        moved = (k - before).abs() > 4 * torch.finfo(k.dtype).eps * k
        if not checks.is_recording(k) and not moved.any():
            break
    return in_kind(k.abs(), albedo, n, wavelengths, grain_size)


@answers_in_kind
def slab_grain_size(albedo: ArrayLike, n: ArrayLike, k: ArrayLike, wavelengths: ArrayLike) -> Array:
    """The diameter in micrometres with which `slab_albedo` gives each of the albedos [..., B], or
    NaN if none does."""
    w, n_, k_, places = _given({"albedo": albedo, "n": n, "k": k, "wavelengths": wavelengths})
    size = -_passed(w, n_, _outer(n_, k_)).log() / (k_ * _depth(n_, places))
    found = size.abs().where((w <= 1) & (k_ > 0) & (size < math.inf), torch.nan)
    return in_kind(found, albedo, n, k, wavelengths)


@answers_in_kind
def resized(
    albedo: ArrayLike, from_size: ArrayLike, to_size: ArrayLike, n: ArrayLike = USUAL_INDEX
) -> Array:
    """The albedos [..., B] that grains of `from_size` would have at `to_size`.

    The sizes are numbers or [...], in any one unit; the refractive index `n` is a number or
    [..., B]. Grains that are opaque already stay as they are. Outside [0, 1] it gives NaN.
    """
    w, n_, before, after = _given({"albedo": albedo, "n": n}, from_size, to_size)
    found = moved(w, after / before, n_).where((w >= 0) & (w <= 1), torch.nan)
    return in_kind(found, albedo, from_size, to_size, n)


def moved(albedo: Tensor, ratio: Tensor, n: Tensor) -> Tensor:
    """`resized` without its checks. It leaves out k², which is tiny wherever light gets through."""
    outer = _outer(n, 0.0)
    clear = albedo > outer
    passed = _passed(albedo.where(clear, 1), n, outer)
    # Not `pow`, which torch rounds by a value's place in its array.
    return _albedo((passed.log() * ratio).exp(), n, outer).where(clear, albedo)


def _outer(n: Tensor, k: Tensor | float) -> Tensor:
    """Se, the part of the light from outside that the surface reflects."""
    return ((n - 1) * (n - 1) + k * k) / ((n + 1) * (n + 1) + k * k) + 0.05


def _inner(n: Tensor) -> Tensor:
    """Si, likewise from inside."""
    return 1.014 - 4 / (n * (n + 1) * (n + 1))


def _depth(n: Tensor, wavelengths: Tensor) -> Tensor:
    """-ln Θ, for k = 1 and a diameter of a micrometre."""
    path = 2 / 3 * (n**2 - (n**2 - 1) ** 1.5 / n)
    return 4 * math.pi * _NANOMETRES * path / wavelengths


def _albedo(passed: Tensor, n: Tensor, outer: Tensor) -> Tensor:
    # As 1 less what is absorbed, so that it never passes 1.
    return 1 - (1 - outer) * (1 - passed) / (1 - _inner(n) * passed)


def _passed(albedo: Tensor, n: Tensor, outer: Tensor) -> Tensor:
    """Θ."""
    return (albedo - outer) / (albedo - outer + (1 - _inner(n)) * (1 - albedo))


def _given(by_band: dict[str, ArrayLike], *sizes: ArrayLike) -> list[Tensor]:
    """Tensors in the precision of the first; the sizes gain the band axis."""
    (name, value), *_ = by_band.items()
    first = as_floats(**{name: value})[0].to(device_of(*by_band.values(), *sizes))
    tensors = {key: as_tensor(key, each).to(first) for key, each in by_band.items()}
    has_bands = any(each.ndim for each in tensors.values())
    labels = ("grain_size",) if len(sizes) == 1 else ("from_size", "to_size")
    for key, each in zip(labels, sizes, strict=False):
        size = as_tensor(key, each).to(first)
        tensors[key] = size[..., None] if has_bands else size
    check_maps({key: each.shape for key, each in tensors.items()}, ())
    for key, each in tensors.items():
        if key in ("albedo", "k") or checks.is_recording(each):
            continue
        if key == "n" and ((each < 1) | (each > 5)).any():
            raise ValueError("n, the real part of the refractive index, must be from 1 to 5")
        if key == "wavelengths" and (each < 100).any():
            raise ValueError("wavelengths must be in nanometres, and at least 100")
        if ((each <= 0) | each.isinf()).any():
            raise ValueError(f"{key} must be positive and finite")
    return list(tensors.values())
