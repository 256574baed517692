"""Every op, called directly with arguments that are a little wrong, answers or raises."""

import contextlib
import random

import pytest
import torch
from torch.utils._pytree import tree_map_only

from helpers import random_layers, random_level, random_places, random_variation, simplex
from hsiforge.ops import render
from replay import DEVICES


def calls():
    rand, scenes, maps = torch.rand, torch.tensor([1, 2]), simplex(2, 5, 7, 3)
    cube, spectra, terms = rand(2, 5, 7, 19), rand(3, 19), rand(6, 2, 5, 7)
    angles = [
        *(60 * rand(5, 7) for _ in range(3)),
        *[None] * 8,
        [0.3] * 4 + [1.3] + [0.3] * 6,
        1993,
        1,
        False,
    ]
    texture = render.pack_texture(1 + rand(3, 2), 0.4 * rand(3, 2, 4))
    network = (
        render.pack_weights(random_layers(3, [5, 4, 19])),
        5,
        7,
        1,
        0.7,
        0.8,
        [5, 4, 19],
        [0.2, 1.0],
    )
    level = random_level(8, 6, 3, groups=2)
    edges, planes = (torch.ones(5, 7), 0.1, 1.0, 0.2, 1.5), rand(6, 5, 7).double()
    ground = rand(2, 5, 7), rand(2, 2, 3).double() - 0.5, 1 + rand(2, 5, 2).double()
    return {
        "add_correlated_noise_": (cube, *rand(2, 2, 19), scenes, 1, 3, rand(2, 5, 7), rand(2, 2)),
        "add_impulses_": (cube, cube > 0, rand(2, 19), scenes, 1, 3),
        "add_noise_": (cube, rand(2, 19), rand(2, 19), scenes, 1, 4, rand(2, 5, 7)),
        "automaton": (
            maps,
            scenes,
            1,
            2,
            6,
            0.2,
            0.5,
            5,
            4,
            0.3,
            0.6,
            torch.tensor([[8, 0.2, 0.5, 5, 0.5, 0.7], [4, 0.9, 0, 3, 0.1, 0.5]]).double(),
        ),
        "blur": (rand(2, 4, 6, 19), rand(2, 5), 2),
        "bowls": (rand(2, 2).double(), 5, 7),
        "components": (
            maps,
            rand(2, 5, 7, 3),
            scenes,
            list(random_variation(3, 5)),
            1,
            1.0,
            0.2,
            1.0,
            4,
            rand(2, 3),
        ),
        "confine_": (2 * rand(9, 3, 19) - 0.5, simplex(9, 3), 1.0),
        "draw": (scenes, 1, 16, 70, 2, 0.5, 3, rand(2)),
        "expand": (
            rand(2, 5, 7, 6),
            rand(6, 32),
            19,
            2.0,
            rand(2, 19),
            rand(2, 19),
            rand(2, 5, 7),
            scenes,
            1,
            4,
        ),
        "endmember_sums": (rand(40, 19), rand(3, 40).double(), rand(3, 40).double(), 0.5),
        "facet_partials": ground,
        "facets": (*ground, rand(2, 2, 5, 7) > 0.5, 2, 1, 3, True),
        "filtered_noise": (scenes, 1, 19, rand(2, 4, 16), [6, 30], [1, 3], [2, 21]),
        "hapke": (cube, terms, 1981, True, False),
        "hapke_by_band": (cube, terms, 2002, True, False, rand(6, 19), 1, True, rand(2, 5, 7, 19)),
        "hapke_gradient": (cube, terms, rand(2, 5, 7, 19), 2002, False, True),
        "hapke_mix": (maps, spectra, terms, 1981, True),
        "hapke_mixed_terms": (
            maps,
            rand(8, 2, 3),
            *(60 * rand(3, 2, 5, 7)),
            terms[0] > 0.2,
            1981,
            0,
            True,
        ),
        "hapke_out": (cube, terms, 1993, True, True, rand(2, 5, 7, 19)),
        "hapke_terms": (rand(0), *angles),
        "hapke_terms_gradient": (rand(6, 5, 7), 1, *angles),
        "least_squares": (rand(9, 3).double(), torch.eye(3).double(), True, rand(3).double()),
        "limit": (maps.flatten(1, 2), 0.7, 2, torch.tensor([[0.6, 2], [0.9, 3]]).double()),
        "mesma": (
            rand(5, 9).double(),
            torch.eye(5).double(),
            torch.tensor([1, 3, 3, 5, 5]),
            2,
            True,
            0.8,
        ),
        "mix": (maps, spectra),
        "mix_out": (maps, rand(2, 5, 7, 3, 19), cube),
        "mix_transposed": (cube, spectra),
        "moments": (rand(40, 19), rand(19), 1.0),
        "nmf_": (rand(40, 16), rand(3, 16), simplex(40, 3), 9.0, 0.1),
        "paint_layout": (level.shares, random_places(8, 6, 2, 9, 9), rand(2, 3), [1, 2], [7, 5]),
        "refine_layout": (
            *(
                list(level),
                random_places(8, 3, 2, 7, 7),
                rand(2),
                scenes,
                1,
                2,
                3,
                [1, 2],
                [11, 12],
            ),
            *(torch.randint(20_000, (2, 3)), [90_000, 6, 24]),
        ),
        "relief": (rand(2, 2, 6, 7), 4 * rand(2, 3), scenes, 1, 5),
        "render": (
            maps,
            rand(2, 5, 7, 3),
            rand(2, 19),
            scenes,
            texture[None],
            *network,
            4,
            torch.ones(2, 3) * 0.5 + torch.eye(3)[2] / 2,
        ),
        "row_means": (cube, rand(2, 5, 7)),
        "scale": (maps, rand(3, 3, 3), rand(3)),
        "shadows": ground,
        "simplex_sums": (rand(3, 9).double(), rand(18).double(), rand(9).double(), 3),
        "sparse_least_squares": (rand(2, 64).double() - 0.9, torch.eye(33, 64).double(), False, 40),
        "sparse_step_": (rand(4, 3, 5, 7), 0.5, 0.3, rand(3, 2, 5, 7), *edges),
        "spectral_gaps": (cube, rand(7, 19)),
        "total_variation": (cube, [1, 3]),
        "total_variation_gradient": (cube, rand(()), [0, 2]),
        "variability_step_": (
            *(maps[0].double(), planes[0], torch.eye(3).double(), planes, planes.flip(0), 0.5, 0.1),
            *(rand(3, 2, 5, 7).double(), edges[0].double(), *edges[1:]),
        ),
        "voronoi": (torch.randint(3, (2, 2, 2, 3)), 5, 7, 3, 4, torch.tensor([4, 6])),
        "voronoi_sites": (rand(2, 12), 5, 7, 4, torch.tensor([4, 6])),
    }


def spoiled(value, others, choose):
    if isinstance(value, list):
        at = choose(range(len(value)))
        changed = [*value[:at], spoiled(value[at], others, choose), *value[at + 1 :]]
        return choose([value[:-1], [*value, value[0]], *[changed] * (len(value) // 2 or 1)])
    if isinstance(value, bool) or value is None:
        return not value if value is not None else choose(others)
    if isinstance(value, int):
        return choose([-1, 0, 1, value + 1, 31, 33, 2**40, 2**63 - 1, -(2**63)])
    if isinstance(value, float):
        return choose([-1.0, 0.0, 1e30, torch.nan, torch.inf])
    extremes = (
        [torch.nan, torch.inf, -torch.inf, -1, 1e38]
        if value.is_floating_point()
        else [True]
        if value.dtype == torch.bool
        else [-1, torch.iinfo(value.dtype).max // 2 + 1]
    )
    changes = [
        *[lambda: value.where(torch.rand(value.shape) < 0.7, choose(extremes))] * 3,
        lambda: value.to(choose([torch.float64, torch.float16, torch.int32, torch.bool])),
        lambda: torch.stack([value, value], -1)[..., 0],
        lambda: torch.cat([value.new_zeros(1), value.flatten()])[1:].view(value.shape),
        lambda: value[None],
        lambda: choose(others),
    ]
    if value.ndim and value.numel():
        axis = choose(range(value.ndim))
        changes += [
            lambda: value.narrow(axis, 0, choose([0, 1, value.shape[axis] - 1])),
            lambda: value.narrow(axis, 0, 1).expand(value.shape),
        ]
    return choose(changes)()


def test_every_op_is_here():
    registered = {
        name for name in torch._C._dispatch_get_all_op_names() if name.startswith("hsiforge::")
    }
    assert registered == {f"hsiforge::{name}" for name in calls()}


# The emulators are slow, so the CUDA code gets these calls only under the sanitizers.
QUICK = [name for name in DEVICES if not name.startswith(("qemu", "emulated"))]


@pytest.mark.parametrize("device", QUICK, indirect=True)
@pytest.mark.parametrize("name", calls())
def test_wrong_arguments_never_crash(device, request, name):
    backend = request.node.callspec.params["device"]
    tries = 40 if backend.startswith("sanitized") else 200
    choose, op, valid = (
        random.Random(f"{name} {backend}").choice,
        getattr(torch.ops.hsiforge, name),
        calls()[name],
    )

    def call(arguments):
        return op(*tree_map_only(torch.Tensor, lambda each: each.to(device), arguments))

    def fresh():
        return [each.clone() if isinstance(each, torch.Tensor) else each for each in valid]

    before = call(fresh())
    for _ in range(tries):
        arguments = fresh()
        tensors = [each for each in arguments if isinstance(each, torch.Tensor)]
        for at in {choose(range(len(arguments))) for _ in range(choose([1, 1, 2]))}:
            arguments[at] = spoiled(arguments[at], tensors, choose)
        with contextlib.suppress(ValueError, TypeError, RuntimeError):
            call(arguments)
    torch.testing.assert_close(call(fresh()), before, rtol=0, atol=0, equal_nan=True)
