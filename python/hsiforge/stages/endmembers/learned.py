"""Endmembers from a trained generator."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from hsiforge import gan
from hsiforge.core.fields import IMAGE, Field
from hsiforge.gan.modes import ModeRender, Modes
from hsiforge.gan.rendering import MAX_TEXTURE, EachControls
from hsiforge.stages.batch import Batch, is_ranged
from hsiforge.stages.plan import VARIABILITY, Plan
from hsiforge.stages.sources import Arrays
from hsiforge.stages.stage import Outputs, Stage
from hsiforge.stages.tables import Fraction, setting

NOISE_GAIN = Field("_noise_gain", IMAGE)


class Learned(Stage):
    """Spectra that vary from pixel to pixel as a generator learned from a real scene."""

    table, kind = "endmembers", "learned"
    reads = ("abundances",)
    writes = ("endmembers", VARIABILITY)
    fixed = ("materials",)
    batched = True
    halo = 0

    generator: str
    """A bundled generator's name, or a file that `hsiforge train` wrote."""
    materials: list[str | int] | None = setting(None, min_length=1)
    """Only these of its materials, by name or number."""
    truncation: float | None = setting(None, ge=0)
    """How much the spectra vary: 0 gives each material's typical spectrum. By default, as
    learned."""
    min_purity: Fraction | None = None
    """Use only the variability of real pixels that are at least this pure. By default, as
    learned."""
    scale: bool = True
    """Whether brightness varies from pixel to pixel as it did in the real scene."""
    texture: float = setting(1.0, ge=0, le=MAX_TEXTURE)
    """Multiplies the distance over which neighbouring pixels vary alike; 0 makes them
    independent."""
    _generator: gan.Generator

    @property
    def trained(self) -> gan.Generator:
        return self._generator

    def setup(self, plan: Plan) -> None:
        found = stored_generator(plan.source, "generator", self.generator)
        self._generator = found = found if self.materials is None else found.subset(self.materials)
        plan.names, plan.quantity = found.names, found.quantity
        plan.set_spectra(found.wavelengths, found.bands)
        if self.scale and found.scale:
            plan.write("scale")
        if found.noise:
            plan.write(NOISE_GAIN)

    def run(self, batch: Batch) -> Outputs:
        generator, settings = self._generator, (self.truncation, self.min_purity, self.texture)
        controls: EachControls
        if is_ranged(*settings) and isinstance(generator.spectra, Modes):
            controls = batch.table(lambda *own: Modes.row(generator.controls(*own)), *settings)
        else:
            controls = [generator.controls(*own) for own in batch.settings(*settings)]
        rendered = generator.rendered(
            batch["abundances"], batch.scenes, batch.seed, controls, self.scale, batch.rows.start
        )
        made = {"scale": rendered.draws.scale, VARIABILITY.name: rendered}
        if "endmembers" in batch.wanted:
            made["endmembers"] = rendered.means()
        if NOISE_GAIN.name in batch.wanted:
            assert isinstance(rendered, ModeRender)
            made[NOISE_GAIN.name] = rendered.drawn.gain
        return made


def stored_generator(source: Callable[..., Arrays], part: str, name: str) -> gan.Generator:
    """The generator of that name or path, through a recipe's sources."""

    def file() -> Arrays:
        return {"file": np.frombuffer(gan.bundled.read_bytes(name), np.uint8)}

    return _decoded(source(part, file, name)["file"].tobytes(), name)


@lru_cache(maxsize=4)
def _decoded(data: bytes, name: str) -> gan.Generator:
    """So that recipes on one generator share what it prepares for the kernels."""
    return gan.Generator.from_bytes(data, name)
