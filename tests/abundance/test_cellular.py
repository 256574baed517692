import numpy as np
import pytest
import torch

import hsiforge as hf
from helpers import simplex
from hsiforge.abundance import automaton, cellular


def test_regions_stay_on_the_simplex_and_poorly_mixed():
    maps = automaton(hf.abundance.voronoi(192, 3).numpy())
    assert isinstance(maps, np.ndarray) and maps.min() >= 0
    np.testing.assert_allclose(maps.sum(-1), 1, atol=1e-5)
    assert maps.max((0, 1)).min() > 0.95 and 0.1 < (maps.max(-1) < 0.8).mean() < 0.7


def test_one_step_takes_each_action_with_its_probability():
    share = torch.rand(300, 300, dtype=torch.float64)
    after = automaton(torch.stack([share, 1 - share], -1), 1, p_mix=0.15, p_exchange=0.6, window=5)[
        ..., 0
    ]
    offsets = [(dy, dx) for dy in range(-2, 3) for dx in range(-2, 3) if dy or dx]
    neighbours = torch.stack([share.roll(offset, (0, 1)) for offset in offsets])
    inner = np.s_[..., 2:-2, 2:-2]
    taken = (neighbours == after)[inner].double().mean((1, 2))
    mixed = ((neighbours + share) / 2 == after)[inner].double().mean((1, 2))
    assert (taken - 0.6 / 24).abs().max() < 0.003 and (mixed - 0.15 / 24).abs().max() < 0.0015
    assert (after == share)[inner].double().mean() == pytest.approx(0.25, abs=0.01)


def test_until_purity_stops_each_scene_at_the_first_step_below():
    starts = torch.stack([hf.abundance.voronoi(32, 3, size) for size in (4, 10)])
    found = automaton(starts, until_purity=0.8, seed=3)
    for scene, (start, result) in enumerate(zip(starts, found, strict=True)):
        steps = next(
            n for n in range(2000) if automaton(start, n, seed=3, scene=scene).max() <= 0.8
        )
        assert torch.equal(result, automaton(start, steps, seed=3, scene=scene))


def test_a_long_run_in_pieces_equals_one_call(monkeypatch):
    start = simplex(20, 20, 3)
    whole, pure = automaton(start, 50), automaton(start, until_purity=0.6)
    monkeypatch.setattr(cellular, "_CPU_WORK", 10_000)
    assert torch.equal(automaton(start, 50), whole)
    assert torch.equal(automaton(start, until_purity=0.6), pure)


def border_dimension(maps):
    """Of the borders between leading materials, from the boxes of 2 to 8 pixels that they cross."""
    leaders = torch.nn.functional.one_hot(maps.argmax(-1)).permute(2, 0, 1).float()
    small, large = (
        (torch.nn.functional.max_pool2d(leaders, side + 1, side).sum(0) > 1).sum()
        for side in (2, 8)
    )
    return float((small / large).log2() / 2)


def test_a_small_weight_keeps_a_random_start_poorly_mixed_and_ragged():
    start = hf.abundance.noise(128, 3)
    ragged = automaton(start, mix_weight=0.003)
    assert ragged.amax(-1).mean() > 0.9 and automaton(start).max() < 0.5
    assert border_dimension(ragged) > 1.5 > 1.2 > border_dimension(hf.abundance.voronoi(128, 3))


def test_a_nan_pixel_does_not_spread():
    start = simplex(12, 12, 3)
    start[5, 6, 1] = torch.nan
    assert automaton(start).isnan().nonzero()[:, :2].tolist() == [[5, 6]] * 3


@pytest.mark.slow
def test_compiles_whole():
    start = simplex(9, 9, 3)
    compiled = torch.compile(automaton, fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(start, 7), automaton(start, 7))


@pytest.mark.parametrize(
    ("start", "settings", "message"),
    [
        (torch.ones(4, 4, 2), {}, r"initial must sum to 1 .* pixel \[0, 0\] is \[1, 1\]"),
        (torch.tensor([[[1.5, -0.5]]]), {}, "must not be negative"),
        (torch.ones(4, 1), {}, "height, width, materials"),
        (simplex(4, 4, 33), {}, "number of materials"),
        (simplex(4, 4, 2), {"p_mix": 0.6}, "sum to at most 1"),
        (simplex(4, 4, 2), {"window": 4}, "odd"),
        (simplex(4, 4, 2), {"mix_weight": 0.6}, "mix_weight must be from 0 to 0.5"),
        (simplex(4, 4, 2), {"until_purity": 0.55, "iterations": 1}, "after 1 iterations"),
        (simplex(4, 4, 2), {"seed": -1}, "seed"),
        (simplex(4, 4, 2), {"until_purity": 0.4}, "until_purity must be from 0.5"),
        (torch.tensor([1.0, 0]).expand(4, 4, 2), {"until_purity": 0.8}, "does not reach"),
    ],
)
def test_bad_arguments(start, settings, message):
    with pytest.raises(ValueError, match=message):
        automaton(start, **settings)


@pytest.mark.parametrize("window", [3, 11])
@pytest.mark.parametrize("stop", [{"iterations": 37}, {"until_purity": 0.85, "mix_weight": 0.3}])
def test_a_large_map_evolves_in_strips_to_the_same_result(monkeypatch, window, stop):
    start = torch.stack([hf.abundance.noise((300, 21), 3, seed) for seed in range(2)])
    kept, wanted = start.clone(), hf.abundance.automaton(start, window=window, **stop)
    monkeypatch.setattr(hf.abundance.cellular, "_STRIP_VALUES", 1000)
    assert torch.equal(hf.abundance.automaton(start, window=window, **stop), wanted)
    assert torch.equal(start, kept)
