"""Gaussian noise at a signal-to-noise ratio."""

import math
from collections.abc import Sequence
from typing import ClassVar, Literal, Self

import torch
from pydantic import model_validator
from torch import Tensor

from hsiforge.core.fields import IMAGE, Field
from hsiforge.gan.rendering import Rendered
from hsiforge.ops.noise import add_noise_
from hsiforge.sensor.noise import (
    Levels,
    add_white_noise,
    levels_of,
    mean_of_parts,
    scene_mean,
    sigma_at,
)
from hsiforge.stages.batch import Batch, is_ranged
from hsiforge.stages.plan import VARIABILITY, Plan
from hsiforge.stages.sensor.gain import ALIVE
from hsiforge.stages.stage import Outputs, Stage
from hsiforge.stages.tables import Decibels, Fraction

UNIT_NOISE = Field("_unit_noise", (*IMAGE, "band"))  # where another stage draws it


class Noise(Stage):
    table = "sensor"
    reads: ClassVar[Sequence[str]] = ("cube",)
    writes = ("cube", "noise_sigma")
    batched = True
    halo = 0

    snr: Decibels | list[Decibels] | None = None
    noise: Literal["white", "per-band"] = "white"
    photon_fraction: Fraction = 0.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.snr is None and (self.noise != "white" or self.photon_fraction):
            raise ValueError("noise and photon_fraction need an snr")
        return self

    @property
    def per_band(self) -> bool:
        return self.noise == "per-band" or isinstance(self.snr, list)

    def wanted(self) -> bool:
        return self.snr is not None

    def setup(self, plan: Plan) -> None:
        if isinstance(self.snr, list) and len(self.snr) != plan.bands:
            raise ValueError(f"snr has {len(self.snr)} values but the scene has {plan.bands} bands")
        plan.read(ALIVE.name, UNIT_NOISE.name)

    def survey(self, batch: Batch) -> Levels:
        with_signal = is_ranged(self.photon_fraction) or bool(self.photon_fraction)
        return levels_of((strip["cube"] for strip in batch.strips()), self.per_band, with_signal)

    def run(self, batch: Batch) -> Outputs:
        levels: Levels = batch.surveyed
        sigma = floor = self._sigma(batch, levels.power)
        photon = None
        if levels.signal is not None:  # that part of the variance is in proportion to each value
            signal = levels.signal.clamp(min=1e-20)
            level = signal if self.per_band else scene_mean(signal)[:, None]
            rest = [math.sqrt(1 - each) for each in batch.numbers(self.photon_fraction)]
            floor = sigma * batch.tensor(rest)[:, None]
            photon = sigma * sigma * batch.each(self.photon_fraction, 1) / level
            sigma = torch.sqrt(floor * floor + photon * signal)
        cube = batch["cube"]
        if UNIT_NOISE.name not in batch:
            add_noise_(cube, floor, photon, batch.scenes, batch.seed, batch.rows.start)
            return {"cube": cube, "noise_sigma": sigma}
        spread = floor[:, None, None]
        if photon is not None:
            spread = cube.clamp(min=0).mul_(photon[:, None, None]).add_(spread * spread).sqrt_()
        return {"cube": cube.addcmul_(batch[UNIT_NOISE.name], spread), "noise_sigma": sigma}

    def _sigma(self, batch: Batch, power: Tensor) -> Tensor:
        """[N, B], with none in dead bands."""
        if isinstance(self.snr, list):
            each = batch.settings(*self.snr)
            sigma = power.sqrt() * batch.tensor(
                [[10 ** (-snr / 20) for snr in own] for own in each]
            )
        else:
            sigma = sigma_at([snr for (snr,) in batch.settings(self.snr)], power)
        sigma = sigma.expand(len(batch), batch.bands).contiguous()
        return sigma * batch[ALIVE.name] if ALIVE.name in batch else sigma


class RenderedNoise(Noise):
    """White noise that the render adds itself, at the level that the scene's expected power gives."""

    reads = ("abundances", VARIABILITY.name)

    def survey(self, batch: Batch) -> Levels:
        def powers(strip: Batch) -> Tensor:
            return strip.get(VARIABILITY.name).power(strip["abundances"])

        return Levels(mean_of_parts(lambda: map(powers, batch.strips()))[:, None], None)

    def run(self, batch: Batch) -> Outputs:
        if "cube" in batch:  # made already, for another field
            return super().run(batch)
        rendered: Rendered = batch.get(VARIABILITY.name)
        sigma = self._sigma(batch, batch.surveyed.power)
        return {
            "cube": rendered.mixed(batch["abundances"], sigma),
            "noise_sigma": sigma,
        }


class SecondNoise(Stage):
    """White noise on another cube, the one that it `reads`. It `writes` that and the level."""

    batched = True
    halo = 0

    snr: Decibels | None = None

    def wanted(self) -> bool:
        return self.snr is not None

    def survey(self, batch: Batch) -> Levels:
        return levels_of((strip[self.reads[0]] for strip in batch.strips()), False, False)

    def run(self, batch: Batch) -> Outputs:
        cube, snrs = batch[self.reads[0]], [snr for (snr,) in batch.settings(self.snr)]
        first_row = batch.rows.start * cube.shape[1] // len(batch.rows)
        sigma = add_white_noise(cube, batch.surveyed, batch.scenes, batch.key()[0], snrs, first_row)
        return dict(zip(batch.step.writes, (cube, sigma), strict=True))
