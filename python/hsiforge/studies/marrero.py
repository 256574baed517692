"""The experiments of Marrero, Douté, Plaza and Chanussot (2013): is it better to unmix reflectance,
or albedo found with more or less knowledge of photometry and topography?"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from hsiforge import hapke, metrics, unmix
from hsiforge.core.progress import progress_bar
from hsiforge.hapke import LABORATORY, Photometry
from hsiforge.plot.colour import rgb, show_image
from hsiforge.plot.scores import box_figure
from hsiforge.studies.evaluation import median
from hsiforge.studies.marrero_images import (
    CHOICES,
    CRATER,
    DESCRIPTION,
    HIGHLY_MIXED,
    IMAGES,
    POORLY_MIXED,
    USUAL,
    Image,
    images,
)
from hsiforge.studies.methods import EXTRACTORS
from hsiforge.studies.report import Report
from hsiforge.studies.scores import LABELS

REFLECTANCE, BLIND, TOPO, PHOTO, FULL = SCENARIOS = (
    "reflectance",
    "no photo & no topo",
    "no photo & topo",
    "photo & no topo",
    "photo & topo",
)
_LAMBERTIAN = Photometry(h=0.01)


class Trial(NamedTuple):
    image: str
    run: int
    scenario: str
    method: str
    spectral_angle_degrees: float
    abundance_rmse: float
    stand_ins: str


class Summary(NamedTuple):
    """Of one image's trials in one scenario."""

    angle: float  # the median
    rmse: float  # the median
    spread: float  # the angle's interquartile range


class Claim(NamedTuple):
    """That a measure is lower in each of some scenarios than in any of some others."""

    text: str
    measure: str
    lower: Sequence[str]
    higher: Sequence[str]

    def holds(self, found: dict[str, Summary]) -> bool:
        lower, higher = ([getattr(found[s], self.measure) for s in side] for side in self[2:])
        return bool(max(lower) < min(higher))

    def evidence(self, found: dict[str, Summary]) -> str:
        unit = "" if self.measure == "rmse" else "°"
        return " against ".join(
            ", ".join(f"{getattr(found[s], self.measure):.3g}{unit} ({s})" for s in side)
            for side in self[2:]
        )


_ALBEDO, _NOT_FULL = SCENARIOS[1:], SCENARIOS[:-1]
_BETTER_IN_ALBEDO = Claim("abundances are better in albedo.", "rmse", _ALBEDO, [REFLECTANCE])
_BEST_WITH_BOTH = Claim("full knowledge gives the best abundances.", "rmse", [FULL], _NOT_FULL)
CLAIMS = {
    POORLY_MIXED: (
        Claim("full knowledge gives the best endmembers.", "angle", [FULL], _NOT_FULL),
        _BEST_WITH_BOTH,
        _BETTER_IN_ALBEDO,
        Claim(
            "without photometry, endmembers are safer in reflectance.",
            "angle",
            [REFLECTANCE],
            [BLIND, TOPO],
        ),
        Claim("photometry matters more than topography for abundances.", "rmse", [PHOTO], [TOPO]),
    ),
    HIGHLY_MIXED: (
        Claim(
            "with photometry, the methods agree more on endmembers.",
            "spread",
            [PHOTO, FULL],
            [REFLECTANCE],
        ),
        _BETTER_IN_ALBEDO,
        _BEST_WITH_BOTH,
    ),
    CRATER: (
        Claim("endmembers are best in reflectance.", "angle", [REFLECTANCE], _ALBEDO),
        Claim(
            "with photometry, abundances are better in albedo.",
            "rmse",
            [PHOTO, FULL],
            [REFLECTANCE],
        ),
    ),
}


def reproduce(runs: int, size: int, progress: bool = True) -> tuple[Report, list[Trial]]:
    """Each run has its own images for each choice of stand-ins, and its own seed for the methods."""
    trials: list[Trial] = []
    purities: dict[str, list[list[float]]] = {name: [] for name in IMAGES}
    with progress_bar("Unmixing", runs * len(CHOICES), progress) as show:
        for done, (choice, run) in enumerate(itertools.product(CHOICES, range(runs))):
            for name, image in images(size, run, CHOICES[choice]):
                trials += _trials(name, image, run, choice)
                if choice == USUAL:
                    purities[name].append(_purity(image))
            show(done + 1)
    report = Report("Unmixing with photometry and topography (Marrero et al. 2013)")
    report.text(
        f"Runs: {runs}, each with new images of {size}×{size} pixels. Every box pools the runs of "
        f"{', '.join(name.upper() for name in EXTRACTORS)}, each followed by FCLS. Endmembers found in "
        "albedo are returned to the laboratory's geometry before scoring."
    )
    report.text(DESCRIPTION)
    report.text(
        "Claims are judged on medians, with each of these choices of stand-ins. A claim that holds "
        "with some and not with others is untested. Figures are from the usual choice."
    )
    report.table(
        ["stand-ins", "minerals", "terrain's slope (°)", "crater's bumps (°)", "mix weight"],
        ([name, ", ".join(own.minerals), *own[1:]] for name, own in CHOICES.items()),
    )
    report.figure(_pictures(dict(images(size, 0, CHOICES[USUAL]))), "The three images")
    report.table(
        [
            "image",
            "a pixel's largest abundance, mean",
            "the lowest of the materials' peaks, median",
        ],
        ([name, *map(median, zip(*own, strict=True))] for name, own in purities.items()),
    )
    for name in IMAGES:
        _describe(report, name, [trial for trial in trials if trial.image == name])
    return report, trials


def judge(claim: Claim, found: dict[str, dict[str, Summary]]) -> tuple[bool | None, str]:
    """Whether it holds with every choice of stand-ins or with none, and the evidence."""
    holds = {choice: claim.holds(own) for choice, own in found.items()}
    evidence = claim.evidence(found[USUAL]) + "."
    if not (others := [choice for choice in holds if holds[choice] != holds[USUAL]]):
        return holds[USUAL], evidence
    usual, other = ("holds", "fails") if holds[USUAL] else ("fails", "holds")
    return (
        None,
        f"It {usual} with the usual stand-ins: {evidence} It {other} with {' and with '.join(others)}.",
    )


def _purity(image: Image) -> list[float]:
    maps = np.asarray(image.scene.abundances)
    return [float(maps.max(-1).mean()), float(maps.max((0, 1)).min())]


def _trials(name: str, image: Image, run: int, choice: str) -> Iterator[Trial]:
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
            yield Trial(name, run, scenario, method, math.degrees(angle), rmse, choice)


def _pictures(images: dict[str, Image]) -> Figure:
    figure = Figure(figsize=(9, 6.3), layout="constrained")
    for column, (name, image) in zip(figure.subplots(2, 3).T, images.items(), strict=True):
        show_image(column[0], rgb(image.scene), name)
        show_image(
            column[1],
            np.clip(np.asarray(image.scene.abundances), 0, 1),
            "abundances as red, green, blue",
        )
    return figure


def _scores(trials: list[Trial], choice: str) -> dict[str, dict[str, list[float]]]:
    """Each score's values in each scenario."""
    own = [trial for trial in trials if trial.stand_ins == choice]
    return {
        LABELS[score]: {s: [getattr(t, score) for t in own if t.scenario == s] for s in SCENARIOS}
        for score in ("spectral_angle_degrees", "abundance_rmse")
    }


def _summaries(trials: list[Trial], choice: str) -> dict[str, Summary]:
    angles, errors = _scores(trials, choice).values()
    spreads = {s: float(np.subtract(*np.percentile(each, [75, 25]))) for s, each in angles.items()}
    return {s: Summary(median(angles[s]), median(errors[s]), spreads[s]) for s in SCENARIOS}


def _describe(report: Report, image: str, trials: list[Trial]) -> None:
    report.heading(image.capitalize())
    panels = _scores(trials, USUAL)
    report.figure(box_figure(panels), f"Box plots of the scores on {image}")
    found = {c: _summaries(trials, c) for c in dict.fromkeys(trial.stand_ins for trial in trials)}
    header = [
        "scenario",
        *(f"median {label}" for label in panels),
        "interquartile range of the angle",
    ]
    for choice, own in found.items():
        rows = ([scenario, *summary] for scenario, summary in own.items())
        report.table(header, rows, folded="" if choice == USUAL else f"With {choice}")
    for claim in CLAIMS[image]:
        report.finding(f"{image}: {claim.text}", *judge(claim, found))
