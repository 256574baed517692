"""Reflectance from single-scattering albedo, and back."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.core.arrays import (
    Array,
    ArrayLike,
    as_floats,
    as_output,
    as_tensor,
    device_of,
    in_kind,
)
from hsiforge.hapke.parameters import ISOTROPIC, Geometry, Photometry
from hsiforge.ops import hapke, hapke_terms, native

H_FUNCTIONS = ("1981", "1993", "2002")


def reflectance(
    albedo: ArrayLike,
    geometry: Geometry,
    photometry: Photometry = ISOTROPIC,
    h_function: str = "1981",
    out: Array | None = None,
    *,
    radiance_factor: bool = False,
) -> Any:
    """The reflectance factor, or radiance factor I/F, of single-scattering albedos [..., B].

    Arrays in `geometry` and `photometry` broadcast against the pixel axes `...`. Albedos outside
    [0, 1] and impossible pixels give NaN. Differentiable once, in the albedo and all parameters.
    """
    settings = h_function, radiance_factor, False, False
    return _convert("albedo", albedo, parameters_of(geometry, photometry), out, *settings)


def albedo(
    reflectance: ArrayLike,
    geometry: Geometry,
    photometry: Photometry = ISOTROPIC,
    h_function: str = "1981",
    clip: bool = False,
    out: Array | None = None,
    *,
    radiance_factor: bool = False,
) -> Any:
    """The inverse of `reflectance`, by Newton's method.

    A value that no albedo gives is NaN, or with `clip` 0 or 1. NaN and impossible pixels stay NaN.
    Differentiable once, in the reflectance and all parameters.
    """
    settings = h_function, radiance_factor, True, bool(clip)
    return _convert("reflectance", reflectance, parameters_of(geometry, photometry), out, *settings)


def parameters_of(geometry: Geometry, photometry: Photometry) -> tuple[Any, ...]:
    for name, value, kind in (
        ("geometry", geometry, Geometry),
        ("photometry", photometry, Photometry),
    ):
        if not isinstance(value, kind):
            raise TypeError(f"{name} must be a {kind.__name__}, not {type(value).__name__}")
    return (*geometry.values(), *photometry.values())


def year_of(h_function: str) -> int:
    return int(checks.one_of("h_function", str(h_function), H_FUNCTIONS))


def terms_for(
    values: Tensor, parameters: Sequence[Any], year: int, radiance_factor: bool
) -> Tensor:
    """The terms [TERMS, ...] for values [..., B], with at least as many axes, in their precision."""
    maps: dict[str, Tensor] = {}
    constants = [0.0] * len(parameters)
    for at, value in enumerate(parameters):
        if isinstance(value, int | float):
            constants[at] = float(value)
        else:
            name = hapke_terms.PARAMETERS[at]
            maps[name] = as_tensor(name, value).to(values)
    pixels = values.shape[:-1]
    if any(tensor.shape != pixels for tensor in maps.values()):
        maps = _broadcast(maps, list(pixels))
    given = [maps.get(name) for name in hapke_terms.PARAMETERS]
    like = torch.empty(0, dtype=values.dtype, device=values.device)
    terms = hapke_terms.terms(like, *given, constants, year, bool(radiance_factor))
    missing = values.ndim - terms.ndim
    return terms.view(hapke_terms.TERMS, *[1] * missing, *terms.shape[1:]) if missing > 0 else terms


def _broadcast(maps: dict[str, Tensor], pixels: list[int]) -> dict[str, Tensor]:
    for name, tensor in maps.items():
        # More axes than the pixels have would turn a map [H, W, 1] into a cube of cubes.
        if (pixels and tensor.ndim > len(pixels)) or not _broadcastable(tensor.shape, pixels):
            raise ValueError(
                f"{name} {list(tensor.shape)} does not fit the pixel axes {pixels}; the values' "
                "last axis is bands, so to vary it by band give them one more: values[..., None]"
            )
    try:
        return dict(zip(maps, torch.broadcast_tensors(*maps.values()), strict=True))
    except RuntimeError:
        shapes = ", ".join(f"{name} {list(tensor.shape)}" for name, tensor in maps.items())
        raise ValueError(f"the parameters' shapes do not fit each other: {shapes}") from None


def spread_over(values: Tensor, terms: Tensor) -> Tensor:
    """The values, repeated along the axes where only the terms vary."""
    if terms.shape[1:] == values.shape[:-1]:
        return values
    pixels = [*[1] * (terms.ndim - values.ndim), *values.shape[:-1]]
    shape = [
        theirs if mine == 1 else mine for mine, theirs in zip(pixels, terms.shape[1:], strict=True)
    ]
    return values.expand(*shape, values.shape[-1])


def _broadcastable(first: Sequence[int], second: Sequence[int]) -> bool:
    return all(a == b or a == 1 or b == 1 for a, b in zip(first[::-1], second[::-1], strict=False))


def _convert(
    name: str,
    given: ArrayLike,
    parameters: Sequence[Any],
    out: Array | None,
    h_function: str,
    radiance_factor: bool,
    inverse: bool,
    clip: bool,
) -> Any:
    (values,) = as_floats(**{name: given})
    values = values if isinstance(given, Tensor) else values.to(device_of(*parameters))
    year, single = year_of(h_function), values.ndim == 0
    values = values[None] if single else values
    terms = terms_for(values, parameters, year, radiance_factor)
    arguments = spread_over(values, terms), terms, year, inverse, clip
    if out is None:
        result = hapke.hapke(*arguments)
        return in_kind(result[..., 0] if single else result, given, *parameters)
    native.refuse_gradients_with_out(values, terms, target := as_output(out))
    hapke.hapke_out(*arguments, target[..., None] if single else target)
    return out
