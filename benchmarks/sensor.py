"""Terrain, its lighting and the sensor's noise, beside the same work in PyTorch, to warm memory."""

import torch

import hsiforge as hf
from benchmarks.harness import Case, compiled
from hsiforge.ops.correlated_noise import add_correlated_noise_, chain
from hsiforge.ops.filtered_noise import filtered_noise, torus_side
from hsiforge.ops.impulses import add_impulses_
from hsiforge.terrain.lighting import rays_to
from reference import terrain

SUN, VIEW = (65, 270), (18, 345)


def cases(work):
    if work.dtype == "float32":
        scenes = torch.arange(1, device=work.device)
        yield fields_case(work, scenes)
        yield angles_case(work)
        yield from noise_cases(work, scenes)


def fields_case(work, scenes):
    side = torus_side(work.size + 60)
    quarter, whole = work.rand(1, side // 2 + 1, side // 2 + 1), work.rand(side, side, 1)
    white = work.rand(2, side, side, 2)
    made = torch.view_as_complex(white.clone())
    return Case(
        "four Gaussian fields",
        lambda: filtered_noise(scenes, 0, 19, quarter, (side, side), (0, 2), (0, work.size)),
        {
            "fft2": lambda: torch.fft.fft2(
                torch.view_as_complex(white.normal_().mul_(whole)), out=made
            )
        },
        ("fft2",),
    )


def angles_case(work):
    heights = hf.terrain.fractal(work.size, device=work.device)
    rays = torch.tensor(rays_to(*SUN, *VIEW), device=work.device)
    steps, angles = torch.ones_like(heights[:, :2]), compiled(terrain.facets)
    peers = {"torch.compile, no shadows": lambda: angles(heights, rays, steps)}
    return Case(
        "angles and shadows", lambda: hf.terrain.illuminate(heights, 1, SUN, VIEW), peers, (*peers,)
    )


def noise_cases(work, scenes):
    cube, sigma = work.rand(1, *work.image, work.bands), 0.01 * work.rand(1, work.bands)
    flat, hits = cube.view(-1, work.bands), cube > 1
    draws, factor = torch.empty_like(flat), 0.01 * work.rand(work.bands, work.bands).triu()
    chains = torch.tensor([chain(0.7)], device=work.device)
    yield Case(
        "correlated noise, in place",
        lambda: add_correlated_noise_(cube, sigma, None, scenes, 0, 0, None, chains),
        {"addmm": lambda: flat.addmm_(draws.normal_(), factor)},
        ("addmm",),
    )

    def masked():
        hit = torch.lt(draws.uniform_(), sigma, out=hits.view_as(flat))
        torch.where(hit, draws.lt_(sigma / 2), flat, out=flat)

    yield Case(
        "impulse noise, in place",
        lambda: add_impulses_(cube, hits, sigma, scenes, 0, 0),
        {"where": masked},
        ("where",),
    )
