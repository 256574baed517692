"""Measures how well synthetic scenes predict methods' errors on the real ones, for docs/realism.md:
python tools/prediction_page.py DATA"""

import sys
from pathlib import Path

import numpy as np
from realism_page import SCENES
from scipy.stats import spearmanr

import hsiforge as hf

METHODS = {
    "extractors": ["nfindr", "vca", "nabo", "sisal", "spice"],
    "variability": ["vca+elmm", "sisal+elmm", "vca+plmm", "mesma", "sunsal", "sunsal_tv"],
}
SCORES = "spectral_angle_degrees", "abundance_rmse"
RUNS = 10  # seeds on the real scene; synthetic scenes, with one seed each
USUAL = {
    "abundances": {"kind": "dirichlet"},
    "endmembers": {"truncation": 0, "min_purity": 1, "scale": False},
    "sensor": {"snr": 30},
}


def means(result):
    """[scores, methods]"""
    assert all(run.status == "ok" for run in result.runs)
    return np.array([result.comparison().pooled(score).mean(1) for score in SCORES])


def main(data, names):
    for name in names or SCENES:
        real = hf.read_scene(Path(data) / "scenes" / SCENES[name])
        size = real.cube.shape[:2]
        recipes = {
            "preset": hf.Recipe.load(name, size=size),
            "Dirichlet": hf.Recipe.load(name, size=size, **USUAL),
        }
        for group, methods in METHODS.items():
            wanted = means(hf.evaluate([real], methods, RUNS))
            print(f"{name}, real: {methods} {wanted.round(3).tolist()}")
            for kind, recipe in recipes.items():
                found = means(hf.sweep(recipe, methods=methods, count=RUNS))
                factors = np.exp(np.abs(np.log(found / wanted)).mean(1))
                ranks = [spearmanr(*pair).statistic for pair in zip(found, wanted, strict=True)]
                print(
                    f"{name}, {group}, {kind}: factors {factors.round(1)}, rank correlations "
                    f"{np.round(ranks, 1)}, means {found.round(3).tolist()}",
                    flush=True,
                )


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
