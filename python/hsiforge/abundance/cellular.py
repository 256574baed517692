"""The cellular automaton of Marrero, Douté, Plaza and Chanussot (2013)."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.core.arrays import Array, ArrayLike, as_floats, in_kind
from hsiforge.core.kinds import answers_in_kind
from hsiforge.ops import automaton as op
from hsiforge.ops import draw

ITERATIONS = 400
MOST_ITERATIONS = 200_000  # on the way to a purity
# Values times steps in one native call: a fraction of a second, so that Ctrl-C is heard.
_CPU_WORK, _GPU_WORK = 1 << 30, 1 << 37
_STRIP_VALUES, _STRIP_MARGIN = 1 << 22, 16  # of a large map: 16 MB, and rows


@answers_in_kind
def automaton(
    initial: ArrayLike,
    iterations: int | None = None,
    p_mix: float = 0.2,
    p_exchange: float = 0.5,
    window: int = 3,
    seed: int = 0,
    *,
    mix_weight: float = op.EVEN,
    until_purity: float | None = None,
    scene: int = 0,
) -> Array:
    """Evolves abundance maps [..., H, W, R], for 400 iterations unless told otherwise.

    In each, every pixel at once mixes with a random neighbour in its `window` (`p_mix`), takes that
    neighbour's value (`p_exchange`), or stays. `mix_weight`, at most 0.5, is the neighbour's share of
    a mixture; near 0.01, a start from `noise` grows into ragged patches and does not turn grey.

    With `until_purity`, each map stops at the first iteration that leaves no abundance above it, and
    `iterations` is the most it may take. A map that does not get there is an error, except in a CUDA
    graph, which gives its last state.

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
    settings = iterations, p_mix, p_exchange, window, mix_weight, until_purity
    result = evolve(flat, scenes, checks.seed(seed), Course.of(maps.shape[-1], *settings))
    if holes is not None:
        result = result.masked_fill(holes, torch.nan)
    return in_kind(result.view(maps.shape), initial)


class Course(NamedTuple):
    """How a scene evolves: for `iterations`, or to a `purity` above 0 within that many."""

    iterations: int
    p_mix: float
    p_exchange: float
    window: int
    mix_weight: float
    purity: float

    @classmethod
    def of(
        cls,
        materials: int,
        iterations: int | None,
        p_mix: float,
        p_exchange: float,
        window: int,
        mix_weight: float,
        purity: float | None,
    ) -> "Course":
        op.check_rule(p_mix, p_exchange, window, mix_weight)
        if iterations is None:
            iterations = ITERATIONS if purity is None else MOST_ITERATIONS
        if purity is not None:
            purity = checks.number("until_purity", purity, 1 / max(1, materials), 1)
        iterations = checks.integer("iterations", iterations, 0, op.MAX_STEPS)
        rule = float(p_mix), float(p_exchange), int(window), float(mix_weight)
        return cls(iterations, *rule, purity or 0.0)


def evolve(
    maps: Tensor,
    scenes: Tensor,
    seed: int,
    course: Course,
    courses: Tensor | None = None,
    owned: bool = False,
) -> Tensor:
    """`automaton` for maps [N, H, W, R] known to be on the simplex, and any scene numbers.

    With `courses` [N, 6] each scene has its own, of at most the iterations and window of `course`.
    Maps that are `owned` may be overwritten.
    """
    if (
        maps.is_cpu
        and maps.shape[1:].numel() > 4 * _STRIP_VALUES
        and not torch.compiler.is_compiling()
    ):
        maps = maps if owned else maps.clone()
        for at in range(len(maps)):
            _evolve_in_place(maps[at, None], scenes[at, None], seed, _own(course, courses, at))
        return maps
    values = maps.shape[:-1].numel() * max(4, maps.shape[-1])  # fewer materials are no quicker
    stride = max(4, (_CPU_WORK if maps.is_cpu else _GPU_WORK) // max(values, 1) // 4 * 4)
    captured = maps.is_cuda and torch.cuda.is_current_stream_capturing()
    stride = op.MAX_STEPS if captured else stride
    most, *rule, mix_weight, purity = course
    for step in range(0, max(most, 1), stride):
        steps = min(stride, most - step)
        maps = op.automaton(maps, scenes, seed, step, steps, *rule, 0, mix_weight, purity, courses)
        if purity and maps.numel() and not captured:
            too_pure = _too_pure(maps, purity if courses is None else courses[:, -1])
            if not too_pure.any():
                break
            for at in too_pure.nonzero()[:, 0].tolist():
                _refuse_hopeless(maps[at], _own(course, courses, at), step + steps)
    return maps


def _own(course: Course, courses: Tensor | None, at: int) -> Course:
    if courses is None:
        return course
    iterations, p_mix, p_exchange, window, *rest = courses[at].tolist()
    return Course(int(iterations), p_mix, p_exchange, int(window), *rest)


def _too_pure(maps: Tensor, purity: float | Tensor) -> Tensor:
    return maps.flatten(1).amax(1).double() > purity


def _refuse_hopeless(single: Tensor, course: Course, step: int) -> None:
    """For a map [H, W, R] that is still too pure. No step can take a material below its least
    abundance, and only mixing lowers any."""
    mixes = course.p_mix > 0 and course.mix_weight > 0
    if mixes and step < course.iterations and float(single.amin(0).amin(0).max()) <= course.purity:
        return
    raise ValueError(
        f"the purest pixel is still {float(single.max()):.3g} after "
        f"{min(step, course.iterations)} iterations and does not reach "
        f"until_purity={course.purity:g}; start from smaller, more even regions, "
        "or allow more mixing or iterations"
    )


def _evolve_in_place(maps: Tensor, scene: Tensor, seed: int, course: Course) -> None:
    """For one map with no room for a copy. On the way to a purity a stride is tried before it is
    taken, which is soon over while the first strips are still too pure."""

    def strips(step: int, steps: int) -> Iterator[tuple[Tensor, Tensor]]:
        return _strips(maps, scene, seed, course, step, steps)

    step, stride, purity = 0, _strip_stride(course), course.purity
    while _too_pure(maps, purity) if purity else step < course.iterations:
        if purity and step:
            _refuse_hopeless(maps[0], course, step)
        steps = min(stride, course.iterations - step)
        while purity and steps > 1:
            if any(_too_pure(strip, purity) for _, strip in strips(step, steps)):
                break
            steps = stride = -(-steps // 4)
        for rows, strip in strips(step, steps):
            rows.copy_(strip)
        step += max(1, steps)


def _strip_stride(course: Course) -> int:
    return max(4, _STRIP_MARGIN // (course.window // 2) // 4 * 4)


def _strips(
    maps: Tensor, scenes: Tensor, seed: int, course: Course, step: int, steps: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """Each strip of the maps, which may then be overwritten, and what those steps make of it and
    the rows around it that they can reach."""
    margin = _strip_stride(course) * (course.window // 2)
    _, *rule, mix_weight, _ = course
    rows, above = max(4 * margin, _STRIP_VALUES // maps[:, 0].numel()), maps[:, :0]
    for top in range(0, maps.shape[1], rows):
        strip, lead = torch.cat([above, maps[:, top : top + rows + margin]], 1), above.shape[1]
        above = maps[:, top + rows - margin : top + rows].clone()
        strip = op.automaton(strip, scenes, seed, step, steps, *rule, top - lead, mix_weight)
        yield maps[:, top : top + rows], strip[:, lead : lead + rows]
