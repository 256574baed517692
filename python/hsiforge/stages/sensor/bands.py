"""A sensor's bands."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
import torch
from pydantic import model_validator
from torch import Tensor

from hsiforge.core.arrays import ArrayLike
from hsiforge.core.pixel_endmembers import PixelEndmembers
from hsiforge.ops.mix import mix, mix_transposed
from hsiforge.sensor.bands import covered, responses
from hsiforge.stages.batch import Batch
from hsiforge.stages.plan import VARIABILITY, Plan
from hsiforge.stages.sensor.named import named_bands
from hsiforge.stages.stage import Outputs, Stage
from hsiforge.stages.tables import Positive, Table, setting

MAX_BANDS = 10_000
_FEW_BANDS = 16  # to fill a vector with, so a CPU's lanes run along the spectra


def on_bands(spectra: Tensor, responses: Tensor) -> Tensor:
    """Spectra [..., B] through responses [B, bands]."""
    if spectra.is_cpu and responses.shape[1] < _FEW_BANDS:
        return mix_transposed(spectra, responses.T)
    return mix(spectra, responses)


class EvenBands(Table):
    first: Positive
    last: Positive
    count: int = setting(ge=1, le=MAX_BANDS)


BandList = Annotated[list[Positive], setting(min_length=1, max_length=MAX_BANDS)] | EvenBands | str


class OnBands(Stage):
    """A stage that resamples spectra."""

    fixed = ("bands", "widths")
    batched = True
    halo = 0

    bands: BandList | None = None
    """Band centres in nm, as a list or `{ first, last, count }`, or a sensor's name."""
    widths: Positive | list[Positive] | None = None
    """Full widths at half maximum, in nm; by default the distance to the nearest band."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.widths is not None and (self.bands is None or isinstance(self.bands, str)):
            raise ValueError("widths needs bands, as numbers")
        return self

    def chosen(self, wavelengths: ArrayLike | None) -> tuple[Any, Any]:
        """Centres and widths. Of a named sensor, only the bands that those wavelengths cover."""
        if isinstance(self.bands, EvenBands):
            return np.linspace(self.bands.first, self.bands.last, self.bands.count), self.widths
        if not isinstance(self.bands, str):
            return self.bands, self.widths
        centres, widths = named_bands(self.bands)
        if wavelengths is None:
            return centres, widths
        if (
            not len(np.asarray(wavelengths))
            or not (kept := covered(wavelengths, centres, widths)).any()
        ):
            raise ValueError(f"the spectra cover none of the bands of {self.bands}")
        return centres[kept], widths[kept]

    def resampling(self, plan: Plan) -> tuple[Tensor, Tensor]:
        """The centres, and the weight [B, bands] in each of the scene's bands so far."""
        if (wavelengths := plan.wavelengths) is None:
            raise ValueError(f"{self.table}.bands needs endmembers that know their wavelengths")
        if isinstance(self.bands, str):  # kept, so that an archive does not depend on the table
            depends = self.bands, wavelengths.tolist()
            stored = plan.source(
                f"{self.table}_bands", lambda: {"table": self.chosen(wavelengths)}, depends
            )
            centres, widths = stored["table"]
        else:
            centres, widths = self.chosen(wavelengths)
        weights = torch.from_numpy(responses(wavelengths, centres, widths)).float()
        return torch.tensor(centres, dtype=torch.float64), weights


class Bands(OnBands):
    """Measured spectra are on the bands before they are mixed, and then this has nothing to do."""

    table = "sensor"

    _made: tuple[Tensor, Tensor]

    @property
    def made(self) -> tuple[Tensor, Tensor]:
        """As `resampling` gives them."""
        return self._made

    def wanted(self) -> bool:
        return self.bands is not None

    def setup(self, plan: Plan) -> None:
        if not plan.on_sensor_bands:
            self._made = self.resampling(plan)
            plan.set_spectra(self._made[0])
            plan.change(
                VARIABILITY.name,
                *(
                    n
                    for n, f in plan.fields.items()
                    if f.axes[-1:] == ("band",) and f.dtype == "float32" and not n.startswith("_")
                ),
            )

    def run(self, batch: Batch) -> Outputs:
        weights = batch.constant(self._made[1])
        return {
            name: Resampled(batch.get(name), weights)
            if name == VARIABILITY.name
            else on_bands(batch[name], weights)
            for name in batch.wanted
        }


@dataclass(frozen=True, eq=False)
class Resampled(PixelEndmembers):
    source: PixelEndmembers
    responses: Tensor

    def whole(self) -> Tensor:
        return on_bands(self.source.whole(), self.responses)

    def cut(self, scenes: slice, rows: slice) -> "Resampled":
        return Resampled(self.source.cut(scenes, rows), self.responses)
