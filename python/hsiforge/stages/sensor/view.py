"""A second view of the scene in other bands, as from another instrument: the sharp half of a pair for
fusion."""

from torch import Tensor

from hsiforge.core.fields import IMAGE, Field
from hsiforge.stages.batch import Batch
from hsiforge.stages.plan import Plan
from hsiforge.stages.sensor.bands import BandList, OnBands, on_bands
from hsiforge.stages.sensor.noise import SecondNoise
from hsiforge.stages.stage import Outputs


class View(OnBands):
    table = "view"
    reads = ("cube", "endmembers")
    writes = (
        Field("view_cube", (*IMAGE, "view_band"), "reflectance"),
        Field("view_endmembers", ("material", "view_band"), "reflectance"),
        Field("view_wavelengths", ("view_band",), "nm", "float64"),
    )

    bands: BandList
    """Band centres in nm, as a list or `{ first, last, count }`, or a sensor's name."""
    _centres: Tensor
    _responses: Tensor

    def setup(self, plan: Plan) -> None:
        self._centres, self._responses = self.resampling(plan)
        plan.add_axis("view_band", len(self._centres))

    def run(self, batch: Batch) -> Outputs:
        weights = batch.constant(self._responses)
        made = {
            f"view_{name}": on_bands(batch[name], weights)
            for name in self.reads
            if f"view_{name}" in batch.wanted
        }
        return made | {"view_wavelengths": batch.constant(self._centres).repeat(len(batch), 1)}


class ViewNoise(SecondNoise):
    table = "view"
    reads = ("view_cube",)
    writes = (*reads, Field("view_noise_sigma", ("view_band",), "reflectance"))
