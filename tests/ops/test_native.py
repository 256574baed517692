"""The way from Python to a kernel."""

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import hsiforge as hf
from helpers import random_layers, simplex
from hsiforge.gan.networks import Networks
from hsiforge.ops import native

A, E = torch.rand(5, 3), torch.rand(3, 7)


def test_tracers_and_the_profiler_see_the_op():
    assert "hsiforge.mix" in make_fx(lambda a, e: hf.mix(a, e))(A, E).code
    with torch.profiler.profile() as profile:
        hf.mix(A, E)
    assert "hsiforge::mix" in [event.key for event in profile.key_averages()]


def test_tensors_whose_memory_is_not_their_value():
    torch.testing.assert_close(hf.mix(torch._neg_view(A), E), -A @ E)
    assert hf.mix(A.to("meta"), E.to("meta")).shape == (5, 7)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"endmembers": E.bfloat16()},
            "endmembers of mix_float32 must be float32, not torch.bfloat16",
        ),
        ({"endmembers": E.double()}, "must be float32, not float64"),
        ({"endmembers": None}, "must be float32, not NoneType"),
        ({"endmembers": 4096}, "must be float32, not int"),
        ({"bands": 7.0}, "bands of mix_float32 must be an integer, not float"),
        ({"bands": torch.tensor(7)}, "must be an integer, not int64"),
        ({"bands": ...}, "needs its bands"),
        ({"band": 7}, "an argument that it does not have"),
    ],
)
def test_a_kernel_holds_its_arguments_to_their_names_and_types(changes, message):
    given = {"input": A, "endmembers": E, "out": torch.empty(5, 7)}
    given |= {"pixels": 5, "group": 5, "materials": 3, "bands": 7}
    native.launch("mix", **dict(reversed(given.items())))
    torch.testing.assert_close(given["out"], A @ E)
    with pytest.raises(TypeError, match=message):
        native.launch("mix", **{k: v for k, v in (given | changes).items() if v is not ...})


def test_an_integer_serves_for_a_real_number():
    layers, maps = random_layers(2, [3, 4, 9]), simplex(4, 4, 2)
    whole, real = (
        hf.gan.Generator(Networks(layers, slopes), ("a", "b"), 0.7, 1.0).render(maps)
        for slopes in ((0.2, 1), (0.2, 1.0))
    )
    assert whole == real


@pytest.mark.parametrize(
    "write",
    [
        lambda out: hf.mix(A, E, out=out),
        lambda out: hf.mix(A, E, out=out[:]),
        lambda out: hf.hapke.reflectance(A @ E / 3, hf.Geometry(), out=out),
        lambda out: hf.hapke.albedo(A @ E / 3, hf.Geometry(), out=out),
        lambda out: torch.ops.hsiforge.mix_out(A, E, out),
        lambda out: hf.ops.noise.add_noise_(out[None, None], E[:1], None, torch.arange(1), 0),
    ],
)
def test_a_backward_pass_knows_that_what_it_kept_was_overwritten(write):
    out = torch.rand(5, 7)
    loss = (torch.rand(5, 7, requires_grad=True) * out).sum()
    write(out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
