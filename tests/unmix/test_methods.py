import contextlib
import io
from functools import partial

import numpy as np
import pytest
import torch
from torch.nn.functional import batch_norm, leaky_relu

import hsiforge as hf
from helpers import matched_degrees, minerals
from hsiforge import metrics, unmix
from hsiforge.unmix import autoencoder, blocks
from hsiforge.unmix.cloud import Cloud
from reference import unmix as reference

EXTRACTORS = [unmix.nfindr, unmix.vca, unmix.nabo, unmix.sisal, unmix.spice]
# Components beyond the materials' are noise of nearly equal size, whose axes rounding turns.
BLIND = [
    partial(unmix.nmf, iterations=20),
    partial(unmix.cnnaeu, epochs=2, patches=15, components=4),
]


def endmembers_by(method, *arguments):
    found = method(*arguments)
    return found.endmembers if isinstance(found, unmix.Unmixing) else found


@pytest.mark.parametrize(
    "names", [("chlorite", "siderite", "topaz", "illite"), ("illite", "siderite")]
)
@pytest.mark.parametrize("extract", EXTRACTORS)
def test_nearly_pure_pixels_and_light_noise_give_one_and_a_half_degrees(extract, names):
    scene = minerals(snr=40, names=names)
    for seed in range(3):
        assert matched_degrees(extract(scene.cube, len(names), seed), scene.endmembers).max() < 1.5


def test_sisal_needs_no_pure_pixel_and_vca_does():
    scene = minerals(snr=40, alpha=1.0, max_purity=0.7)
    sisal, vca = (
        matched_degrees(f(scene.cube, 4), scene.endmembers).mean() for f in (unmix.sisal, unmix.vca)
    )
    assert sisal < 0.5 and vca > 3


def test_sisals_default_fits_a_dark_material_and_stays_sane_on_a_real_scene(jasper):
    steady = {"truncation": 0, "min_purity": 1, "scale": False}
    recipe = hf.Recipe.load(
        "jasper", size=40, abundances={"kind": "automaton"}, endmembers=steady, sensor={"snr": 30}
    )
    for scene in map(recipe.scene, range(3)):
        assert matched_degrees(unmix.sisal(scene.cube, 4), scene.endmembers).mean() < 2.5
    assert matched_degrees(unmix.sisal(jasper.cube, 4), jasper.endmembers).mean() < 15


def test_cnnaeus_own_gradients_equal_finite_differences():
    values, weights = (
        torch.randn(each).double().requires_grad_() for each in ((2, 7, 5), (2, 3, 5))
    )
    assert torch.autograd.gradcheck(autoencoder._NormalisedAndMixed.apply, (values, weights))
    normalised = batch_norm(leaky_relu(values, 0.02).mT, None, None, training=True, eps=1e-3)
    torch.testing.assert_close(
        autoencoder._NormalisedAndMixed.apply(values, weights), weights @ normalised
    )
    maps, kernels = torch.randn(2, 3, 3, 2, 2, dtype=torch.complex128, requires_grad=True)
    assert torch.autograd.gradcheck(autoencoder._Products.apply, (maps, kernels))
    made, directions = torch.randn(2, 2, 4, 3, 3).double()
    directions /= directions.norm(dim=1, keepdim=True)
    torch.cosine_similarity(made.requires_grad_(), directions).acos().mean().backward()
    torch.testing.assert_close(
        autoencoder._slope_of_mean_angle(made.detach(), directions), made.grad
    )


@pytest.mark.parametrize("method", EXTRACTORS + BLIND)
def test_scale_bad_pixels_and_blocks_change_nothing_and_the_input_is_kept(method, monkeypatch):
    counts = (minerals(size=24).cube * 10_000).round().numpy()
    mask = np.arange(24 * 24).reshape(24, 24) % 50 != 3
    wanted = endmembers_by(method, counts.astype(np.uint16), 4, 1, mask)
    assert wanted.dtype == np.float32 and wanted.shape == (4, 205)
    assert np.array_equal(wanted, endmembers_by(method, counts, 4, 1, mask))
    monkeypatch.setattr(blocks, "_BLOCK_VALUES", 7_000)
    for scale in 1e-7, 1e20:
        cube = scale * counts.astype(np.float64)
        cube[~mask, 7] = np.nan
        kept = cube.copy()
        found = endmembers_by(method, cube, 4, 1) / scale
        np.testing.assert_allclose(found, wanted, atol=0.1)  # of counts up to 10,000
        assert np.array_equal(cube, kept, equal_nan=True)


@pytest.mark.parametrize("extract", EXTRACTORS)
def test_a_shade_endmember_is_found(extract):
    scene = minerals(snr=300, size=40)
    spectra = scene.endmembers * torch.tensor([1, 1, 1, 1e-4])[:, None]
    found = extract(scene.abundances @ spectra + 2e-3 * torch.randn(40, 40, 205), 4)
    assert torch.cdist(spectra, found).amin(1).max() < 0.06 * spectra.norm(dim=1).max()


@pytest.mark.parametrize("method", EXTRACTORS + BLIND)
def test_too_many_materials_or_none_give_numbers_or_a_reason(method):
    two = torch.rand(2, 12)[torch.randint(2, (9, 9))]
    try:
        assert endmembers_by(method, two, 5).isfinite().all()
    except ValueError as error:
        assert "too few dimensions" in str(error)
    with pytest.raises(ValueError, match="are the same"):
        method(torch.ones(9, 9, 12), 3)


def test_moments_equal_numpys():
    cube = 50 + np.random.default_rng(0).normal(size=(3000, 20)) * np.logspace(0, -3, 20)
    wanted = np.linalg.eigvalsh(np.cov(cube.T, bias=True))[::-1]
    np.testing.assert_allclose(Cloud(cube, 2, None).principal[0], wanted, rtol=1e-4)


def test_nfindr_is_the_largest_of_all_triangles():
    points = np.random.default_rng(0).random((25, 2))
    cube = np.c_[points, np.ones(25)]
    areas = np.abs(np.linalg.det(cube[np.indices([25] * 3).reshape(3, -1).T]))
    assert abs(np.linalg.det(unmix.nfindr(cube, 3))) == pytest.approx(areas.max())


def test_sisal_equals_its_definition():
    spectra = minerals(size=32).cube.flatten(0, 1).double().numpy()
    wanted = reference.sisal(spectra, 4, hinge=0.5, iterations=200)
    assert matched_degrees(unmix.sisal(spectra, 4, hinge=0.5, iterations=200), wanted).max() < 0.05


def test_nmf_equals_its_definition_and_finds_the_minerals():
    scene = minerals(size=32)
    spectra = scene.cube.flatten(0, 1).double().numpy()
    start = unmix.vca(spectra, 4)
    wanted = reference.nmf(spectra, start, unmix.fcls(spectra, start), 0.1, 50)
    found = unmix.nmf(spectra, 4, sparsity=0.1, iterations=50, tolerance=0)
    for mine, theirs in zip(found, wanted, strict=True):
        np.testing.assert_allclose(mine, theirs, atol=2e-4)
    assert matched_degrees(found.endmembers, scene.endmembers).max() < 1


@pytest.mark.slow
def test_spice_counts_the_minerals_and_rests_where_spice_hsi_does():
    from SPICE import SPICE, SPICEParameters

    assert len(unmix.spice(minerals(snr=40).cube)) == 4
    spectra = minerals(size=12).cube.flatten(0, 1).double().numpy()
    found, parameters = unmix.spice(spectra, 4, sparsity=0, tolerance=1e-6), SPICEParameters()
    vars(parameters).update(initEM=found.T, gamma=0, iterationCap=3, prescale=False)
    with contextlib.redirect_stdout(io.StringIO()):
        assert np.abs(SPICE(spectra.T, parameters)[0].T - found).max() < 1e-3


@pytest.mark.slow
def test_cnnaeu_finds_samsons_materials_past_a_bad_pixel(data):
    scene = hf.read_scene(data / "scenes/samson/palsson/Samson.mat")
    scene.cube[4, 4], scene.mask[4, 4] = torch.nan, False
    found = unmix.cnnaeu(scene.cube, 3, epochs=40, patch_size=12)
    assert found.abundances.isnan().any(-1).nonzero().tolist() == [[4, 4]]
    assert metrics.score(scene, *found).spectral_angle < 0.15


def test_on_a_gpu(gpu):
    scene = minerals(snr=40)
    for method in EXTRACTORS + BLIND:
        found = endmembers_by(method, scene.cube.to(gpu), 4)
        assert found.is_cuda and found.isfinite().all()
        assert method in BLIND or matched_degrees(found.cpu(), scene.endmembers).max() < 1.5


def test_cnnaeu_repeats_on_a_gpu_whatever_cudnn_is_set_to(gpu, monkeypatch):
    cudnn, convolve, seen = torch.backends.cudnn, torch.nn.functional.conv2d, set()

    def watched(*given, **options):
        seen.add((cudnn.benchmark, cudnn.deterministic))
        return convolve(*given, **options)

    monkeypatch.setattr(torch.nn.functional, "conv2d", watched)
    monkeypatch.setattr(cudnn, "benchmark", True)
    cube = minerals(size=24).cube.to(gpu)
    first, second = (BLIND[1](cube, 4).abundances for _ in range(2))
    assert first.equal(second) and seen == {(False, True)}
    assert cudnn.benchmark and not cudnn.deterministic
