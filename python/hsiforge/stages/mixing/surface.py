"""The settings of Hapke's model in a recipe, and the table of them that a batch is made from."""

import logging
from typing import Annotated, Any, Literal, Self

import numpy as np
import torch
from pydantic import model_validator
from torch import Tensor

from hsiforge.core.arrays import Values
from hsiforge.hapke import grain_size, parameters
from hsiforge.hapke.parameters import PHOTOMETRY, WIDTHS
from hsiforge.hapke.terms import BandGrains, Variant
from hsiforge.io.photometry import read_table
from hsiforge.ops.hapke_terms import ANGLES, GRAINS, PARAMETERS, PHASE_FUNCTIONS
from hsiforge.stages.batch import Batch
from hsiforge.stages.lighting.angles import Bearing, Zenith
from hsiforge.stages.plan import Plan
from hsiforge.stages.sources import Arrays
from hsiforge.stages.stage import Stage
from hsiforge.stages.tables import Table, setting

_log = logging.getLogger("hsiforge")

_Size = Annotated[float, setting(ge=0)]
_Slope = Annotated[float, setting(ge=0, lt=90)]
_Factor = Annotated[float, setting(ge=1)]
_Index = Annotated[float, setting(ge=1, le=5)]
_Amount = Annotated[float, setting(ge=1e-9, le=1e9)]

_GRAIN_ROWS = ("density", "grain_size", "laboratory.grain_size", "refractive_index")
# Of the table, each with a value for each material. The first are PARAMETERS, in the laboratory.
ROWS = (*(f"laboratory.{name}" for name in ANGLES), *PARAMETERS[len(ANGLES) :], *_GRAIN_ROWS)


class Laboratory(Table):
    kind: Literal["constant"] = "constant"
    incidence: Zenith = 30.0
    """In degrees."""
    emergence: Zenith = 0.0
    """In degrees."""
    azimuth: Bearing = 0.0
    """In degrees."""
    grain_size: _Amount | list[_Amount] | None = None
    """Of the samples that were measured. With it, their spectra are moved to `mixing.grain_size`."""


class Surface(Stage):
    table = "mixing"
    fixed = ("h_function",)

    b: float | list[float] = 0.0
    """The phase function's first parameter; for the usual one, how narrow its lobes are, from 0
    (isotropic) to below 1. This and the other numbers here are one for all, or one per material."""
    c: float | list[float] = 0.5
    """Its second; for the usual one, the weight of the backward lobe, from 0 to 1. For the others
    it is 0 by default."""
    h: _Size | list[_Size] = 0.0
    """The width of the opposition effect of hidden shadows."""
    b0: _Size | list[_Size] = 0.0
    """Its height."""
    roughness: _Slope | list[_Slope] = 0.0
    """The mean slope, in degrees."""
    porosity: _Factor | list[_Factor] | None = None
    """Hapke's factor K; by default 1."""
    bc0: _Size | list[_Size] | None = None
    """The height of the opposition effect of coherent backscatter; by default none."""
    hc: _Size | list[_Size] | None = None
    """Its width."""
    phase_function: Literal["double-hg", "double-hg-2012", "hg", "legendre"] | None = None
    """By default the first. The second takes `c` as lunar parameters are published."""
    photometry: str | None = None
    """A table of parameters by wavelength, for all materials, in place of those settings."""
    h_function: Literal["1981", "1993", "2002", 1981, 1993, 2002] = "1981"
    """Which of Hapke's approximations of Chandrasekhar's H, by its year; with "double-hg-2012" it
    is that of 2002 by default."""
    radiance_factor: bool = False
    """Make the cube I/F, and not the reflectance factor."""
    spectra: Literal["reflectance", "albedo"] = "reflectance"
    """What the library holds: reflectances, or single-scattering albedos."""
    laboratory: Laboratory = Laboratory()
    """`{ incidence, emergence, azimuth }` in degrees, at which the library was measured and
    `scene.endmembers` is given; and its samples' `grain_size`, to move the spectra from."""
    density: _Amount | list[_Amount] | None = None
    """Of the grains, in any unit. This or `grain_size` adds the field `mass_fractions`; the one
    that is not given is the same for all materials."""
    grain_size: _Amount | list[_Amount] | None = None
    """Their diameter, in any unit."""
    refractive_index: _Index | list[_Index] | None = None
    """Its real part, for moving spectra to another grain size; by default 1.6."""

    _usual: dict[str, float]  # of the rows whose setting is None
    _read: dict[str, float]  # of those that the file of photometry has, and that no band changes
    _by_band: BandGrains | None
    _least: Tensor  # [ROWS, 1, R]
    _most: Tensor

    @model_validator(mode="before")
    @classmethod
    def _with_defaults_of_its_form(cls, given: Any) -> Any:
        form = given.get("phase_function") if isinstance(given, dict) else None
        if form not in PHASE_FUNCTIONS:
            return given
        even, year = parameters.usual_values(form)["c"], parameters.usual_h_function(form)
        return {"c": even, "h_function": year, **given}

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name in "b", "c":
            for value in np.ravel(getattr(self, name)).tolist():
                parameters.check_number(name, value, self._form)
        if self.bc0 is not None and self.hc is None:
            raise ValueError("bc0 does nothing without hc, its width; give both")
        if self.laboratory.grain_size is not None and self.grain_size is None:
            raise ValueError("laboratory.grain_size needs grain_size, to move the spectra to")
        if self.refractive_index is not None and self.laboratory.grain_size is None:
            raise ValueError("refractive_index acts only with laboratory.grain_size")
        return self

    def setup(self, plan: Plan) -> None:
        self._usual = dict.fromkeys(_GRAIN_ROWS, 1.0) | parameters.usual_values(self._form)
        self._usual["refractive_index"] = grain_size.USUAL_INDEX
        for name in ROWS:
            if isinstance(value := self._setting(name), list) and len(value) != plan.materials:
                raise ValueError(
                    f"mixing.{name} has {len(value)} values but there are {plan.materials} materials"
                )
        self._read, self._by_band = {}, None
        if self.photometry is not None:
            self._take_file(plan, self.photometry)
        least = np.reshape(self._entries(plan.materials), (len(ROWS), 1, plan.materials))
        most = least.astype(np.float64)
        for row, name in enumerate(ROWS):
            for at in range(plan.materials):
                if ends := plan.ranges.get(name) or plan.ranges.get(f"{name}.{at}"):
                    most[row, 0, at] = ends[1]
        self._least, self._most = (torch.from_numpy(each).float() for each in (least, most))
        for height, width in WIDTHS.items():
            if ((most[ROWS.index(height)] > 0) & (most[ROWS.index(width)] == 0)).any():
                _log.warning("mixing.%s does nothing while %s, its width, is 0", height, width)

    def table_for(self, batch: Batch) -> Tensor:
        """[ROWS, N or 1, R]"""
        if not batch.step.ranges:
            return batch.constant(self._least)
        table = batch.table(lambda *own: own, *self._entries(batch.materials))
        return table.view(-1, len(ROWS), batch.materials).transpose(0, 1).contiguous()

    def variant(self, radiance_factor: bool = False) -> Variant:
        variant = Variant.of(self._form, self.h_function, radiance_factor)
        return variant if self._by_band is None else variant.without_grains()

    @property
    def _form(self) -> str:
        return self.phase_function or PHASE_FUNCTIONS[0]

    def _setting(self, name: str) -> Any:
        table, _, key = name.rpartition(".")
        return getattr(self.laboratory if table else self, key)

    def _entries(self, materials: int) -> list[Any]:
        """The table's, row by row."""
        entries: list[Any] = []
        for name in ROWS:
            value = self._read.get(name, self._setting(name))
            value = self._usual[name] if value is None else value
            entries += value if isinstance(value, list) else [value] * materials
        return entries

    def _take_file(self, plan: Plan, path: str) -> None:
        centres = None if plan.wavelengths is None else plan.wavelengths.numpy()

        def read() -> Arrays:
            table = read_table(path, self.phase_function)
            if table.phase_function != self._form:
                raise ValueError(f"{path} needs mixing.phase_function = {table.phase_function!r}")
            table.warn_if_short_of(centres)
            return table.on_bands(centres, plan.bands)

        bands = plan.bands if centres is None else centres.tolist()
        stored: dict[str, Values] = dict(plan.source("photometry", read, (path, self._form, bands)))
        for name in PHOTOMETRY:
            is_set = self._setting(name) not in (None, self._usual[name]) or name in plan.ranges
            if is_set and (name in GRAINS or name in stored):
                raise ValueError(
                    f"with mixing.photometry, {name} comes from its table; leave it out"
                )
        for name in stored.keys() - {*GRAINS}:
            if np.ptp(stored[name]):
                raise ValueError(f"in a recipe, {name} must be the same in all bands of {path}")
            self._read[name] = float(stored[name][0])
        given = self._usual | {name: torch.from_numpy(each) for name, each in stored.items()}
        self._by_band = BandGrains.of(
            given, PHASE_FUNCTIONS.index(self._form), torch.empty(plan.bands, dtype=torch.float32)
        )
