"""torch.func's transforms and forward derivatives, against the definitions under the same ones."""

import pytest
import torch
from torch import func
from torch.autograd import forward_ad

import hsiforge as hf
from helpers import simplex
from reference import hapke


def rand(*shape):
    return 0.1 + 0.5 * torch.rand(shape, dtype=torch.float64)


def model(incidence, b):
    return hf.Geometry(incidence, 20, 50), hf.Photometry(b=b, roughness=15)


def defined_reflectance(albedo, incidence, b):
    number = albedo.new_tensor
    angles, photometry = (incidence, number(20), number(50)), (b, *map(number, (0.5, 0, 0, 15)))
    return hapke.reflectance(albedo, *hapke.terms(*angles, *photometry))


def reflectance(albedo, incidence, b):
    return hf.hapke.reflectance(albedo, *model(incidence, b))


def albedo_after_the_definition(albedo, incidence, b):
    return hf.hapke.albedo(defined_reflectance(albedo, incidence, b), *model(incidence, b))


def mixture(kind):
    return lambda weights, albedos: kind(weights.softmax(-1), albedos, *model(40.0, 0.3))


def defined_at_40(albedo):
    return defined_reflectance(albedo, albedo.new_tensor(40), albedo.new_tensor(0.3))


def hapke_inputs():
    return rand(2, 3, 5), 90 * rand(2, 3), rand(3)


CASES = {
    "mix": (hf.mix, torch.matmul, lambda: (rand(2, 4, 3), rand(3, 5))),
    "mix per pixel": (
        hf.mix,
        lambda a, e: (a[..., None] * e).sum(-2),
        lambda: (rand(2, 4, 3), rand(2, 1, 3, 5)),
    ),
    "total_variation": (
        lambda x: hf.total_variation(x * x, (0, 2)),
        lambda x: (x * x).diff(dim=0).abs().sum() + (x * x).diff(dim=2).abs().sum(),
        lambda: (rand(3, 2, 4),),
    ),
    "reflectance": (reflectance, defined_reflectance, hapke_inputs),
    "albedo": (
        albedo_after_the_definition,
        lambda w, i, b: w + 0 * (i * b)[..., None],
        hapke_inputs,
    ),
    "intimate": (
        mixture(hf.hapke.intimate),
        lambda a, w: defined_at_40(a.softmax(-1) @ w),
        lambda: (rand(4, 3), rand(3, 5)),
    ),
    "areal": (
        mixture(hf.hapke.areal),
        lambda a, w: a.softmax(-1) @ defined_at_40(w),
        lambda: (rand(4, 3), rand(3, 5)),
    ),
}


def stacked(inputs):
    return tuple(torch.stack([x, 0.9 * x, 0.8 * x], -1) for x in inputs)


def everything(inputs):
    return tuple(range(len(inputs)))


def summed(f):
    return lambda *x: f(*x).sin().sum()


def dual(f, inputs):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(
            f(*(forward_ad.make_dual(x, x.cos()) for x in inputs))
        ).tangent


def one_at_a_time(transform):
    return lambda f, x: [transform(f, x, at) for at in everything(x)]


def vmap_one(f, x, at):
    axes = tuple(-1 if i == at else None for i in everything(x))
    return func.vmap(f, axes)(*x[:at], stacked(x)[at], *x[at + 1 :])


TRANSFORMS = {
    "jvp": lambda f, x: func.jvp(f, x, tuple(each.cos() for each in x)),
    "dual tensors": dual,
    "jacfwd": one_at_a_time(lambda f, x, at: func.jacfwd(f, at)(*x)),
    "grad": lambda f, x: func.grad(summed(f), everything(x))(*x),
    "jacrev": lambda f, x: func.jacrev(f, everything(x))(*x),
    "vmap": lambda f, x: func.vmap(f, -1)(*stacked(x)),
    "vmap of one": one_at_a_time(vmap_one),
    "vmap of grad": lambda f, x: func.vmap(func.grad(summed(f), everything(x)), -1)(*stacked(x)),
    "grad of vmap": lambda f, x: func.grad(summed(func.vmap(f, -1)), everything(x))(*stacked(x)),
    "jvp of vmap": lambda f, x: func.jvp(func.vmap(f, -1), stacked(x), stacked(x)),
}


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("name", CASES)
def test_equals_the_definitions(name, transform):
    ours, defined, make = CASES[name]
    found, wanted = (
        TRANSFORMS[transform](f, inputs) for inputs in [make()] for f in (ours, defined)
    )
    torch.testing.assert_close(found, wanted, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("name", ["mix", "mix per pixel", "total_variation"])
def test_hessians(name):
    ours, defined, make = CASES[name]
    inputs = make()
    found, wanted = (func.hessian(summed(f), everything(inputs))(*inputs) for f in (ours, defined))
    torch.testing.assert_close(found, wanted)


def test_a_clipped_albedo_does_not_move():
    values = torch.tensor([-0.1, 0.2, 5.0], dtype=torch.float64)
    slopes = func.jacfwd(lambda r: hf.hapke.albedo(r, hf.Geometry(), clip=True))(values).diagonal()
    assert slopes[0] == slopes[2] == 0 and slopes[1] > 0


def test_a_compiled_forward_derivative():
    a, e = rand(4, 3), rand(3, 5)
    compiled = torch.compile(
        lambda a: func.jvp(lambda x: hf.mix(x, e), (a,), (a,)), backend="eager"
    )
    torch.testing.assert_close(compiled(a)[1], a @ e)
    torch.compiler.reset()


def test_what_has_no_derivative_raises():
    maps, w = simplex(5, 5, 3), rand(4)
    with pytest.raises(NotImplementedError, match="automaton has no gradient"):
        func.jvp(lambda x: hf.abundance.automaton(x, 2), (maps,), (maps,))
    with pytest.raises(NotImplementedError, match="hapke_gradient has no gradient"):
        func.hessian(lambda x: hf.hapke.reflectance(x, hf.Geometry()).sum())(w)
    with pytest.raises(ValueError, match="out= cannot be used"):
        func.jvp(lambda x: hf.mix(x, torch.eye(3), out=torch.empty(5, 5, 3)), (maps,), (maps,))
