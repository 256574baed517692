"""Counter-based random numbers for the stages that are put together in Python."""

import math
from enum import IntEnum

import torch
from torch import Tensor

from hsiforge import checks
from hsiforge.ops import native


class Stage(IntEnum):
    """Independent streams. Stored recipes depend on the numbers; kernels have 1 to 15."""

    SITES = 16
    START = 17
    CROP = 18


def scene_indices(first: int, count: int, device: torch.device) -> Tensor:
    checks.integer("scene", first, 0, checks.MAX_SCENE_INDEX + 1 - max(count, 1))
    return torch.arange(first, first + count, device=device)


def uniform(scenes: Tensor, seed: int, stage: int, *shape: int) -> Tensor:
    """float32 [scenes, *shape] in (0, 1)."""
    return _draw(scenes, seed, int(stage), math.prod(shape), False).view(len(scenes), *shape)


def normal(scenes: Tensor, seed: int, stage: int, *shape: int) -> Tensor:
    """float32 [scenes, *shape], standard normal."""
    return _draw(scenes, seed, int(stage), math.prod(shape), True).view(len(scenes), *shape)


def below(draws: Tensor, bound: int | Tensor) -> Tensor:
    """Uniform draws as integers from 0 to bound - 1."""
    return (draws.double() * bound).long()


def _shape(scenes: Tensor, seed: int, stage: int, size: int) -> tuple[int, int]:
    native.check_scenes(scenes, "scenes", seed)
    checks.integer("stage", stage, 0, 2**16 - 1)
    return scenes.shape[0], checks.integer("size", size, 0, 2**38)


def _run(scenes: Tensor, seed: int, stage: int, size: int, normal: bool) -> Tensor:
    out = native.new_output(scenes, _shape(scenes, seed, stage, size), torch.float32)
    if out.numel():
        native.launch("draw", scenes.contiguous(), out, *out.shape, seed, stage, int(normal))
    return out


def _fake(scenes: Tensor, seed: int, stage: int, size: int, normal: bool) -> Tensor:
    return scenes.new_empty(_shape(scenes, seed, stage, size), dtype=torch.float32)


_draw = native.define(
    "draw(Tensor scenes, SymInt seed, int stage, SymInt size, bool normal) -> Tensor", _run, _fake
)
