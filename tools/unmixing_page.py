"""Measures unmixing methods for the docs.

python tools/unmixing_page.py DATA defaults      the table in docs/unmixing.md
python tools/unmixing_page.py DATA jasper ...    for docs/realism.md, how well synthetic scenes
                                                 predict the errors on those real ones
"""

import sys
from pathlib import Path

import numpy as np
from realism_page import BUNDLED
from scipy.stats import spearmanr

import hsiforge as hf

METHODS = {
    "extractors": ["nfindr", "vca", "nabo", "sisal", "spice"],
    "variability": ["vca+elmm", "sisal+elmm", "vca+plmm", "mesma", "sunsal", "sunsal_tv"],
}
SCORES = "spectral_angle_degrees", "abundance_rmse"
RUNS = 10  # seeds on the real scene; synthetic scenes, with one seed each
LINEAR = {"endmembers": {"truncation": 0, "min_purity": 1, "scale": False}, "sensor": {"snr": 30}}
DEFAULTS = [
    *("vca", "sisal", "sisal(hinge=1)", "sisal(hinge=0.01)", "nmf", "nmf(sparsity=paper)"),
    *("vca+plmm", "vca+plmm(tightness=0.1, volume=0)", "mesma", "fcls", "scls", "elmm"),
]


def means(result):
    """[scores, methods]"""
    assert all(run.status == "ok" for run in result.runs)
    return np.array([result.comparison().pooled(score).mean(1) for score in SCORES])


def supervised(recipe):
    result = hf.sweep(recipe, methods=["fcls", "elmm"], count=RUNS).comparison()
    for score in "abundance_rmse", "pixel_rmse", "pixel_angle_degrees":
        fcls, elmm = result.pooled(score)
        print(
            f"{score}: FCLS {fcls.mean():.3f}, ELMM {elmm.mean():.3f}, better on {sum(elmm < fcls)}"
        )


def defaults(scenes):
    recipes = [
        hf.Recipe.load("jasper", size=40, abundances={"kind": "automaton"}, **LINEAR),
        hf.Recipe.load(
            "jasper", size=40, abundances={"kind": "automaton", "max_purity": 0.8}, **LINEAR
        ),
        hf.Recipe.load("jasper", size=100, **LINEAR),
        hf.Recipe.load("jasper", size=100),
    ]
    supervised(recipes[-1])
    results = [hf.sweep(recipe, methods=DEFAULTS, count=RUNS) for recipe in recipes]
    results.append(hf.evaluate([hf.read_scene(scenes / BUNDLED["jasper"])], DEFAULTS, RUNS))
    for name, row in zip(DEFAULTS, np.stack([*map(means, results)], 1).T, strict=True):
        print(
            f"| `{name}`",
            *(f"{angle:.1f}°, {rmse:.3f}" for angle, rmse in row),
            sep=" | ",
            end=" |\n",
        )


def prediction(scenes, name):
    real = hf.read_scene(scenes / BUNDLED[name])
    size = real.cube.shape[:2]
    recipes = {
        "preset": hf.Recipe.load(name, size=size),
        "Dirichlet": hf.Recipe.load(name, size=size, abundances={"kind": "dirichlet"}, **LINEAR),
    }
    for group, methods in METHODS.items():
        wanted = means(hf.evaluate([real], methods, RUNS))
        print(f"{name}, real: {methods} {wanted.round(3).tolist()}")
        for kind, recipe in recipes.items():
            found = means(hf.sweep(recipe, methods=methods, count=RUNS))
            factors = np.exp(np.abs(np.log(found / wanted)).mean(1))
            ranks = [spearmanr(*pair).statistic for pair in zip(found, wanted, strict=True)]
            print(
                f"{name}, {group}, {kind}: factors {factors.round(2)}, rank correlations "
                f"{np.round(ranks, 2)}, means {found.round(3).tolist()}",
                flush=True,
            )


if __name__ == "__main__":
    folder = Path(sys.argv[1]) / "scenes"
    for part in sys.argv[2:] or ("defaults", *BUNDLED):
        defaults(folder) if part == "defaults" else prediction(folder, part)
