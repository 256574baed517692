"""The [sensor] table. Its steps come in this order: bands, blur, stripes and dead bands, noise."""

from collections.abc import Iterable
from functools import partial
from typing import Annotated, Literal, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor

from hsiforge.core.scene import Scene
from hsiforge.ops import draw
from hsiforge.ops.mix import mix
from hsiforge.recipe.stage import Fraction, Job, Positive, Table
from hsiforge.sensor import noise, optics
from hsiforge.sensor.noise import Levels

MAX_BANDS = 10_000
_Decibels = Annotated[float, Field(ge=noise.SNR_LIMITS[0], le=noise.SNR_LIMITS[1])]
_Count = Annotated[int, Field(ge=0)]


class EvenBands(Table):
    first: Positive
    last: Positive
    count: int = Field(ge=1, le=MAX_BANDS)


class Sensor(Table):
    bands: (
        Annotated[list[Positive], Field(min_length=1, max_length=MAX_BANDS)] | EvenBands | None
    ) = None
    widths: Positive | list[Positive] | None = None
    blur: float | None = Field(default=None, ge=0, le=optics.MAX_BLUR)
    stripes: Fraction | None = None
    dead_bands: _Count | list[_Count] | None = None
    snr: _Decibels | list[_Decibels] | None = None
    noise: Literal["white", "per-band"] = "white"
    photon_fraction: Fraction = 0.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.widths is not None and self.bands is None:
            raise ValueError("widths needs bands")
        if self.snr is None and (self.noise != "white" or self.photon_fraction):
            raise ValueError("noise and photon_fraction need an snr")
        return self

    @property
    def centres(self) -> list[float] | None:
        if isinstance(self.bands, EvenBands):
            return np.linspace(self.bands.first, self.bands.last, self.bands.count).tolist()
        return self.bands

    @property
    def plain_snr(self) -> float | None:
        """The ratio, if white noise is all that this sensor does: a render can add that itself."""
        plain = self == Sensor(snr=self.snr)
        return self.snr if plain and not isinstance(self.snr, list) else None

    @property
    def reach(self) -> int:
        """How many rows away a pixel still counts."""
        return 0 if self.blur is None else len(optics.gaussian_taps(self.blur)) // 2

    def observe(self, job: Job, scenes: Scene, responses: Tensor | None) -> Scene:
        """All but the noise. `responses` [B, bands] resample scenes that are on other bands."""
        if responses is not None:
            assert scenes.endmembers is not None
            resample = partial(mix, endmembers=responses.to(job.device))
            scenes = scenes.replace(
                cube=resample(scenes.cube),
                endmembers=resample(scenes.endmembers),
                variability=scenes.variability_after(resample),
            )
        if self.blur is not None:
            scenes = optics.blur_scenes(scenes, self.blur)
        bands = scenes.cube.shape[-1]
        if (gain := self._gain(job, bands, self._alive(job, bands))) is None:
            return scenes
        scenes.cube.mul_(gain[:, None])
        return scenes.replace(gain=gain)

    def levels(self, strips: Iterable[Tensor]) -> Levels:
        per_band = self.noise == "per-band" or isinstance(self.snr, list)
        return noise.levels_of(strips, per_band, bool(self.photon_fraction))

    def add_noise(self, job: Job, scenes: Scene, levels: Levels | None, first_row: int) -> Scene:
        """`levels` are the whole scenes', where these are a strip."""
        if self.snr is None:
            return scenes
        cube = scenes.cube
        snr = self.snr if job.snr is None else job.snr
        kind = snr, self.photon_fraction, self._alive(job, cube.shape[-1]), first_row
        sigma = noise.add_noise(cube, levels or self.levels([cube]), job.scenes, job.seed, *kind)
        return scenes.replace(noise_sigma=sigma)

    def _alive(self, job: Job, bands: int) -> Tensor | None:
        if self.dead_bands is None:
            return None
        listed = isinstance(self.dead_bands, list)
        if np.max(self.dead_bands, initial=0) + listed > bands:
            raise ValueError(f"dead_bands is {self.dead_bands} but the scene has {bands} bands")
        alive = torch.ones(len(job), bands, dtype=torch.bool, device=job.device)
        if isinstance(self.dead_bands, list):
            alive[:, self.dead_bands] = False
            return alive
        dead = draw.distinct(job.scenes, job.seed, draw.Stream.DEAD_BANDS, self.dead_bands, bands)
        return alive.scatter_(1, dead, False)

    def _gain(self, job: Job, bands: int, alive: Tensor | None) -> Tensor | None:
        if self.stripes is None and alive is None:
            return None
        errors = draw.normal(job.scenes, job.seed, draw.Stream.STRIPES, job.size[1], bands)
        gain = (errors * (self.stripes or 0) + 1).clamp_(min=0)
        return gain if alive is None else gain * alive[:, None]
