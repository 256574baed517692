import numpy as np
import pytest
import scipy.io
import torch

import hsiforge as hf
from helpers import matched_degrees, minerals
from hsiforge import unmix
from hsiforge.unmix import blocks
from reference.least_squares import least_squares


@pytest.mark.parametrize("materials", [2, 3, 8, 20, 32])
@pytest.mark.parametrize("scale", [1e-3, 1, 1e4])
@pytest.mark.parametrize("solve", [unmix.fcls, unmix.nnls])
def test_within_1e_8_of_an_exact_solver_on_library_spectra(solve, scale, materials):
    random = np.random.default_rng(materials)
    library = hf.library.usgs().resampled(np.arange(1560, 2440, 6)).spectra
    endmembers = library[random.permutation(len(library))[:materials]]
    spectra = random.dirichlet([0.5] * materials, 100) @ endmembers + 0.003 * random.normal(
        size=(100, library.shape[1])
    )
    wanted = least_squares(spectra, endmembers, solve is unmix.fcls)
    assert np.abs(solve(scale * spectra, scale * endmembers) - wanted).max() < 1e-8


def test_scaled_least_squares_ignores_brightness():
    scene = minerals(snr=300, size=8)
    found = unmix.scls(scene.cube * (0.2 + torch.rand(8, 8, 1)), scene.endmembers)
    torch.testing.assert_close(found, scene.abundances, rtol=0, atol=1e-5)


def test_a_mapped_big_endian_cube_of_counts_goes_block_by_block(tmp_path, monkeypatch):
    scene = minerals(size=20)
    counts, mask = (scene.cube * 10_000).round().numpy(), np.arange(400).reshape(20, 20) % 7 > 0
    np.save(tmp_path / "cube.npy", counts.astype(">u2").transpose(2, 0, 1).copy())
    wanted = np.where(
        mask[..., None], unmix.fcls(counts, 10_000 * scene.endmembers.numpy()), np.nan
    )
    monkeypatch.setattr(blocks, "_BLOCK_VALUES", 13_000)
    mapped = np.load(tmp_path / "cube.npy", mmap_mode="r").transpose(1, 2, 0)
    found = unmix.fcls(mapped, 10_000 * scene.endmembers.numpy(), mask)
    assert found.dtype == np.float32
    np.testing.assert_array_equal(found, wanted)


def test_laboratory_mixtures_unmix_in_albedo(data):
    def only_array(name):
        return next(
            v
            for k, v in scipy.io.loadmat(data / f"mixtures/relab_hapkecnn/{name}.mat").items()
            if k[0] != "_"
        )

    cube, endmembers, fractions = map(only_array, ("Y_clean", "E", "A_true"))
    spectra, rows = np.unique(cube.reshape(-1, cube.shape[-1]), axis=0, return_index=True)
    wanted = fractions.reshape(len(fractions), -1).T[rows]
    albedos = (hf.hapke.albedo(each, hf.hapke.LABORATORY) for each in (spectra, endmembers.T))
    assert len(spectra) == 9
    assert np.sqrt(np.mean((unmix.fcls(*albedos) - wanted) ** 2)) <= 0.02
    assert np.sqrt(np.mean((unmix.fcls(spectra, endmembers.T) - wanted) ** 2)) > 0.1


@pytest.mark.parametrize(("snr", "limit"), [(300, 0.3), (40, 1.5), (18, 5)])
@pytest.mark.parametrize("scale", [1e-3, 1e4])
def test_vca_finds_the_minerals_past_bad_pixels(snr, limit, scale):
    scene, mask = minerals(snr), torch.ones(64, 64, dtype=torch.bool)
    cube = scale * scene.cube
    cube[3, 3, 9], cube[5, 5], mask[5, 5] = torch.nan, 50 * scale * torch.rand(205), False
    for seed in range(3):
        found = unmix.vca(cube, 4, seed, mask)
        assert matched_degrees(found, scene.endmembers).max() < limit
        assert torch.equal(found, unmix.vca(cube, 4, seed, mask))


def test_vca_with_two_materials_and_a_black_pixel():
    endmembers = torch.rand(2, 10)
    cube = torch.stack([t := torch.linspace(0, 1, 50), 1 - t], 1) @ endmembers
    cube[20] = 0
    assert matched_degrees(unmix.vca(cube.numpy(), 2), endmembers).max() < 0.01


@pytest.mark.slow
def test_an_estimated_truth_is_near_the_reference_and_good_to_train_on(jasper):
    bare = jasper.replace(abundances=None, endmembers=None, names=None)
    estimated = unmix.with_estimated_truth(bare, 4)
    assert matched_degrees(estimated.endmembers, jasper.endmembers).median() < 8
    result = hf.gan.realism(hf.gan.train(bare, materials=4, epochs=5), estimated)
    assert result.pure <= 0.3 and result.mixed <= 0.3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: unmix.fcls(np.ones((3, 224)), np.ones((4, 198))),
            "198 bands but the cube has 224",
        ),
        (lambda: unmix.fcls(np.ones((3, 2)), [[1, np.nan]]), "endmembers holds NaN"),
        (lambda: unmix.fcls(np.ones((3, 2)), np.ones((2, 2)), np.ones(4)), "mask must have shape"),
        (lambda: unmix.vca(np.ones((3, 9)), 4), "3 usable pixels"),
        (lambda: unmix.vca(np.ones((30, 3)), 4), "materials must be from 2 to 3"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
