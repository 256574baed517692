"""What a reader gives: values as they are stored, and all that their file states about them."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from hsiforge.core.arrays import Values
from hsiforge.io.lazy import Image

STAMP = "hsiforge_export"  # ties the files of one export together
HUGE = 1e30  # values this large in size stand for no data

Placement = dict[str, Any]  # on a map, as rasterio takes it

_QUANTITIES = {
    "I/F": r"\bi\s*(/|over)\s*f\b|\biof\b|radiance factor",
    "albedo": r"single.scattering",
    "Rrs": r"\brrs\b|remote.sensing reflectance",
    "reflectance": r"reflectance|\brhos\b",
    "radiance": r"radiance|\b[umµ]?w\b.*\bsr\b",
}


@dataclass(frozen=True, eq=False)
class Cube:
    """None is what the file does not state."""

    files: tuple[Path, ...]  # that it is read from; messages name the first
    image: Image
    wavelengths: Values | None = None  # nm; NaN for a band that has none
    widths: Values | None = None  # nm
    good: Values | None = None
    names: tuple[str, ...] | None = None  # of the bands
    classes: tuple[str, ...] | None = None  # the names of a class map's labels, from 0
    fill: tuple[float, ...] = ()
    valid: tuple[float, float] | None = None  # of stored values
    has_data: Callable[[slice, slice], Values] | None = None  # [rows, columns] of a window
    gain: Values | None = None  # times the stored value, plus `offset`
    offset: Values | None = None
    divisor: float | None = None  # of that, which gives reflectance
    quantity: str | None = None
    is_spectral: bool = True  # and not layers of several kinds, such as angles
    is_exact: bool = False  # hsiforge wrote it, so nothing needs guessing
    stamp: str | None = None
    placement: Callable[[], Placement] = dict
    notes: tuple[str, ...] = ()
    bands_first: Image | None = None  # the other way to read it, if the file does not say which

    def __post_init__(self) -> None:
        shape, dtype = self.image.shape, self.image.dtype
        if dtype.kind not in "iuf" or not math.prod(shape):
            raise ValueError(f"{self.source} holds {list(shape)} {dtype}, not real numbers")
        for name, what in (
            ("wavelengths", "wavelengths"),
            ("widths", "band widths"),
            ("good", "flags in its list of bad bands"),
            ("gain", "gains"),
            ("offset", "offsets"),
        ):
            listed = getattr(self, name)
            if listed is not None and np.shape(listed) not in ((), shape[2:]):
                raise ValueError(f"{self.source} has {len(listed)} {what} for {shape[2]} bands")
        if not all(
            np.all(np.abs(each) < HUGE) for each in (self.gain, self.offset) if each is not None
        ):
            raise ValueError(f"the gains and offsets of {self.source} must be finite")

    @property
    def source(self) -> str:
        return str(self.files[0])

    @property
    def is_packed(self) -> bool:
        return (self.gain is not None and bool(np.any(self.gain != 1))) or (
            self.offset is not None and bool(np.any(self.offset))
        )

    def stating(self, *files: Path, **facts: Any) -> "Cube":
        """With those of the facts that are known, which come from those further files."""
        known = {name: fact for name, fact in facts.items() if fact is not None}
        known["fill"] = (*self.fill, *known.get("fill", ()))
        return replace(self, files=(*self.files, *files), **known)

    def bands_listed(self, count: int, *others: Values) -> Values | None:
        """Those that a list of that length is for: all, the good ones, or one of the other choices."""
        every = np.arange(self.image.shape[2])
        choices = every, every if self.good is None else every[self.good], *others
        return next((each for each in choices if len(each) == count), None)

    def values(self) -> Image:
        """As floats, with the gains applied and NaN for no data."""
        dtype = np.result_type(self.image.dtype, np.float32)

        def read(rows: slice, columns: slice) -> Values:
            values = without_fill(self.image.read(rows, columns), self.fill, self.valid)
            if self.has_data is not None:
                values[~self.has_data(rows, columns)] = np.nan
            if self.is_packed:
                with np.errstate(over="ignore", invalid="ignore"):
                    values *= np.asarray(1 if self.gain is None else self.gain, dtype)
                    values += np.asarray(0 if self.offset is None else self.offset, dtype)
            return values

        return replace(self.image, dtype=dtype, read=read)


@dataclass(frozen=True, eq=False)
class Spectra:
    values: Values  # [K, B]
    wavelengths: Values | None = None  # nm
    names: tuple[str, ...] | None = None
    labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # of each, by heading
    divisor: float | None = None
    quantity: str | None = None


def without_fill(
    stored: Values, fill: tuple[float, ...] = (), valid: tuple[float, float] | None = None
) -> Values:
    """A contiguous copy in a float type that holds the values, with NaN for no data."""
    with np.errstate(invalid="ignore"):  # of signalling NaNs
        values = stored.astype(np.result_type(stored, np.float32), order="C")
    if not values.size:
        return values
    least, most = np.fmin.reduce(values, None), np.fmax.reduce(values, None)
    low, high = np.clip(valid or (-HUGE, HUGE), -0.99 * HUGE, 0.99 * HUGE).astype(values.dtype)
    if least < low or most > high:
        np.putmask(values, (values < low) | (values > high), np.nan)
    for each in (values.dtype.type(each) for each in fill if abs(each) < HUGE):
        if least <= each <= most:
            np.putmask(values, values == each, np.nan)
    return values


def quantity_in(*texts: object) -> str | None:
    """That which the first telling unit, name or description speaks of."""
    for text in texts:
        for quantity, pattern in _QUANTITIES.items():
            if re.search(pattern, str(text).lower().replace("_", " ")):
                return quantity
    return None


def quantity_of_endmembers(of_cube: str, has_albedos: bool) -> str:
    """A Hapke scene's are laboratory reflectances, whatever its cube is."""
    return "reflectance" if has_albedos else of_cube
