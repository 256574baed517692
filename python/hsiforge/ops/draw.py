"""Counter-based random numbers for the stages that are put together in Python."""

import math
from enum import IntEnum
from typing import Any

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import native
from hsiforge.ops.memory import new_output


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
    DIRICHLET = 256  # and one more for each material


GAMMA_SHAPES = (1e-3, 1e3)
_UNIFORM, _NORMAL, _LOG_GAMMA = range(3)
_RUN = 64  # values that are drawn together


def scene_indices(first: int, count: int, device: torch.device) -> Tensor:
    checks.integer("scene", first, 0, checks.MAX_SCENE_INDEX + 1 - max(count, 1))
    return torch.arange(first, first + count, device=device)


def uniform(scenes: Tensor, seed: int, stage: int, *shape: int, first: int = 0) -> Tensor:
    """float32 [scenes, *shape] in (0, 1): each scene's values from the `first` on."""
    return _values(scenes, seed, stage, shape, first, _UNIFORM, 1.0)


def normal(scenes: Tensor, seed: int, stage: int, *shape: int, first: int = 0) -> Tensor:
    """As `uniform`, but standard normal."""
    return _values(scenes, seed, stage, shape, first, _NORMAL, 1.0)


def log_gamma(
    scenes: Tensor, seed: int, stage: int, alpha: float, *shape: int, first: int = 0
) -> Tensor:
    """As `uniform`, but logarithms of gamma variates of shape `alpha`."""
    return _values(scenes, seed, stage, shape, first, _LOG_GAMMA, alpha)


def _values(
    scenes: Tensor, seed: int, stage: int, shape: tuple[int, ...], first: int, *kind: float
) -> Tensor:
    run, skipped = divmod(first, _RUN)
    values = _draw(scenes, seed, int(stage), skipped + math.prod(shape), *kind, run)
    return (values[:, skipped:] if skipped else values).view(len(scenes), *shape)


def below(draws: Tensor, bound: int | Tensor) -> Tensor:
    """Uniform draws as integers from 0 to bound - 1."""
    return (draws.double() * bound).long()


def distinct(scenes: Tensor, seed: int, stage: int, count: int, bound: int) -> Tensor:
    """[scenes, count] different integers from 0 to bound - 1."""
    return uniform(scenes, seed, stage, bound).argsort(stable=True)[:, :count]


def _shape(
    scenes: Tensor,
    seed: int,
    stage: int,
    size: int,
    distribution: int,
    alpha: float,
    first_run: int,
) -> tuple[int, int]:
    native.check_scenes(scenes, "scenes", seed)
    checks.integer("stage", stage, 0, 2**16 - 1)
    checks.integer("distribution", distribution, _UNIFORM, _LOG_GAMMA)
    checks.number("alpha", alpha, *GAMMA_SHAPES)
    checks.integer("first_run", first_run, 0, 2**32 - 1)
    return scenes.shape[0], checks.integer("size", size, 0, 2**38)


def _run(scenes: Tensor, seed: int, stage: int, size: int, *kind: Any) -> Tensor:
    out = new_output(scenes, _shape(scenes, seed, stage, size, *kind), torch.float32)
    if out.numel():
        native.launch("draw", scenes.contiguous(), out, *out.shape, seed, stage, *kind)
    return out


_draw = native.define(
    "draw(Tensor scenes, SymInt seed, int stage, SymInt size, int distribution, float alpha, "
    "SymInt first_run) -> Tensor",
    _run,
    lambda scenes, *rest: scenes.new_empty(_shape(scenes, *rest), dtype=torch.float32),
)
