"""Per-pixel geometry. The PyTorch peers get their geometry terms for free; hsiforge computes them."""

import importlib.util

import numpy as np
import torch

import hsiforge as hf
from benchmarks.harness import Case, compiled
from reference import hapke

BASALT = 0.42, 0.32, 0.14, 0.16, 25.0


def refmod_peers(albedo, angles):
    """Its nearest models: IMSA forward, with no opposition effect, and AMSA back."""
    if albedo.is_cuda or not importlib.util.find_spec("refmod"):
        return ()
    import jax
    from refmod import hapke as refmod

    i, e, psi = (np.radians(angle.flatten().numpy()) for angle in angles)
    rays = (
        (np.sin(i), 0 * i, np.cos(i)),
        (np.sin(e) * np.cos(psi), np.sin(e) * np.sin(psi), np.cos(e)),
        (0 * i, 0 * i, 1 + 0 * i),
    )
    lobes = refmod.dhg_legendre_coefficients(BASALT[0], 2 * BASALT[1] - 1)
    fixed = jax.tree.map(
        lambda each: jax.numpy.asarray(each, "float32"),
        (lobes, *(np.stack(ray, -1) for ray in rays)),
    )
    w, theta = (
        jax.numpy.asarray(albedo.flatten(0, 1).T.contiguous().numpy()),
        float(np.radians(BASALT[4])),
    )
    forward = jax.jit(jax.vmap(lambda band, fixed: refmod.imsa(band, *fixed, theta), (0, None)))
    observed = jax.jit(jax.vmap(lambda band, fixed: refmod.amsa(band, *fixed, theta), (0, None)))(
        w, fixed
    )
    state = refmod.prepare_amsa_inversion(*fixed, theta)
    return (
        {"refmod": lambda: forward(w, fixed).block_until_ready()},
        {
            "refmod": lambda: jax.block_until_ready(
                [refmod.invert_amsa_precomputed(band, state) for band in observed]
            )
        },
    )


def cases(work):
    albedo = 0.02 + 0.96 * work.rand(*work.image, work.bands)
    angles = [top * work.rand(*work.image) for top in (70, 70, 180)]
    model = hf.Geometry(*angles), hf.Photometry(*BASALT)
    terms = hapke.terms(*angles, *torch.tensor(BASALT, device=work.device))
    reflectance, out = hf.hapke.reflectance(albedo, *model), torch.empty_like(albedo)
    directions = {"reflectance": albedo, "albedo": reflectance}
    for name, values in directions.items():
        ours, theirs = getattr(hf.hapke, name), getattr(hapke, name)
        new, into = (
            compiled(theirs),
            compiled(lambda *given, theirs=theirs: given[0].copy_(theirs(*given[1:]))),
        )
        peers = {"torch.compile": lambda f=new, x=values: f(x, *terms)}
        yield Case(f"Hapke {name}", lambda f=ours, x=values: f(x, *model), peers)
        peers = {"torch.compile": lambda f=into, x=values: f(out, x, *terms)}
        yield Case(f"Hapke {name}, out=", lambda f=ours, x=values: f(x, *model, out=out), peers)

    maps, albedos = work.abundances(), work.rand(work.materials, work.bands)
    mixed = compiled(lambda maps, *terms: hapke.reflectance(maps @ albedos, *terms))
    yield Case(
        "Hapke intimate mixture",
        lambda: hf.hapke.intimate(maps, albedos, *model),
        {"torch.compile": lambda: mixed(maps, *terms)},
    )

    # Last and on their own, because JAX's use of memory slows whatever runs after it.
    for (name, values), peers in zip(
        directions.items(), refmod_peers(albedo, angles), strict=False
    ):
        ours = getattr(hf.hapke, name)
        yield Case(
            f"Hapke {name}, beside refmod",
            lambda f=ours, x=values: f(x, *model),
            peers,
            ("refmod",),
        )
