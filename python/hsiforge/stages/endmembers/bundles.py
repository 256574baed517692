"""Each pixel takes, for each material, a random one of its spectra."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
import torch
from pydantic import model_validator
from torch import Tensor
from torch.nn.functional import embedding_bag

from hsiforge.core.pixel_endmembers import PixelEndmembers, Scaled
from hsiforge.core.scene import default_names
from hsiforge.gan.model import Pixels
from hsiforge.io import read_scene
from hsiforge.library import Library
from hsiforge.ops import draw
from hsiforge.stages.batch import Batch
from hsiforge.stages.endmembers.measured import Measured, arrays_of
from hsiforge.stages.plan import VARIABILITY, Plan
from hsiforge.stages.sensor.bands import Bands
from hsiforge.stages.sources import Arrays
from hsiforge.stages.stage import Outputs
from hsiforge.stages.tables import setting


@dataclass(frozen=True, eq=False)
class Members(PixelEndmembers):
    spectra: Tensor  # [K, B]
    rows: Tensor  # [N, H, W, R]

    def whole(self) -> Tensor:
        return self.spectra[self.rows]

    def cut(self, scenes: slice, rows: slice) -> "Members":
        return Members(self.spectra, self.rows[scenes, rows])

    def mixed(self, weights: Tensor) -> Tensor:
        rows, shares = self.rows.flatten(0, -2), weights.flatten(0, -2)
        cube = embedding_bag(rows, self.spectra, mode="sum", per_sample_weights=shares)
        return cube.view(*weights.shape[:-1], -1)


class Bundles(Measured):
    """Each pixel takes one spectrum from each material's bundle of spectra."""

    kind = "bundles"
    stream = draw.Stream.BUNDLE

    members: dict[str, Annotated[list[str], setting(min_length=1)]] | None = None
    """Library spectra by material, such as `{ plant = ["spruce", "pine"] }`. Without it, `path`
    is a real scene whose pixels above 0.8 pure are the bundles."""
    truth: str | None = None
    """A file with that real scene's abundances."""
    _sizes: Tensor  # of the bundles, which lie end to end in the spectra
    _firsts: Tensor
    _means: Tensor

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.members or self.path):
            raise ValueError("give members, or the path of a real scene")
        return self

    def setup(self, plan: Plan) -> None:
        plan.write(VARIABILITY)
        stored = self.load(plan, "bundles", self._bundles, self.members, self.truth)
        plan.names, sizes = tuple(stored["materials"].tolist()), stored["sizes"]
        parts = np.split(stored["spectra"], sizes.cumsum()[:-1])
        self._sizes, self._firsts = torch.tensor(sizes), torch.tensor(sizes.cumsum() - sizes)
        self._means = torch.tensor(np.array([part.mean(0, np.float64) for part in parts])).float()

    def candidates(self, material: int) -> Tensor:
        return self._means[material, None]

    def run(self, batch: Batch) -> Outputs:
        kept = self._spectra, self._sizes, self._firsts, self._means
        spectra, sizes, firsts, means = map(batch.constant, kept)
        rows = draw.below(batch.uniform_map(batch.materials), sizes) + firsts
        members: PixelEndmembers = Members(spectra, rows)
        endmembers = means.repeat(len(batch), 1, 1)
        if (factors := self.rescaling(batch)) is not None:
            endmembers *= factors
            members = Scaled(members, factors[..., None].expand(*batch.shape, 1))
        if (scale := self.scale_of(batch)) is not None:
            members = Scaled(members, scale)
        return {"endmembers": endmembers, "scale": scale, VARIABILITY.name: members}

    def _bundles(self, bands: Bands | None) -> Arrays:
        if self.members:
            whole, names = self.library(), tuple(self.members)
            chosen = whole.select(
                whole.rows([name for each in self.members.values() for name in each])
            )
            sizes = [len(each) for each in self.members.values()]
        else:
            assert self.path is not None
            real = read_scene(self.path, self.truth, divisor=self.divisor)
            pixels = Pixels.of(real)
            names = real.names or default_names(pixels.abundances.shape[1])
            pixels.check_presence(names)
            parts = [pixels.spectra[pixels.purest(material)] for material in range(len(names))]
            sizes = [len(part) for part in parts]
            wavelengths = None if real.wavelengths is None else real.wavelengths.numpy()
            chosen = Library(("",) * sum(sizes), torch.cat(parts).numpy(), wavelengths)
        spectra = arrays_of(self.on_bands(chosen, bands).complete())
        return {**spectra, "materials": names, "sizes": sizes}
