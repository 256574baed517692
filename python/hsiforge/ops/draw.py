"""Counter-based random numbers for the stages that are put together in Python."""

import math
import zlib
from enum import IntEnum

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import native
from hsiforge.ops.memory import new_output
from hsiforge.ops.registration import define


class Stream(IntEnum):
    """Independent streams. Stored recipes depend on the numbers; kernels have 1 to 15."""

    SITES = 16
    START = 17
    CROP = 18
    FIELD = 19
    LIBRARY = 20
    BUNDLE = 21
    SCALING = 22
    ANGLES = 23
    RELIEF = 24
    CRATERS = 25
    CLIFFS = 26
    ELEVATION_CROP = 27
    STRIPES = 28
    DEAD_BANDS = 29
    RANGES = 30
    VCA = 31
    TARGETS = 32
    VARIATION = 33
    CORRELATED_NOISE = 34
    IMPULSES = 35
    LAYOUT = 36
    SUBSETS = 64
    OWN = 255  # users' stages, each under its own seed
    DIRICHLET = 256  # and one more for each material


GAMMA_SHAPES = (1e-3, 1e3)
_UNIFORM, _NORMAL, _LOG_GAMMA = range(3)
_RUN = 64  # values that are drawn together


def scene_indices(first: int, count: int, device: torch.device) -> Tensor:
    checks.integer("scene", first, 0, checks.MAX_SCENE_INDEX + 1 - max(count, 1))
    return torch.arange(first, first + count, device=device)


def uniform(scenes: Tensor, seed: int, stream: int, *shape: int, first: int = 0) -> Tensor:
    """float32 [scenes, *shape] in (0, 1): each scene's values from the `first` on."""
    return _values(scenes, seed, stream, shape, first, _UNIFORM, 1.0)


def normal(scenes: Tensor, seed: int, stream: int, *shape: int, first: int = 0) -> Tensor:
    """As `uniform`, but standard normal."""
    return _values(scenes, seed, stream, shape, first, _NORMAL, 1.0)


def log_gamma(
    scenes: Tensor, seed: int, stream: int, alpha: float | Tensor, *shape: int, first: int = 0
) -> Tensor:
    """As `uniform`, but logarithms of gamma variates of shape `alpha`, or of each scene's."""
    return _values(scenes, seed, stream, shape, first, _LOG_GAMMA, alpha)


def _values(
    scenes: Tensor,
    seed: int,
    stream: int,
    shape: tuple[int, ...],
    first: int,
    distribution: int,
    alpha: float | Tensor,
) -> Tensor:
    run, skipped = divmod(first, _RUN)
    kind = (1.0, run, alpha) if isinstance(alpha, Tensor) else (alpha, run)
    values = _draw(scenes, seed, int(stream), skipped + math.prod(shape), distribution, *kind)
    return (values[:, skipped:] if skipped else values).view(len(scenes), *shape)


def below(draws: Tensor, bound: int | Tensor) -> Tensor:
    """Uniform draws as integers from 0 to bound - 1."""
    return (draws.double() * bound).long()


def named_seed(seed: int, name: str) -> int:
    """For draws that belong to a name, and so depend on nothing else in a recipe."""
    return seed ^ zlib.crc32(name.encode()) << 31


def distinct(scenes: Tensor, seed: int, stream: int, count: int, bound: int) -> Tensor:
    """[scenes, count] different integers from 0 to bound - 1."""
    return uniform(scenes, seed, stream, bound).argsort(stable=True)[:, :count]


def _shape(
    scenes: Tensor,
    seed: int,
    stream: int,
    size: int,
    distribution: int,
    alpha: float,
    first_run: int,
    alphas: Tensor | None = None,
) -> tuple[int, int]:
    native.check_scenes(scenes, "scenes", seed)
    checks.integer("stream", stream, 0, 2**16 - 1)
    checks.integer("distribution", distribution, _UNIFORM, _LOG_GAMMA)
    checks.number("alpha", alpha, *GAMMA_SHAPES)
    checks.integer("first_run", first_run, 0, 2**32 - 1)
    native.check_optional("alphas", alphas, torch.float32, scenes.shape[0])
    return scenes.shape[0], checks.integer("size", size, 0, 2**38)


def _run(
    scenes: Tensor,
    seed: int,
    stream: int,
    size: int,
    distribution: int,
    alpha: float,
    first_run: int,
    alphas: Tensor | None = None,
) -> Tensor:
    shape = _shape(scenes, seed, stream, size, distribution, alpha, first_run, alphas)
    out = new_output(scenes, shape, torch.float32)
    if out.numel():
        native.launch(
            "draw",
            scenes=scenes.contiguous(),
            out=out,
            count=len(out),
            size=size,
            seed=seed,
            stage=stream,
            distribution=distribution,
            shape=alpha,
            shapes=native.contiguous(alphas),
            first_run=first_run,
        )
    return out


_draw = define(
    "draw(Tensor scenes, SymInt seed, int stream, SymInt size, int distribution, float alpha, "
    "SymInt first_run, Tensor? alphas=None) -> Tensor",
    _run,
    lambda scenes, *rest: scenes.new_empty(_shape(scenes, *rest), dtype=torch.float32),
)
