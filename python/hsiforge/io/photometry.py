"""Hapke's parameters in tables, by wavelength or by mineral, and in maps."""

import logging
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hsiforge.core import checks, storage
from hsiforge.core.arrays import ArrayLike, Values
from hsiforge.hapke.parameters import (
    FORM_2012,
    PHOTOMETRY,
    Photometry,
    check_number,
    per_band,
    porosity_factor,
)
from hsiforge.io import formats
from hsiforge.io.layouts import Variables
from hsiforge.io.lazy import Image, check_size
from hsiforge.io.records import Records, key_of
from hsiforge.io.screening import USUAL_FILL
from hsiforge.io.stated import Placement
from hsiforge.io.terrain import stacked
from hsiforge.ops.hapke_terms import PHASE_FUNCTIONS

_log = logging.getLogger("hsiforge")

GRAIN_PROPERTIES = ("density", "grain_size")
# By `key_of` a heading: our names, ISIS's and the usual symbols.
_HEADINGS = {
    "b": r"b|hg1",
    "c": r"c|hg2",
    "h": r"h|hs|hh",
    "b0": r"bs?[0o]",
    "roughness": r"roughness|(theta|θ)(bar|p)?",
    "porosity": r"porosity|porosityfactor|k",
    "filling": r"phi|φ|fillingfactor",
    "bc0": r"bc[0o]",
    "hc": r"hc",
    "density": r"density",
    "grain_size": r"grainsize|diameter",
}
_UNUSED = re.compile(r"|wh?|ssa|albedo|.*error|misfit|id|index|band|unnamed\d+")


@dataclass(frozen=True, eq=False)
class ParameterFile:
    """A table is held as an image of one pixel."""

    files: tuple[Path, ...]
    image: Image
    layers: Mapping[str, list[int]]  # of each parameter: one, or one for each band or material
    phase_function: str
    wavelengths: Values | None = None  # of each layer
    materials: Records | None = None  # the table, if its rows are minerals
    placement: Placement = field(default_factory=dict)

    @property
    def is_map(self) -> bool:
        return self.image.shape[:2] != (1, 1)

    def on_bands(
        self, centres: Values | None, bands: int, pixels: Values | None = None
    ) -> dict[str, Values]:
        """The photometry of pixels [..., layers], or of a table: [..., 1] where no band differs, and
        else [..., B]."""
        if self.materials is not None:
            raise ValueError(f"{self.files[0]} is by mineral, which only `minerals` can take")
        values = self.image.gather()[0, 0] if pixels is None else pixels
        found = {}
        for name in self.layers.keys() - {*GRAIN_PROPERTIES}:
            own = values[..., self.layers[name]]
            if np.array_equal(own, np.broadcast_to(own[..., :1], own.shape), equal_nan=True):
                found[name] = own[..., :1]
            else:
                found[name] = self._resampled(own, self.layers[name], centres, bands)
        return _with_porosity(found)

    def of_materials(self, names: Sequence[str], groups: Sequence[str] = ()) -> dict[str, Values]:
        """[R] for those spectra, each by its name or else by its group."""
        if self.materials is None:
            raise ValueError(f"{self.files[0]} must have a named row for each mineral")
        rows, values = self.materials.rows_of(names, groups), self.image.gather()[0, 0]
        return _with_porosity({name: values[at][rows] for name, at in self.layers.items()})

    def warn_if_short_of(self, centres: Values | None) -> None:
        if centres is None or self.wavelengths is None or not np.ptp(self.wavelengths):
            return
        first, last = self.wavelengths.min(), self.wavelengths.max()
        if centres.min() < 0.98 * first or centres.max() > 1.02 * last:
            _log.warning(
                "%s reaches from %g to %g nm; bands beyond take the values at its ends",
                *(self.files[0], first, last),
            )

    def _resampled(
        self, own: Values, layers: list[int], centres: Values | None, bands: int
    ) -> Values:
        if self.wavelengths is None or centres is None:
            if len(layers) != bands:
                raise ValueError(
                    f"{self.files[0]} has parameters for {len(layers)} bands but there are {bands}; "
                    "to be resampled, both need wavelengths"
                )
            return own
        order = np.argsort(known := self.wavelengths[layers])
        place = np.interp(centres, known[order], np.arange(len(order)))
        below, above = (own[..., order[to(place).astype(int)]] for to in (np.floor, np.ceil))
        found: Values = below + (above - below) * (place % 1).astype(own.dtype)
        return found


def read_photometry(
    path: storage.PathLike, wavelengths: ArrayLike | None = None, phase_function: str | None = None
) -> Photometry:
    """Hapke's parameters from a table, or from an image whose bands are named after them.

    A table has a column for each parameter, and one row, or one for each wavelength or mineral.
    Parameters that differ by band are interpolated to `wavelengths` [B] in nanometres, if those are
    given. A file that calls them bs0 and hs is in the form of 2012, unless `phase_function` or a
    column of that name says otherwise.
    """
    with ExitStack() as stack:
        file = open_parameters(path, stack, phase_function)
        if file.materials is not None:
            own = file.of_materials(file.materials.names)
            given: dict[str, Any] = {name: own[name] for name in own.keys() & PHOTOMETRY}
            return Photometry(**given, phase_function=file.phase_function)
        check_size(path, file.image.shape)
        centres = None if wavelengths is None else np.asarray(wavelengths, np.float64)
        file.warn_if_short_of(centres)
        bands = max(map(len, file.layers.values())) if centres is None else len(centres)
        found = file.on_bands(centres, bands, file.image.gather() if file.is_map else None)
        return Photometry(**as_parameters(found), phase_function=file.phase_function)


def as_parameters(on_bands: Mapping[str, Values]) -> dict[str, Any]:
    """As `Photometry` takes them."""
    return {
        name: per_band(each)
        if each.shape[-1] > 1
        else each[..., 0]
        if each.ndim > 1
        else each.item()
        for name, each in on_bands.items()
    }


def open_parameters(
    path: storage.PathLike, stack: ExitStack, phase_function: str | None = None
) -> ParameterFile:
    kind, _ = formats.identify(path)
    if kind is None or kind.cube is None:
        return read_table(path, phase_function)
    _, file = formats.open_cube(path, stack)
    if isinstance(file, Variables):
        image, names = stacked(file, lambda name: _parameter_of(name) is not None, "parameters")
        layers = _layers(names, file.source)
        return ParameterFile((file.path,), image, layers, _form(names, phase_function))
    names, image = list(file.names or ()), file.stating(fill=USUAL_FILL).values()
    layers = _layers(names, file.source)
    layered = any(len(each) > 1 for each in layers.values())
    for name, places in layers.items() if file.wavelengths is not None and layered else ():
        _check_distinct(file.wavelengths[places], f"{name} in {file.source}")  # type: ignore[index]
    form = _form(names, phase_function)
    return ParameterFile(file.files, image, layers, form, file.wavelengths, None, file.placement())


def read_table(path: storage.PathLike, phase_function: str | None = None) -> ParameterFile:
    table = Records.read(path, lambda heading: _parameter_of(heading) is not None)
    stated = set(table.texts("phasefunction") or ())
    if len(stated) > 1 or (stated and phase_function not in (None, *stated)):
        wanted = " and ".join(sorted(stated | {phase_function or next(iter(stated))}))
        raise ValueError(f"{table.path} cannot be of the phase functions {wanted} at once")
    form = _form(table.headings, phase_function or next(iter(stated), None))
    centres, columns = table.wavelengths(), {}
    for at, heading in enumerate(table.headings):
        if (name := _parameter_of(heading)) is not None:
            if name in columns:
                raise ValueError(f"{table.path} has two columns of {name}")
            columns[name] = _checked(table, at, name, form)
        elif (
            at not in table.key_columns
            and table.is_numeric(at)
            and not _UNUSED.fullmatch(key_of(heading))
        ):
            known = ", ".join((*PHOTOMETRY, "phi", *GRAIN_PROPERTIES))
            raise ValueError(f"{table.path} has a column {heading!r}, which is none of {known}")
    count, is_by_band = len(table.rows), centres is not None or table.texts("band") is not None
    if centres is not None:
        _check_distinct(centres, str(table.path))
    if count > 1 and not is_by_band and not table.names:
        raise ValueError(f"{table.path} has several rows, so it needs a column wavelength or name")
    return ParameterFile(
        (table.path,),
        Image.of(np.concatenate(list(columns.values()))[None, None]),
        {name: list(range(at * count, (at + 1) * count)) for at, name in enumerate(columns)},
        form,
        None if centres is None else np.tile(centres, len(columns)),
        table if count > 1 and not is_by_band else None,
    )


def heading_of(name: str, phase_function: str) -> str:
    """For an image's band: that of b says which phase function it belongs to."""
    return f"b ({phase_function})" if name == "b" else name


def _parameter_of(heading: str) -> str | None:
    key = key_of(heading)
    return next((name for name, known in _HEADINGS.items() if re.fullmatch(known, key)), None)


def _form(headings: Sequence[str], given: str | None) -> str:
    given = given or next(
        (each for each in PHASE_FUNCTIONS if heading_of("b", each) in headings), None
    )
    if given is not None:
        return checks.one_of("phase_function", given, PHASE_FUNCTIONS)
    # As Hapke (2012) and the lunar maps name them, which says that c is theirs too.
    is_2012 = any(re.fullmatch(r"hs|bs[0o]", key_of(each)) for each in headings)
    return FORM_2012 if is_2012 else PHASE_FUNCTIONS[0]


def _layers(names: Sequence[str], source: str) -> dict[str, list[int]]:
    layers: dict[str, list[int]] = {}
    for at, each in enumerate(names):
        if (name := _parameter_of(each)) is not None and name not in GRAIN_PROPERTIES:
            layers.setdefault(name, []).append(at)
    if not layers:
        raise ValueError(f"{source} has no maps named after parameters: {', '.join(PHOTOMETRY)}")
    return layers


def _checked(table: Records, column: int, name: str, form: str) -> Values:
    values = table.numbers(column)
    if name == "roughness" and re.search(r"\brad", table.headings[column].lower()):
        values = np.degrees(values)
    for row, value in enumerate(values.tolist()):
        try:
            if name in PHOTOMETRY:
                check_number(name, value, form)
            else:
                checks.number(name, value, *((0, 0.75) if name == "filling" else (1e-9, 1e9)))
        except ValueError as error:
            raise ValueError(f"{table.place(row)}: {error}") from None
    return values


def _check_distinct(centres: Values, what: str) -> None:
    if np.isnan(centres).any() or len(np.unique(centres)) < len(centres):
        raise ValueError(f"the wavelengths of {what} must be positive and all differ")


def _with_porosity(found: dict[str, Values]) -> dict[str, Values]:
    if (filling := found.pop("filling", None)) is not None:
        found.setdefault("porosity", porosity_factor(filling))
    return found
