"""Abundances that a cellular automaton mixes from pure regions."""

import itertools
from functools import partial
from typing import Any, Literal, Self

import torch
from pydantic import model_validator
from torch import Tensor

from hsiforge.abundance import cellular, starts
from hsiforge.core import checks
from hsiforge.ops import automaton as op
from hsiforge.stages.abundances.maps import FromFile
from hsiforge.stages.abundances.proportions import Proportioned
from hsiforge.stages.batch import Batch, is_ranged
from hsiforge.stages.plan import Plan
from hsiforge.stages.stage import Outputs
from hsiforge.stages.tables import Fraction, setting

_MIXED_REGION = 24  # pixels across


class Automaton(Proportioned, FromFile):
    """Regions of one material each, which a cellular automaton mixes at their borders (Marrero
    et al.)."""

    kind = "automaton"

    start: Literal["voronoi", "noise"] | None = None
    """The first map: `"voronoi"` regions, unless there is a `path`, or `"noise"`, a random
    material in each pixel, which turns grey unless `mix_weight` is small."""
    region_size: int | None = setting(None, ge=1, le=checks.MAX_SIDE)
    """Pixels across a Voronoi region. By default 64, or 24 with `until_purity`, and less where a
    material would otherwise have under two regions."""
    iterations: int | None = setting(None, ge=0, le=op.MAX_STEPS)
    """Steps of the automaton. By default 400, and fewer for shrunken regions. With
    `until_purity` it is the most allowed, by default 200,000."""
    until_purity: Fraction | None = None
    """Stop when no abundance exceeds this. It is an error if that never happens."""
    p_mix: float = 0.2
    """A pixel's chance, in each step, to mix with a neighbour."""
    p_exchange: float = 0.5
    """Its chance to take a neighbour's value instead."""
    window: int = 3
    """The side of the square of neighbours, in pixels: odd, up to 31."""
    mix_weight: float | None = setting(None, ge=0, le=op.EVEN)
    """The neighbour's share of a mixture, by default 0.5. Near 0.003, a `"noise"` start grows into
    ragged patches."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        op.check_rule(self.p_mix, self.p_exchange, self.window, op.EVEN)
        for name in "start", "proportions":
            if self.path is not None and getattr(self, name) is not None:
                raise ValueError(f"give {name} or path, not both")
        return self

    def setup(self, plan: Plan) -> None:
        super().setup(plan)
        self.check_proportions(plan)

    def run(self, batch: Batch) -> Outputs:
        made, iterations = {}, self.iterations
        if self.path is not None:
            made = dict(super().run(batch))
            initial = made["abundances"]
        else:
            region = starts.fitting_region_size(batch.size, batch.materials)
            # Mixing spreads as the root of time. So large regions take long to reach a purity, and
            # a patch's small ones would all turn grey in the usual number of iterations.
            if self.until_purity is not None:
                region = min(region, _MIXED_REGION)
            elif iterations is None and self.region_size is None and self.start != "noise":
                iterations = round(cellular.ITERATIONS * (region / starts.USUAL_REGION) ** 2)
            initial = self._start(batch, region if self.region_size is None else self.region_size)
        weight = op.EVEN if self.mix_weight is None else self.mix_weight
        rule = self.p_mix, self.p_exchange, self.window, weight
        settings: tuple[Any, ...] = iterations, *rule, self.until_purity
        course_of, courses = partial(cellular.Course.of, batch.materials), None
        if is_ranged(*settings):
            courses = batch.table(course_of, *settings, dtype=torch.float64)
            longest, _, _, widest, _, purest = (batch.ends(each)[1] for each in settings)
            settings = longest, 0, 0, widest, 0, purest
        keys = batch.scenes, batch.seed
        evolved = cellular.evolve(initial, *keys, course_of(*settings), courses, owned=True)
        return made | {"abundances": evolved}

    def _start(self, batch: Batch, region: int) -> Tensor:
        keys, ends = (batch.scenes, batch.seed, batch.size, batch.materials), None
        if self.proportions is not None:
            ends = batch.table(_share_ends, *self.proportions, dtype=torch.float64)
        if self.start == "noise":
            return starts.noise_scenes(*keys, ends)
        regions = batch.table(int, region, dtype=torch.int64) if is_ranged(region) else None
        return starts.voronoi_scenes(*keys, batch.ends(region)[0], regions, ends)


def _share_ends(*weights: float) -> list[float]:
    total = sum(weights)
    *ends, last = itertools.accumulate(weight / total for weight in weights)
    return [end / last for end in ends]
