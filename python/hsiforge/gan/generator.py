"""A trained generator: samples endmembers and renders scenes through the fused kernel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hsiforge import runtime
from hsiforge.core import checks, storage
from hsiforge.core.arrays import ArrayLike, as_tensor
from hsiforge.core.scene import Scene
from hsiforge.gan import files
from hsiforge.gan.rendering import Controls, Rendered, moments, samples
from hsiforge.ops import draw, render
from hsiforge.ops.mix import mix
from hsiforge.sensor.noise import scene_mean, sigma_at

MAX_TEXTURE = 100.0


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
        material = self._number_of(material)
        checks.integer("count", count, 0, checks.MAX_SIDE**2)
        controls = self._controls(truncation, min_purity)
        return samples(self, material, count, *controls, checks.seed(seed), material)

    @runtime.isolated
    def endmembers(
        self, truncation: float | None = None, min_purity: float | None = None
    ) -> Tensor:
        """The true endmembers [R, B]: each material's mean over many samples."""
        return moments(self, *self._controls(truncation, min_purity), torch.device("cpu"))[
            0
        ].clone()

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
        *batch, height, width, materials = maps.shape
        flat = maps.view(len(scenes), height, width, materials)
        rendered = self.rendered(flat, scenes, seed, [(truncation, min_purity, texture)], scale)
        sigma = None
        if snr is not None:
            sigma = sigma_at([snr], scene_mean(rendered.power(flat)))[:, None].repeat(1, self.bands)
        return Scene(
            cube=rendered.mixed(flat, sigma).view(*maps.shape[:-1], self.bands),
            mask=~mix(maps.detach(), maps.new_ones(self.materials, 1))[..., 0].isnan(),
            abundances=maps,
            endmembers=rendered.means().view(*batch, materials, self.bands),
            wavelengths=None if self.wavelengths is None else self.wavelengths.clone(),
            names=self.names,
            scale=None if rendered.scale is None else rendered.scale.view(maps.shape),
            noise_sigma=None if sigma is None else sigma.view(*batch, self.bands),
            variability=rendered,
        )

    def rendered(
        self,
        maps: Tensor,
        scenes: Tensor,
        seed: int,
        controls: Sequence[tuple[float | None, float | None, float]],
        scaled: bool,
        first_row: int = 0,
    ) -> Rendered:
        """The per-pixel endmembers on float32 maps [N, H, W, R], which may be a strip from `first_row`.

        `controls` holds a truncation, a minimum purity and a texture for all scenes, or for each.
        """
        settled = [
            Controls(
                *self._controls(truncation, purity),
                checks.number("texture", texture, 0, MAX_TEXTURE),
            )
            for truncation, purity, texture in controls
        ]
        return Rendered.of(self, maps, scenes, checks.seed(seed), settled, scaled, first_row)

    def subset(self, materials: Sequence[int | str]) -> "Generator":
        """With only these materials, given by number or name, in this order."""
        kept = [self._number_of(material) for material in materials]
        if len(set(kept)) != len(kept):
            raise ValueError(f"materials must all differ, not {list(materials)}")
        return replace(
            self,
            layers=[(weight[kept], bias[kept]) for weight, bias in self.layers],
            names=tuple(self.names[at] for at in kept),
            scale=self.scale
            and Scale(self.scale.control[kept][:, kept][..., kept], self.scale.warp[kept]),
            texture=self.texture and Texture(*(part[kept] for part in self.texture)),
        )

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

    def _number_of(self, material: int | str) -> int:
        if isinstance(material, str):
            known = [name.casefold() for name in self.names]
            if material not in self.names and material.casefold() in known:
                return known.index(material.casefold())
            return self.names.index(checks.one_of("material", material, self.names))
        return checks.integer("material", material, 0, self.materials - 1)

    def _controls(self, truncation: float | None, min_purity: float | None) -> tuple[float, float]:
        return (
            checks.number("truncation", self.truncation if truncation is None else truncation, 0),
            checks.number(
                "min_purity", self.min_purity if min_purity is None else min_purity, 0, 1
            ),
        )
