"""Mixtures under Hapke's model, and the fractions in which they are stated."""

from typing import Any

from torch import Tensor

from hsiforge.core import checks
from hsiforge.core.arrays import ArrayLike, as_floats, as_tensor, device_of, in_kind
from hsiforge.hapke import model
from hsiforge.hapke.parameters import ISOTROPIC, Geometry, Photometry
from hsiforge.ops import hapke, hapke_terms, native
from hsiforge.ops.mix import mix, result_shape

_PHOTOMETRY = hapke_terms.PARAMETERS[3:]


def intimate(
    abundances: ArrayLike,
    albedos: ArrayLike,
    geometry: Geometry,
    photometry: Photometry = ISOTROPIC,
    h_function: str = "1981",
    *,
    radiance_factor: bool = False,
) -> Any:
    """The reflectance [..., B] of grains mixed in cross-section fractions [..., R].

    The albedos [R, B] mix linearly, as `mix` would, and so does `photometry`, whose arrays hold
    one value per material. `geometry` is per pixel. The mixed albedos are never stored, unless
    gradients are needed.
    """
    return _mixture(abundances, albedos, geometry, photometry, h_function, radiance_factor, False)


def areal(
    abundances: ArrayLike,
    albedos: ArrayLike,
    geometry: Geometry,
    photometry: Photometry = ISOTROPIC,
    h_function: str = "1981",
    *,
    radiance_factor: bool = False,
) -> Any:
    """Like `intimate`, for patches side by side: each material's reflectance at the pixel's
    geometry and mean photometry, mixed linearly."""
    return _mixture(abundances, albedos, geometry, photometry, h_function, radiance_factor, True)


def cross_section_fractions(mass: ArrayLike, density: ArrayLike, grain_size: ArrayLike) -> Any:
    """The fractions that mix albedos, from mass fractions [..., R] of equant grains.

    `density` and `grain_size` are numbers or [R], in any units.
    """
    return _reweigh("mass", mass, density, grain_size, -1)


def mass_fractions(cross_section: ArrayLike, density: ArrayLike, grain_size: ArrayLike) -> Any:
    """The inverse of `cross_section_fractions`."""
    return _reweigh("cross_section", cross_section, density, grain_size, 1)


def mixture_terms(
    shares: Tensor, geometry: Geometry, photometry: Photometry, year: int, radiance_factor: bool
) -> Tensor:
    """Each pixel's terms, with the materials' photometry weighted by their shares."""
    parameters = list(model.parameters_of(geometry, photometry))
    for index, name in enumerate(_PHOTOMETRY, len(geometry.values())):
        if isinstance(parameters[index], int | float):
            continue
        parameters[index] = mean_by_share(shares, _per_material(name, parameters[index], shares))
    return model.terms_for(shares, parameters, year, radiance_factor)


def mean_by_share(shares: Tensor, values: Tensor) -> Tensor:
    """Of values [R], or [..., R] as `mix` takes them, under shares [..., R]."""
    # Rounding must not carry a mean outside its range, where it would be NaN.
    least, most = values.detach().aminmax(dim=-1)
    if (
        values.ndim == 1 and values.is_cpu and not checks.is_recording(values)
    ):  # numbers are quicker
        return mix(shares, values[:, None])[..., 0].clamp(float(least), float(most))
    return mix(shares, values[..., None])[..., 0].clamp(least, most)


def each_reflectance(albedos: Tensor, terms: Tensor, year: int) -> Tensor:
    """Every material's reflectance [..., R, B] in every pixel."""
    terms = terms[..., None]
    return hapke.hapke(model.spread_over(albedos, terms), terms, year, False, False)


def _per_material(name: str, value: object, shares: Tensor) -> Tensor:
    values = as_tensor(name, value).to(shares)
    if values.ndim:
        checks.shape(f"{name}, with one value per material,", values, shares.shape[-1])
    return values.expand(shares.shape[-1])


def _mixture(
    abundances: ArrayLike,
    albedos: ArrayLike,
    geometry: Geometry,
    photometry: Photometry,
    h_function: str,
    radiance_factor: bool,
    patches: bool,
) -> Any:
    inputs = abundances, albedos, *model.parameters_of(geometry, photometry)
    shares, spectra = (
        t.to(device_of(*inputs)) for t in as_floats(abundances=abundances, albedos=albedos)
    )
    result_shape(shares, spectra)
    checks.simplex("abundances", shares)
    if not checks.is_recording(spectra) and ((spectra < 0) | (spectra > 1)).any():
        raise ValueError("albedos must lie in [0, 1]; convert reflectances with hapke.albedo")
    year = model.year_of(h_function)
    terms = mixture_terms(shares, geometry, photometry, year, radiance_factor)
    shares = model.spread_over(shares, terms)
    if not native.is_tracked(shares, spectra, terms):
        cube = hapke.hapke_mix(shares, spectra, terms, year, patches)
    elif patches:
        cube = mix(shares, each_reflectance(spectra, terms, year))
    else:
        cube = hapke.hapke(mix(shares, spectra).clamp(max=1), terms, year, False, False)
    return in_kind(cube, *inputs)


def _reweigh(name: str, given: ArrayLike, density: ArrayLike, size: ArrayLike, power: int) -> Any:
    (fractions,) = as_floats(**{name: given})
    if fractions.ndim == 0:
        raise ValueError(f"{name} must be [..., materials]")
    checks.simplex(name, fractions)
    for label, value in ("density", density), ("grain_size", size):
        factors = _per_material(label, value, fractions)
        if not ((factors > 0) & factors.isfinite()).all():
            raise ValueError(f"{label} must be positive and finite")
        fractions = fractions * (factors / factors.max()) ** power
    return in_kind(fractions / fractions.sum(-1, keepdim=True), given, density, size)
