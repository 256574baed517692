"""A trained generator: samples endmembers and renders scenes through the fused kernels."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Literal

import torch
from torch import Tensor

from hsiforge import runtime
from hsiforge.core import checks, storage
from hsiforge.core.arrays import ArrayLike, as_tensor, on_device
from hsiforge.core.scene import QUANTITIES, Scene
from hsiforge.gan import files
from hsiforge.gan.layout import Layout
from hsiforge.gan.modes import ModeRender, Modes, levels_before_mixing
from hsiforge.gan.networks import Networks
from hsiforge.gan.parts import Noise, Scale, check_tensors, prefixed, under
from hsiforge.gan.rendering import MAX_TEXTURE, Controls, Draws, EachControls, Rendered, Spectra
from hsiforge.gan.resizing import Maps
from hsiforge.ops import draw
from hsiforge.ops.mix import mix
from hsiforge.ops.scale import scale as scale_of
from hsiforge.sensor.noise import Added, noise_share, scene_mean, sigma_at

_SETTINGS = ("names", "truncation", "min_purity", "quantity", "training")


@dataclass(frozen=True, eq=False, repr=False)
class Generator:
    """What was learned from a real scene. Get one from `train` or `load`.

    `truncation` sets how far the spectra vary; purity is uniform from `min_purity` to 1. Left as
    None in a call, they take the values here, which stand for the real scene.
    """

    spectra: Spectra
    names: tuple[str, ...]
    """The name of each material."""
    truncation: float
    """How far the spectra vary by default: as the real scene's do."""
    min_purity: float
    """The least purity by default; purity is uniform from here to 1."""
    wavelengths: Tensor | None = None
    """[B] in nanometres, if they are known."""
    scale: Scale | None = None
    layout: Layout | None = None
    noise: Noise | None = None
    abundances: Tensor | None = None
    """[H, W, R] of the real scene, if training estimated them."""
    quantity: str = "reflectance"
    """What the real scene held, and so what its own do."""
    training: Mapping[str, Any] = field(default_factory=dict)
    """How it was made."""

    def __post_init__(self) -> None:
        materials = checks.integer("the number of names", len(self.names), 1, checks.MAX_MATERIALS)
        if not all(isinstance(name, str) for name in self.names):
            raise TypeError("names must be strings")
        for part in self.spectra, self.layout:
            if part is not None and part.materials != materials:
                raise ValueError(f"there are {materials} names for {part.materials} materials")
        if self.noise and not isinstance(self.spectra, Modes):
            raise ValueError("networks have no learned noise")
        if self.abundances is not None:
            checks.shape("abundances", self.abundances, "height", "width", materials)
        self.controls(None, None)
        checks.one_of("quantity", self.quantity, QUANTITIES)
        shapes = dict.fromkeys(["wavelengths", "noise.sigma", "noise.photon"], (self.bands,))
        patch = {"scale.control": [materials] * 3, "scale.warp": [materials]}
        check_tensors(self._small_tensors(), {**shapes, **patch})
        if self.noise and self.noise.photon.min() < 0:
            raise ValueError("noise.photon must not be negative")

    @property
    def materials(self) -> int:
        """R, the number of materials."""
        return len(self.names)

    @property
    def bands(self) -> int:
        """B, the number of bands."""
        return self.spectra.bands

    @property
    def variability_kept(self) -> tuple[float, ...]:
        """For each material 1, or less if the real scene had too few pure pixels of it to learn from."""
        if isinstance(self.spectra, Modes):
            return tuple(self.spectra.variation.trust.tolist())
        return (1.0,) * self.materials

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
        controls = self.controls(truncation, min_purity)
        return self.spectra.samples(material, count, controls, checks.seed(seed), material)

    @runtime.isolated
    def endmembers(
        self, truncation: float | None = None, min_purity: float | None = None
    ) -> Tensor:
        """The true endmembers [R, B]: the mean of each material's samples."""
        controls = self.controls(truncation, min_purity)
        return self.spectra.mean_spectra([controls], torch.device("cpu"))[0].clone()

    @runtime.isolated
    def maps(
        self,
        size: int | Sequence[int],
        seed: int = 0,
        *,
        proportions: Sequence[float] | None = None,
        feature_size: float = 1.0,
        scene: int = 0,
        device: str | torch.device = "cpu",
    ) -> Tensor:
        """New float32 abundances [H, W, R], arranged like the real scene's.

        `proportions` are the shares to aim at, in place of the real ones. `feature_size` multiplies
        the size of everything in the map.
        """
        layout, wanted = self.learned_layout(), None
        scenes = draw.scene_indices(scene, 1, runtime.usable_device(device))
        if proportions is not None:
            given = [checks.number("a proportion", each, 0) for each in proportions]
            if len(given) != self.materials or not sum(given):
                raise ValueError(f"proportions must be {self.materials} numbers, not all 0")
            wanted = on_device([layout.wanted(given)], torch.int64, scenes.device)
        sides = checks.size(size)
        maps = Maps(layout, scenes, checks.seed(seed), sides, wanted, [feature_size])
        return maps.rows(range(sides[0]))[0]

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
        snr: float | Literal["learned"] | None = None,
        scene: int = 0,
    ) -> Scene:
        """A float32 scene on the abundances [..., H, W, R], on their device.

        `scale` applies the learned brightness. `texture` multiplies the learned correlation
        lengths; 0 draws every pixel on its own. `snr` adds noise: "learned" that of the real scene's
        sensor, a number white noise at that ratio in dB. A batch holds the scenes numbered from
        `scene`, each with its own draws. There are no gradients.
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
        mask = ~mix(flat.detach(), maps.new_ones(materials, 1))[..., 0].isnan()
        controls = [self.controls(truncation, min_purity, texture)]
        rendered = self.rendered(flat, scenes, seed, controls, scale)
        noise, level = self._noise_for(rendered, snr, mask)
        cube, factors = rendered.mixed(flat, noise), rendered.draws.scale
        assert cube is not None
        return Scene(
            cube=cube.view(*maps.shape[:-1], self.bands),
            mask=mask.view(maps.shape[:-1]),
            abundances=maps,
            endmembers=rendered.means().view(*batch, materials, self.bands),
            wavelengths=None if self.wavelengths is None else self.wavelengths.clone(),
            names=self.names,
            scale=None if factors is None else factors.view(maps.shape),
            noise_sigma=None if level is None else level.view(*batch, self.bands),
            variability=rendered,
            quantity=self.quantity,
        )

    def rendered(
        self,
        maps: Tensor,
        scenes: Tensor,
        seed: int,
        controls: EachControls,
        scaled: bool,
        first_row: int = 0,
    ) -> Rendered:
        """The per-pixel endmembers on float32 maps [N, H, W, R], which may be a strip from `first_row`."""
        factors = (
            scale_of(maps, *sent_to(self.scale, maps.device)) if scaled and self.scale else None
        )
        rows = range(first_row, first_row + maps.shape[1])
        return self.spectra.rendered(
            Draws(maps, factors, scenes, checks.seed(seed), controls, rows)
        )

    def learned_layout(self) -> Layout:
        if self.layout is None:
            raise ValueError(_lacking("layout"))
        return self.layout

    def learned_noise(self) -> Noise:
        if self.noise is None:
            raise ValueError(_lacking("noise"))
        return self.noise

    def subset(self, materials: Sequence[int | str]) -> "Generator":
        """With only these materials, given by number or name, in this order."""
        kept = [self._number_of(material) for material in materials]
        checks.integer("the number of materials", len(kept), 1)
        if len(set(kept)) != len(kept):
            raise ValueError(f"materials must all differ, not {list(materials)}")
        return replace(
            self,
            spectra=self.spectra.subset(kept),
            names=tuple(self.names[at] for at in kept),
            scale=self.scale and self.scale.subset(kept),
            layout=self.layout and self.layout.subset(kept),
            abundances=None,
        )

    def save(self, path: storage.PathLike) -> None:
        """Writes a safetensors file, replacing any at `path` once the new one is whole."""
        with storage.replacing(path) as partial_file:
            partial_file.write_bytes(self.to_bytes())

    def to_bytes(self) -> bytes:
        """The contents of the file that `save` writes."""
        tensors, settings = self.spectra.stored()
        tensors |= self._small_tensors() | (self.layout.stored() if self.layout else {})
        if self.abundances is not None:
            tensors["abundances"] = self.abundances
        return files.encode(
            "generator", tensors, settings | {key: getattr(self, key) for key in _SETTINGS}
        )

    @classmethod
    @runtime.isolated
    def from_bytes(cls, data: bytes, source: str) -> "Generator":
        """Reads `to_bytes`' result; errors call it `source`."""
        tensors, settings = files.decode("generator", data, source)
        scale, noise = under("scale", tensors), under("noise", tensors)
        try:
            has_networks = "slopes" in settings
            return cls(
                Networks.restored(tensors, settings) if has_networks else Modes.restored(tensors),
                wavelengths=tensors.get("wavelengths"),
                scale=Scale(**scale) if scale else None,
                layout=Layout.restored(tensors),
                noise=Noise(**noise) if noise else None,
                abundances=tensors.get("abundances"),
                names=tuple(settings["names"]),
                **{key: settings[key] for key in (settings.keys() & _SETTINGS) - {"names"}},
            )
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError(f"{source} is not a valid generator: {error!r}") from None

    def __repr__(self) -> str:
        return f"Generator(names={self.names}, bands={self.bands})"

    def _noise_for(
        self, rendered: Rendered, snr: float | str | None, mask: Tensor
    ) -> tuple[Added | None, Tensor | None]:
        """The noise to add, and its root mean square [N, B]."""
        if snr is None or snr == math.inf:
            return None, None
        if not isinstance(snr, str):
            sigma = sigma_at(noise_share(snr), scene_mean(rendered.power()))[:, None].repeat(
                1, self.bands
            )
            return Added(sigma), sigma
        if snr != "learned":
            raise ValueError(f"snr must be a number of decibels or 'learned', not {snr!r}")
        noise = sent_to(self.learned_noise(), mask.device)
        assert isinstance(rendered, ModeRender)
        if not mask.numel():
            return None, noise.sigma.new_zeros(len(mask), self.bands)
        sigma, photon, level = noise.for_scenes(levels_before_mixing([rendered], mask))
        return Added(sigma, photon, rendered.drawn.gain), level

    def _small_tensors(self) -> dict[str, Tensor]:
        tensors = {} if self.wavelengths is None else {"wavelengths": self.wavelengths}
        for name, part in ("scale", self.scale), ("noise", self.noise):
            tensors |= prefixed(name, part._asdict()) if part else {}
        return tensors

    def _number_of(self, material: int | str) -> int:
        if isinstance(material, str):
            known = [name.casefold() for name in self.names]
            if material not in self.names and material.casefold() in known:
                return known.index(material.casefold())
            return self.names.index(checks.one_of("material", material, self.names))
        return checks.integer("material", material, 0, self.materials - 1)

    def controls(
        self, truncation: float | None, min_purity: float | None, texture: float = 0.0
    ) -> Controls:
        """Checked, and with what was learned in place of None."""
        return Controls(
            checks.number("truncation", self.truncation if truncation is None else truncation, 0),
            checks.number(
                "min_purity", self.min_purity if min_purity is None else min_purity, 0, 1
            ),
            checks.number("texture", texture, 0, MAX_TEXTURE),
        )


@lru_cache(maxsize=64)
def sent_to[Part: (Scale, Noise)](part: Part, device: torch.device) -> Part:
    return type(part)(*(each.to(device) for each in part))


def _lacking(part: str) -> str:
    return f"this generator has no learned {part}; train it again with the default preset"
