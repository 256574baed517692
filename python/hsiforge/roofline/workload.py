"""Random inputs of a given size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from hsiforge import runtime
from hsiforge.core import checks
from hsiforge.gan import Generator, default_preset, paper_preset
from hsiforge.gan.generator import Scale, Texture
from hsiforge.hapke import Geometry, Photometry

BASALT = 0.42, 0.32, 0.14, 0.16, 25.0


@dataclass(frozen=True)
class Workload:
    size: int = 256
    bands: int = 200
    materials: int = 4
    device: str = "cpu"
    dtype: str = "float32"

    def __post_init__(self) -> None:
        checks.integer("size", self.size, 2, checks.MAX_SIDE)
        checks.integer("materials", self.materials, 2, checks.MAX_MATERIALS)
        checks.integer("bands", self.bands, self.materials, 10_000)
        checks.one_of("dtype", self.dtype, ("float32", "float64"))
        runtime.usable_device(self.device)
        if self.size**2 * self.bands > checks.MAX_VALUES // 4:
            raise ValueError("the cube is over the limit of 2^30 values for a benchmark")

    def __str__(self) -> str:
        return f"{self.size}×{self.size}×{self.bands}, {self.materials} materials, {self.dtype}"

    @property
    def image(self) -> tuple[int, int]:
        return self.size, self.size

    def rand(self, *shape: int) -> Tensor:
        return torch.rand(shape, device=self.device, dtype=getattr(torch, self.dtype))

    def abundances(self) -> Tensor:
        """Dense: no material is absent anywhere, so a render can skip nothing."""
        weights = self.rand(*self.image, self.materials) + 0.01
        return weights / weights.sum(-1, keepdim=True)

    def hapke_model(self) -> tuple[Geometry, Photometry]:
        return Geometry(*(top * self.rand(*self.image) for top in (70, 70, 180))), Photometry(
            *BASALT
        )

    def default_generator(self) -> Generator:
        count, inputs = self.materials, default_preset.LATENT + 1
        return self._generator(
            [inputs, default_preset.HIDDEN + inputs, inputs],
            (0.2, 0.0, 0.0),
            scale=Scale(torch.ones(count, count, count), torch.ones(count)),
            texture=Texture(
                torch.tensor([3.0, 9.0]).repeat(count, 1), torch.full((count, 2, 4), 0.4)
            ),
        )

    def paper_generator(self) -> Generator:
        return self._generator([paper_preset.LATENT + 1, *paper_preset.HIDDEN], paper_preset.SLOPES)

    def _generator(self, widths: list[int], slopes: Sequence[float], **more: Any) -> Generator:
        """Speed does not depend on the weights, and random ones serve any bands and materials."""
        sizes, count = zip(widths, [*widths[1:], self.bands], strict=True), self.materials
        layers = [(torch.randn(count, n, m) / n, torch.rand(count, m)) for n, m in sizes]
        return Generator(layers, slopes, tuple(map(str, range(count))), 0.7, 0.8, **more)
