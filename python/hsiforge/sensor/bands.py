"""Resampling to an instrument's bands."""

import math

import numpy as np
import torch

from hsiforge.core.arrays import Array, ArrayLike, Floats, Values, as_floats, as_tensor, in_kind
from hsiforge.core.kinds import answers_in_kind
from hsiforge.ops.mix import mix

SIGMAS_PER_FWHM = 2 * math.sqrt(2 * math.log(2))


@answers_in_kind
def resample(
    spectra: ArrayLike, wavelengths: ArrayLike, centres: ArrayLike, widths: ArrayLike | None = None
) -> Array:
    """Spectra [..., B] on `wavelengths` [B], as seen by Gaussian bands at `centres` [C]: gives
    [..., C]. Wavelengths and widths are in nanometres.

    `widths` are full widths at half maximum, one or one per band; by default each band's distance
    from its nearest neighbour. A band with no wavelength near it raises.
    """
    (values,) = as_floats(spectra=spectra)
    matrix = torch.from_numpy(responses(wavelengths, centres, widths))
    if values.shape[-1:] != matrix.shape[:1]:
        raise ValueError(f"spectra is {list(values.shape)} but there are {len(matrix)} wavelengths")
    return in_kind(mix(values, matrix.to(values)), spectra)


def responses(wavelengths: ArrayLike, centres: ArrayLike, widths: ArrayLike | None) -> Floats:
    """The weight [B, bands] of each wavelength, in any order, in each new band."""
    source, middles, full, usual_gap = _layout(wavelengths, centres, widths)
    offsets, blind = source[:, None] - middles, ~covered(wavelengths, centres, widths)
    if blind.any():
        raise ValueError(
            f"the band at {middles[blind][0]:g} nm lies outside the spectra, which run from "
            f"{source.min():g} to {source.max():g} nm, or in a gap of theirs"
        )
    # A band narrower than the sampling interpolates between its neighbours.
    exponents = -0.5 * (offsets * SIGMAS_PER_FWHM / np.maximum(full, usual_gap)) ** 2
    weights = np.where(exponents > -12.5, np.exp(exponents), 0)
    return weights / weights.sum(0)


def covered(wavelengths: ArrayLike, centres: ArrayLike, widths: ArrayLike | None) -> Values:
    """Whether each new band has a wavelength near it."""
    source, middles, full, usual_gap = _layout(wavelengths, centres, widths)
    return np.abs(source[:, None] - middles).min(0) <= np.maximum(full / 2, usual_gap)


def _layout(
    wavelengths: ArrayLike, centres: ArrayLike, widths: ArrayLike | None
) -> tuple[Floats, Floats, Floats, float]:
    """Those three checked, and the usual gap between the wavelengths."""
    source, middles = _positive("wavelengths", wavelengths), _positive("centres", centres)
    if widths is None and len(middles) < 2:
        raise ValueError("a single band needs a width")
    full = nearest_gap(middles) if widths is None else _positive("widths", widths)
    if len(full) not in (1, len(middles)) or not full.all():
        raise ValueError(f"widths must be one positive number or {len(middles)}, one for each band")
    return source, middles, full, float(np.median(nearest_gap(source))) if len(source) > 1 else 0


def _positive(name: str, values: ArrayLike) -> Floats:
    array = np.atleast_1d(as_tensor(name, values).cpu().double().numpy())
    if array.ndim != 1 or not array.size or not (np.isfinite(array) & (array > 0)).all():
        raise ValueError(f"{name} must be a list of positive numbers")
    return array


def nearest_gap(values: Floats) -> Floats:
    order = np.argsort(values)
    gaps = np.diff(values[order], prepend=-np.inf, append=np.inf)
    return np.minimum(gaps[:-1], gaps[1:])[np.argsort(order)]
