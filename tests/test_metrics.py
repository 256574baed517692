import itertools
import math

import numpy as np
import pytest
import torch

from helpers import minerals
from hsiforge import metrics


def test_angles_are_exact_near_zero_and_never_nan():
    spectra = np.random.default_rng(0).random((500, 30)).astype(np.float32)
    assert metrics.spectral_angle(spectra, 3 * spectra).max() < 1e-6
    for angle in 1e-9, 1.0, math.pi:
        assert metrics.spectral_angle(
            [1.0, 0], [math.cos(angle), math.sin(angle)]
        ) == pytest.approx(angle)
    assert metrics.spectral_angle([0.0, 0], [1.0, 2]) == math.pi / 2


def test_matching_is_the_best_of_all_orders():
    for seed in range(20):
        found, truth = np.random.default_rng(seed).random((2, 5, 4))
        best = min(
            map(list, itertools.permutations(range(5))),
            key=lambda o: metrics.spectral_angle(found[o], truth).sum(),
        )
        assert metrics.match(found, truth) == best


def test_scores_equal_their_definitions_on_the_usable_pixels():
    scene, order = minerals(size=9), [2, 0, 3, 1]
    shares, spectra = scene.abundances + 0.05 * torch.randn(9, 9, 4), scene.endmembers + 0.01
    scene.mask[0], shares[0] = False, torch.nan
    errors = (shares - scene.abundances)[1:].double()
    wanted = (
        torch.cosine_similarity(spectra.double(), scene.endmembers.double()).acos().mean(),
        errors.square().mean().sqrt(),
        20 * (scene.abundances[1:].norm() / errors.norm()).log10(),
        (shares @ spectra - scene.cube)[1:].square().mean().sqrt(),
    )
    found = metrics.score(scene, spectra[order].numpy(), shares[..., order])
    assert found[:4] == pytest.approx([float(each) for each in wanted], rel=1e-5)
    assert (
        metrics.score(scene.replace(endmembers=None), spectra[order], shares[..., order]).order
        == found.order
    )
    shares[5, 5] = torch.nan
    with pytest.raises(ValueError, match="NaN or infinite in 1 usable"):
        metrics.score(scene, spectra, shares)
