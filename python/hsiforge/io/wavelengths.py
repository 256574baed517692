"""Band centres from an ENVI header or a list in a text file."""

import os
import re
import warnings

import numpy as np

from hsiforge.core import storage
from hsiforge.core.arrays import Values, as_tensor

_LONGEST_IN_MICROMETRES = 50
_RARE_UNITS = {
    "angstroms": 0.1,
    "millimeters": 1e6,
    "mm": 1e6,
    "centimeters": 1e7,
    "cm": 1e7,
    "meters": 1e9,
    "m": 1e9,
}


def in_nanometres(wavelengths: Values, source: str, unit: str = "") -> Values:
    """No sensor has all its bands below 50 nm, so such values are micrometres, whichever of those two
    a header says. ENVI's rarer units are taken at their word."""
    values = np.asarray(wavelengths, dtype=np.float64)
    if values.ndim != 1 or not values.size or not (np.isfinite(values) & (values > 0)).all():
        raise ValueError(f"the wavelengths of {source} must be a list of positive numbers")
    if factor := _RARE_UNITS.get(unit.strip().lower()):
        return values * factor
    return values * 1000 if values.max() < _LONGEST_IN_MICROMETRES else values


def given_wavelengths(given: object, bands: int) -> Values:
    """In nanometres, from numbers or from a file of them."""
    if isinstance(given, str | os.PathLike):
        values = read_wavelengths(given)
    else:
        values = in_nanometres(as_tensor("wavelengths", given).cpu().numpy(), "the scene")
    if len(values) != bands:
        raise ValueError(f"there are {len(values)} wavelengths but the data have {bands} bands")
    return values


def read_wavelengths(path: storage.PathLike) -> Values:
    """In nanometres. A text file holds one row or one column of numbers, under any title lines."""
    file = storage.existing_file(path)
    if file.suffix.lower() == ".hdr":
        from spectral.io import envi

        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # about upper-case keys, which it reads anyway
                fields = envi.read_envi_header(str(file))
            listed = np.array([float(value) for value in fields["wavelength"] if value])
            return in_nanometres(listed, str(file), fields.get("wavelength units", ""))
        except (envi.EnviException, KeyError, ValueError):
            raise ValueError(f"{file} is not an ENVI header with a list of wavelengths") from None
    try:
        lines = file.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeError:
        raise ValueError(f"{file} is not UTF-8 text; save it as that") from None
    rows: list[list[float]] = []
    for number, line in enumerate(lines, 1):
        cells = re.findall(r"[^\s,;\"']+", line.partition("#")[0])
        try:
            rows += [[float(cell) for cell in cells]] if cells else []
        except ValueError:
            if rows:
                raise ValueError(f"line {number} of {file} is not a number: {line!r}") from None
    if not rows:
        raise ValueError(
            f"{file} has no line of numbers alone; give the wavelengths and nothing else"
        )
    if len(rows) > 1 and max(map(len, rows)) > 1:
        raise ValueError(
            f"{file} has several columns, or decimal commas; give the wavelengths alone, with "
            "decimal points"
        )
    return in_nanometres(np.ravel(rows), str(file))
