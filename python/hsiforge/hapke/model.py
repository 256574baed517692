"""Reflectance from single-scattering albedo, and back."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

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
    spans_of,
)
from hsiforge.core.kinds import answers_in_kind
from hsiforge.hapke.parameters import (
    ISOTROPIC,
    LABORATORY,
    PHOTOMETRY,
    Geometry,
    PerBand,
    Photometry,
)
from hsiforge.hapke.terms import (
    BandGrains,
    Terms,
    Variant,
    broadcast,
    check_maps,
    output_like,
    terms_for,
)
from hsiforge.ops import native
from hsiforge.ops.hapke_terms import ANGLES, GRAINS

Parameters = Mapping[str, Any]  # by name: numbers, arrays or PerBand

# Values whose own terms are held at once: on the CPU, few enough to stay in its cache.
_CPU_TERMS, _GPU_TERMS = 1 << 17, 1 << 23
_DARKEST = 1e-6  # an albedo below which reflectance is proportional to it


@answers_in_kind
def reflectance(
    albedo: ArrayLike,
    geometry: Geometry,
    photometry: Photometry = ISOTROPIC,
    h_function: str | None = None,
    out: Array | None = None,
    *,
    radiance_factor: bool = False,
) -> Array:
    """The reflectance factor, or radiance factor I/F, of single-scattering albedos [..., B].

    Arrays in `geometry` and `photometry` broadcast against the pixel axes `...`. `h_function` is
    "1981", "1993" or "2002"; by default the first, but the last for `Photometry.from_hapke_2012`.
    Albedos outside [0, 1] and impossible pixels give NaN. Differentiable once, in the albedo and
    all parameters.
    """
    model = geometry, photometry, h_function, radiance_factor
    return _public("albedo", albedo, *model, False, False, out)


@answers_in_kind
def albedo(
    reflectance: ArrayLike,
    geometry: Geometry,
    photometry: Photometry = ISOTROPIC,
    h_function: str | None = None,
    clip: bool = False,
    out: Array | None = None,
    *,
    radiance_factor: bool = False,
) -> Array:
    """The single-scattering albedos [..., B] that give those values: the inverse of `reflectance`.

    A value that no albedo gives is NaN, or with `clip` 0 or 1. NaN and impossible pixels stay NaN.
    Differentiable once, in the reflectance and all parameters.
    """
    model = geometry, photometry, h_function, radiance_factor
    return _public("reflectance", reflectance, *model, True, bool(clip), out)


@answers_in_kind
def corrected(
    reflectance: ArrayLike,
    geometry: Geometry,
    photometry: Photometry = ISOTROPIC,
    h_function: str | None = None,
    *,
    standard: Geometry = LABORATORY,
    radiance_factor: bool = False,
) -> Array:
    """Reflectance factors [..., B], or I/F, as they would be at the `standard` geometry.

    Each is multiplied by the model's ratio between the two geometries at its own albedo. One that
    no albedo gives, as noise can make it, takes the ratio of the nearest that one does. Impossible
    pixels give NaN. Differentiable once.
    """
    own, wanted = (parameters_of(each, photometry) for each in (geometry, standard))
    inputs = reflectance, *arrays_in(own), *standard.values()
    values, single = values_of("reflectance", reflectance, own)
    values = values.to(device_of(*inputs))
    variant = Variant.of(photometry.phase_function, h_function, radiance_factor)
    found = converted(values, own, variant, inverse=True, clip=True)
    if native.is_tracked(found):  # the slope at w = 1 is infinite, and the clipping's is 0
        found = found.clamp(min=_DARKEST).where(found < 1, found.detach())
        result = values * converted(found, wanted, variant) / converted(found, own, variant)
    else:
        result = converted(found.clamp_(min=_DARKEST), wanted, variant)
        result.div_(converted(found, own, variant)).mul_(values)
    return in_kind(result[..., 0] if single else result, *inputs)


def parameters_of(geometry: Geometry, photometry: Photometry) -> dict[str, Any]:
    for name, value, kind in (
        ("geometry", geometry, Geometry),
        ("photometry", photometry, Photometry),
    ):
        if not isinstance(value, kind):
            raise TypeError(f"{name} must be a {kind.__name__}, not {type(value).__name__}")
    given = *geometry.values(), *photometry.values()
    return dict(zip((*ANGLES, *PHOTOMETRY), given, strict=True))


def arrays_in(parameters: Parameters) -> list[Any]:
    return [each.values if isinstance(each, PerBand) else each for each in parameters.values()]


def values_of(name: str, given: ArrayLike, parameters: Parameters) -> tuple[Tensor, bool]:
    """A user's values as a tensor [..., B], and whether they were one number."""
    (values,) = as_floats(**{name: given})
    if not isinstance(given, Tensor):
        values = values.to(device_of(*arrays_in(parameters)))
    if values.ndim == 0:
        return values[None], True
    bands = values.shape[-1]
    for key in PHOTOMETRY if bands > 1 else ():
        if not isinstance(value := parameters.get(key, 0), int | float | PerBand):
            shape = as_tensor(key, value).shape
            if shape[-1:] == (bands,) and (values.ndim == 1 or len(shape) < values.ndim - 1):
                raise ValueError(
                    f"{key} {list(shape)} could be meant by band or by pixel of {name} "
                    f"{list(values.shape)}; give it as hapke.per_band({key}), or give both an axis "
                    "for each of the pixels'"
                )
    return values, False


def converted(
    values: Tensor,
    parameters: Parameters,
    variant: Variant,
    inverse: bool = False,
    clip: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Albedos [..., B] to reflectances, or back, by the quickest way that the parameters allow."""
    banded = {name for name, each in parameters.items() if isinstance(each, PerBand)}
    if not banded:
        terms = terms_for(values, parameters, variant)
        if out is not None:
            native.refuse_gradients_with_out(values, terms, out)
        return Terms(terms, variant.year).convert(values, inverse, clip, out)
    arrays = {
        name: as_tensor(name, each).to(values)
        for name, each in zip(parameters, arrays_in(parameters), strict=True)
        if not isinstance(each, int | float)
    }
    for name in banded:
        if arrays[name].shape[-1] != values.shape[-1]:
            raise ValueError(
                f"{name} has {arrays[name].shape[-1]} bands but the values have {values.shape[-1]}"
            )
    pixels = {name: each.shape[: -1 if name in banded else None] for name, each in arrays.items()}
    check_maps(pixels, values.shape[:-1])
    if out is not None:
        native.refuse_gradients_with_out(values, *arrays.values(), out)
    given, is_tracked = {**parameters, **arrays}, native.is_tracked(values, *arrays.values())
    if not is_tracked and banded <= {*GRAINS} and not any(map(pixels.get, GRAINS)):
        rest = {name: each for name, each in given.items() if name not in GRAINS}
        terms = terms_for(values, rest, variant.without_grains())
        grains = BandGrains.of(given, variant.phase, values)
        return Terms(terms, variant.year, grains).convert(values, inverse, clip, out)

    # Each value is a pixel of its own.
    shape = [*broadcast(values.shape[:-1], *pixels.values()), values.shape[-1]]
    maps = {name: each if name in banded else each[..., None] for name, each in arrays.items()}
    convert = partial(converted, variant=variant, inverse=inverse, clip=clip)
    spread = values.expand(shape)[..., None]
    if out is None and (is_tracked or checks.is_recording(values)):
        return convert(spread, given | maps)[..., 0]
    out = output_like(values, shape) if out is None else out
    checks.shape("out", out, *shape)
    native.write_into(
        out, [values, *maps.values()], lambda to: _in_parts(convert, spread, given, maps, to)
    )
    return out


def _in_parts(
    convert: Any, values: Tensor, parameters: Parameters, maps: Mapping[str, Tensor], out: Tensor
) -> None:
    """Fills `out` [...] from values [..., 1], with the terms of few at a time."""
    varying = broadcast([1] * out.ndim, *(each.shape for each in maps.values()))
    count, most = math.prod(varying), _CPU_TERMS if out.is_cpu else _GPU_TERMS
    if count <= most:
        convert(values, {**parameters, **maps}, out=out[..., None])
        return
    axis = next(at for at, size in enumerate(varying) if size > 1)
    for span in spans_of(max(1, varying[axis] * most // count), varying[axis]):
        place, back = (*[slice(None)] * axis, span), axis - out.ndim
        cut = {
            name: each.narrow(back, span.start, span.stop - span.start)
            for name, each in maps.items()
            if each.ndim >= -back and each.shape[back] > 1
        }
        _in_parts(convert, values[place], parameters, {**maps, **cut}, out[place])


def _public(
    name: str,
    given: ArrayLike,
    geometry: Geometry,
    photometry: Photometry,
    h_function: str | None,
    radiance_factor: bool,
    inverse: bool,
    clip: bool,
    out: Array | None,
) -> Array:
    parameters = parameters_of(geometry, photometry)
    values, single = values_of(name, given, parameters)
    variant = Variant.of(photometry.phase_function, h_function, radiance_factor)
    if out is None:
        result = converted(values, parameters, variant, inverse, clip)
        return in_kind(result[..., 0] if single else result, given, *arrays_in(parameters))
    target = as_output(out)
    converted(values, parameters, variant, inverse, clip, target[..., None] if single else target)
    return out
