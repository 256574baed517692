"""A call of each kernel, with the bytes that it must move and the operations that it must do.

Operations are those of the formulas in csrc/math, floating-point or integer, with a multiply-add as
two and a division or root as one. Spectra that are the same in every pixel count as no bytes.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch

from hsiforge import abundance, hapke, unmix
from hsiforge.gan import Generator
from hsiforge.gan.networks import Networks
from hsiforge.ops import components as op
from hsiforge.ops.mix import mix
from hsiforge.ops.moments import moments
from hsiforge.ops.noise import add_noise_
from hsiforge.ops.total_variation import total_variation
from hsiforge.roofline.workload import Workload

_PHILOX = 14  # for each word: 7 rounds of 2 products, 2 shifts and 4 xors give four
_NORMAL = _PHILOX + 24  # Box and Muller
_CODE = _PHILOX + 42  # the inverse error function
_LATTICE = 100  # finding a pixel's triangle, and interpolating four fields in it
_CHANCE = 15  # multiply-adds for a mode's chance, and for whether it is chosen
_HAPKE_TERMS, _REFLECTANCE, _ALBEDO = 400, 18, 62
_CELL_STEP = _PHILOX + 8
_ITERATIONS = 400


class Kernel(NamedTuple):
    name: str
    call: Callable[[], object]
    bytes: int
    operations: int
    double: bool = False  # whether those are in float64 at any precision of the input


def kernels(work: Workload) -> Iterator[Kernel]:
    pixels, count = work.size**2, work.materials
    cube, maps = 0.02 + 0.96 * work.rand(*work.image, work.bands), work.abundances()
    spectra, values = work.rand(count, work.bands), cube.numel()
    if work.dtype == "float32":
        yield _default_render(work.default_generator(), maps)
        yield _paper_render(work.paper_generator(), maps)
    start = abundance.voronoi(work.size, count, device=work.device).to(cube.dtype)
    steps = _ITERATIONS * pixels * (_CELL_STEP + 2 * count)
    yield Kernel(
        "automaton, 400 iterations", lambda: abundance.automaton(start), 2 * maps.nbytes, steps
    )

    model, angles = work.hapke_model(), 3 * pixels * cube.element_size()
    reflectance, terms = hapke.reflectance(cube, *model), pixels * _HAPKE_TERMS
    both = 2 * cube.nbytes + angles
    yield Kernel(
        "Hapke reflectance",
        lambda: hapke.reflectance(cube, *model),
        both,
        terms + values * _REFLECTANCE,
    )
    yield Kernel(
        "Hapke albedo", lambda: hapke.albedo(reflectance, *model), both, terms + values * _ALBEDO
    )
    once, mixing = cube.nbytes + maps.nbytes, 2 * count * values
    yield Kernel(
        "Hapke intimate mixture",
        lambda: hapke.intimate(maps, spectra, *model),
        once + angles,
        terms + mixing + values * _REFLECTANCE,
    )
    yield Kernel("mix, shared endmembers", lambda: mix(maps, spectra), once, mixing)
    if count * cube.nbytes <= (1 << 31 if cube.is_cpu else max(1 << 31, 4 * cube.nbytes)):
        own = work.rand(*maps.shape, work.bands)
        yield Kernel("mix, per-pixel endmembers", lambda: mix(maps, own), once + own.nbytes, mixing)
    leaf = cube.detach().requires_grad_()
    yield Kernel(
        "total variation and gradient",
        lambda: torch.autograd.grad(total_variation(leaf), leaf),
        3 * cube.nbytes,
        10 * values,
    )
    mixed = mix(maps, spectra).add_(cube, alpha=0.02)
    yield Kernel(
        "FCLS", lambda: unmix.fcls(mixed, spectra), once, mixing + pixels * count**3, double=True
    )
    flat = cube.flatten(0, 1)
    yield Kernel(
        "covariance", lambda: moments(flat, flat[0], 1.0), cube.nbytes, values * work.bands
    )
    if work.dtype == "float32":
        noise = cube[None], work.rand(1, work.bands), None, torch.arange(1, device=work.device), 0
        yield Kernel(
            "Gaussian noise, in place",
            lambda: add_noise_(*noise),
            2 * cube.nbytes,
            values * (_NORMAL + 2),
        )


def _default_render(generator: Generator, maps: torch.Tensor) -> Kernel:
    count, bands, pixels = generator.materials, generator.bands, maps[..., 0].numel()
    # Two draws of white codes, and about one for the nodes, which neighbouring pixels share.
    draws = (3 * op.CODES + op.TAIL) * _NORMAL + op.LATTICES * _LATTICE
    network = op.HIDDEN * (op.CODES + count + op.HIDDEN + 2 * op.CODES)
    choice = op.MOST_MODES * (op.CONTEXT * (op.CONTEXT + 3) // 2 + _CHANCE)
    mode = (op.COMPONENTS + 1) * (op.CONTEXT + op.TAIL + count * (op.CODES + 1))
    each = draws + 2 * (network + choice + mode + (op.COMPONENTS + count) * bands)
    moved = 4 * pixels * bands + 2 * maps.nbytes
    return Kernel("render, default generator", lambda: generator.render(maps), moved, pixels * each)


def _paper_render(generator: Generator, maps: torch.Tensor) -> Kernel:
    assert isinstance(generator.spectra, Networks)
    widths = generator.spectra.widths
    layers = sum((2 * n + 2) * m for n, m in itertools.pairwise(widths)) + 2 * generator.bands
    moved = 4 * maps[..., 0].numel() * generator.bands + maps.nbytes
    operations = maps.numel() * (layers + widths[0] * _CODE)
    return Kernel("render, the paper's network", lambda: generator.render(maps), moved, operations)
