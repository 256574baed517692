"""The part of a cube that a user asks for: a window, a range of wavelengths, less some bands."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from hsiforge.core import checks
from hsiforge.core.arrays import Values
from hsiforge.io.lazy import Window

_SPAN = re.compile(r"([0-9.]*)[-:–]([0-9.]*)")
_BANDS = re.compile(r"([0-9]+(?:\.[0-9]+)?)(?:[-:–]([0-9]+(?:\.[0-9]+)?))?(nm)?")


def window_in(given: str | Sequence[Any] | None, height: int, width: int) -> Window:
    """From "TOP:BOTTOM,LEFT:RIGHT", two slices or two pairs, counted from 0 and less their ends."""
    if given is None:
        return slice(0, height), slice(0, width)
    spans = given.split(",") if isinstance(given, str) else list(given)
    ends = [_ends(span) for span in spans]
    if len(ends) != 2 or not all(ends):
        raise ValueError(
            f"window (--window) must be rows and columns, like '0:100,50:150', not {given!r}"
        )
    cuts = []
    for (first, last), side, axis in zip(ends, (height, width), ("rows", "columns"), strict=True):
        first, last = first or 0, side if last is None else last
        if first % 1 or last % 1 or not 0 <= first < last <= side:
            raise ValueError(
                f"the window's {axis} {first:g}:{last:g} do not lie within the image's 0:{side}"
            )
        cuts.append(slice(int(first), int(last)))
    return cuts[0], cuts[1]


def in_range(given: str | Sequence[float] | None, centres: Values | None, bands: int) -> Values:
    """Whether each band lies from the one wavelength to the other."""
    if given is None:
        return np.ones(bands, bool)
    if not (ends := _ends(given.lower().removesuffix("nm") if isinstance(given, str) else given)):
        raise ValueError(
            f"wavelength_range (--wavelength-range) must be like '400:2400', in nm, not {given!r}"
        )
    centres = _known(centres, "a range of wavelengths")
    inside = (centres >= (ends[0] or 0)) & (centres <= (np.inf if ends[1] is None else ends[1]))
    if not inside.any():
        raise ValueError(
            f"no band lies in the range {given!r}; they run from {np.nanmin(centres):g} to "
            f"{np.nanmax(centres):g} nm"
        )
    return inside


def listed_bands(given: str | Iterable[int] | None, centres: Values | None, bands: int) -> Values:
    """Whether each band is among numbers from 0, or in text like "0-3,107,1340-1450nm"."""
    listed = np.zeros(bands, bool)
    if not isinstance(given, str):
        for number in () if given is None else given:
            listed[checks.integer("a band to drop", number, 0, bands - 1)] = True
        return listed
    for part in filter(None, "".join(given.lower().split()).split(",")):
        match = _BANDS.fullmatch(part)
        first, last = (float(match[1]), float(match[2] or match[1])) if match else (1, 0)
        if not match or first > last or (not match[3] and (first % 1 or last % 1 or last >= bands)):
            raise ValueError(
                f"drop_bands (--drop-bands) must be bands from 0 to {bands - 1} or wavelengths, like "
                f"'0-3,107,1340-1450nm', not {part!r}"
            )
        if not match[3]:
            listed[int(first) : int(last) + 1] = True
        elif match[2]:
            listed |= np.abs(_known(centres, part) - (first + last) / 2) <= (last - first) / 2
        else:
            listed[np.nanargmin(np.abs(_known(centres, part) - first))] = True
    return listed


def in_words(bands: Values, centres: Values | None) -> str:
    """As `listed_bands` takes them, with their wavelengths."""
    runs = np.split(bands, np.flatnonzero(np.diff(bands) != 1) + 1)

    def spans(places: Values) -> str:
        ends = (dict.fromkeys(f"{places[at]:.0f}" for at in run[[0, -1]]) for run in runs)
        return ",".join(map("-".join, ends))

    numbers = spans(np.arange(bands.max() + 1))
    known = centres is not None and not np.isnan(centres[bands]).any()
    return f"{numbers} ({spans(centres)} nm)" if centres is not None and known else numbers


def _ends(span: Any) -> tuple[Any, ...]:
    """Two numbers, either of which may be None; or nothing if it is no span."""
    try:
        if isinstance(span, str):
            match = _SPAN.fullmatch("".join(span.split()))
            return tuple(float(end) if end else None for end in match.groups()) if match else ()
        if isinstance(span, slice) and span.step not in (None, 1):
            return ()
        first, last = (span.start, span.stop) if isinstance(span, slice) else span
        return tuple(None if end is None else float(end) for end in (first, last))
    except (ValueError, TypeError):
        return ()


def _known(centres: Values | None, what: str) -> Values:
    if centres is None:
        raise ValueError(f"{what} needs the bands' wavelengths; give wavelengths (--wavelengths)")
    return centres
