"""Variability of a stated size on any endmembers: `db` is how far its power lies below theirs."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.core.pixel_endmembers import PixelEndmembers, Scaled, Shared
from hsiforge.ops import draw
from hsiforge.ops.mix import mix
from hsiforge.random_fields import gaussian_fields
from hsiforge.stages.batch import Batch
from hsiforge.stages.plan import VARIABILITY, Plan
from hsiforge.stages.stage import Outputs, Stage
from hsiforge.stages.tables import Length, setting

_WAVES = 3  # a cosine and a sine each, from half a turn across the bands


def uniform_fields(batch: Batch, stream: int, count: int, length: float) -> Tensor:
    """[N, H, W, count], uniform from -1 to 1, and correlated over `length` pixels."""
    shapes = batch.settings(length, 1.5)
    normal = gaussian_fields(batch.scenes, batch.seed, stream, batch.size, count, shapes)
    return normal.mul_(0.5**0.5).erf_()


class _Variation(Stage):
    table = "variability"
    batched = True
    halo = 0

    db: float
    length: Length = 12.0
    """The correlation length, in pixels; 0 for none."""

    def errors(self, batch: Batch, count: int, parts: int = 1) -> Tensor:
        """Uniform fields, of which that many together have the stated power."""
        spreads = batch.table(lambda db: math.sqrt(3 / parts) * 10 ** (-db / 20), self.db)
        fields = uniform_fields(batch, draw.Stream.VARIATION, count, self.length)
        return fields.mul_(spreads.view(-1, 1, 1, 1))


class Scaling(_Variation):
    """A factor on each material in each pixel."""

    kind = "scaling"

    db: float = setting(20.0, ge=5, le=300)  # with less, a factor could be negative
    """The endmembers' mean square over that of the change, in dB."""

    def setup(self, plan: Plan) -> None:
        plan.change("scale", VARIABILITY.name)
        plan.write("scale")

    def survey(self, batch: Batch) -> Tensor:
        return self.errors(batch, batch.materials).add_(1)

    def run(self, batch: Batch) -> Outputs:
        factors, source = batch.surveyed[:, batch.span], batch.get(VARIABILITY.name)
        scale = factors * batch["scale"] if "scale" in batch else factors
        return {"scale": scale, VARIABILITY.name: source and Scaled(source, factors)}


class Smooth(_Variation):
    """A factor that also changes smoothly along the bands, and so changes a spectrum's shape."""

    kind = "smooth"
    writes = (VARIABILITY,)

    db: float = setting(20.0, ge=13, le=300)  # likewise
    """The endmembers' mean square over that of the change, in dB."""
    _waves: Tensor

    def setup(self, plan: Plan) -> None:
        if math.prod(plan.size) * plan.materials * 2 * _WAVES > checks.MAX_VALUES // 2:
            raise ValueError("smooth variability takes at most 2^31 / 6 pixels times materials")
        plan.read_pixel_endmembers()
        places = torch.arange(plan.bands) if plan.wavelengths is None else plan.wavelengths
        places = (places - places.min()).double()
        turns = (
            math.pi
            * torch.arange(1, _WAVES + 1)[:, None].double()
            * places
            / places.max().clamp(min=1e-9)
        )
        self._waves = torch.cat([torch.ones_like(turns[:1]), turns.cos(), turns.sin()]).float()

    def survey(self, batch: Batch) -> Tensor:
        # A cosine's square and its sine's sum to 1, so every band has the same power.
        return self.errors(batch, batch.materials * 2 * _WAVES, _WAVES).unflatten(
            -1, (batch.materials, -1)
        )

    def run(self, batch: Batch) -> Outputs:
        waves, amounts = batch.constant(self._waves), batch.surveyed[:, batch.span]
        return {VARIABILITY.name: Perturbed(batch.pixel_endmembers(), amounts, waves)}


@dataclass(frozen=True, eq=False)
class Perturbed(PixelEndmembers):
    source: PixelEndmembers
    amounts: Tensor  # [N, H, W, R, K]
    waves: Tensor  # [1 + K, B], the first all ones

    def whole(self) -> Tensor:
        return mix(self._weights(), self.waves).mul_(self.source.whole())

    def cut(self, scenes: slice, rows: slice) -> "Perturbed":
        return Perturbed(self.source.cut(scenes, rows), self.amounts[scenes, rows], self.waves)

    def mixed(self, weights: Tensor) -> Tensor | None:
        if not isinstance(self.source, Shared):
            return None
        # Each wave on each endmember is one more spectrum to mix.
        shares = self._weights().mul_(self.source.scaled(weights)[..., None]).flatten(-2)
        spectra = (self.source.endmembers[:, :, None] * self.waves).flatten(1, 2)
        return mix(shares, spectra[:, None, None])

    def _weights(self) -> Tensor:
        return torch.nn.functional.pad(self.amounts, (1, 0), value=1)
