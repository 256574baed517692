"""The experiments of Palsson, Ulfarsson and Sveinsson (2023): does a WGAN's variability resemble a
real scene's, and what does it do to unmixing?"""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from hsiforge import gan, hapke, metrics, unmix
from hsiforge.core.progress import progress_bar
from hsiforge.core.scene import Scene
from hsiforge.gan.measures import Moments, TextureMeter, distance
from hsiforge.gan.model import PURE, Pixels
from hsiforge.hapke import Geometry
from hsiforge.ops import draw
from hsiforge.plot.colour import literal, rgb, show_image, spectral_axis
from hsiforge.plot.scores import box_figure
from hsiforge.studies.evaluation import median
from hsiforge.studies.latent import LatentPlane
from hsiforge.studies.report import Report

# Truncation and minimum purity. The paper's text gives only the middle pair.
LEVELS = ((0.0, 1.0), (0.2, 0.9), (0.4, 0.75), (0.7, 0.6))
_TRUNCATIONS = (0.1, 0.4, 0.7, 1.0)
_SAMPLES = 150
_LINEAR, _LOW, _WGAN, _HIGH = (f"truncation {t:g}, purity {p:g}" for t, p in LEVELS)
_REAL, _HAPKE = "real", "Hapke"


@dataclass(frozen=True)
class Effort:
    runs: int = 10
    gan_epochs: int | None = None
    vae_epochs: int = 60
    cnnaeu_epochs: int = 320
    cnnaeu_patch_size: int = 40


QUICK = Effort(runs=1, gan_epochs=40, vae_epochs=15, cnnaeu_epochs=60, cnnaeu_patch_size=16)


class Trial(NamedTuple):
    variability: str
    run: int
    method: str
    spectral_angle_radians: float


def reproduce(
    real: Scene, described: str, preset: str, effort: Effort, progress: bool = True
) -> tuple[Report, list[Trial]]:
    pixels = Pixels.of(real)
    generator = gan.train(real, preset, epochs=effort.gan_epochs, progress=progress)
    levels = {
        name: generator.render(pixels.maps(), *level, scale=name != _LINEAR)
        for name, level in zip((_LINEAR, _LOW, _WGAN, _HIGH), LEVELS, strict=True)
    }
    scenes = {_REAL: real, **levels, _HAPKE: _hapke_baseline(real, pixels)}
    report = Report("Spectral variability from a WGAN (Palsson et al. 2023)")
    report.text(
        f"Scene: {described}. Generator: the {preset} preset, {generator.training['epochs']} epochs. "
        f"Unmixing runs: {effort.runs}; CNNAEU has {effort.cnnaeu_epochs} epochs, patches of "
        f"{effort.cnnaeu_patch_size} pixels and 16 or more components in place of all bands. "
        "Truncation 0 with purity 1 is the linear model. The Hapke scene has isotropic grains, and "
        "random angles up to 80° in each pixel."
    )
    _latent_codes(report, scenes, pixels, effort.vae_epochs)
    _spread(report, generator, real)
    trials = _unmixing(report, levels, effort, progress)
    _pure_pixels(report, scenes, pixels, generator.names)
    _pictures(report, scenes, pixels)
    return report, trials


def _hapke_baseline(real: Scene, pixels: Pixels) -> Scene:
    """The endmembers, taken as seen at 30° and 30°, under each pixel's own angles."""
    fitted = torch.linalg.lstsq(pixels.abundances, pixels.spectra).solution.float()
    endmembers = fitted if real.endmembers is None else real.endmembers
    # References may be normalised; each takes the brightness that fits the cube.
    endmembers = endmembers * ((endmembers * fitted).sum(1) / endmembers.square().sum(1))[:, None]
    albedos = hapke.albedo(endmembers, Geometry(30, 30), clip=True)
    angles = 80 * draw.uniform(torch.tensor([0]), 0, draw.Stream.ANGLES, 2, *pixels.mask.shape)[0]
    return real.replace(cube=hapke.areal(pixels.maps(), albedos, Geometry(*angles)))


def _latent_codes(report: Report, scenes: dict[str, Scene], pixels: Pixels, epochs: int) -> None:
    report.heading("Latent codes (figures 3, 6 and 7)")
    plane = LatentPlane(pixels.spectra.float(), epochs, seed=0)
    colours = np.array([f"C{m}" for m in pixels.abundances.argmax(1).tolist()])
    figure = Figure(figsize=(11, 7), layout="constrained")
    grid, distances = figure.subplots(2, 3, sharex=True, sharey=True).ravel(), {}
    few = slice(None, None, max(1, len(colours) // 10_000))
    for axes, (name, scene) in zip(grid, scenes.items(), strict=True):
        axes.scatter(*plane(scene.cube[pixels.mask][few]).T, c=colours[few], s=1.5, linewidths=0)
        axes.set_title(name)
        distances[name] = _mean_distance(scene, pixels)
    figure.suptitle("a β-VAE trained on the real scene; colours are each pixel's main material")
    report.figure(figure, "Latent codes of the real and synthetic scenes")
    del distances[_REAL]
    report.table(["scene", "distance of nearly pure pixels from the real ones"], distances.items())
    wgan = min(distances[name] for name in (_LOW, _WGAN, _HIGH))
    for other, label in (_LINEAR, "the linear model"), (_HAPKE, "the Hapke model"):
        report.finding(
            f"The WGAN's variability is nearer the real one than that of {label}.",
            wgan < distances[other],
            f"Distance {wgan:.2f} at the best level, against {distances[other]:.2f}.",
        )


def _pure_moments(scene: Scene, pixels: Pixels) -> list[Moments]:
    spectra = scene.cube[pixels.mask].double()
    return [Moments(spectra.shape[1]).add(spectra[pure]) for pure in (pixels.abundances > PURE).T]


def _mean_distance(scene: Scene, pixels: Pixels) -> float:
    real = _pure_moments(scene.replace(cube=pixels.image(pixels.spectra)), pixels)
    return float(np.nanmean(list(map(distance, real, _pure_moments(scene, pixels)))))


def _band(axes: Axes, scene: Scene, mean: Tensor, spread: Tensor, colour: str, label: str) -> None:
    places, bands, unit = spectral_axis(scene)
    middle, width = mean.numpy()[bands], spread.numpy()[bands]
    axes.plot(places, middle, color=colour, linewidth=1.2, label=literal(label))
    axes.fill_between(places, middle - width, middle + width, color=colour, alpha=0.3, linewidth=0)
    axes.set_xlabel(unit)


def _spread(report: Report, generator: gan.Generator, real: Scene) -> None:
    report.heading("Spread against truncation (figure 4)")
    figure, spreads = Figure(figsize=(11, 2.8), layout="constrained"), []
    for axes, truncation in zip(figure.subplots(1, 4, sharey=True), _TRUNCATIONS, strict=True):
        samples = generator.sample(0, _SAMPLES, truncation, min_purity=1)
        _band(axes, real, samples.mean(0), samples.std(0), "C0", "")
        axes.set_title(literal(f"{generator.names[0]}, truncation {truncation:g}"))
        spreads.append(float(samples.std(0).mean()))
    report.figure(figure, "Mean and standard deviation of samples at four truncations")
    report.finding(
        "The spread grows with the truncation.",
        all(a < b for a, b in itertools.pairwise(spreads)),
        f"Mean standard deviation of {_SAMPLES} samples: {', '.join(f'{s:.2g}' for s in spreads)}.",
    )


def _unmixing(
    report: Report, levels: dict[str, Scene], effort: Effort, progress: bool
) -> list[Trial]:
    report.heading("Blind unmixing as variability grows (figure 5)")
    trials: list[Trial] = []
    with progress_bar("Unmixing", len(levels) * effort.runs, progress) as show:
        for (name, scene), run in itertools.product(levels.items(), range(effort.runs)):
            given = scene.cube, scene.materials or 0, run, scene.mask
            found = {
                "CNNAEU": unmix.cnnaeu(
                    *given,
                    epochs=effort.cnnaeu_epochs,
                    patch_size=effort.cnnaeu_patch_size,
                    progress=False,
                ),
                "L1/2-NMF": unmix.nmf(*given, sparsity="paper"),
            }
            trials += [
                Trial(name, run, m, metrics.score(scene, *each)[0]) for m, each in found.items()
            ]
            show(len(trials) // 2)
    groups = {
        f"{method}, {name}": [t[-1] for t in trials if (t.method, t.variability) == (method, name)]
        for method in found
        for name in levels
    }
    colours = [place // len(levels) for place in range(len(groups))]
    report.figure(
        box_figure({"mean spectral angle (radians)": groups}, colours), "Box plots of the angles"
    )
    cnnaeu, nmf = ([median(groups[f"{method}, {name}"]) for name in levels] for method in found)
    report.table(["median angle (radians)", *found], zip(levels, cnnaeu, nmf, strict=True))
    listed = [", ".join(f"{angle:.3f}" for angle in each) for each in (cnnaeu, nmf)]
    report.finding(
        "L1/2-NMF is the better with no variability.",
        nmf[0] < cnnaeu[0],
        f"{nmf[0]:.3f} against {cnnaeu[0]:.3f} radians.",
    )
    report.finding(
        "L1/2-NMF gets steadily worse as variability grows.",
        all(a < b for a, b in itertools.pairwise(nmf)),
        f"{listed[1]} radians.",
    )
    report.finding(
        "CNNAEU suffers less from variability than L1/2-NMF.",
        cnnaeu[-1] - cnnaeu[0] < nmf[-1] - nmf[0],
        f"{listed[0]} radians.",
    )
    return trials


def _pure_pixels(
    report: Report, scenes: dict[str, Scene], pixels: Pixels, names: tuple[str, ...]
) -> None:
    report.heading("Nearly pure pixels (figure 8)")
    moments = {name: _pure_moments(scenes[name], pixels) for name in (_REAL, _WGAN, _HAPKE)}
    present = [m for m, each in enumerate(moments[_REAL]) if each.count > 1]
    figure = Figure(figsize=(11, 3), layout="constrained")
    for axes, (name, each) in zip(figure.subplots(1, 3, sharey=True), moments.items(), strict=True):
        for m in present:
            _band(axes, scenes[_REAL], each[m].mean, each[m].spread, f"C{m}", names[m])
        axes.set_title(name)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    report.figure(figure, "Mean and standard deviation of the pixels above 0.8")
    real, made = ([moments[name][m] for m in present] for name in (_REAL, _WGAN))
    spreads, means = (
        [
            float(getattr(b, part).mean() / getattr(a, part).mean())
            for a, b in zip(real, made, strict=True)
        ]
        for part in ("spread", "mean")
    )

    def listed(ratios: list[float]) -> str:
        return ", ".join(f"{names[m]} {r:.2f}" for m, r in zip(present, ratios, strict=True))

    report.finding(
        "The WGAN's nearly pure pixels vary as much as the real ones (here: within a quarter).",
        all(abs(ratio - 1) < 0.25 for ratio in spreads),
        f"Standard deviation over the real one: {listed(spreads)}.",
    )
    report.finding(
        "They are brighter than the real ones.",
        median(means) > 1,
        f"Mean over the real one: {listed(means)}.",
    )


def _pictures(report: Report, scenes: dict[str, Scene], pixels: Pixels) -> None:
    report.heading("Colours (figure 9)")
    figure, meter, textures = (
        Figure(figsize=(11, 3.9), layout="constrained"),
        TextureMeter(pixels),
        {},
    )
    for axes, name in zip(figure.subplots(1, 3), (_REAL, _WGAN, _HAPKE), strict=True):
        show_image(axes, rgb(scenes[name], like=scenes[_REAL]), name)
        textures[name] = meter(scenes[name].cube[pixels.mask].double())
    report.figure(figure, "The real and synthetic scenes at one exposure")
    report.finding(
        "The synthetic image looks noisy, because its draws have no spatial structure.",
        textures[_WGAN] < textures[_REAL] / 2,
        f"Adjacent residuals correlate by {textures[_WGAN]:z.2f}, against "
        f"{textures[_REAL]:z.2f} in the real scene.",
    )
