"""Stand-ins for the three images of Marrero et al. (2013), whose data are not public."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hsiforge import hapke, terrain
from hsiforge.core.scene import Scene
from hsiforge.hapke import LABORATORY, Geometry, Photometry
from hsiforge.ops import draw
from hsiforge.random_fields import gaussian_fields
from hsiforge.recipe import Recipe
from hsiforge.sensor.noise import add_white_noise, levels_of, noise_share
from hsiforge.terrain import relief

POORLY_MIXED, HIGHLY_MIXED, CRATER = IMAGES = "image 1", "image 2", "crater"
_BANDS = {"first": 400, "last": 1100, "count": 16}
_USUAL_ANGLES = Geometry(64.8628, 17.8213, 75.7412)
_SUN = 30.0, 270.0
_CRATER_PHOTOMETRY_ERROR, _CRATER_SNR = 0.1, 45.0  # relative; dB


class StandIns(NamedTuple):
    """What the paper leaves open, and had to be chosen."""

    minerals: tuple[str, ...] = ("chlorite-muscovite", "jarosite-muscovite", "siderite")
    slope: float = 8.0  # of the terrain of images 1 and 2, in degrees
    bumps: float = 5.0  # the slope that the crater has beside its bowl's
    mix_weight: float = 0.003  # small enough for image 1 to keep nearly pure pixels


USUAL = "usual"
CHOICES = {
    USUAL: StandIns(),
    "other minerals": StandIns(minerals=("augite", "olivine", "plagioclase")),
    "rougher ground": StandIns(slope=16.0, bumps=10.0),
    "stronger mixing": StandIns(mix_weight=0.01),
}

DESCRIPTION = (
    f"Three USGS minerals, in {_BANDS['count']} bands from {_BANDS['first']} to {_BANDS['last']} nm, "
    "stand in for basalt, palagonite and tephra, with those materials' photometry. Images 1 and 2 "
    "start from a random material in each pixel, and have no noise; fractal terrain stands in for "
    "their CRISM angle maps. The crater is simulated: a bowl with bumps, photometry up to "
    f"{_CRATER_PHOTOMETRY_ERROR:.0%} off the table, and noise at {_CRATER_SNR:g} dB. Its inversion "
    "knows only the smooth bowl and the table."
)


class Image(NamedTuple):
    scene: Scene
    topography: Geometry  # as far as it is known
    level: Geometry  # the constant that stands for it
    table: Tensor  # each material's photometry [5, R]


def images(size: int, run: int, chosen: StandIns) -> Iterator[tuple[str, Image]]:
    """The crater has no automaton, so it is left out where only that differs from the usual."""
    spectra = {"endmembers": {"names": list(chosen.minerals)}, "sensor": {"bands": _BANDS}}
    settings: dict[str, Any] = {
        "size": size,
        "abundances": {"start": "noise", "mix_weight": chosen.mix_weight},
        "geometry": {"slope": chosen.slope},
        **spectra,
    }
    yield POORLY_MIXED, _synthetic(Recipe.load("regolith", **settings), run)
    yield HIGHLY_MIXED, _synthetic(Recipe.load("regolith-mixed", **settings), run)
    if chosen.mix_weight == CHOICES[USUAL].mix_weight:
        yield CRATER, _crater(Recipe.load("crater", size=size, **spectra), run, chosen.bumps)


def _table(recipe: Recipe) -> Tensor:
    mixing = recipe.settings["mixing"]
    names = "b", "c", "h", "b0", "roughness"
    return torch.stack([torch.tensor(mixing[name]).float().expand(3) for name in names])


def _synthetic(recipe: Recipe, run: int) -> Image:
    scene = recipe.scene(run)
    assert scene.incidence is not None and scene.emergence is not None and scene.azimuth is not None
    angles = Geometry(scene.incidence, scene.emergence, scene.azimuth)
    return Image(scene, angles, _USUAL_ANGLES, _table(recipe))


def _crater(recipe: Recipe, run: int, slope: float) -> Image:
    """Large pure units that follow the topography: floor, wall and plain."""
    size, scenes = recipe.size[0], torch.tensor([run])
    materials, table, bowl = recipe.scene(0), _table(recipe), terrain.bowl(size)
    assert materials.endmembers is not None
    wobble = gaussian_fields(scenes, 0, draw.Stream.FIELD, (size, size), 3, [(size / 16, 1.5)])[0]
    depth = (bowl / bowl.min())[..., None]
    units = -(depth - torch.tensor([0.9, 0.45, 0.0])).square() * 40 + wobble
    bumps = relief.fractal(size, slope, 0.5, 0, 0, scene=run)
    angles, lit = terrain.illuminate(bowl + bumps, sun=_SUN)
    errors = 2 * draw.uniform(scenes, 0, draw.Stream.RANGES, *table.shape)[0] - 1
    photometry = Photometry(*table * (1 + _CRATER_PHOTOMETRY_ERROR * errors))
    albedos = hapke.albedo(materials.endmembers, LABORATORY, photometry)
    cube = hapke.intimate(maps := units.softmax(-1), albedos, angles, photometry).nan_to_num()
    add_white_noise(
        cube[None], levels_of([cube[None]], False, False), scenes, 0, noise_share(_CRATER_SNR)
    )
    scene = Scene(
        cube,
        torch.as_tensor(lit),
        maps,
        materials.endmembers,
        materials.wavelengths,
        materials.names,
    )
    return Image(scene, terrain.illuminate(bowl, sun=_SUN)[0], LABORATORY, table)
