"""Counter-based random numbers for the stages that are put together in Python."""

import math
from enum import IntEnum
from typing import Any

import torch
from torch import Tensor

from hsiforge import checks
from hsiforge.ops import native
from hsiforge.ops.memory import new_output


class Stage(IntEnum):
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


def scene_indices(first: int, count: int, device: torch.device) -> Tensor:
    checks.integer("scene", first, 0, checks.MAX_SCENE_INDEX + 1 - max(count, 1))
    return torch.arange(first, first + count, device=device)


def uniform(scenes: Tensor, seed: int, stage: int, *shape: int) -> Tensor:
    """float32 [scenes, *shape] in (0, 1)."""
    return _draw(scenes, seed, int(stage), math.prod(shape), _UNIFORM, 1.0).view(
        len(scenes), *shape
    )


def normal(scenes: Tensor, seed: int, stage: int, *shape: int) -> Tensor:
    """float32 [scenes, *shape], standard normal."""
    return _draw(scenes, seed, int(stage), math.prod(shape), _NORMAL, 1.0).view(len(scenes), *shape)


def log_gamma(scenes: Tensor, seed: int, stage: int, alpha: float, *shape: int) -> Tensor:
    """float32 [scenes, *shape]: logarithms of gamma variates of shape `alpha`."""
    values = _draw(scenes, seed, int(stage), math.prod(shape), _LOG_GAMMA, alpha)
    return values.view(len(scenes), *shape)


def below(draws: Tensor, bound: int | Tensor) -> Tensor:
    """Uniform draws as integers from 0 to bound - 1."""
    return (draws.double() * bound).long()


def distinct(scenes: Tensor, seed: int, stage: int, count: int, bound: int) -> Tensor:
    """[scenes, count] different integers from 0 to bound - 1."""
    return uniform(scenes, seed, stage, bound).argsort(stable=True)[:, :count]


def _shape(
    scenes: Tensor, seed: int, stage: int, size: int, distribution: int, alpha: float
) -> tuple[int, int]:
    native.check_scenes(scenes, "scenes", seed)
    checks.integer("stage", stage, 0, 2**16 - 1)
    checks.integer("distribution", distribution, _UNIFORM, _LOG_GAMMA)
    checks.number("alpha", alpha, *GAMMA_SHAPES)
    return scenes.shape[0], checks.integer("size", size, 0, 2**38)


def _run(scenes: Tensor, seed: int, stage: int, size: int, *kind: Any) -> Tensor:
    out = new_output(scenes, _shape(scenes, seed, stage, size, *kind), torch.float32)
    if out.numel():
        native.launch("draw", scenes.contiguous(), out, *out.shape, seed, stage, *kind)
    return out


_draw = native.define(
    "draw(Tensor scenes, SymInt seed, int stage, SymInt size, int distribution, float alpha) "
    "-> Tensor",
    _run,
    lambda scenes, *rest: scenes.new_empty(_shape(scenes, *rest), dtype=torch.float32),
)
