"""The experiments of Marrero, Douté, Plaza and Chanussot (2013): is it better to unmix reflectance,
or albedo found with more or less knowledge of photometry and topography?"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from hsiforge import hapke, metrics, terrain, unmix
from hsiforge.core.progress import progress_bar
from hsiforge.core.scene import Scene
from hsiforge.hapke import LABORATORY, Geometry, Photometry
from hsiforge.ops import draw
from hsiforge.plot.colour import rgb, show_image
from hsiforge.plot.scores import box_figure
from hsiforge.random_fields import gaussian_fields
from hsiforge.recipe import Recipe
from hsiforge.sensor.noise import add_white_noise, levels_of, noise_share
from hsiforge.studies.evaluation import median
from hsiforge.studies.methods import EXTRACTORS
from hsiforge.studies.report import Report
from hsiforge.studies.scores import LABELS
from hsiforge.terrain import relief

IMAGES = ("image 1", "image 2", "crater")
REFLECTANCE, BLIND, TOPO, PHOTO, FULL = SCENARIOS = (
    "reflectance",
    "no photo & no topo",
    "no photo & topo",
    "photo & no topo",
    "photo & topo",
)
_LAMBERTIAN = Photometry(h=0.01)
_USUAL_ANGLES = Geometry(64.8628, 17.8213, 75.7412)
_SUN = 30.0, 270.0
_CRATER_BUMPS, _CRATER_PHOTOMETRY_ERROR, _CRATER_SNR = 5.0, 0.1, 45.0  # degrees; relative; dB

STAND_INS = (
    "Three USGS minerals, in 16 bands for the crater, stand in for basalt, palagonite and tephra, "
    "with those materials' photometry. Fractal terrain stands in for the CRISM angle maps; images 1 "
    f"and 2 have no noise. The crater is simulated: a bowl with bumps of {_CRATER_BUMPS:g}° slope, "
    f"photometry up to {_CRATER_PHOTOMETRY_ERROR:.0%} off the table, and noise at {_CRATER_SNR:g} dB. "
    "The inversion knows only the smooth bowl and the table."
)


class Trial(NamedTuple):
    image: str
    run: int
    scenario: str
    method: str
    spectral_angle_degrees: float
    abundance_rmse: float


class _Image(NamedTuple):
    scene: Scene
    topography: Geometry  # as far as it is known
    level: Geometry  # the constant that stands for it
    table: Tensor  # each material's photometry [5, R]


def reproduce(runs: int, size: int, progress: bool = True) -> tuple[Report, list[Trial]]:
    """Each run has its own three images, and its own seed for the methods."""
    trials: list[Trial] = []
    with progress_bar(
        "Unmixing", runs * len(IMAGES) * len(SCENARIOS) * len(EXTRACTORS), progress
    ) as show:
        for run in reversed(range(runs)):
            images = _synthetic("regolith", size, run), _synthetic("regolith-mixed", size, run)
            named = dict(zip(IMAGES, (*images, _crater(size, run)), strict=True))
            for name, image in named.items():
                for trial in _trials(name, image, run):
                    trials.append(trial)
                    show(len(trials))
    report = Report("Unmixing with photometry and topography (Marrero et al. 2013)")
    report.text(
        f"Runs: {runs}, each with new images of {size}×{size} pixels. Every box pools the runs of "
        f"{', '.join(name.upper() for name in EXTRACTORS)}, each followed by FCLS. Endmembers found in "
        "albedo are returned to the laboratory's geometry before scoring. Claims are judged on medians."
    )
    report.text(STAND_INS)
    report.figure(_pictures(named), "The three images")
    for name in IMAGES:
        _describe(report, name, [trial for trial in trials if trial.image == name])
    return report, trials


def _table(recipe: Recipe) -> Tensor:
    mixing = recipe.settings["mixing"]
    names = "b", "c", "h", "b0", "roughness"
    return torch.stack([torch.tensor(mixing[name]).float().expand(3) for name in names])


def _synthetic(preset: str, size: int, run: int) -> _Image:
    recipe = Recipe.load(preset, size=size)
    scene = recipe.scene(run)
    assert scene.incidence is not None and scene.emergence is not None and scene.azimuth is not None
    angles = Geometry(scene.incidence, scene.emergence, scene.azimuth)
    return _Image(scene, angles, _USUAL_ANGLES, _table(recipe))


def _crater(size: int, run: int) -> _Image:
    """Large pure units that follow the topography: floor, wall and plain."""
    recipe, scenes = Recipe.load("crater", size=size), torch.tensor([run])
    materials, table, bowl = recipe.scene(0), _table(recipe), terrain.bowl(size)
    assert materials.endmembers is not None
    wobble = gaussian_fields(scenes, 0, draw.Stream.FIELD, (size, size), 3, [(size / 16, 1.5)])[0]
    depth = (bowl / bowl.min())[..., None]
    units = -(depth - torch.tensor([0.9, 0.45, 0.0])).square() * 40 + wobble
    bumps = relief.fractal(size, _CRATER_BUMPS, 0.5, 0, 0, scene=run)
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
    return _Image(scene, terrain.illuminate(bowl, sun=_SUN)[0], LABORATORY, table)


def _trials(name: str, image: _Image, run: int) -> Iterator[Trial]:
    scene, mean = image.scene, Photometry(*image.table.mean(1).tolist())
    assert scene.endmembers is not None and scene.abundances is not None
    knowledge = {
        BLIND: (image.level, _LAMBERTIAN),
        TOPO: (image.topography, _LAMBERTIAN),
        PHOTO: (image.level, mean),
        FULL: (image.topography, mean),
    }
    for scenario in SCENARIOS:
        cube = scene.cube
        if scenario in knowledge:
            cube = hapke.albedo(cube, *knowledge[scenario], clip=True)
        for method, extract in EXTRACTORS.items():
            found = extract(cube, len(scene.endmembers), run, scene.mask)
            maps = unmix.fcls(cube, found, scene.mask)
            if scenario in knowledge:
                found = found.clamp(0, 1)
                order = metrics.match(hapke.reflectance(found, LABORATORY, mean), scene.endmembers)
                found = hapke.reflectance(found[order], LABORATORY, Photometry(*image.table))
            else:
                found = found[order := metrics.match(found, scene.endmembers)]
            angle = float(metrics.spectral_angle(found, scene.endmembers).mean())
            rmse = metrics.abundance_rmse(maps[..., order], scene.abundances)
            yield Trial(name, run, scenario, method, math.degrees(angle), rmse)


def _pictures(images: dict[str, _Image]) -> Figure:
    figure = Figure(figsize=(9, 6.3), layout="constrained")
    for column, (name, image) in zip(figure.subplots(2, 3).T, images.items(), strict=True):
        show_image(column[0], rgb(image.scene), name)
        show_image(
            column[1],
            np.clip(np.asarray(image.scene.abundances), 0, 1),
            "abundances as red, green, blue",
        )
    return figure


def _describe(report: Report, image: str, trials: list[Trial]) -> None:
    report.heading(image.capitalize())
    panels = {
        LABELS[score]: {
            s: [getattr(t, score) for t in trials if t.scenario == s] for s in SCENARIOS
        }
        for score in Trial._fields[-2:]
    }
    report.figure(box_figure(panels), f"Box plots of the scores on {image}")
    angles, errors = panels.values()
    angle, rmse = ({s: median(each) for s, each in panel.items()} for panel in (angles, errors))
    spread = {s: float(np.subtract(*np.percentile(each, [75, 25]))) for s, each in angles.items()}
    report.table(
        ["scenario", *(f"median {label}" for label in panels), "interquartile range of the angle"],
        ([s, angle[s], rmse[s], spread[s]] for s in SCENARIOS),
    )

    def claim(text: str, values: dict[str, float], lower: list[str], higher: list[str]) -> None:
        unit = "" if values is rmse else "°"
        listed = (
            ", ".join(f"{values[s]:.3g}{unit} ({s})" for s in side) for side in (lower, higher)
        )
        holds = max(values[s] for s in lower) < min(values[s] for s in higher)
        report.finding(f"{image}: {text}", holds, " against ".join(listed) + ".")

    albedo = [BLIND, TOPO, PHOTO, FULL]
    if image == IMAGES[0]:
        others = [REFLECTANCE, *albedo[:3]]
        claim("full knowledge gives the best endmembers.", angle, [FULL], others)
        claim("full knowledge gives the best abundances.", rmse, [FULL], others)
        claim("abundances are better in albedo.", rmse, albedo, [REFLECTANCE])
        claim(
            "without photometry, endmembers are safer in reflectance.",
            angle,
            [REFLECTANCE],
            [BLIND, TOPO],
        )
        claim("photometry matters more than topography for abundances.", rmse, [PHOTO], [TOPO])
    elif image == IMAGES[1]:
        claim(
            "with photometry, the methods agree more on endmembers.",
            spread,
            [PHOTO, FULL],
            [REFLECTANCE],
        )
        claim("abundances are better in albedo.", rmse, albedo, [REFLECTANCE])
        claim("full knowledge gives the best abundances.", rmse, [FULL], [REFLECTANCE, *albedo[:3]])
    else:
        claim("endmembers are best in reflectance.", angle, [REFLECTANCE], albedo)
        claim(
            "with photometry, abundances are better in albedo.", rmse, [PHOTO, FULL], [REFLECTANCE]
        )
