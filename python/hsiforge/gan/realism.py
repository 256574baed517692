"""How close a generator's scenes are to the real one: its spectra on the real abundances, and its own maps."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from hsiforge import runtime
from hsiforge.core import checks
from hsiforge.core.scene import Scene
from hsiforge.gan import examples, telling_apart
from hsiforge.gan.generator import Generator
from hsiforge.gan.measures import Moments, TextureMeter, distance, mean_angle
from hsiforge.gan.model import PURE, Pixels

_MAPS = 32
_MAP_SIDE = 256
_CORNER = 96  # of each map, in which copies are sought
_SHOWN = 2


@dataclass(frozen=True)
class MaterialRealism:
    """Of the pixels where a material exceeds 0.8. Angles, in radians, are to its true endmember."""

    name: str
    real: Moments
    synthetic: Moments
    distance: float
    real_angle: float
    endmember_angle: float  # of the generator's samples
    variability_kept: float  # below 1 where there were too few such pixels to learn from
    real_proportion: float
    proportion: float  # in new maps


@dataclass(frozen=True)
class Realism:
    """How close a generator comes to a real scene. docs/realism.md defines the measures; one that
    cannot be had is NaN."""

    pure: float
    """The distance between real and rendered spectra of nearly pure pixels, over the real ones'
    spread: the mean over materials. 0 is a perfect match."""
    mixed: float
    """The same for the other pixels."""
    real_texture: float
    """In the real scene, the correlation between adjacent pixels of what the abundances leave
    unexplained."""
    texture: float
    """The same in rendered scenes."""
    pixel_accuracy: float
    """How often a classifier tells a real spectrum from a rendered one; 0.5 is chance."""
    patch_accuracy: float
    """The same for 7×7 patches of abundances."""
    copied: float
    """The share of new 32×32 windows that repeat a real one."""
    materials: list[MaterialRealism]
    """The figures of each material."""
    example: Scene
    """A render on the real abundances, or on some tiles of a large scene's."""
    generated: list[Scene]
    """Scenes on new maps, if the generator has a layout."""

    def distances(self) -> str:
        """`pure` and `mixed` in words. A class map has no mixed pixels, and some scenes no pure
        ones."""
        both = (self.pure, "pure"), (self.mixed, "mixed")
        return ", ".join(f"{value:.2f} {name}" for value, name in both if not math.isnan(value))


@runtime.isolated
def realism(generator: Generator, real: Scene, seeds: int = 8, **settings: Any) -> Realism:
    """Compares `real` with renders on its abundances, pooled over seeds, and with new maps.

    A scene with no abundances takes those that the generator kept. `settings` go to render; any
    learned noise is on unless they say otherwise.
    """
    real = examples.with_kept_abundances(real, generator.abundances)
    pixels = Pixels.of(examples.sampled(real))
    checks.shape("the real cube", real.cube, "height", "width", generator.bands)
    settings = {"snr": "learned" if generator.noise else None, **settings}
    real_maps, pure = pixels.maps(), (pixels.abundances > PURE).T
    classes = [*pure, ~pure.any(0)]
    measure_texture, textures = TextureMeter(pixels), []
    found = [Moments(generator.bands).add(pixels.spectra[members]) for members in classes]
    made = [Moments(generator.bands) for _ in classes]
    for seed in reversed(range(checks.integer("seeds", seeds, 1))):
        example = generator.render(real_maps, seed=seed, **settings)
        spectra = example.cube[pixels.mask].double()
        textures.append(measure_texture(spectra))
        for moments, members in zip(made, classes, strict=True):
            moments.add(spectra[members])

    maps, proportions = _new_maps(generator)
    corners = [own[:_CORNER, :_CORNER] for own in maps]
    real_proportions = examples.known_abundances(real).nanmean((0, 1))
    controls = settings.get("truncation"), settings.get("min_purity")
    endmembers = generator.endmembers(*controls).double()
    materials = [
        MaterialRealism(
            name,
            found[m],
            made[m],
            distance(found[m], made[m]),
            mean_angle(pixels.spectra[pure[m]], endmembers[m]),
            mean_angle(generator.sample(m, 4096, *controls).double(), endmembers[m]),
            generator.variability_kept[m],
            float(real_proportions[m]),
            float(proportions[m]),
        )
        for m, name in enumerate(generator.names)
    ]
    return Realism(
        pure=float(
            torch.tensor([each.distance for each in materials], dtype=torch.float64).nanmean()
        ),
        mixed=distance(found[-1], made[-1]),
        real_texture=measure_texture(pixels.spectra),
        texture=sum(textures) / seeds,
        pixel_accuracy=telling_apart.pixel_accuracy(pixels.spectra, spectra, pixels.mask),
        patch_accuracy=telling_apart.patch_accuracy(real_maps, maps) if maps else math.nan,
        copied=telling_apart.copied_share(real_maps, corners) if maps else math.nan,
        materials=materials,
        example=example,
        generated=[
            generator.render(own, **{**settings, "scene": at})
            for at, own in enumerate(maps[:_SHOWN])
        ],
    )


def _new_maps(generator: Generator) -> tuple[list[Tensor], Tensor]:
    """And their mean proportions."""
    if generator.layout is None:
        return [], torch.full([generator.materials], math.nan)
    maps = [generator.maps(_MAP_SIDE, scene=scene) for scene in range(_MAPS)]
    return maps, torch.stack([each.mean((0, 1)) for each in maps]).mean(0)
