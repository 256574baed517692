import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from helpers import simplex
from hsiforge import abundance


@given(st.integers(6, 90), st.integers(6, 90), st.integers(1, 32), st.integers(0, 2**63 - 1))
def test_voronoi_pixels_are_pure_and_every_material_is_there(height, width, materials, seed):
    start = abundance.voronoi((height, width), materials, seed=seed)
    assert (start.sum(-1) == 1).all() and (start.amax(-1) == 1).all()
    assert (start.amax((0, 1)) == 1).all()


def test_noise_is_even_and_white():
    start = abundance.noise(200, 5)
    assert (start.mean((0, 1)) - 0.2).abs().max() < 0.01
    assert (start * start.roll(1, 1)).sum(-1).mean() == pytest.approx(0.2, abs=0.01)


@given(st.integers(1, 6), st.floats(0, 1))
def test_limits_hold_and_keep_the_simplex(kept, part):
    maps, cap = simplex(200, 6), 1 / kept + part * (1 - 1 / kept)
    maps[0] = torch.eye(6)[2]
    found = abundance.limit(maps, min(cap, 1), kept)
    torch.testing.assert_close(found.sum(-1), torch.ones(200))
    assert found.min() >= 0 and found.max() <= cap + 1e-7 and (found > 0).sum(-1).max() <= kept


def test_a_cap_leaves_other_pixels_alone():
    maps = simplex(200, 4)
    below = maps.amax(-1) <= 0.7
    assert torch.equal(abundance.limit(maps, 0.7)[below], maps[below])
    with pytest.raises(ValueError, match=r"at least 0\.5 with 2 materials"):
        abundance.limit(maps, 0.4, 2)
