"""The short way to a kernel is taken only where torch has nothing to see."""

import torch
from torch.fx.experimental.proxy_tensor import make_fx

import hsiforge as hf

A, E = torch.rand(5, 3), torch.rand(3, 7)


def test_tracers_and_the_profiler_see_the_op():
    assert "hsiforge.mix" in make_fx(lambda a, e: hf.mix(a, e))(A, E).code
    with torch.profiler.profile() as profile:
        hf.mix(A, E)
    assert "hsiforge::mix" in [event.key for event in profile.key_averages()]


def test_tensors_whose_memory_is_not_their_value():
    torch.testing.assert_close(hf.mix(torch._neg_view(A), E), -A @ E)
    torch.testing.assert_close(torch.vmap(hf.mix, (0, None))(A.expand(2, 5, 3), E)[1], A @ E)
    assert hf.mix(A.to("meta"), E.to("meta")).shape == (5, 7)
