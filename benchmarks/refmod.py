"""Hapke's model beside refmod. It comes last, because JAX slows whatever runs after it."""

import importlib.util

import numpy as np

import hsiforge as hf
from benchmarks.harness import Case
from hsiforge.roofline.workload import BASALT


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
    albedo, model = 0.02 + 0.96 * work.rand(*work.image, work.bands), work.hapke_model()
    directions = {"reflectance": albedo, "albedo": hf.hapke.reflectance(albedo, *model)}
    for (name, values), peers in zip(
        directions.items(), refmod_peers(albedo, model[0].values()), strict=False
    ):
        ours = getattr(hf.hapke, name)
        yield Case(
            f"Hapke {name}, beside refmod",
            lambda f=ours, x=values: f(x, *model),
            peers,
            ("refmod",),
            rounds=3,
        )
