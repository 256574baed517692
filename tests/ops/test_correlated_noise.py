import pytest
import torch

from helpers import assert_close, check_op
from hsiforge.ops.correlated_noise import add_correlated_noise_, chain
from reference import random


@pytest.mark.parametrize("extras", [False, True])
@pytest.mark.parametrize("shape", [(5, 7, 1), (9, 13, 43), (1, 3, 5001)])
def test_equals_the_definition(device, shape, extras):
    (height, width, bands), scenes, correlations = shape, [6, 2**44], [0.9, -0.3]
    cube, (sigma, photon) = torch.rand(2, *shape) - 0.1, torch.rand(2, 2, bands)
    gain, chains = torch.rand(2, height, width), torch.tensor(list(map(chain, correlations)))
    found, own, more = cube.to(device, copy=True), sigma.to(device), [None, None]
    if extras:
        more = photon.to(device), gain.to(device)
    numbers = torch.tensor(scenes, device=device)
    add_correlated_noise_(found, own, more[0], numbers, 5, 3, more[1], chains.to(device))
    for at, (scene, correlation) in enumerate(zip(scenes, correlations, strict=True)):
        noise = random.draw(5, scene, 34, (3 + height) * width * bands, random.normal)
        noise, spread = noise.view(-1, width, bands)[3:], sigma[at].double()
        for band in range(1, bands):
            noise[..., band] *= (1 - correlation**2) ** 0.5
            noise[..., band] += correlation * noise[..., band - 1]
        if extras:
            spread = (spread**2 + photon[at] * cube[at].clamp(min=0)).sqrt() * gain[at, ..., None]
        assert_close(found[at], cube[at] + spread * noise, 3e-6)


def test_is_a_proper_op():
    cube, sigma, chains = torch.rand(2, 3, 5, 7), torch.rand(2, 7), torch.rand(2, 2)
    check_op(add_correlated_noise_, cube, sigma, None, torch.arange(2), 1, 0, None, chains)
