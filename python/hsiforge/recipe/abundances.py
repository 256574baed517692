"""The [abundances] table."""

from typing import Annotated, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from hsiforge import random_fields
from hsiforge.abundance import cellular, random, starts
from hsiforge.abundance.limits import limited
from hsiforge.core import checks
from hsiforge.io import read_abundances
from hsiforge.ops import automaton, draw
from hsiforge.recipe.stage import Fraction, Job, Sources, Table

_MIXED_REGION = 24  # pixels across

Alpha = Annotated[float, Field(ge=draw.GAMMA_SHAPES[0], le=draw.GAMMA_SHAPES[1])]
Length = Annotated[float, Field(ge=0, le=random_fields.MAX_LENGTH)]


class _Abundances(Table):
    max_purity: Fraction | None = None
    max_materials: int | None = Field(None, ge=1)

    def read(self, sources: Sources) -> Tensor | None:
        """The user's maps [H, W, R], if any."""
        return None

    def make(self, job: Job, materials: int, maps: Tensor | None) -> tuple[Tensor, Tensor]:
        """Abundances [N, H, W, R] before `limit`, and a mask of where the user's maps have values."""
        mask = job.everywhere()
        if maps is not None:
            maps = job.crops(maps, job.corners(draw.Stream.CROP, maps.shape))
            mask = ~maps[..., 0].isnan()
            maps = maps.nan_to_num(1 / materials)
        return self._make(job, materials, maps), mask

    def limit(self, abundances: Tensor) -> Tensor:
        return limited(abundances, self.max_purity, self.max_materials)

    def _make(self, job: Job, materials: int, crops: Tensor | None) -> Tensor:
        raise NotImplementedError


class _FromFile(_Abundances):
    path: str | None = None
    size: list[int] | None = None
    order: Literal["row", "column"] | None = None

    def read(self, sources: Sources) -> Tensor | None:
        if (path := self.path) is None:
            return None
        stored = sources.get(
            "abundances", lambda: {"maps": read_abundances(path, self.size, self.order)}
        )
        return torch.from_numpy(stored["maps"])


class Automaton(_FromFile):
    kind: Literal["automaton"]
    start: Literal["voronoi", "noise"] | None = None  # or the maps at `path`
    region_size: int | None = Field(None, ge=1, le=checks.MAX_SIDE)
    iterations: int | None = Field(None, ge=0, le=automaton.MAX_STEPS)
    until_purity: Fraction | None = None
    p_mix: float = 0.2
    p_exchange: float = 0.5
    window: int = 3

    @model_validator(mode="after")
    def _check(self) -> Self:
        automaton.check_rule(self.p_mix, self.p_exchange, self.window)
        if self.path is not None and self.start is not None:
            raise ValueError("give start or path, not both")
        return self

    def _make(self, job: Job, materials: int, crops: Tensor | None) -> Tensor:
        iterations, keys = self.iterations, (job.scenes, job.seed, job.size, materials)
        if crops is not None:
            initial = crops
        elif self.start == "noise":
            initial = starts.noise_scenes(*keys)
        else:
            region = self.region_size or starts.fitting_region_size(job.size, materials)
            # Mixing spreads as the root of time. So large regions take long to reach a purity, and
            # a patch's small ones would all turn grey in the usual number of iterations.
            if self.region_size is None and self.until_purity is not None:
                region = min(region, _MIXED_REGION)
            elif self.region_size is None and iterations is None:
                iterations = round(cellular.ITERATIONS * (region / starts.USUAL_REGION) ** 2)
            initial = starts.voronoi_scenes(*keys, region)
        rule = self.p_mix, self.p_exchange, self.window
        return cellular.evolve(
            initial, job.scenes, job.seed, rule, iterations, self.until_purity, owned=True
        )


class RealMaps(_FromFile):
    kind: Literal["scene"]
    path: str

    def _make(self, job: Job, materials: int, crops: Tensor | None) -> Tensor:
        assert crops is not None
        return crops


class Dirichlet(_Abundances):
    kind: Literal["dirichlet"]
    alpha: Alpha | list[Alpha] = 1.0

    def _make(self, job: Job, materials: int, crops: Tensor | None) -> Tensor:
        return random.dirichlet_scenes(job.scenes, job.seed, job.size, materials, self.alpha)


class RandomField(_Abundances):
    kind: Literal["field"]
    covariance: Literal["matern", "exponential", "gaussian", "spherical"] = "matern"
    length: Length = 12.0
    smoothness: float = Field(
        1.5, ge=random_fields.SMOOTHNESS_LIMITS[0], le=random_fields.SMOOTHNESS_LIMITS[1]
    )
    contrast: float = Field(2.5, ge=0, le=1000)

    def _make(self, job: Job, materials: int, crops: Tensor | None) -> Tensor:
        shape = self.length, self.covariance, self.smoothness, self.contrast
        return random.field_scenes(job.scenes, job.seed, job.size, materials, *shape)


Abundances = Annotated[Automaton | RealMaps | Dirichlet | RandomField, Field(discriminator="kind")]
