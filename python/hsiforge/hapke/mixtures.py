"""Mixtures under Hapke's model."""

from typing import Any

from torch import Tensor

from hsiforge.core import checks
from hsiforge.core.arrays import Array, ArrayLike, as_floats, as_tensor, device_of, in_kind
from hsiforge.core.kinds import answers_in_kind
from hsiforge.hapke import model
from hsiforge.hapke.fractions import per_material
from hsiforge.hapke.parameters import ISOTROPIC, PHOTOMETRY, Geometry, PerBand, Photometry
from hsiforge.hapke.terms import Terms, Variant, broadcast, check_maps, spread_over, terms_for
from hsiforge.ops import hapke, native
from hsiforge.ops.mix import mix, result_shape


@answers_in_kind
def intimate(
    abundances: ArrayLike,
    albedos: ArrayLike,
    geometry: Geometry,
    photometry: Photometry = ISOTROPIC,
    h_function: str | None = None,
    *,
    radiance_factor: bool = False,
) -> Array:
    """The reflectance [..., B] of grains mixed in cross-section fractions [..., R].

    The albedos [R, B] mix linearly, as `mix` would, and so does `photometry`, whose arrays hold
    one value per material: [R], or `per_band` of [B] or [R, B]. `geometry` is per pixel.
    """
    return _mixture(abundances, albedos, geometry, photometry, h_function, radiance_factor, False)


@answers_in_kind
def areal(
    abundances: ArrayLike,
    albedos: ArrayLike,
    geometry: Geometry,
    photometry: Photometry = ISOTROPIC,
    h_function: str | None = None,
    *,
    radiance_factor: bool = False,
) -> Array:
    """Like `intimate`, for patches side by side: each material's reflectance [..., B] at the
    pixel's geometry and mean photometry, mixed linearly."""
    return _mixture(abundances, albedos, geometry, photometry, h_function, radiance_factor, True)


def mixed(shares: Tensor, albedos: Tensor, terms: Terms, patches: bool) -> Tensor:
    """Of albedos [..., R, B]. Where it can, it never stores the mixed ones."""
    shares = spread_over(shares, terms.values)
    if terms.grains is None and not native.is_tracked(shares, albedos, terms.values):
        return hapke.hapke_mix(shares, albedos, terms.values, terms.year, patches)
    if patches:
        return mix(shares, terms.for_each_material().convert(albedos))
    return terms.convert(mix(shares, albedos).clamp(max=1))


def in_pixels(shares: Tensor, parameters: model.Parameters) -> dict[str, Any]:
    """With the materials' photometry weighted by their shares [..., R]."""
    found = dict(parameters)
    for name in PHOTOMETRY:
        if isinstance(value := found[name], PerBand):
            if (table := as_tensor(name, value.values).to(shares)).ndim > 1:
                checks.shape(f"{name}, by material and band,", table, shares.shape[-1], "bands")
                found[name] = PerBand(_mean(shares, table))
        elif not isinstance(value, int | float):
            found[name] = _mean(shares, per_material(name, value, shares)[:, None])[..., 0]
    return found


def _mean(shares: Tensor, table: Tensor) -> Tensor:
    # Rounding must not carry a mean outside its range, where it would be NaN.
    mean = mix(shares, table)
    kept = mean.detach().clamp(*table.detach().aminmax(dim=0))
    return kept + (mean - mean.detach()) if native.is_tracked(mean) else kept


def _mixture(
    abundances: ArrayLike,
    albedos: ArrayLike,
    geometry: Geometry,
    photometry: Photometry,
    h_function: str | None,
    radiance_factor: bool,
    patches: bool,
) -> Array:
    given = model.parameters_of(geometry, photometry)
    inputs = abundances, albedos, *model.arrays_in(given)
    shares, spectra = (
        t.to(device_of(*inputs)) for t in as_floats(abundances=abundances, albedos=albedos)
    )
    result_shape(shares, spectra)
    checks.simplex("abundances", shares)
    if not checks.is_recording(spectra):
        own = spectra.detach().numpy() if spectra.is_cpu else spectra  # which is quicker when few
        if ((own < 0) | (own > 1)).any():
            raise ValueError("albedos must lie in [0, 1]; convert reflectances with hapke.albedo")
    variant = Variant.of(photometry.phase_function, h_function, radiance_factor)
    parameters = in_pixels(shares, given)
    if not any(isinstance(each, PerBand) for each in parameters.values()):
        terms = Terms(terms_for(shares, parameters, variant), variant.year)
        cube = mixed(shares, spectra, terms, patches)
    elif patches:
        cube = _patches_by_band(shares, spectra, parameters, variant)
    else:
        cube = model.converted(mix(shares, spectra).clamp(max=1), parameters, variant)
    return in_kind(cube, *inputs)


def _patches_by_band(
    shares: Tensor, albedos: Tensor, parameters: model.Parameters, variant: Variant
) -> Tensor:
    """A material at a time."""
    angles = {
        name: as_tensor(name, parameters[name]).shape for name in parameters.keys() - PHOTOMETRY
    }
    check_maps(angles, shares.shape[:-1])
    shape = *broadcast(shares.shape[:-1], *angles.values()), albedos.shape[-1]
    cube = shares.new_zeros(shape)
    for share, own in zip(shares.unbind(-1), albedos.unbind(-2), strict=True):
        cube = cube.addcmul(
            share[..., None], model.converted(own.expand(shape), parameters, variant)
        )
    return cube
