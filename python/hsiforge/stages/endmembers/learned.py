"""Endmembers from a trained generator."""

import numpy as np

from hsiforge import gan
from hsiforge.gan.generator import MAX_TEXTURE
from hsiforge.stages.batch import Batch
from hsiforge.stages.plan import VARIABILITY, Plan
from hsiforge.stages.sources import Arrays
from hsiforge.stages.stage import Outputs, Stage
from hsiforge.stages.tables import Fraction, setting


class Learned(Stage):
    table, kind = "endmembers", "learned"
    reads = ("abundances",)
    writes = ("endmembers", VARIABILITY)
    fixed = ("materials",)
    batched = True
    halo = 0

    generator: str
    materials: list[str | int] | None = setting(None, min_length=1)
    truncation: float | None = setting(None, ge=0)
    min_purity: Fraction | None = None
    scale: bool = True
    texture: float = setting(1.0, ge=0, le=MAX_TEXTURE)
    _generator: gan.Generator

    def setup(self, plan: Plan) -> None:
        def file() -> Arrays:
            return {"file": np.frombuffer(gan.bundled.read_bytes(self.generator), np.uint8)}

        stored = plan.source("generator", file, self.generator)
        found = gan.Generator.from_bytes(stored["file"].tobytes(), self.generator)
        self._generator = found = found if self.materials is None else found.subset(self.materials)
        plan.names = found.names
        plan.set_spectra(found.wavelengths, found.bands)
        if self.scale and found.scale:
            plan.write("scale")

    def run(self, batch: Batch) -> Outputs:
        controls = batch.settings(self.truncation, self.min_purity, self.texture)
        rendered = self._generator.rendered(
            batch["abundances"], batch.scenes, batch.seed, controls, self.scale, batch.rows.start
        )
        means = rendered.means() if "endmembers" in batch.wanted else None
        return {"endmembers": means, "scale": rendered.scale, VARIABILITY.name: rendered}
