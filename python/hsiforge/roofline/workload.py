"""Random inputs of a given size."""

import itertools
import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from hsiforge import runtime
from hsiforge.core import checks
from hsiforge.gan import Generator, paper_preset
from hsiforge.gan.learning.texture import SPACINGS
from hsiforge.gan.modes import Modes
from hsiforge.gan.networks import Networks
from hsiforge.gan.parts import Noise, Scale
from hsiforge.hapke import Geometry, Photometry
from hsiforge.ops.components import COMPONENTS, MOST_MODES, Variation
from hsiforge.ops.render import lattice_steps

BASALT = 0.42, 0.32, 0.14, 0.16, 25.0
_GPU_VALUES, _GPU_PIXELS = 200 << 20, 1 << 22  # 0.3 ms at 3 TB/s, and a call takes about 0.05
_CUBES_HELD, _MAPS_HELD = 16, 32  # at once while the kernels are timed, with room to spare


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

    @classmethod
    def filling(cls, bands: int, materials: int, device: str, dtype: str) -> "Workload":
        """Of the usual size, or on a GPU as large as fits: a kernel's time must dwarf its call's."""
        work = cls(2, bands, materials, device, dtype)
        if (where := runtime.usable_device(device)).type == "cpu":
            return replace(work, size=cls.size)
        each = getattr(torch, dtype).itemsize * (_CUBES_HELD * bands + _MAPS_HELD * materials)
        pixels = min(_GPU_VALUES // bands, _GPU_PIXELS, torch.cuda.mem_get_info(where)[0] // each)
        return replace(work, size=max(32, math.isqrt(pixels) // 32 * 32))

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
        """Speed does not depend on the weights, and random ones serve any bands and materials."""
        count = self.materials
        shapes = Variation.shapes(count, MOST_MODES)
        tables = {name: 0.2 * torch.rand(shape) for name, shape in shapes.items()}
        tables["steps"] = lattice_steps(torch.tensor(SPACINGS)).float()
        tables["counts"] = torch.full([count], MOST_MODES)
        axes, means = 0.01 * torch.randn(COMPONENTS, self.bands), torch.rand(count, self.bands)
        spectra = Modes(
            Variation(**tables), axes, means, torch.ones(count, COMPONENTS), torch.tensor(1.0)
        )
        scale = Scale(torch.ones(count, count, count), torch.ones(count))
        noise = Noise(*0.01 * torch.rand(2, self.bands))
        return Generator(spectra, self._names, 0.7, 1.0, scale=scale, noise=noise)

    def paper_generator(self) -> Generator:
        widths, count = [paper_preset.LATENT + 1, *paper_preset.HIDDEN, self.bands], self.materials
        layers = [
            (torch.randn(count, n, m) / n, torch.rand(count, m))
            for n, m in itertools.pairwise(widths)
        ]
        return Generator(Networks(layers, paper_preset.SLOPES), self._names, 0.7, 0.8)

    @property
    def _names(self) -> tuple[str, ...]:
        return tuple(map(str, range(self.materials)))
