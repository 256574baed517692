"""What the kinds of endmembers that are measured spectra share."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from hsiforge import library
from hsiforge.io import read_library
from hsiforge.library import Library
from hsiforge.ops import draw
from hsiforge.stages.batch import Batch
from hsiforge.stages.endmembers.variation import uniform_fields
from hsiforge.stages.plan import VARIABILITY, Plan
from hsiforge.stages.sensor.bands import Bands
from hsiforge.stages.sources import Arrays
from hsiforge.stages.stage import Stage
from hsiforge.stages.tables import Fraction, Length, Positive


class Measured(Stage):
    table = "endmembers"
    writes = ("endmembers",)
    batched = True
    halo = 0

    path: str | None = None
    """A file or folder of spectra; by default the bundled USGS library."""
    divisor: Positive | None = None
    """Divides its values to give reflectance; by default, as the file says."""
    scaling: Fraction | None = None
    """The extended linear model: each material's brightness in each pixel is uniform within this
    of 1."""
    scaling_length: Length = 12.0
    """The correlation length of that brightness, in pixels; 0 for none."""
    _spectra: Tensor  # [K, B]
    _divisor: float | None  # that they were read with, if each scene has its own

    def load(
        self, plan: Plan, part: str, read: Callable[[Bands | None], Arrays], *depends: object
    ) -> Arrays:
        """Keeps the spectra that `read` gives on the sensor's bands, and gives all its arrays."""
        bands, ends = plan.stage(Bands), plan.ends("divisor")
        divisor = {"divisor": self.divisor if ends[0] != ends[1] else None}
        depends = self.path, ends, bands and bands.model_dump(), *depends
        stored = plan.source(part, lambda: {**read(bands), **divisor}, depends)
        self._spectra = torch.from_numpy(stored["spectra"])
        self._divisor = float(stored["divisor"]) if "divisor" in stored else None
        plan.set_spectra(stored.get("wavelengths"), self._spectra.shape[1])
        plan.on_sensor_bands = True
        if self.scaling is not None:
            plan.write("scale")
        return stored

    def candidates(self, material: int) -> Tensor:
        """The spectra [K, B] that can be its endmember, at their brightest."""
        raise NotImplementedError

    def survey(self, batch: Batch) -> Tensor | None:
        """The extended linear model's factors [N, H, W, R]."""
        if self.scaling is None or not {"scale", VARIABILITY.name}.intersection(batch.wanted):
            return None
        errors = uniform_fields(batch, draw.Stream.SCALING, batch.materials, self.scaling_length)
        return errors.mul_(batch.each(self.scaling, 3)).add_(1)

    def scale_of(self, batch: Batch) -> Tensor | None:
        return None if batch.surveyed is None else batch.surveyed[:, batch.span]

    def rescaling(self, batch: Batch) -> Tensor | None:
        """[N, 1, 1]: from the divisor that the spectra were read with to each scene's own."""
        if self._divisor is None or self.divisor is None:
            return None
        return self._divisor / batch.each(self.divisor, 2)

    def library(self) -> Library:
        return library_at(self.path, self.divisor)

    def on_bands(self, chosen: Library, bands: Bands | None, drawn: bool = False) -> Library:
        """Straight onto the sensor's bands, so that fine spectra are resampled only once.

        Spectra that are to be `drawn` from need not all cover them.
        """
        if bands is None:
            return chosen.resampled(library.USUAL_BANDS) if self.path is None else chosen
        known = chosen.wavelengths
        if known is not None and not drawn:
            known = known[np.isfinite(chosen.spectra).all(0)]
        elif self.path is None:
            known = library.USUAL_BANDS
        return chosen.resampled(*bands.chosen(known))


def library_at(path: str | None, divisor: float | None) -> Library:
    return library.usgs() if path is None else read_library(path, divisor=divisor)


def arrays_of(chosen: Library) -> Arrays:
    return {
        "names": chosen.names,
        "spectra": chosen.spectra.astype(np.float32),
        "wavelengths": chosen.wavelengths,
    }
