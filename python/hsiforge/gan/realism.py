"""How close a generator's scenes are to the real one, on the real one's own abundances."""

from dataclasses import dataclass
from typing import Any

import torch

from hsiforge import runtime
from hsiforge.core import checks
from hsiforge.core.scene import Scene
from hsiforge.gan.generator import Generator
from hsiforge.gan.measures import Moments, TextureMeter, distance, mean_angle
from hsiforge.gan.model import PURE, Pixels


@dataclass(frozen=True)
class MaterialRealism:
    """Of the pixels where a material exceeds 0.8. Angles, in radians, are to its true endmember."""

    name: str
    real: Moments
    synthetic: Moments
    distance: float
    real_angle: float
    endmember_angle: float  # of the generator's samples


@dataclass(frozen=True)
class Realism:
    pure: float  # the mean of the materials' distances
    mixed: float
    real_texture: float
    texture: float
    materials: list[MaterialRealism]
    example: Scene


@runtime.isolated
def realism(generator: Generator, real: Scene, seeds: int = 8, **settings: Any) -> Realism:
    """Compares `real` with renders on its abundances, pooled over seeds. `settings` go to render."""
    pixels = Pixels.of(real)
    checks.shape("the real cube", real.cube, "height", "width", generator.bands)
    pure = (pixels.abundances > PURE).T
    classes = [*pure, ~pure.any(0)]
    measure_texture, textures = TextureMeter(pixels), []
    found = [Moments(generator.bands).add(pixels.spectra[members]) for members in classes]
    made = [Moments(generator.bands) for _ in classes]
    for seed in reversed(range(checks.integer("seeds", seeds, 1))):
        example = generator.render(pixels.maps(), seed=seed, **settings)
        spectra = example.cube[pixels.mask].double()
        textures.append(measure_texture(spectra))
        for moments, members in zip(made, classes, strict=True):
            moments.add(spectra[members])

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
        materials=materials,
        example=example,
    )
