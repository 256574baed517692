"""Band centres and widths in nanometres."""

import re

import numpy as np

from hsiforge.core.arrays import Values

_LONGEST_IN_MICROMETRES = 50
_MICROMETRES = re.compile(r"micro|(?<![a-z])[uµμ\ufffd]m\b", re.IGNORECASE)
_WAVENUMBERS = re.compile(r"wave.?number|cm\s*\^?[-−⁻][1¹]|1\s*/\s*cm", re.IGNORECASE)
_NO_LENGTHS = ("index", "ghz", "mhz")
_RARE_UNITS = {
    r"angstroms?|å": 0.1,
    r"millimet(er|re)s?|mm": 1e6,
    r"centimet(er|re)s?|cm": 1e7,
    r"met(er|re)s?|m": 1e9,
}


def in_nanometres(
    centres: Values | None, unit: str = "", widths: Values | None = None
) -> tuple[Values | None, Values | None]:
    """The centres, NaN where one is not positive, and the widths. None if they are no wavelengths.

    No sensor has all its bands below 50 nm or above 100 µm, so that settles which of those two units
    it is, whatever a header says. Rarer units are taken at their word.
    """
    if centres is None or (unit := unit.strip().lower()) in _NO_LENGTHS:
        return None, None
    values = np.asarray(centres, np.float64)
    known = (values > 1e-12) & (values < 1e12)
    if not known.any() or (are_band_numbers(values) and not _MICROMETRES.search(unit)):
        return None, None
    values = np.where(known, values, np.nan)
    if widths is not None:  # which only refine a resampling, so that a faulty list can go
        fitting = widths.shape == values.shape and ((widths >= 0) & (widths < 1e12)).all()
        widths = widths.astype(np.float64) if fitting else None
    if _WAVENUMBERS.search(unit):
        return 1e7 / values, None if widths is None else 1e7 * widths / values**2
    stated = bool(_MICROMETRES.search(unit)) and values[known].min() < 100
    factor = next(
        (factor for pattern, factor in _RARE_UNITS.items() if re.fullmatch(pattern, unit)),
        1000 if stated or values[known].max() < _LONGEST_IN_MICROMETRES else 1,
    )
    return values * factor, None if widths is None else widths * factor


def are_band_numbers(values: Values) -> bool:
    return len(values) > 1 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def unit_in(heading: str) -> str:
    """What is in its brackets, or else all of it."""
    inner = re.search(r"[(\[]([^()\[\]]*)[)\]]", heading)
    return inner[1] if inner and not _WAVENUMBERS.search(heading) else heading
