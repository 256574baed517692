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
_CHANCES = 1 << 16


def check_rule(p_mix: float, p_exchange: float, window: int) -> None:
    total = checks.number("p_mix", p_mix, 0, 1) + checks.number("p_exchange", p_exchange, 0, 1)
    if total > 1 + 1e-9:
        raise ValueError(f"p_mix and p_exchange must sum to at most 1, not {total:g}")
    if checks.integer("window", window, 3, MAX_WINDOW) % 2 == 0:
        raise ValueError(f"window must be odd, not {window}")


def packed_rule(p_mix: float, p_exchange: float, window: int) -> tuple[int, int, int]:
    return window // 2, round(p_mix * _CHANCES), round((p_mix + p_exchange) * _CHANCES)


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
    rules: Tensor | None = None,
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
    check_rule(p_mix, p_exchange, window)
    native.check_optional("rules", rules, torch.int64, maps.shape[0], 5)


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
    rules: Tensor | None = None,
) -> Tensor:
    _check(maps, scenes, seed, first_step, steps, p_mix, p_exchange, window, first_row, rules)
    out = new_output(maps, maps.shape)
    if steps == 0 or maps.numel() == 0:
        return out.copy_(maps)
    count, height, width, materials = maps.shape
    radius, mix_below, exchange_below = packed_rule(p_mix, p_exchange, window)
    native.launch(
        "automaton",
        initial=maps.contiguous(),
        scenes=scenes.contiguous(),
        out=out,
        spare=maps.new_empty(maps.shape),
        count=count,
        height=height,
        width=width,
        materials=materials,
        seed=seed,
        first_step=first_step,
        last_step=first_step + steps,
        radius=radius,
        mix_below=mix_below,
        exchange_below=exchange_below,
        first_row=first_row,
        rules=native.contiguous(rules),
    )
    return out


def _fake(maps: Tensor, *arguments: Any) -> Tensor:
    _check(maps, *arguments)
    return maps.new_empty(maps.shape)


# Steps are numbered, so a run in several calls equals the same run in one. So are rows: a
# strip from `first_row` evolves as in the whole map, as far as its cut edges have not reached.
# `rules` give each scene its own first step, number of steps and packed rule, of at most `steps`
# and `window`.
automaton = define(
    "automaton(Tensor maps, Tensor scenes, SymInt seed, SymInt first_step, SymInt steps, "
    "float p_mix, float p_exchange, int window, SymInt first_row=0, Tensor? rules=None) -> Tensor",
    _run,
    _fake,
)
