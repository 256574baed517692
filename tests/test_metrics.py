import itertools
import math

import numpy as np
import pytest
import torch

import hsiforge as hf
from helpers import minerals, samson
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


def varying(**more):
    return samson(variability={"kind": "smooth"}, sensor={"snr": math.inf}, **more).scene(0)


def test_a_scenes_own_truth_scores_zero():
    scene, order = varying(), [2, 0, 1]
    found = metrics.score(
        scene, scene.pixel_endmembers()[..., order, :], scene.abundances[..., order]
    )
    assert found.reconstruction_rmse < 1e-7 and found.order == [1, 2, 0]
    for name in "spectral_angle", "abundance_rmse", "endmember_rmse", "pixel_angle", "pixel_rmse":
        assert getattr(found, name) == 0 and found.by_material[name] == [0, 0, 0]
    assert found.support_precision == found.support_recall == 1


@pytest.mark.parametrize("own", [True, False])
def test_per_pixel_scores_equal_their_definitions(own, monkeypatch):
    monkeypatch.setattr("hsiforge.core.pixel_endmembers._PART_VALUES", 30_000)
    scene = varying()
    truth, shares = scene.pixel_endmembers(), scene.abundances.roll(1, 0)
    guess = (
        truth + 0.01 * torch.randn(truth.shape)
        if own
        else scene.endmembers.expand_as(truth).clone()
    )
    scene.mask[0], guess[0] = False, torch.nan
    found = metrics.score(
        scene, scene.endmembers + 0.02, shares, guess if own else scene.endmembers
    )
    guess, truth, weights = (each[1:].double() for each in (guess, truth, scene.abundances))
    angles = (torch.cosine_similarity(guess, truth, -1).acos() * weights).sum((0, 1))
    squares = ((guess - truth).square().mean(-1) * weights).sum((0, 1))
    misfits = ((shares[1:, ..., None] * guess).sum(2) - scene.cube[1:]).square().mean(-1)
    totals, there, said = weights.sum((0, 1)), weights > 0.01, shares[1:] > 0.01
    wanted = {
        "pixel_angle": (angles.sum() / totals.sum(), angles / totals),
        "pixel_rmse": ((squares.sum() / totals.sum()).sqrt(), (squares / totals).sqrt()),
        "endmember_rmse": (0.02, torch.full([3], 0.02)),
        "reconstruction_rmse": (
            misfits.mean().sqrt(),
            ((misfits[..., None] * weights).sum((0, 1)) / totals).sqrt(),
        ),
        "support_recall": (
            (there & said).sum() / there.sum(),
            (there & said).sum((0, 1)) / there.sum((0, 1)),
        ),
    }
    for name, (whole, each) in wanted.items():
        assert getattr(found, name) == pytest.approx(float(whole), rel=1e-4), name
        assert found.by_material[name] == pytest.approx(each.tolist(), rel=1e-4), name


def test_a_librarys_other_spectra_count_as_error():
    scene = minerals(size=6, alpha=50.0)
    library = torch.cat([torch.rand(40, 205), scene.endmembers])
    shares = torch.cat([torch.zeros(6, 6, 40), scene.abundances], -1)
    shares[..., 5] = 0.1
    found = metrics.score(scene, library, shares)
    assert found.order == [40, 41, 42, 43] and found.spectral_angle == 0
    assert (found.abundance_rmse, found.support_precision) == pytest.approx((0.05, 0.8))
    assert metrics.support(shares[..., 40:] * torch.tensor([0, 1, 1, 1]), scene.abundances) == (
        1,
        0.75,
    )


def test_wrong_per_pixel_endmembers_are_refused_and_a_missing_truth_is_nan(tmp_path):
    scene = varying()
    own = scene.pixel_endmembers()
    hf.write_scene(scene, tmp_path / "a.npz")
    found = metrics.score(hf.read_scene(tmp_path / "a.npz"), own, scene.abundances)
    assert math.isnan(found.pixel_angle) and found.reconstruction_rmse < 1e-7
    with pytest.raises(ValueError, match=r"must have shape \[20, 20, materials, 156\]"):
        metrics.score(scene, own[1:], scene.abundances)
    own[3, 3, 1, 0] = torch.nan
    with pytest.raises(ValueError, match="per-pixel endmembers are NaN or infinite in 1 "):
        metrics.score(scene, own, scene.abundances)
