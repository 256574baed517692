"""Gaussian noise, at a signal-to-noise ratio or as a generator learned it."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self

import torch
from pydantic import field_validator, model_validator
from torch import Tensor

from hsiforge.core.fields import Field
from hsiforge.gan import parts
from hsiforge.gan.generator import sent_to
from hsiforge.gan.modes import levels_before_mixing
from hsiforge.gan.rendering import Rendered
from hsiforge.ops.correlated_noise import add_correlated_noise_
from hsiforge.ops.noise import add_noise_
from hsiforge.sensor.noise import (
    Added,
    Levels,
    add_white_noise,
    band_mean,
    gained_levels,
    levels_of,
    mean_of_strips,
    noise_share,
    sigma_at,
)
from hsiforge.stages.batch import Batch, is_ranged
from hsiforge.stages.endmembers.learned import NOISE_GAIN
from hsiforge.stages.plan import VARIABILITY, Plan
from hsiforge.stages.sensor.gain import ALIVE
from hsiforge.stages.sensor.learned_noise import learned_noise
from hsiforge.stages.stage import Outputs, Stage
from hsiforge.stages.tables import Decibels, Fraction

CHAIN = Field("_chain", ("_link",))  # where its bands are correlated


class Noise(Stage):
    table = "sensor"
    reads: ClassVar[Sequence[str]] = ("cube",)
    writes = ("cube", "noise_sigma")
    batched = True
    halo = 0

    snr: Decibels | list[Decibels] | Literal["learned", "inf"] | None = None
    """Mean squared signal over mean squared noise, in dB. A list gives each band its own, and
    `inf` is no noise. `"learned"` is the real sensor's noise, and the default where the
    generator has it."""
    noise: Literal["white", "per-band"] = "white"
    """With an `snr` in dB: `"white"` is one level for all bands, and `"per-band"` the same ratio
    in each."""
    photon_fraction: Fraction = 0.0
    """With an `snr` in dB: the part of the noise variance that is in proportion to the signal."""
    _learned: parts.Noise | None = None

    @field_validator("snr", mode="before")
    @classmethod
    def _spell_infinity(cls, snr: Any) -> Any:
        """JSON has no such number."""
        return "inf" if snr == math.inf else snr

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.snr in (None, "learned") and (self.noise != "white" or self.photon_fraction):
            raise ValueError("noise and photon_fraction need an snr in decibels")
        return self

    @property
    def per_band(self) -> bool:
        return self.noise == "per-band" or isinstance(self.snr, list)

    def wanted(self) -> bool:
        return self.snr not in (None, "inf")

    def setup(self, plan: Plan) -> None:
        if isinstance(self.snr, list) and len(self.snr) != plan.bands:
            raise ValueError(f"snr has {len(self.snr)} values but the scene has {plan.bands} bands")
        plan.read(ALIVE.name, CHAIN.name)
        if isinstance(self.snr, str):
            self._learned = learned_noise(plan)
            plan.read(NOISE_GAIN.name)

    def survey(self, batch: Batch) -> Levels:
        if self._learned:
            return gained_levels((each[NOISE_GAIN.name], each["cube"]) for each in batch.strips())
        with_signal = is_ranged(self.photon_fraction) or bool(self.photon_fraction)
        return levels_of((strip["cube"] for strip in batch.strips()), self.per_band, with_signal)

    def run(self, batch: Batch) -> Outputs:
        cube, (noise, level) = batch["cube"], self._noise(batch)
        given = cube, *noise[:2], batch.scenes, batch.seed, batch.rows.start, noise.gain
        if CHAIN.name in batch:
            add_correlated_noise_(*given, batch[CHAIN.name])
        else:
            add_noise_(*given)
        return {"cube": cube, "noise_sigma": level}

    def _noise(self, batch: Batch) -> tuple[Added, Tensor]:
        """And its root mean square [N, B]."""
        levels: Levels = batch.surveyed
        if self._learned:
            each = sent_to(self._learned, batch.device).for_scenes(levels)
            sigma, photon, level = (
                own * batch[ALIVE.name] if ALIVE.name in batch else own for own in each
            )
            return Added(sigma, photon, batch[NOISE_GAIN.name]), level
        sigma = self._sigma(batch, levels.power)
        if levels.signal is None:
            return Added(sigma), sigma
        # That part of the variance is in proportion to each value.
        signal = levels.signal.clamp(min=1e-20)
        level = signal if self.per_band else band_mean(signal)
        parts = batch.table(lambda part: (math.sqrt(1 - part), part), self.photon_fraction)
        floor, photon = sigma * parts[:, :1], sigma * sigma * parts[:, 1:] / level
        return Added(floor, photon), torch.sqrt(floor * floor + photon * signal)

    def _sigma(self, batch: Batch, power: Tensor) -> Tensor:
        """[N, B], with none in dead bands."""
        if isinstance(self.snr, list):
            factors = batch.table(lambda *own: [10 ** (-snr / 20) for snr in own], *self.snr)
            sigma = power.sqrt() * factors
        else:
            sigma = sigma_at(batch.table(noise_share, self.snr), power)
        sigma = sigma.expand(len(batch), batch.bands).contiguous()
        return sigma * batch[ALIVE.name] if ALIVE.name in batch else sigma


class RenderedNoise(Noise):
    """Noise that the render adds itself. Its level is that of the scene before it is mixed."""

    reads = ("abundances", VARIABILITY.name)

    @classmethod
    def of(cls, noise: Noise) -> Self:
        fused = cls(snr=noise.snr)
        fused._learned = noise._learned
        return fused

    def survey(self, batch: Batch) -> Levels:
        strips = (strip.get(VARIABILITY.name) for strip in batch.strips())
        if self._learned:
            return levels_before_mixing(strips)
        return Levels(mean_of_strips(each.power() for each in strips), None)

    def run(self, batch: Batch) -> Outputs:
        if "cube" in batch:  # made already, for another field
            return super().run(batch)
        rendered: Rendered = batch.get(VARIABILITY.name)
        noise, level = self._noise(batch)
        return {"cube": rendered.mixed(batch["abundances"], noise), "noise_sigma": level}


class SecondNoise(Stage):
    """White noise on another cube, the one that it `reads`. It `writes` that and the level."""

    batched = True
    halo = 0

    snr: Decibels | None = None
    """The ratio, in dB, for white noise on this cube alone; by default it has none."""

    def wanted(self) -> bool:
        return self.snr is not None

    def survey(self, batch: Batch) -> Levels:
        return levels_of((strip[self.reads[0]] for strip in batch.strips()), False, False)

    def run(self, batch: Batch) -> Outputs:
        cube, share = batch[self.reads[0]], batch.table(noise_share, self.snr)
        first_row = batch.rows.start * cube.shape[1] // len(batch.rows)
        sigma = add_white_noise(
            cube, batch.surveyed, batch.scenes, batch.key()[0], share, first_row
        )
        return dict(zip(batch.step.writes, (cube, sigma), strict=True))
