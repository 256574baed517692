"""What turns a file's values into reflectance, for cubes and libraries alike."""

import math
from typing import NamedTuple

import numpy as np

from hsiforge.core import checks
from hsiforge.core.arrays import Values

BRIGHTEST = 2.0  # reflectance; data well above it are counts
_USUAL_DIVISORS = (100, 255, 1000, 2000, 4095, 5000, 10_000, 20_000, 32_767, 65_535)
_FITTED_PIXELS = 256
_WORST_FIT = 0.25  # of a pixel's length


class Scale(NamedTuple):
    divisor: float | None  # None stands for the largest value
    reason: str


def quantile(values: Values, share: float, axis: int) -> Values:
    """Of those that are not NaN, without interpolating; far faster than NumPy's nanquantile."""
    counts = np.count_nonzero(~np.isnan(values), axis, keepdims=True)
    places = np.round(share * (counts - 1)).astype(np.int64)
    return np.take_along_axis(np.sort(values, axis), places, axis).squeeze(axis)


def level_of(spectra: Values) -> float:
    """How bright spectra [N, B] get. A tenth of them may be wild, and so may a quarter of the bands,
    or half if the others are plainly fractions."""
    if not spectra.size:
        return 0.0
    few = spectra[:: max(1, spectra.size >> 16)] if len(spectra) > 1024 else spectra
    bands = quantile(few, 0.9, 0)
    middle, upper = (float(np.nan_to_num(quantile(bands, share, 0))) for share in (0.5, 0.75))
    return middle if 0.05 < middle < BRIGHTEST and upper > 50 * middle else upper


def given_scale(divisor: float, gain: Values | None = None) -> Scale:
    """A user's divisor that restates the file's own gain is not applied a second time."""
    checks.number("divisor", divisor, 1e-30, 1e30)
    if gain is not None and np.allclose(gain * divisor, 1, rtol=0.01) and divisor != 1:
        return Scale(1.0, "as the file's gains already divide by the number given")
    return Scale(float(divisor), "as given")


def stated_scale(stated: float | None, spectra: Values, source: str, option: str) -> Scale | None:
    """By the factor that a file states, and by its values. None for counts of no known scale.

    Programs that convert counts often leave the factor in the header; it is not applied to
    fractions that it would make darker than any ground.
    """
    level = level_of(spectra)
    are_whole = level > 0 and not np.nan_to_num(spectra % 1).any()
    if stated is None or stated == 1 or not 1e-30 < stated < 1e30:
        are_counts = level > BRIGHTEST or (level > 1 and are_whole)
        return None if are_counts else Scale(1.0, "as its values are fractions")
    if level > BRIGHTEST or are_whole or (1 < stated <= 255 and level > 1):
        return Scale(stated if stated > 1 else 1 / stated, "as the file states")
    if 1 < stated <= 255 or (stated > 1 and level > 1):
        raise ValueError(
            f"{source} states a factor of {stated:g}, but its values of about {level:.2g} may be "
            f"reflectance already; give that divisor ({option} {stated:g}) if it is very dark, or else 1"
        )
    return Scale(1.0, f"as its values are fractions already, despite its factor of {stated:g}")


def fitted_divisor(
    pixels: Values, endmembers: Values, abundances: Values | None = None
) -> float | None:
    """By how much pixels [N, B] exceed mixtures of those endmembers; None if they are no such."""
    from scipy.optimize import nnls

    whole = np.isfinite(pixels).all(1)
    # Endmembers that all peak at 1 were normalised, and say nothing of the scale.
    if np.allclose(endmembers.max(1), 1) or not np.isfinite(endmembers).all():
        return None
    if abundances is not None and (known := whole & np.isfinite(abundances).all(1)).any():
        sums, model = pixels[known].sum(1, np.float64), abundances[known] @ endmembers.sum(1)
        return _rounded(float(sums @ model / (model @ model)), 0.1) if model.any() else None
    few = pixels[whole][:: max(1, whole.sum() // _FITTED_PIXELS)].astype(np.float64)
    if not len(few := few[few.any(1)]):
        return None
    lengths = np.linalg.norm(few, axis=1)
    fits = [
        nnls(endmembers.T, each, maxiter=30 * len(endmembers)) for each in few / lengths[:, None]
    ]
    if np.median([misfit for _, misfit in fits]) > _WORST_FIT:
        return None
    low, middle, high = np.quantile(lengths * [each.sum() for each, _ in fits], (0.25, 0.5, 0.75))
    if (spread := (high - low) / middle) < 0.1:
        return _rounded(float(middle), max(0.005, spread))
    # Shade and materials that the spectra lack blur the ratio; then only a round number is believed.
    if abs(math.log10(middle) - (power := round(math.log10(middle)))) < 0.15:
        return 10.0**power
    return None if (rounded := _rounded(float(middle), 0.1)) == middle else rounded


def _rounded(ratio: float, tolerance: float) -> float | None:
    """To a usual divisor, or its inverse, if one is that near."""
    if not ratio > 0:
        return None
    usual = (*_USUAL_DIVISORS, *(1 / each for each in _USUAL_DIVISORS))
    nearest = min(usual, key=lambda each: abs(ratio / each - 1))
    return nearest if abs(ratio / nearest - 1) < tolerance else ratio
