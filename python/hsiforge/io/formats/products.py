"""Cubes in HDF5 and netCDF files: by the CF conventions, and as EMIT, AVIRIS-3, PACE, NEON and
Tanager have them."""

import math
import re
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from hsiforge.core.arrays import BAND_AXIS, Values
from hsiforge.core.scene import QUANTITIES, QUANTITY
from hsiforge.io.formats import maps, prisma
from hsiforge.io.formats.netcdf import Variable, variables_of
from hsiforge.io.layouts import CUBE, Variables
from hsiforge.io.lazy import Image, whole
from hsiforge.io.stated import Cube, quantity_in
from hsiforge.io.units import in_nanometres

_CUBES = (
    *("reflectance", "surface_reflectance", "reflectance_data", "rhos", "rrs", "rfl"),
    *("radiance", "toa_radiance", "rhot", "cube"),
)
_CENTRES = re.compile(
    r"(cent(er|re|ral)_?)?(wavelengths?(_3d)?|wl|wvl|lambda)(_nm|_um|_cent\w+)?|wavenumbers?"
)
_WIDTHS = re.compile(r"fwhm|band_?widths?")
_GOOD = re.compile(r"good_wavelengths|bbl")
_COLUMNS = re.compile(r"x|lon(gitude)?|easting|samples?|col(umn)?s?|crosstrack", re.IGNORECASE)


def cube(path: Path, stack: ExitStack, variable: str | None) -> Cube:
    every = variables_of(path, stack)
    if prisma.claims(every) and variable is None:
        return prisma.cube(every)
    chosen = _chosen(path, every, variable)
    long = [axis for axis, side in enumerate(chosen.shape) if side > 1 or len(chosen.shape) < 4]
    if len(long) not in (2, 3):
        raise ValueError(f"{chosen.path} {list(chosen.shape)} in {path} is not one cube")
    stated = _band_axis(every, chosen, long) if len(long) == 3 else None
    spectral = long[-1] if stated is None and len(long) == 3 else stated
    rows, columns = (axis for axis in long if axis != spectral)
    if chosen.axes and _COLUMNS.fullmatch(chosen.axes[rows]):
        rows, columns = columns, rows
    image = Image.of(chosen, rows, columns)
    listed = partial(_listed, every, chosen, spectral)
    (centres, unit), (widths, _), (flags, _) = map(listed, (_CENTRES, _WIDTHS, _GOOD))
    centres, widths = in_nanometres(centres, unit, widths)
    # NEON's Scale_Factor divides, where CF's scale_factor multiplies.
    is_neon = "data_ignore_value" in chosen.attributes
    factor = _one(chosen.numbers("scale_factor"))
    fills = (chosen.numbers(key) for key in ("_fillvalue", "missing_value", "data_ignore_value"))
    own = chosen.text(QUANTITY) if chosen.text(QUANTITY) in QUANTITIES else None
    described = (
        chosen.name,
        chosen.text("standard_name"),
        chosen.text("long_name"),
        chosen.text("units"),
    )
    absent = every.get(f"{chosen.group}/nodata_pixels")
    return Cube(
        (path,),
        image,
        centres,
        widths,
        _outside_water_windows(every, chosen, centres) if flags is None else flags != 0,
        fill=tuple(
            each for listed in fills if listed is not None for each in _unsigned(listed, chosen)
        ),
        valid=_valid(chosen),
        has_data=(lambda *window: absent[window] == 0)
        if absent and absent.shape == image.shape[:2]
        else None,
        gain=None if is_neon else factor,
        offset=_one(chosen.numbers("add_offset")),
        divisor=float(factor.max()) if is_neon and factor is not None else None,
        quantity=own or quantity_in(*described),
        is_exact=own is not None,
        placement=partial(maps.placement, every, chosen, rows, columns),
        bands_first=None if spectral == stated else Image.of(chosen, *long[1:]),
    )


def _chosen(path: Path, every: Mapping[str, Variable], variable: str | None) -> Variable:
    file = Variables(path, {name: each for name, each in every.items() if len(each.shape) > 1})
    depth = min(3, max((len(each.shape) for each in file.arrays.values()), default=0))
    deep = [
        each for each in every.values() if each.path in file.arrays and len(each.shape) >= depth
    ]
    largest = max((math.prod(each.shape) for each in deep), default=0)
    likely = [each for each in deep if each.name.lower() in _CUBES] or [
        each for each in deep if math.prod(each.shape) == largest
    ]
    found = file.choose("cube", (*_CUBES, *CUBE), likely.__contains__, variable)
    if not isinstance(found, Variable):
        raise ValueError(f"{path} holds no cube; it has {file.listing()}")
    return found


def _band_axis(every: Mapping[str, Variable], chosen: Variable, axes: list[int]) -> int | None:
    """By its name, as the one that the wavelengths fit, or as its product has it."""
    if named := [axis for axis in axes if BAND_AXIS.fullmatch(chosen.axes[axis])]:
        return named[0]
    fitting = [axis for axis in axes if _listed(every, chosen, axis, _CENTRES)[0] is not None]
    if len(fitting) == 1:
        return fitting[0]
    if chosen.path.startswith("HDFEOS/") or chosen.group == chosen.name:  # Tanager and AVIRIS-3
        return axes[0]
    is_last = chosen.name == "Reflectance_Data" or "sensor_band_parameters" in every
    return axes[-1] if is_last else None


def _listed(
    every: Mapping[str, Variable], chosen: Variable, axis: int | None, names: re.Pattern[str]
) -> tuple[Values | None, str]:
    """A number for each band, and its unit: from the cube's attributes, or the nearest variable."""
    if axis is None:
        return None, ""
    bands, dimension = chosen.shape[axis], chosen.axes[axis]
    for holder in chosen, every[""]:
        for key in filter(names.fullmatch, holder.attributes):
            if np.size(holder.attributes[key]) == bands:
                return holder.numbers(key), holder.text(f"{key}_units", "wavelength_units")
    fitting = [
        each
        for each in every.values()
        if each.shape == (bands,)
        and each.dtype.kind in "biuf"
        and (
            names.fullmatch(each.name.lower())
            or (names is _CENTRES and each.name == dimension and each.text("units", "unit"))
        )
    ]
    if not fitting:
        return None, ""
    nearest = max(fitting, key=lambda each: (each.axes == (dimension,), each.group == chosen.group))
    values = whole(nearest).astype(np.float64)
    if (factor := _one(nearest.numbers("scale_factor"))) is not None and not factor.ndim:
        values *= factor
    return values, nearest.text("units", "unit") or nearest.name


def _one(listed: Values | None) -> Values | None:
    return None if listed is None else listed.squeeze()


def _unsigned(listed: Values, chosen: Variable) -> Values:
    """Classic netCDF writes an unsigned variable's constants as signed ones."""
    return (
        listed % 256.0**chosen.dtype.itemsize
        if chosen.text("_unsigned").lower() == "true"
        else listed
    )


def _valid(chosen: Variable) -> tuple[float, float] | None:
    """CF gives the range in stored units, unless integers have it in floats."""
    keys = [key for key in ("valid_range", "valid_min", "valid_max") if key in chosen.attributes]
    unpacked = chosen.dtype.kind != "f" and any(
        np.asarray(chosen.attributes[key]).dtype.kind == "f" for key in keys
    )
    if not keys or unpacked:
        return None
    low, high = (chosen.numbers("valid_range", key) for key in ("valid_min", "valid_max"))
    return (
        -math.inf if low is None else _unsigned(low, chosen).min(initial=math.inf),
        math.inf if high is None else _unsigned(high, chosen).max(initial=-math.inf),
    )


def _outside_water_windows(
    every: Mapping[str, Variable], chosen: Variable, centres: Values | None
) -> Values | None:
    """NEON lists the bands that water vapour spoils as two ranges."""
    ranges = [every[chosen.group].numbers(f"band_window_{number}_nanometers") for number in (1, 2)]
    spoilt = [
        (centres >= each[0]) & (centres <= each[-1])
        for each in ranges
        if centres is not None and each is not None and len(each)
    ]
    return ~np.any(spoilt, 0) if spoilt else None
