import pytest
import torch
from scipy import fft

from helpers import assert_close, check_op
from hsiforge.ops.filtered_noise import filtered_noise, torus_side
from reference import terrain

SCENES, SEED = [3, 2**40], 2**50 + 1


def distances(side):
    return (torch.fft.fftfreq(side, dtype=torch.float64) * side).abs().round().long()


@pytest.mark.parametrize("sides", [(1, 1), (2, 3), (45, 32), (20, 150), (3072, 2), (2, 3125)])
def test_tables_equal_the_definition(device, sides):
    tables = torch.rand(2, *(side // 2 + 1 for side in sides)) / (sides[0] * sides[1]) ** 0.5
    left = (right := min(sides[1], 40)) // 5
    given = torch.tensor(SCENES, device=device), SEED, 19, tables.to(device), sides
    found = filtered_noise(*given, (1, 2), (left, right))
    for mine, scene, table in zip(found, SCENES, tables.double(), strict=True):
        amplitudes = table[distances(sides[0])][:, distances(sides[1])]
        wanted = terrain.filtered_noise(SEED, scene, 19, amplitudes, 2)
        assert_close(mine, wanted[2:, :, left:right], 2e-6)


@pytest.mark.parametrize("laws", [[[0.5, 0.8]], [[0.3, 0.1], [0.4, 1.0]]])
def test_power_laws_equal_the_definition(device, laws):
    given = torch.tensor(SCENES, device=device), SEED, 24, torch.tensor(laws, device=device)
    found = filtered_noise(*given, (18, 40), (0, 2), (0, 40))
    waves = torch.hypot(distances(18)[:, None].double() * 40 / 18, distances(40).double())
    for mine, scene, (largest, hurst) in zip(found, SCENES, laws * 2, strict=False):
        amplitudes = (largest * waves ** (-1 - hurst)).where(waves > 0, 0)
        assert_close(mine, terrain.filtered_noise(SEED, scene, 24, amplitudes, 2), 2e-6)


def test_a_scenes_fields_are_the_same_in_any_batch(threads):
    threads(2)
    rest = 1, 19, torch.rand(1, 46, 41), (90, 80), (0, 2), (0, 75)
    assert filtered_noise(torch.arange(9), *rest)[7].equal(
        filtered_noise(torch.tensor([7]), *rest)[0]
    )


def test_sides_are_those_that_transform_quickly():
    for least in *range(1, 700), 40964, 2**16:
        assert torus_side(least) == fft.next_fast_len(least, real=True)
    with pytest.raises(ValueError, match="no factors but 2, 3 and 5, unlike 14"):
        filtered_noise(torch.arange(1), 0, 19, torch.ones(1, 2), (14, 4), (0, 1), (0, 4))


def test_is_a_proper_op():
    check_op(filtered_noise, torch.arange(2), 1, 19, torch.rand(1, 2), [6, 10], [0, 1], [0, 7])
