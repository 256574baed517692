import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import reference.components
from helpers import assert_close, check_op, random_variation, simplex
from hsiforge.ops.components import components
from hsiforge.ops.confine import confine_
from hsiforge.ops.expand import expand, padded
from hsiforge.ops.noise import add_noise_
from reference import random

SEED = 2**62 + 3


def run(device, maps, scale, scenes, model, *settings):
    tensors = maps, scale, torch.tensor(scenes, dtype=torch.int64)
    placed = [None if each is None else each.to(device) for each in tensors]
    return components(*placed, [table.to(device) for table in model], SEED, *settings)


def compare(device, count, height, width, materials, modes, settings, scaled, absent=0.3):
    model, maps = random_variation(materials, modes), simplex(count, height, width, materials)
    maps *= torch.rand_like(maps) > absent
    scale, scenes = 2 * torch.rand_like(maps) if scaled else None, [5, 2**33][:count]
    found = run(device, maps, scale, scenes, model, *settings)
    assert found[0].shape == (count, height, width, 31 + materials)
    for n, scene in enumerate(scenes if maps.numel() else []):
        own = None if scale is None else scale[n]
        *wanted, blended = reference.components.components(
            model, maps[n], own, SEED, scene, *settings
        )
        for each, right in zip(found, wanted, strict=True):
            assert_close(each[n].cpu()[~blended], right[~blended])
            # The window is 1/64 of the likeliest mode's chance, so it magnifies the rounding of their sum.
            assert_close(each[n].cpu()[blended], right[blended], single=64 * modes * 1e-5)


@pytest.mark.parametrize(
    ("count", "height", "width", "materials", "modes", "settings", "scaled"),
    [
        (2, 9, 13, 4, 32, (1.0, 0.0, 1.0), True),
        (1, 41, 7, 2, 3, (1.7, 0.4, 0.0), False),
        (1, 3, 5, 32, 2, (0.5, 1.0, 7.3), True),
        (1, 1, 1, 1, 1, (0.0, 0.0, 0.01), False),
        (0, 3, 3, 2, 2, (1.0, 0.0, 1.0), True),
        (1, 0, 3, 2, 2, (1.0, 0.0, 1.0), False),
    ],
)
def test_equals_the_definition(device, count, height, width, materials, modes, settings, scaled):
    compare(device, count, height, width, materials, modes, settings, scaled)


@pytest.mark.parametrize("texture", [0.05, 1.0, 20.0])  # from a node for each pixel to a few in all
def test_a_map_of_many_ragged_tiles_equals_the_definition(texture):
    # Of so many pixels one would be left nearly black, and its size a ratio of two tiny sums.
    compare("cpu", 1, 101, 139, 3, 5, (1.0, 0.1, texture), False, absent=0)


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 7), st.integers(1, 32), st.booleans())
def test_any_shape(height, width, materials, modes, scaled):
    compare("cpu", 1, height, width, materials, modes, (1.0, 0.1, 1.0), scaled)


def test_a_strip_and_a_scene_with_its_own_controls_take_the_draws_of_their_place(device):
    maps, model = simplex(2, 11, 7, 3), random_variation(3, 6)
    controls = torch.tensor([[1.0, 0.0, 0.0], [0.5, 0.25, 2.0]]).to(device)
    batch = run(device, maps, None, [3, 4], model, 1.0, 0.0, 1.0, 0, controls)
    strip = run(device, maps[1:, 5:], None, [4], model, 0.5, 0.25, 2.0, 5)
    assert all(torch.equal(part, whole[1:, 5:]) for part, whole in zip(strip, batch, strict=True))


def test_nan_spoils_only_its_pixel(device):
    maps = simplex(1, 5, 7, 2)
    maps[0, 2, 3, 1] = torch.nan
    spoiled = run(device, maps, None, [0], random_variation(2, 4), 1.0, 0.0, 1.0)[0].isnan().any(-1)
    assert spoiled.nonzero().tolist() == [[0, 2, 3]]


@pytest.mark.parametrize(
    ("pixels", "depth", "bands"), [(35, 35, 198), (300, 64, 5), (1, 1, 81), (0, 3, 3)]
)
def test_expand_is_a_bounded_product_with_the_noise_of_add_noise(device, pixels, depth, bands):
    rows, basis = torch.randn(2, 1, pixels, depth), torch.randn(depth, bands) / depth**0.5
    noise, scenes = (
        [torch.rand(2, bands), torch.rand(2, bands), torch.rand(2, 1, pixels)],
        torch.tensor([7, 1]),
    )
    placed = [each.to(device) for each in (rows, padded(basis), *noise, scenes)]
    clean = expand(*placed[:2], bands, 0.9, None, None, None, placed[-1], SEED)
    noisy = expand(*placed[:2], bands, 0.9, *placed[2:], SEED)
    assert_close(clean, (rows.double() @ basis.double()).clamp(0, 0.9))
    sigma, photon, gain = noise
    spread = (sigma[:, None, None] ** 2 + photon[:, None, None] * clean.cpu()).sqrt() * gain[
        ..., None
    ]
    normals = torch.stack([random.noise(SEED, scene, pixels, bands) for scene in scenes.tolist()])
    assert_close(noisy, clean.cpu() + spread * normals[:, None])
    add_noise_(clean, *placed[2:4], placed[-1], SEED, 0, placed[4])
    assert torch.equal(noisy, clean)


@pytest.mark.parametrize(("materials", "bands"), [(4, 198), (1, 3), (32, 17)])
def test_confined_endmembers_are_bounded_and_mix_to_the_bounded_mixture(device, materials, bands):
    maps, given = simplex(40, materials), 0.5 + 0.4 * torch.randn(40, materials, bands)
    maps[:, 1:] *= torch.rand(40, materials - 1) > 0.3
    maps /= maps.sum(1, keepdim=True)
    confine_(found := given.clone().to(device), maps.to(device), 1.0)
    found = found.cpu()
    exact = maps.double() / maps.double().sum(1, keepdim=True)
    assert_close(found, reference.components.confined(given.double(), exact, 1.0))
    assert_close((maps[:, None] @ found), (maps[:, None].double() @ given.double()).clamp(0, 1))
    untouched = ((given >= 0) & (given <= 1)).all(1, keepdim=True).expand_as(given)
    assert found.min() >= 0 and found.max() <= 1 and torch.equal(found[untouched], given[untouched])


def test_ops():
    maps, scenes = simplex(2, 3, 4, 2), torch.tensor([0, 1])
    check_op(components, maps, maps, scenes, list(random_variation(2, 3)), 0, 1.0, 0.1, 1.0)
    check_op(
        expand, maps, torch.rand(2, 16), 9, 1.0, torch.rand(2, 9), None, maps[..., 0], scenes, 0
    )
    torch.library.opcheck(confine_.op, (torch.randn(5, 2, 9), simplex(5, 2), 1.0))
