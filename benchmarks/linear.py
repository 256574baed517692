import torch

import hsiforge as hf
from benchmarks.harness import Case, compiled
from hsiforge.ops.noise import add_noise_
from reference import linear


def with_gradients(function, upstream, *inputs):
    inputs = [each.detach().requires_grad_() for each in inputs]
    return torch.autograd.grad(function(*inputs), inputs, upstream)


def cases(work):
    maps, shared = work.abundances(), work.rand(work.materials, work.bands)
    cube = work.rand(*work.image, work.bands)
    out = torch.empty_like(cube)
    yield Case("mix, shared", lambda: hf.mix(maps, shared), {"matmul": lambda: maps @ shared})
    yield Case(
        "mix, shared, out=",
        lambda: hf.mix(maps, shared, out),
        {"matmul": lambda: torch.matmul(maps, shared, out=out)},
    )
    if work.device == "cpu":
        arrays = maps.numpy(), shared.numpy()
        flat = arrays[0].reshape(-1, work.materials)
        yield Case(
            "mix, shared, NumPy",
            lambda: hf.mix(*arrays),
            {"NumPy": lambda: (flat @ arrays[1]).reshape(cube.shape)},
        )

    if work.materials * cube.nbytes <= 1 << 31:
        yield from per_pixel_cases(work, maps, cube)
    yield from variation_cases(work, cube)
    if work.dtype == "float32":
        sigma, scenes = work.rand(1, work.bands), torch.arange(1, device=work.device)
        peers = {"normal_": out.normal_}
        yield Case(
            "noise, in place",
            lambda: add_noise_(cube[None], sigma, None, scenes, 0),
            peers,
            tuple(peers),
        )


def per_pixel_cases(work, maps, cube):
    own, out = work.rand(*maps.shape, work.bands), torch.empty_like(cube)
    into = compiled(lambda out, *given: out.copy_(linear.mix(*given)))
    yield Case(
        "mix, per pixel, out=",
        lambda: hf.mix(maps, own, out),
        {"torch.compile": lambda: into(out, maps, own)},
    )
    peers = {
        "einsum": lambda a, e: torch.einsum("hwr,hwrb->hwb", a, e),
        "torch.compile": compiled(linear.mix),
    }
    yield Case(
        "mix, per pixel",
        lambda: hf.mix(maps, own),
        {name: lambda f=f: f(maps, own) for name, f in peers.items()},
    )
    yield Case(
        "mix, per pixel, with gradients",
        lambda: with_gradients(hf.mix, cube, maps, own),
        {name: lambda f=f: with_gradients(f, cube, maps, own) for name, f in peers.items()},
    )


def variation_cases(work, cube):
    variation = compiled(linear.total_variation)
    for name, dims in ("bands", (2,)), ("image", (0, 1)):
        yield Case(
            f"TV of {name}, with gradient",
            lambda dims=dims: with_gradients(lambda x: hf.total_variation(x, dims), None, cube),
            {
                "torch.compile": lambda dims=dims: with_gradients(
                    lambda x: variation(x, dims), None, cube
                )
            },
        )
