import math

import pytest
import torch

from helpers import check_op
from hsiforge.ops.impulses import add_impulses_
from reference import random


@pytest.mark.parametrize("shape", [(5, 7, 1), (19, 13, 43), (1, 2, 5001)])
def test_equals_the_definition(device, shape):
    cube, shares, scenes = torch.rand(2, *shape), torch.rand(2, shape[2]), [6, 2**44]
    found, hits = cube.to(device, copy=True), (cube > 0.5).to(device)
    add_impulses_(found, hits, shares.to(device), torch.tensor(scenes, device=device), 5, 3)
    for at, scene in enumerate(scenes):
        ranks = random.draw(5, scene, 35, (3 + shape[0]) * math.prod(shape[1:]), random.uniform)
        ranks = ranks.view(-1, *shape[1:])[3:]
        assert hits[at].cpu().equal(ranks < shares[at])
        assert found[at].cpu().equal(cube[at].where(ranks >= shares[at], ranks < shares[at] / 2))


def test_is_a_proper_op():
    cube = torch.rand(2, 3, 5, 7)
    check_op(add_impulses_, cube, cube > 0.5, torch.rand(2, 7), torch.arange(2), 1, 0)
