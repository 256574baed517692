"""The cellular automaton of Marrero, Douté, Plaza and Chanussot (2013)."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.core.arrays import ArrayLike, as_floats, in_kind, on_device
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
    result = evolve(
        flat, scenes, checks.seed(seed), [Course.of(rule, iterations, until_purity, maps.shape[-1])]
    )
    if holes is not None:
        result = result.masked_fill(holes, torch.nan)
    return in_kind(result.view(maps.shape), initial)


class Course(NamedTuple):
    """How one scene evolves: for `iterations`, or to a purity within that many."""

    rule: Rule
    iterations: int
    purity: float | None

    @classmethod
    def of(
        cls, rule: Rule, iterations: int | None, purity: float | None, materials: int
    ) -> "Course":
        if iterations is None:
            iterations = ITERATIONS if purity is None else MOST_ITERATIONS
        if purity is not None:
            purity = checks.number("until_purity", purity, 1 / max(1, materials), 1)
        return cls(rule, checks.integer("iterations", iterations, 0, op.MAX_STEPS), purity)


def evolve(
    maps: Tensor, scenes: Tensor, seed: int, courses: Sequence[Course], owned: bool = False
) -> Tensor:
    """`automaton` for maps [N, H, W, R] known to be on the simplex, and any scene numbers.

    There is one course for all, or one for each. Maps that are `owned` may be overwritten.
    """
    values = maps.shape[:-1].numel() * max(4, maps.shape[-1])  # fewer materials are no quicker
    stride = max(4, _CELL_STEPS // max(values, 1) // 4 * 4)
    if (
        maps.is_cpu
        and maps.shape[1:].numel() > 4 * _STRIP_VALUES
        and not torch.compiler.is_compiling()
    ):
        maps = maps if owned else maps.clone()
        for at in range(len(maps)):
            _evolve_in_place(maps[at, None], scenes[at, None], seed, courses[at % len(courses)])
        return maps
    if courses[0].purity is not None and maps.numel():
        return _to_purity(maps, _Batch.of(scenes, seed, courses), min(stride, _LOOK_EVERY))
    most = max(course.iterations for course in courses)
    batch = _Batch.of(scenes, seed, courses) if len(courses) > 1 else None
    for step in range(0, max(most, 1), stride):
        steps = min(stride, most - step)
        if batch is None:
            maps = op.automaton(maps, scenes, seed, step, steps, *courses[0].rule)
        else:
            maps = batch.advance(maps, step, steps)
    return maps


class _Batch(NamedTuple):
    """Scenes that each keep to their own course."""

    scenes: Tensor
    rules: Tensor  # [N, 5] as the op takes them, from step 0 for all of a course's iterations
    purities: Tensor
    seed: int
    window: int  # the widest

    @classmethod
    def of(cls, scenes: Tensor, seed: int, courses: Sequence[Course]) -> "_Batch":
        rules = [(0, each.iterations, *op.packed_rule(*each.rule)) for each in courses]
        purities = [each.purity or 0.0 for each in courses]
        return cls(
            scenes,
            on_device(rules, torch.int64, scenes.device).expand(len(scenes), -1),
            on_device(purities, torch.float64, scenes.device).expand(len(scenes)),
            seed,
            max(each.rule[2] for each in courses),
        )

    def some(self, chosen: Tensor) -> "_Batch":
        return _Batch(self.scenes[chosen], self.rules[chosen], self.purities[chosen], *self[3:])

    def advance(self, maps: Tensor, step: int | Tensor, steps: int) -> Tensor:
        """From `step`, or each one's own; none goes past its last iteration."""
        rules = self.rules.clone()
        rules[:, 0] = step
        rules[:, 1] -= step
        return op.automaton(maps, self.scenes, self.seed, 0, steps, 0, 0, self.window, 0, rules)

    def too_pure(self, maps: Tensor) -> Tensor:
        return maps.flatten(1).amax(1) > self.purities

    def refuse_hopeless(self, maps: Tensor, step: int) -> None:
        # No step can take a material below its least abundance, and only mixing lowers any.
        least = maps.amin(1).amin(1)
        hopeless = (self.rules[:, 1] <= step) | (self.rules[:, 3] == 0) | self.too_pure(least)
        if hopeless.any():
            at = int(hopeless.nonzero()[0])
            raise ValueError(
                f"the purest pixel is still {float(maps[at].max()):.3g} after "
                f"{min(step, int(self.rules[at, 1]))} iterations and does not reach "
                f"until_purity={float(self.purities[at]):g}; start from smaller, more even regions, "
                "or allow more mixing or iterations"
            )


def _to_purity(maps: Tensor, batch: _Batch, stride: int) -> Tensor:
    """Each map at the first step that leaves no abundance above its purity. The largest never rises,
    so strides find the last that is too pure, and then halves of one."""
    stride = 1 << (stride.bit_length() - 1)
    last, steps = maps.clone(), torch.zeros_like(batch.scenes)
    waiting, step = (begun := batch.too_pure(maps)).nonzero()[:, 0], 0
    own, maps = batch.some(waiting), maps[waiting]
    while len(waiting):
        later = own.advance(maps, step, stride)
        if not (left := own.too_pure(later)).all():
            done, left = (~left).nonzero()[:, 0], left.nonzero()[:, 0]
            last[waiting[done]] = maps[done]
            steps.index_fill_(0, waiting[done], step)
            own, later, waiting = own.some(left), later[left], waiting[left]
        maps, step = later, step + stride
        own.refuse_hopeless(maps, step)
    while stride := stride // 2:
        taken = batch.too_pure(later := batch.advance(last, steps, stride))
        last, steps = later.where(taken[:, None, None, None], last), steps + stride * taken
    return batch.advance(last, steps, 1).where(begun[:, None, None, None], last)


def _evolve_in_place(maps: Tensor, scene: Tensor, seed: int, course: Course) -> None:
    """For one map with no room for a copy. On the way to a purity a stride is tried before it is
    taken, which is soon over while the first strips are still too pure."""
    batch, searching = _Batch.of(scene, seed, [course]), course.purity is not None
    step, stride = 0, _strip_stride(course.rule)
    while batch.too_pure(maps) if searching else step < course.iterations:
        if searching and step:
            batch.refuse_hopeless(maps, step)
        steps = min(stride, course.iterations - step)
        strips = partial(_strips, maps, scene, seed, course.rule, step, steps)
        while searching and steps > 1 and not any(batch.too_pure(strip) for _, strip in strips()):
            steps = stride = -(-steps // 4)
            strips = partial(_strips, maps, scene, seed, course.rule, step, steps)
        for rows, strip in strips():
            rows.copy_(strip)
        step += max(1, steps)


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
