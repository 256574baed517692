"""A generator's per-pixel endmembers, through the fused kernel."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.core.arrays import on_device
from hsiforge.core.pixel_endmembers import PixelEndmembers, part
from hsiforge.ops import render, scale
from hsiforge.sensor.noise import linear_power

if TYPE_CHECKING:
    from hsiforge.gan.generator import Generator

MEAN_SAMPLES = 8192
_CPU = torch.device("cpu")
_MEAN_SCENE = checks.MAX_SCENE_INDEX  # keeps the mean's draws apart from those that users ask for


class Controls(NamedTuple):
    truncation: float
    min_purity: float
    texture: float


@dataclass(frozen=True, eq=False)
class Rendered(PixelEndmembers):
    generator: "Generator"
    scenes: Tensor
    seed: int
    controls: Sequence[Controls]  # for all scenes, or for each
    scale: Tensor | None  # [N, H, W, R]
    rows: range
    width: int

    @classmethod
    def of(
        cls,
        generator: "Generator",
        maps: Tensor,
        scenes: Tensor,
        seed: int,
        controls: Sequence[Controls],
        scaled: bool,
        first_row: int,
    ) -> "Rendered":
        patch = _network(generator, maps.device)[1] if scaled else None
        factors = scale.scale(maps, *patch) if patch else None
        rows = range(first_row, first_row + maps.shape[1])
        return cls(generator, scenes, seed, controls, factors, rows, maps.shape[2])

    def whole(self) -> Tensor:
        return self._render(None, None)

    def cut(self, scenes: slice, rows: slice) -> "Rendered":
        return replace(
            self,
            scenes=self.scenes[scenes],
            controls=self.controls[scenes] if len(self.controls) > 1 else self.controls,
            scale=part(self.scale, scenes, rows),
            rows=self.rows[rows],
        )

    def mixed(self, weights: Tensor, sigma: Tensor | None = None) -> Tensor:
        """With `sigma` [N, B], noise is added in the same pass."""
        return self._render(weights, sigma)

    def means(self) -> Tensor:
        """The true endmembers [N, R, B]."""
        means = self._moments(0)
        return means.repeat(len(self.scenes), 1, 1) if means.ndim == 2 else means

    def power(self, weights: Tensor) -> Tensor:
        """The expected mean squared value [N, H, W, 1] of their mixture."""
        products = self._moments(1)
        return linear_power(
            weights if self.scale is None else weights * self.scale,
            products if products.ndim == 2 else products[:, None, None],
        )

    def _moments(self, which: int) -> Tensor:
        device = self.scenes.device
        each = [moments(self.generator, *own[:2], device)[which] for own in self.controls]
        return each[0] if len(each) == 1 else torch.stack(each)

    def _render(self, weights: Tensor | None, sigma: Tensor | None) -> Tensor:
        generator, device, first = self.generator, self.scenes.device, self.controls[0]
        textures = list(dict.fromkeys(each.texture for each in self.controls if each.texture))
        lattices = [_lattices(generator, device, each) for each in textures if generator.texture]
        texture, own = lattices[0] if lattices else None, None
        if len(self.controls) > 1:
            places = {each: at for at, each in enumerate(textures, 1)}
            table = [
                (render.code_mass(truncation), 1 - purity, places.get(texture, 0))
                for truncation, purity, texture in self.controls
            ]
            texture = torch.stack(lattices) if lattices else None
            own = on_device(table, torch.float32, device)
        return render.render(
            *(weights, self.scale, sigma, self.scenes, texture, _network(generator, device)[0]),
            *(len(self.rows), self.width, self.seed, first.truncation, first.min_purity),
            *(generator.widths, generator.slopes, self.rows.start, own),
        )


def samples(
    generator: "Generator",
    material: int,
    count: int,
    truncation: float,
    min_purity: float,
    seed: int,
    scene: int,
) -> Tensor:
    rows = -(-count // checks.MAX_SIDE)
    size = rows, -(-count // max(rows, 1))
    inputs = (
        None,
        None,
        None,
        torch.tensor([scene]),
        None,
        _network(generator, _CPU)[0][material, None],
    )
    settings = seed, truncation, min_purity, generator.widths, generator.slopes
    return render.render(*inputs, *size, *settings).view(-1, generator.bands)[:count]


@lru_cache(maxsize=1024)
def moments(
    generator: "Generator", truncation: float, min_purity: float, device: torch.device
) -> tuple[Tensor, Tensor]:
    """The mean spectra [R, B], and the expected mean products of two spectra [R, R]."""
    if device != _CPU:
        on_host = moments(generator, truncation, min_purity, _CPU)
        return on_host[0].to(device), on_host[1].to(device)
    means, powers = [], []
    for material in range(generator.materials):
        drawn = samples(generator, material, MEAN_SAMPLES, truncation, min_purity, 0, _MEAN_SCENE)
        # NumPy, because its sums do not depend on the number of threads.
        means.append(drawn.numpy().mean(0, dtype=np.float64))
        powers.append(drawn.square_().numpy().mean())
    products = np.einsum("ib,jb->ij", means, means) / generator.bands
    np.fill_diagonal(products, powers)
    return torch.from_numpy(np.array(means)).float(), torch.from_numpy(products).float()


@lru_cache(maxsize=64)
def _network(generator: "Generator", device: torch.device) -> tuple[Tensor, list[Tensor] | None]:
    """The packed weights and the scale's patch."""
    patch = None if generator.scale is None else [each.to(device) for each in generator.scale]
    return render.pack_weights(generator.layers).to(device), patch


@lru_cache(maxsize=1024)
def _lattices(generator: "Generator", device: torch.device, texture: float) -> Tensor:
    assert generator.texture is not None
    spacing = (generator.texture.spacing * texture).clamp(min=0.1)
    return render.pack_texture(spacing, generator.texture.variance).to(device)
