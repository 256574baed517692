"""Runs a recipe's stages on a batch of scenes, whole or a strip of rows at a time, with the same result.

Only the stages that the wanted fields depend on are run. For strips, what needs whole scenes is done
once and held: the stages without a halo, and the surveys.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hsiforge import runtime
from hsiforge.core import checks
from hsiforge.core.arrays import spans_of
from hsiforge.core.fields import Field
from hsiforge.core.pixel_endmembers import ALL, PixelEndmembers, SceneByScene
from hsiforge.core.scene import rows_of
from hsiforge.core.transfers import SCENES, Drawn, current_staging, sent
from hsiforge.ops.memory import release_memory
from hsiforge.recipe import ranges
from hsiforge.recipe.outputs import checked_outputs
from hsiforge.stages.batch import Batch, PerScene
from hsiforge.stages.plan import Plan, Step
from hsiforge.stages.stage import Stage

Fields = dict[str, Any]  # tensors, and the per-pixel endmembers as a value

_HUGE_MAPS = 1 << 22  # pixels


class Execution:
    def __init__(
        self, plan: Plan, steps: Sequence[Step], seed: int, device: torch.device, drawn: Drawn
    ) -> None:
        self._plan, self._steps, self._seed, self._drawn = plan, steps, seed, drawn
        self._scenes = sent(_numbers(drawn), device, _numbers)
        self._in_a_graph = current_staging() is not None
        self._all_rows = range(plan.size[0])
        self._held: dict[int, Fields] = {}
        self._surveyed: dict[int, Any] = {}

    def whole(self, names: Collection[str]) -> Fields:
        fields: Fields = {}
        for at, wanted in self._needed(len(self._steps), names):
            step = self._steps[at]
            if len(self._scenes) == 1 or step.stage.batched or not step.ranges:
                fields |= self._run_whole(step, None, fields, wanted)
            else:
                each = [
                    self._run_whole(step, own, fields, wanted) for own in range(len(self._scenes))
                ]
                fields |= {name: _joined([made[name] for made in each]) for name in wanted}
        return {name: fields[name] for name in names}

    def strips(self, names: Collection[str], height: int) -> list[Callable[[], Fields]]:
        """For one scene. The functions may be called in any order, from any thread."""
        needed = self._needed(len(self._steps), names)
        # Maps that read nothing take more memory to make than to keep, and terrain, the last, the most.
        first = [each for each in reversed(needed) if not self._steps[each[0]].reads]
        for at, wanted in first + [each for each in needed if each not in first]:
            self._hold(at, wanted, height)
        return [partial(self._strip, len(self._steps), names, rows) for rows in self._spans(height)]

    def _needed(self, end: int, names: Collection[str]) -> list[tuple[int, set[str]]]:
        """The steps before `end` that those fields come from, each with what is wanted of it."""
        live, needed = set(names), []
        for at in reversed(range(end)):
            if wanted := live & self._steps[at].writes.keys():
                needed.append((at, wanted))
                live = live - wanted if at in self._held else live - wanted | self._steps[at].reads
        return needed[::-1]

    def _stage(self, step: Step, scene: int | None = None) -> Stage:
        """With the values that the batch, or one scene of it, drew."""
        stage = step.stage
        for key, ends in step.ranges.items():
            values = self._drawn[name := f"{stage.table}.{key}"]
            if self._in_a_graph:
                if not stage.batched:
                    raise ValueError(
                        f"{name} cannot be a range in a graph: its stage is not batched"
                    )
                value = PerScene(name, values, ends)
            elif scene is None and len(values) > 1:
                value = PerScene(name, values)
            else:
                value = values[scene or 0]
            stage = ranges.with_value(stage, key.split("."), value)
        return stage

    def _batch(
        self,
        step: Step,
        rows: range,
        fields: Fields,
        wanted: Collection[str],
        scene: int | None = None,
    ) -> Batch:
        inputs = {name: fields[name] for name in (*step.reads, *step.peeks) if name in fields}
        scenes = self._scenes
        if scene is not None:
            scenes = scenes[own := slice(scene, scene + 1)]
            inputs = {
                name: value[own] if isinstance(value, Tensor) else value.cut(own, ALL)
                for name, value in inputs.items()
            }
        return Batch(scenes, self._seed, self._plan.size, rows, step, inputs, wanted)

    def _run_whole(self, step: Step, scene: int | None, fields: Fields, wanted: set[str]) -> Fields:
        stage, batch = (
            self._stage(step, scene),
            partial(self._batch, step, self._all_rows, fields, wanted, scene),
        )
        return _run(
            stage,
            batch(),
            _survey(stage, batch(), lambda: iter([batch()])) if _surveys(stage) else None,
        )

    def _hold(self, at: int, wanted: set[str], height: int) -> None:
        step = self._steps[at]
        stage = self._stage(step)
        if stage.reach() is None:
            self._check_fits(step)
            inputs = self._strip(at, step.reads, self._all_rows)
            self._held[at] = self._run_whole(step, None, inputs, wanted)
        elif _surveys(stage):

            def parts() -> Iterator[Batch]:
                for rows in self._spans(height):
                    yield self._batch(step, rows, self._strip(at, step.reads, rows), wanted)

            self._surveyed[at] = _survey(
                stage, self._batch(step, self._all_rows, {}, wanted), parts
            )
        else:
            return
        # Each pass has buffers of its own sizes, and beside huge maps the last one's are too much.
        if math.prod(self._plan.size) >= _HUGE_MAPS:
            release_memory()

    @runtime.isolated
    def _strip(self, end: int, names: Collection[str], rows: range) -> Fields:
        """Those fields as they are before step `end`."""
        needed, spans = self._needed(end, names), [rows]
        stages = [self._stage(self._steps[at]) for at, _ in needed]
        for stage in reversed(stages):
            spans.append(self._widened(spans[-1], stage.reach() or 0))
        fields: Fields = {}
        for (at, wanted), stage in zip(needed, stages, strict=True):
            step, given, kept = self._steps[at], spans.pop(), spans[-1]
            if at in self._held:
                made = self._cut(
                    {name: self._held[at][name] for name in wanted}, self._all_rows, given
                )
                if "cube" in made:  # which later stages change in place
                    made["cube"] = made["cube"].clone()
            else:
                made = _run(stage, self._batch(step, given, fields, wanted), self._surveyed.get(at))
            fields = self._cut(fields | made, given, kept)
        return {name: fields[name] for name in names}

    def _spans(self, height: int) -> list[range]:
        return [self._all_rows[span] for span in spans_of(height, len(self._all_rows))]

    def _widened(self, rows: range, halo: int) -> range:
        margin = halo + -halo % self._plan.row_multiple
        return self._all_rows[max(0, rows.start - margin) : rows.stop + margin]

    def _cut(self, fields: Fields, given: range, kept: range) -> Fields:
        if given == kept:
            return fields
        rows = slice(kept.start - given.start, kept.stop - given.start)

        def cut(field: Field, value: Any) -> Any:
            if isinstance(value, PixelEndmembers):
                return value.cut(ALL, rows)
            return (
                value[:, rows_of(field.name, rows, len(given), value.shape[1])]
                if field.has_rows
                else value
            )

        return {name: cut(self._plan.fields[name], value) for name, value in fields.items()}

    def _check_fits(self, step: Step) -> None:
        touched = (self._plan.fields[name] for name in (*step.reads, *step.writes))
        values = math.prod(self._plan.size) * step.sizes["band"]
        if values > checks.MAX_VALUES and any(field.has_spectra for field in touched):
            raise ValueError(
                f"{step.stage.label()} has no halo, so it needs the whole cube, which is over the "
                "limit of 2^32 values in memory"
            )


def _numbers(drawn: Drawn) -> Tensor:
    return torch.from_numpy(np.array(drawn[SCENES], np.int64))


def _surveys(stage: Stage) -> bool:
    return type(stage).survey is not Stage.survey


def _survey(stage: Stage, batch: Batch, parts: Callable[[], Iterator[Batch]]) -> Any:
    # Without its inputs, whole scenes too, so that what works for those also works for strips.
    batch.inputs, batch.parts = {}, parts
    return stage.survey(batch)


def _run(stage: Stage, batch: Batch, surveyed: Any) -> Fields:
    batch.surveyed = surveyed
    return checked_outputs(stage.run(batch), batch)


def _joined(parts: list[Any]) -> Any:
    return torch.cat(parts) if isinstance(parts[0], Tensor) else SceneByScene(parts)
