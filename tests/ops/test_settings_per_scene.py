"""A batch whose scenes have their own settings is, to the bit, those scenes one by one."""

import pytest
import torch

from helpers import FLOATS, random_layers, simplex
from hsiforge.ops import automaton, draw, render
from hsiforge.ops.blur import blur
from hsiforge.ops.voronoi import voronoi


@pytest.mark.parametrize(("dtype", "materials"), list(zip(FLOATS, (4, 3), strict=True)))
def test_automaton(device, dtype, materials):
    maps = simplex(4, 75, 29, materials, dtype=dtype).to(device)
    scenes = torch.tensor([5, 2, 9, 1], device=device)
    each = [
        (9, 0.2, 0.5, 3, 0.5, 0.0),
        (8, 0.6, 0.1, 7, 0.1, 0.0),
        (3, 0.2, 0.5, 5, 0.5, 0.0),
        (9, 1.0, 0.0, 3, 0.4, 0.7),
    ]
    courses = torch.tensor(each, dtype=torch.float64, device=device)
    found = automaton.automaton(maps, scenes, 8, 3, 6, 0.0, 0.0, 7, 0, 0.0, 1.0, courses)
    for at, (end, *rule, weight, purity) in enumerate(each):
        keys = maps[at, None], scenes[at, None], 8
        wanted = automaton.automaton(*keys, 3, end - 3, *rule, 0, weight, purity)
        assert torch.equal(found[at], wanted[0])


def test_blur(device):
    values, taps = torch.rand(3, 6, 5, 70, device=device), torch.rand(3, 5, device=device)
    wanted = [blur(values[at, None], taps[at, None]) for at in range(3)]
    assert torch.equal(blur(values, taps), torch.cat(wanted))


def test_gamma_variates(device):
    scenes, alphas = torch.arange(3, device=device), [0.1, 1.0, 7.3]
    wanted = [draw.log_gamma(scenes[at, None], 1, 77, alphas[at], 90) for at in range(3)]
    found = draw.log_gamma(scenes, 1, 77, torch.tensor(alphas, device=device), 90)
    assert torch.equal(found, torch.cat(wanted))


def test_voronoi(device):
    sites, squares = torch.randint(9, (2, 5, 4, 3), device=device), [2, 4]
    found = voronoi(sites, 9, 7, 9, 2, torch.tensor(squares, device=device))
    assert torch.equal(found[:1], voronoi(sites[:1], 9, 7, 9, 2))
    assert torch.equal(found[1:], voronoi(sites[1].flatten()[:18].view(1, 3, 2, 3), 9, 7, 9, 4))


def test_render(device):
    widths, each = [6, 8, 19], [(0.3, 1.0, 2), (1.5, 0.6, 0), (0.0, 0.8, 1)]
    weights = render.pack_weights(random_layers(2, widths)).to(device)
    textures = torch.stack(
        [render.pack_texture(1 + 4 * torch.rand(2, 2), 0.4 * torch.rand(2, 2, 4)) for _ in "ab"]
    ).to(device)
    maps, scenes = simplex(3, 5, 9, 2).to(device), torch.arange(3, device=device)

    def rendered(some, texture, truncation, min_purity, *more):
        given = maps[some], None, None, scenes[some], texture, weights, 5, 9, 4
        return render.render(*given, truncation, min_purity, widths, [0.2, 1.0], 0, *more)

    controls = torch.tensor([[render.code_mass(t), 1 - p, place] for t, p, place in each])
    found = rendered(slice(None), textures, 0.0, 0.0, controls.to(device))
    for at, (*own, place) in enumerate(each):
        texture = textures[place - 1] if place else None
        assert torch.equal(found[at], rendered(slice(at, at + 1), texture, *own)[0])
