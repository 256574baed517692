import pytest
import torch
from scipy import stats

from helpers import assert_close, check_op
from hsiforge.ops.noise import add_noise_
from reference import random


@pytest.mark.parametrize("shape", [(2, 5, 7, 198), (1, 1, 1, 1), (1, 3, 2, 700), (1, 0, 2, 3)])
@pytest.mark.parametrize("with_photons", [False, True])
def test_equals_the_definition(device, shape, with_photons):
    count, height, width, bands = shape
    clean, (sigma, photon) = torch.rand(shape) - 0.1, torch.rand(2, count, bands)
    cube = clean.to(device, copy=True)
    add_noise_(
        cube,
        sigma.to(device),
        photon.to(device) if with_photons else None,
        torch.arange(count, device=device) + 4,
        9,
    )
    for n in range(count):
        variance = sigma[n].double() ** 2 + with_photons * photon[n] * clean[n].clamp(min=0)
        noise = random.noise(9, n + 4, height * width, bands).view(shape[1:])
        assert_close(cube[n], clean[n] + variance.sqrt() * noise)


def test_is_normal_and_white_along_every_axis():
    cube = torch.zeros(6, 64, 64, 50)
    add_noise_(cube, torch.ones(6, 50), None, torch.arange(6), 0)
    assert stats.kstest(cube.flatten(), "norm").pvalue > 1e-3
    for dim in range(4):
        for lag in 1, 2, 4:
            assert (cube * cube.roll(lag, dim)).mean().abs() < 4e-3


def test_op():
    check_op(
        add_noise_, torch.rand(2, 3, 4, 5), torch.rand(2, 5), torch.rand(2, 5), torch.arange(2), 0
    )


def test_a_strip_takes_the_draws_of_its_place(device):
    whole, strip = (torch.zeros(1, rows, 5, 9, device=device) for rows in (11, 7))
    shared = torch.ones(1, 9, device=device), None, torch.tensor([3], device=device), 1
    add_noise_(whole, *shared), add_noise_(strip, *shared, 4)
    assert torch.equal(strip, whole[:, 4:])
