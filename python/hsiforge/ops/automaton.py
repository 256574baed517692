"""Steps of the cellular automaton."""

from typing import Any

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import native
from hsiforge.ops.memory import new_output
from hsiforge.ops.registration import define

MAX_WINDOW = 31
MAX_STEPS = 10**7
EVEN = 0.5  # the weight at which mixing takes a mean


def check_rule(p_mix: float, p_exchange: float, window: int, mix_weight: float) -> None:
    total = checks.number("p_mix", p_mix, 0, 1) + checks.number("p_exchange", p_exchange, 0, 1)
    if total > 1 + 1e-9:
        raise ValueError(f"p_mix and p_exchange must sum to at most 1, not {total:g}")
    if checks.integer("window", window, 3, MAX_WINDOW) % 2 == 0:
        raise ValueError(f"window must be odd, not {window}")
    checks.number("mix_weight", mix_weight, 0, EVEN)


def _check(
    maps: Tensor,
    scenes: Tensor,
    seed: int,
    first_step: int,
    steps: int,
    p_mix: float,
    p_exchange: float,
    window: int,
    first_row: int = 0,
    mix_weight: float = EVEN,
    purity: float = 0.0,
    courses: Tensor | None = None,
) -> None:
    native.check_dtype(maps=maps)
    checks.shape("maps", maps, "scenes", "height", "width", "materials")
    native.check_scenes(scenes, maps.shape[0], seed)
    checks.integer("the maps' height", maps.shape[1], 0, checks.MAX_SIDE)
    checks.integer("the maps' width", maps.shape[2], 0, checks.MAX_SIDE)
    checks.integer("the number of materials", maps.shape[3], 0, checks.MAX_MATERIALS)
    checks.integer("first_step", first_step, 0, MAX_STEPS)
    checks.integer("steps", steps, 0, MAX_STEPS)
    checks.integer("first_row", first_row, 0, checks.MAX_SIDE)
    check_rule(p_mix, p_exchange, window, mix_weight)
    checks.number("purity", purity, 0, 1)
    native.check_optional("courses", courses, torch.float64, maps.shape[0], 6)


def _run(
    maps: Tensor,
    scenes: Tensor,
    seed: int,
    first_step: int,
    steps: int,
    p_mix: float,
    p_exchange: float,
    window: int,
    first_row: int = 0,
    mix_weight: float = EVEN,
    purity: float = 0.0,
    courses: Tensor | None = None,
) -> Tensor:
    rule = p_mix, p_exchange, window
    _check(maps, scenes, seed, first_step, steps, *rule, first_row, mix_weight, purity, courses)
    out = new_output(maps, maps.shape)
    if steps == 0 or maps.numel() == 0:
        return out.copy_(maps)
    count, height, width, materials = maps.shape
    native.launch(
        "automaton",
        initial=maps.contiguous(),
        scenes=scenes.contiguous(),
        out=out,
        spare=maps.new_empty((2, *maps.shape)),
        progress=scenes.new_zeros((count + 1, 2)),
        count=count,
        height=height,
        width=width,
        materials=materials,
        seed=seed,
        first_step=first_step,
        steps=steps,
        p_mix=p_mix,
        p_exchange=p_exchange,
        window=window,
        first_row=first_row,
        mix_weight=mix_weight,
        purity=purity,
        courses=native.contiguous(courses),
    )
    return out


def _fake(maps: Tensor, *arguments: Any) -> Tensor:
    _check(maps, *arguments)
    return maps.new_empty(maps.shape)


# Steps are numbered, so a run in several calls equals the same run in one. So are rows: a
# strip from `first_row` evolves as in the whole map, as far as its cut edges have not reached.
# With a `purity` above 0, a scene takes no more steps once none of its values is above that.
# `courses` give each scene the step to end before, and its own p_mix, p_exchange, window, mix_weight
# and purity. `steps` and `window` are then the most, and `purity` says only whether they have any.
automaton = define(
    "automaton(Tensor maps, Tensor scenes, SymInt seed, SymInt first_step, SymInt steps, "
    "float p_mix, float p_exchange, int window, SymInt first_row=0, float mix_weight=0.5, "
    "float purity=0.0, Tensor? courses=None) -> Tensor",
    _run,
    _fake,
)
