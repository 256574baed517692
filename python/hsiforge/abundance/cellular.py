"""The cellular automaton of Marrero, Douté, Plaza and Chanussot (2013)."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.core.arrays import ArrayLike, as_floats, in_kind
from hsiforge.ops import automaton as op
from hsiforge.ops import draw

ITERATIONS = 400
MOST_ITERATIONS = 200_000  # on the way to a purity
_CELL_STEPS = 1 << 30  # in one native call, a fraction of a second, so that Ctrl-C is heard
_STRIP_VALUES, _STRIP_MARGIN = 1 << 22, 16  # of a large map: 16 MB, and rows
_LOOK_EVERY = 128  # steps, on the way to a purity

Rule = tuple[float, float, int]


def automaton(
    initial: ArrayLike,
    iterations: int | None = None,
    p_mix: float = 0.2,
    p_exchange: float = 0.5,
    window: int = 3,
    seed: int = 0,
    *,
    until_purity: float | None = None,
    scene: int = 0,
) -> Any:
    """Evolves abundance maps [..., H, W, R], for 400 iterations unless told otherwise.

    In each, every pixel at once averages with a random neighbour in its window (`p_mix`), takes
    that neighbour's value (`p_exchange`), or stays. With `until_purity`, each map stops at the
    first iteration that leaves no abundance above it, and `iterations` is the most it may take.
    A batch holds the scenes numbered from `scene`. A NaN pixel stays NaN, and its neighbours see
    an even mixture there. There are no gradients.
    """
    (maps,) = as_floats(initial=initial)
    if maps.ndim < 3:
        raise ValueError(f"initial must be [..., height, width, materials], not {list(maps.shape)}")
    checks.simplex("initial", maps)
    flat = maps.reshape(maps.shape[:-3].numel(), *maps.shape[-3:])
    holes = None
    if checks.is_recording(flat) or flat.sum().isnan():
        holes = flat.isnan().any(-1, keepdim=True)
        flat = flat.masked_fill(holes, 1 / flat.shape[-1])
    scenes = draw.scene_indices(scene, len(flat), flat.device)
    op.check_rule(p_mix, p_exchange, window)
    rule = float(p_mix), float(p_exchange), int(window)
    result = evolve(flat, scenes, checks.seed(seed), rule, iterations, until_purity)
    if holes is not None:
        result = result.masked_fill(holes, torch.nan)
    return in_kind(result.view(maps.shape), initial)


def evolve(
    maps: Tensor,
    scenes: Tensor,
    seed: int,
    rule: Rule,
    iterations: int | None,
    until_purity: float | None,
    owned: bool = False,
) -> Tensor:
    """`automaton` for maps [N, H, W, R] known to be on the simplex, and any scene numbers.

    Maps that are `owned` may be overwritten.
    """
    if iterations is None:
        iterations = ITERATIONS if until_purity is None else MOST_ITERATIONS
    iterations = checks.integer("iterations", iterations, 0, op.MAX_STEPS)
    values = maps.shape[:-1].numel() * max(4, maps.shape[-1])  # fewer materials are no quicker
    stride = max(4, _CELL_STEPS // max(values, 1) // 4 * 4)
    huge = (
        maps.is_cpu
        and maps.shape[1:].numel() > 4 * _STRIP_VALUES
        and not torch.compiler.is_compiling()
    )
    maps = maps.clone() if huge and not owned else maps
    if until_purity is not None and maps.numel():
        purity = checks.number("until_purity", until_purity, 1 / maps.shape[-1], 1)
        search = _PuritySearch(purity, seed, rule, iterations)
        if not huge:
            return search.first_within(maps, scenes, 0, min(stride, _LOOK_EVERY))
        for one, scene in zip(maps.split(1), scenes.split(1), strict=True):
            search.reach_in_place(one, scene)
    elif huge:
        for step in range(0, iterations, stride := _strip_stride(rule)):
            for rows, strip in _strips(
                maps, scenes, seed, rule, step, min(stride, iterations - step)
            ):
                rows.copy_(strip)
    else:
        for step in range(0, max(iterations, 1), stride):
            maps = op.automaton(maps, scenes, seed, step, min(stride, iterations - step), *rule)
    return maps


def _strip_stride(rule: Rule) -> int:
    return max(4, _STRIP_MARGIN // (rule[2] // 2) // 4 * 4)


def _strips(
    maps: Tensor, scenes: Tensor, seed: int, rule: Rule, step: int, steps: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """Each strip of the maps, which may then be overwritten, and what those steps make of it and
    the rows around it that they can reach."""
    margin = _strip_stride(rule) * (rule[2] // 2)
    rows, above = max(4 * margin, _STRIP_VALUES // maps[:, 0].numel()), maps[:, :0]
    for top in range(0, maps.shape[1], rows):
        strip, lead = torch.cat([above, maps[:, top : top + rows + margin]], 1), above.shape[1]
        above = maps[:, top + rows - margin : top + rows].clone()
        strip = op.automaton(strip, scenes, seed, step, steps, *rule, top - lead)
        yield maps[:, top : top + rows], strip[:, lead : lead + rows]


class _PuritySearch(NamedTuple):
    """The largest abundance never rises, so long strides and then shorter ones find the first step
    that leaves none above `purity`."""

    purity: float
    seed: int
    rule: Rule
    most: int

    def first_within(self, maps: Tensor, scenes: Tensor, step: int, stride: int) -> Tensor:
        """Each map, now at `step`, as it is at that first step."""
        result = maps.clone()
        waiting = self._too_pure(maps).nonzero()[:, 0]
        maps, scenes = maps[waiting], scenes[waiting]
        while len(waiting):
            steps = min(stride, self.most - step)
            later = op.automaton(maps, scenes, self.seed, step, steps, *self.rule)
            if not (left := self._too_pure(later)).all():
                result[waiting[~left]] = (
                    later[~left]
                    if steps == 1
                    else self.first_within(maps[~left], scenes[~left], step, -(-steps // 4))
                )
                later, scenes, waiting = later[left], scenes[left], waiting[left]
            maps, step = later, step + steps
            self._refuse_hopeless(maps, step)
        return result

    def reach_in_place(self, maps: Tensor, scene: Tensor) -> None:
        """For one map with no room for a copy. A stride is tried before it is taken, which is soon
        over while the first strips are still too pure."""
        step, stride, too_pure = 0, _strip_stride(self.rule), self._too_pure(maps)
        while too_pure:
            steps = min(stride, self.most - step)
            strips = partial(_strips, maps, scene, self.seed, self.rule, step, steps)
            if steps > 1 and not any(self._too_pure(strip) for _, strip in strips()):
                stride = -(-steps // 4)
                continue
            for rows, strip in strips():
                rows.copy_(strip)
            step += steps
            if too_pure := self._too_pure(maps):
                self._refuse_hopeless(maps, step)

    def _too_pure(self, maps: Tensor) -> Tensor:
        return maps.flatten(1).amax(1).double() > self.purity

    def _refuse_hopeless(self, maps: Tensor, step: int) -> None:
        # No step can take a material below its least abundance, and only mixing lowers any.
        if len(maps) and (
            step == self.most or self.rule[0] == 0 or self._too_pure(maps.amin(1).amin(1)).any()
        ):
            raise ValueError(
                f"the purest pixel is still {float(maps.max()):.3g} after {step} iterations and "
                f"does not reach until_purity={self.purity:g}; start from smaller, more even "
                "regions, or allow more mixing or iterations"
            )
