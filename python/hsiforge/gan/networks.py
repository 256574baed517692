"""Spectra from a perceptron for each material: the paper's generator, and any file of format 1."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.core.arrays import on_device
from hsiforge.gan.parts import Tensors, check_tensors, prefixed, under
from hsiforge.gan.rendering import Controls, Draws, EachControls, Rendered, Spectra
from hsiforge.ops import render
from hsiforge.sensor.noise import Added, linear_power

MEAN_SAMPLES = 8192
_CPU = torch.device("cpu")
_MEAN_SCENE = checks.MAX_SCENE_INDEX  # keeps the mean's draws apart from those that users ask for


class Texture(NamedTuple):
    """Lattices of correlated noise for each material; csrc/math/texture.h has the formula."""

    spacing: Tensor  # [R, octaves], in pixels
    variance: Tensor  # [R, octaves, textured codes]; the rest of 1 is white


@dataclass(frozen=True, eq=False, repr=False)
class Networks(Spectra):
    """Each takes a truncated normal code and a purity to a spectrum."""

    layers: Sequence[tuple[Tensor, Tensor]]  # weights [R, inputs, outputs], biases [R, outputs]
    slopes: Sequence[float]  # of the leaky ReLU after each layer
    texture: Texture | None = None

    def __post_init__(self) -> None:
        render.check_network(self.widths, self.slopes)
        shapes = {
            "texture.spacing": [self.materials, render.OCTAVES],
            "texture.variance": [self.materials, render.OCTAVES, render.TEXTURED_CODES],
        }
        for index in range(len(self.layers)):
            shapes[f"layer{index}.weight"] = [self.materials, *self.widths[index : index + 2]]
            shapes[f"layer{index}.bias"] = [self.materials, self.widths[index + 1]]
        check_tensors(self.stored()[0], shapes)

    @property
    def widths(self) -> list[int]:
        return [self.layers[0][0].shape[-2], *(weight.shape[-1] for weight, _ in self.layers)]

    @property
    def materials(self) -> int:
        return len(self.layers[0][0])

    @property
    def bands(self) -> int:
        return self.widths[-1]

    def samples(
        self, material: int, count: int, controls: Controls, seed: int, scene: int
    ) -> Tensor:
        rows = -(-count // checks.MAX_SIDE)
        size = rows, -(-count // max(rows, 1))
        inputs = None, None, None, torch.tensor([scene]), None, _packed(self, _CPU)[material, None]
        settings = seed, controls.truncation, controls.min_purity, self.widths, self.slopes
        return render.render(*inputs, *size, *settings).view(-1, self.bands)[:count]

    def mean_spectra(self, controls: EachControls, device: torch.device) -> Tensor:
        return torch.stack([_moments(self, *own[:2], device)[0] for own in controls])

    def rendered(self, draws: Draws) -> "NetworkRender":
        return NetworkRender(self, draws)

    def subset(self, kept: list[int]) -> Self:
        return replace(
            self,
            layers=[(weight[kept], bias[kept]) for weight, bias in self.layers],
            texture=self.texture and Texture(*(part[kept] for part in self.texture)),
        )

    def stored(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        tensors = prefixed("texture", self.texture._asdict()) if self.texture else {}
        for index, (weight, bias) in enumerate(self.layers):
            tensors |= prefixed(f"layer{index}", {"weight": weight, "bias": bias})
        return tensors, {"slopes": self.slopes}

    @classmethod
    def restored(cls, tensors: Tensors, settings: Mapping[str, Any]) -> Self:
        layers = [under(f"layer{index}", tensors) for index in range(len(settings["slopes"]))]
        texture = under("texture", tensors)
        return cls(
            [(layer["weight"], layer["bias"]) for layer in layers],
            settings["slopes"],
            Texture(**texture) if texture else None,
        )


@dataclass(frozen=True, eq=False)
class NetworkRender(Rendered):
    spectra: Networks

    def whole(self) -> Tensor:
        return self._render(None, None)

    def cut(self, scenes: slice, rows: slice) -> "NetworkRender":
        return NetworkRender(self.spectra, self.draws.cut(scenes, rows))

    def mixed(self, weights: Tensor, noise: Added | None = None) -> Tensor:
        assert noise is None or (noise.photon is None and noise.gain is None)
        return self._render(weights, None if noise is None else noise.sigma)

    def power(self) -> Tensor:
        maps, scale, _, _, controls, _ = self.draws
        each = [_moments(self.spectra, *own[:2], maps.device)[1] for own in controls]
        products = each[0] if len(each) == 1 else torch.stack(each)[:, None, None]
        return linear_power(maps if scale is None else maps * scale, products)

    def _render(self, weights: Tensor | None, sigma: Tensor | None) -> Tensor:
        networks, (maps, scale, scenes, seed, controls, rows) = self.spectra, self.draws
        assert not isinstance(controls, Tensor)
        textures = list(dict.fromkeys(each.texture for each in controls if each.texture))
        lattices = [_lattices(networks, maps.device, each) for each in textures if networks.texture]
        texture, own = lattices[0] if lattices else None, None
        if len(controls) > 1:
            places = {each: at for at, each in enumerate(textures, 1)}
            table = [
                (render.code_mass(truncation), 1 - purity, places.get(texture, 0))
                for truncation, purity, texture in controls
            ]
            texture = torch.stack(lattices) if lattices else None
            own = on_device(table, torch.float32, maps.device)
        return render.render(
            *(weights, scale, sigma, scenes, texture, _packed(networks, maps.device)),
            *(len(rows), maps.shape[2], seed, controls[0].truncation, controls[0].min_purity),
            *(networks.widths, networks.slopes, rows.start, own),
        )


@lru_cache(maxsize=1024)
def _moments(
    networks: Networks, truncation: float, min_purity: float, device: torch.device
) -> tuple[Tensor, Tensor]:
    """The mean spectra [R, B], and the expected mean products of two spectra [R, R]."""
    if device != _CPU:
        on_host = _moments(networks, truncation, min_purity, _CPU)
        return on_host[0].to(device), on_host[1].to(device)
    controls, means, powers = Controls(truncation, min_purity, 0.0), [], []
    for material in range(networks.materials):
        drawn = networks.samples(material, MEAN_SAMPLES, controls, 0, _MEAN_SCENE)
        # NumPy, because its sums do not depend on the number of threads.
        means.append(drawn.numpy().mean(0, dtype=np.float64))
        powers.append(drawn.square_().numpy().mean())
    products = np.einsum("ib,jb->ij", means, means) / networks.bands
    np.fill_diagonal(products, powers)
    return torch.from_numpy(np.array(means)).float(), torch.from_numpy(products).float()


@lru_cache(maxsize=64)
def _packed(networks: Networks, device: torch.device) -> Tensor:
    return render.pack_weights(networks.layers).to(device)


@lru_cache(maxsize=1024)
def _lattices(networks: Networks, device: torch.device, texture: float) -> Tensor:
    assert networks.texture is not None
    spacing = (networks.texture.spacing * texture).clamp(min=0.1)
    return render.pack_texture(spacing, networks.texture.variance).to(device)
