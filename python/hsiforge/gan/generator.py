"""A trained generator: samples endmembers and renders scenes through the fused kernel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hsiforge import runtime
from hsiforge.core import checks, storage
from hsiforge.core.arrays import ArrayLike, as_tensor
from hsiforge.core.scene import Scene
from hsiforge.gan import files
from hsiforge.ops import draw, render, scale
from hsiforge.ops.mix import mix
from hsiforge.sensor.noise import linear_power, scene_mean, sigma_at

MEAN_SAMPLES = 8192
MAX_TEXTURE = 100.0
_CPU = torch.device("cpu")
_MEAN_SCENE = checks.MAX_SCENE_INDEX  # keeps the mean's draws apart from those that users ask for


class Scale(NamedTuple):
    """A Bézier patch over the simplex for each material; csrc/math/scale.h has the formula."""

    control: Tensor  # [R, R, R]
    warp: Tensor  # [R]


class Texture(NamedTuple):
    """Lattices of correlated noise for each material; csrc/math/texture.h has the formula."""

    spacing: Tensor  # [R, octaves], in pixels
    variance: Tensor  # [R, octaves, textured codes]; the rest of 1 is white


@dataclass(frozen=True, eq=False, repr=False)
class Generator:
    """Endmember variability learned from a real scene. Get one from `train` or `load`.

    Each material has a perceptron from a code and a purity to a spectrum. `truncation` bounds the
    standard normal codes; purity is uniform from `min_purity` to 1. Left as None in a call, they
    take the values here, which stand for the real scene.
    """

    layers: Sequence[tuple[Tensor, Tensor]]  # weights [R, inputs, outputs], biases [R, outputs]
    slopes: Sequence[float]  # of the leaky ReLU after each layer
    names: tuple[str, ...]
    truncation: float
    min_purity: float
    wavelengths: Tensor | None = None
    scale: Scale | None = None
    texture: Texture | None = None
    training: Mapping[str, Any] = field(default_factory=dict)  # how it was made

    def __post_init__(self) -> None:
        materials = checks.integer("the number of names", len(self.names), 1, checks.MAX_MATERIALS)
        if not all(isinstance(name, str) for name in self.names):
            raise TypeError("names must be strings")
        render.check_network(self.widths, self.slopes)
        self._controls(None, None)
        shapes: dict[str, Sequence[int]] = {
            "wavelengths": [self.bands],
            "scale.control": [materials] * 3,
            "scale.warp": [materials],
            "texture.spacing": [materials, render.OCTAVES],
            "texture.variance": [materials, render.OCTAVES, render.TEXTURED_CODES],
        }
        for index in range(len(self.layers)):
            shapes[f"layer{index}.weight"] = [materials, *self.widths[index : index + 2]]
            shapes[f"layer{index}.bias"] = [materials, self.widths[index + 1]]
        for name, tensor in self._tensors().items():
            checks.shape(name, tensor, *shapes[name])
            if not tensor.isfinite().all():
                raise ValueError(f"{name} holds NaN or infinity")

    @property
    def widths(self) -> list[int]:
        return [self.layers[0][0].shape[-2], *(weight.shape[-1] for weight, _ in self.layers)]

    @property
    def materials(self) -> int:
        return len(self.names)

    @property
    def bands(self) -> int:
        return self.widths[-1]

    @runtime.isolated
    def sample(
        self,
        material: int | str,
        count: int,
        truncation: float | None = None,
        min_purity: float | None = None,
        seed: int = 0,
    ) -> Tensor:
        """Independent spectra [count, B] of one material, given by number or name."""
        if isinstance(material, str):
            material = self.names.index(checks.one_of("material", material, self.names))
        material = checks.integer("material", material, 0, self.materials - 1)
        checks.integer("count", count, 0, checks.MAX_SIDE**2)
        return self._sample(
            material, count, *self._controls(truncation, min_purity), seed, material
        )

    @runtime.isolated
    def endmembers(
        self, truncation: float | None = None, min_purity: float | None = None
    ) -> Tensor:
        """The true endmembers [R, B]: each material's mean over many samples."""
        return _moments(self, *self._controls(truncation, min_purity), _CPU)[0].clone()

    @runtime.isolated
    def render(
        self,
        abundances: ArrayLike,
        truncation: float | None = None,
        min_purity: float | None = None,
        seed: int = 0,
        *,
        scale: bool = True,
        texture: float = 1.0,
        snr: float | None = None,
        scene: int = 0,
    ) -> Scene:
        """A float32 scene on the abundances [..., H, W, R], on their device.

        `scale` applies the learned brightness. `texture` multiplies the learned correlation
        lengths; 0 draws every pixel on its own. `snr`, in dB, adds white noise. A batch holds the
        scenes numbered from `scene`, each with its own draws. There are no gradients.
        """
        # A copy, because the truth must not change when the caller's array does.
        given = as_tensor("abundances", abundances)
        maps = given.to(torch.float32, copy=True, memory_format=torch.contiguous_format)
        if maps.ndim < 3 or maps.shape[-1] != self.materials:
            raise ValueError(
                f"abundances must be [..., height, width, {self.materials}] for this generator's "
                f"{self.materials} materials, not {list(maps.shape)}"
            )
        checks.simplex("abundances", maps)
        scenes = draw.scene_indices(scene, maps.shape[:-3].numel(), maps.device)
        settings = truncation, min_purity, scale, texture, snr
        rendered = self.render_scenes(maps, scenes, seed, *settings)
        return rendered.replace(
            mask=~mix(maps.detach(), maps.new_ones(self.materials, 1))[..., 0].isnan()
        )

    def render_scenes(
        self,
        maps: Tensor,
        scenes: Tensor,
        seed: int,
        truncation: float | None,
        min_purity: float | None,
        scaled: bool,
        texture: float,
        snr: float | Tensor | None,
        first_row: int = 0,
        power: Tensor | None = None,
    ) -> Scene:
        """`render` for float32 maps known to be on the simplex, and any scene numbers.

        The maps may be a strip from `first_row` of larger scenes, whose mean `pixel_power` is given.
        """
        controls = self._controls(truncation, min_purity)
        *batch, height, width, materials = maps.shape
        flat = maps.reshape(len(scenes), height, width, materials)
        weights, patch, lattices = _on_device(
            self, maps.device, checks.number("texture", texture, 0, MAX_TEXTURE)
        )
        factors = scale.scale(flat, *patch) if patch and scaled else None
        means, products = _moments(self, *controls, maps.device)
        sigma = None
        if snr is not None:
            if power is None:
                power = scene_mean(
                    linear_power(flat if factors is None else flat * factors, products)
                )
            sigma = sigma_at(snr, power)[:, None].repeat(1, self.bands)
        draws = checks.seed(seed), *controls
        rest = scenes, lattices, weights, height, width, *draws, self.widths, self.slopes, first_row
        return Scene(
            cube=render.render(flat, factors, sigma, *rest).view(*maps.shape[:-1], self.bands),
            mask=maps.new_ones(maps.shape[:-1], dtype=torch.bool),
            abundances=maps,
            endmembers=means.repeat(*batch, 1, 1),
            wavelengths=self.wavelengths,
            names=self.names,
            scale=None if factors is None else factors.view(maps.shape),
            noise_sigma=None if sigma is None else sigma.view(*batch, self.bands),
            variability=partial(_pixel_endmembers, (*maps.shape, self.bands), factors, rest),
        )

    def pixel_power(
        self, maps: Tensor, truncation: float | None, min_purity: float | None, scaled: bool
    ) -> Tensor:
        """The expected mean squared value [N, H, W, 1] of a render on maps [N, H, W, R]."""
        patch = _on_device(self, maps.device, 0)[1] if scaled else None
        products = _moments(self, *self._controls(truncation, min_purity), maps.device)[1]
        return linear_power(maps * scale.scale(maps, *patch) if patch else maps, products)

    def save(self, path: storage.PathLike) -> None:
        """Writes a safetensors file, replacing any at `path` once the new one is whole."""
        with storage.replacing(path) as partial_file:
            partial_file.write_bytes(self.to_bytes())

    def to_bytes(self) -> bytes:
        keys = "slopes", "names", "truncation", "min_purity", "training"
        return files.encode("generator", self._tensors(), {key: getattr(self, key) for key in keys})

    @classmethod
    @runtime.isolated
    def from_bytes(cls, data: bytes, source: str) -> "Generator":
        """Reads `to_bytes`' result; errors call it `source`."""
        tensors, settings = files.decode("generator", data, source)

        def group(name: str, *parts: str) -> Any:
            return tuple(tensors[f"{name}.{part}"].float() for part in parts)

        try:
            count = len(settings["slopes"])
            return cls(
                layers=[group(f"layer{index}", "weight", "bias") for index in range(count)],
                wavelengths=tensors.get("wavelengths"),
                scale=Scale(*group("scale", *Scale._fields)) if "scale.warp" in tensors else None,
                texture=Texture(*group("texture", *Texture._fields))
                if "texture.spacing" in tensors
                else None,
                **{**settings, "names": tuple(settings["names"])},
            )
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError(f"{source} is not a valid generator: {error!r}") from None

    def __repr__(self) -> str:
        return f"Generator(names={self.names}, bands={self.bands})"

    def _tensors(self) -> dict[str, Tensor]:
        tensors = {} if self.wavelengths is None else {"wavelengths": self.wavelengths}
        for index, (weight, bias) in enumerate(self.layers):
            tensors |= {f"layer{index}.weight": weight, f"layer{index}.bias": bias}
        for name, parts in (("scale", self.scale), ("texture", self.texture)):
            if parts:
                tensors |= {f"{name}.{key}": part for key, part in parts._asdict().items()}
        return tensors

    @cached_property
    def _weights(self) -> Tensor:
        return render.pack_weights(self.layers)

    def _controls(self, truncation: float | None, min_purity: float | None) -> tuple[float, float]:
        return (
            checks.number("truncation", self.truncation if truncation is None else truncation, 0),
            checks.number(
                "min_purity", self.min_purity if min_purity is None else min_purity, 0, 1
            ),
        )

    def _sample(
        self, material: int, count: int, truncation: float, min_purity: float, seed: int, scene: int
    ) -> Tensor:
        rows = -(-count // checks.MAX_SIDE)
        size = rows, -(-count // max(rows, 1))
        inputs = None, None, None, torch.tensor([scene]), None, self._weights[material, None]
        settings = checks.seed(seed), truncation, min_purity, self.widths, self.slopes
        return render.render(*inputs, *size, *settings).view(-1, self.bands)[:count]


def _pixel_endmembers(shape: Sequence[int], factors: Tensor | None, rest: Sequence[Any]) -> Tensor:
    return render.render(None, factors, None, *rest).view(shape)


@lru_cache(maxsize=1024)
def _moments(
    generator: Generator, truncation: float, min_purity: float, device: torch.device
) -> tuple[Tensor, Tensor]:
    """The mean spectra [R, B], and the expected mean products of two spectra [R, R]."""
    if device != _CPU:
        on_host = _moments(generator, truncation, min_purity, _CPU)
        return on_host[0].to(device), on_host[1].to(device)
    means, powers = [], []
    for material in range(generator.materials):
        samples = generator._sample(material, MEAN_SAMPLES, truncation, min_purity, 0, _MEAN_SCENE)
        # NumPy, because its sums do not depend on the number of threads.
        means.append(samples.numpy().mean(0, dtype=np.float64))
        powers.append(samples.square_().numpy().mean())
    products = np.einsum("ib,jb->ij", means, means) / generator.bands
    np.fill_diagonal(products, powers)
    return torch.tensor(np.array(means)).float(), torch.tensor(products).float()


@lru_cache(maxsize=64)
def _on_device(
    generator: Generator, device: torch.device, texture: float
) -> tuple[Tensor, list[Tensor] | None, Tensor | None]:
    """The packed weights, the scale's patch and the packed texture."""
    patch = None if generator.scale is None else [part.to(device) for part in generator.scale]
    lattices = None
    if generator.texture and texture:
        spacing = (generator.texture.spacing * texture).clamp(min=0.1)
        lattices = render.pack_texture(spacing, generator.texture.variance).to(device)
    return generator._weights.to(device), patch, lattices
