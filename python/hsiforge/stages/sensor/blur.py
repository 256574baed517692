"""The point-spread function, applied to a scene and to its truth."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from hsiforge.core.arrays import Values
from hsiforge.core.pixel_endmembers import ALL, PixelEndmembers
from hsiforge.ops.blur import blur
from hsiforge.sensor.bands import SIGMAS_PER_FWHM
from hsiforge.stages.batch import Batch
from hsiforge.stages.plan import VARIABILITY, Plan
from hsiforge.stages.stage import Outputs, Stage
from hsiforge.stages.tables import setting

MAX_BLUR = 64.0  # pixels


class Blur(Stage):
    """The abundances are blurred too. Scales and per-pixel endmembers become their means over the
    footprint, weighted by abundance, so that they still mix into a linear scene's cube."""

    table = "sensor"
    reads = writes = ("cube", "abundances")
    batched = True

    blur: float | None = setting(None, ge=0, le=MAX_BLUR)
    """The full width at half maximum of a Gaussian point-spread function, in pixels."""

    def wanted(self) -> bool:
        return self.blur is not None

    def reach(self) -> int:
        return len(gaussian_taps(self.blur or 0.0)) // 2

    def setup(self, plan: Plan) -> None:
        plan.change("scale", VARIABILITY.name)

    def run(self, batch: Batch) -> Outputs:
        assert self.blur is not None
        spread, shares = PointSpread.of(batch, self.blur), batch["abundances"]
        made = {
            name: spread(batch[name]) for name in ("cube", "abundances") if name in batch.wanted
        }
        if "scale" in batch.wanted:
            made["scale"] = spread.mean(shares, batch["scale"][..., None])[..., 0]
        source = batch.get(VARIABILITY.name)
        return made | {
            VARIABILITY.name: source and Footprint(source, shares, spread, range(len(batch.rows)))
        }


@lru_cache(maxsize=1024)
def gaussian_taps(fwhm: float, shift: float = 0.0) -> Values:
    """Of a Gaussian of that full width whose middle lies `shift` past the middle tap."""
    sigma = max(fwhm / SIGMAS_PER_FWHM, 1e-3)
    reach = math.ceil(3.5 * sigma + shift)
    exponents = -0.5 * ((torch.arange(-reach, reach + 1, dtype=torch.float64) - shift) / sigma) ** 2
    taps = torch.exp(exponents - exponents.max())
    return (taps / taps.sum()).float().numpy()


@lru_cache(maxsize=1024)
def _padded_taps(fwhm: float, shift: float, length: int) -> Values:
    taps = gaussian_taps(fwhm, shift)
    return np.pad(taps, (length - len(taps)) // 2)


@dataclass(frozen=True, eq=False)
class PointSpread:
    """Gives one pixel for each square of `step` on a side, from the Gaussian around its middle."""

    taps: Tensor  # [N, T], or [1, T] for all scenes
    step: int

    @classmethod
    def of(cls, batch: Batch, fwhm: float, step: int = 1) -> "PointSpread":
        shift = 0.0 if step % 2 else 0.5
        length = len(gaussian_taps(batch.ends(fwhm)[1], shift))
        return cls(batch.table(lambda own: _padded_taps(own, shift, length), fwhm), step)

    def __call__(self, images: Tensor) -> Tensor:
        return blur(images, self.taps, self.step)

    def mean(self, abundances: Tensor, values: Tensor) -> Tensor:
        """Of values [N, H, W, R, K]. Where a material is absent, the middle pixel's."""
        shares, middle = self(abundances)[..., None], slice((self.step - 1) // 2, None, self.step)
        weighted = self(abundances[..., None] * values)
        return torch.where(shares > 1e-20, weighted / shares, values[:, middle, middle])


@dataclass(frozen=True, eq=False)
class Footprint(PixelEndmembers):
    source: PixelEndmembers
    abundances: Tensor  # on the source's pixels
    spread: PointSpread
    rows: range  # of the result

    def whole(self) -> Tensor:
        step = self.spread.step
        margin = -(-(self.spread.taps.shape[-1] // 2) // step)
        top = max(0, self.rows.start - margin)
        wider = slice(top * step, (self.rows.stop + margin) * step)
        means = self.spread.mean(self.abundances[:, wider], self.source.cut(ALL, wider).whole())
        return means[:, self.rows.start - top : self.rows.stop - top].contiguous()

    def cut(self, scenes: slice, rows: slice) -> "Footprint":
        taps = self.spread.taps
        spread = replace(self.spread, taps=taps[scenes] if len(taps) > 1 else taps)
        return Footprint(
            self.source.cut(scenes, ALL), self.abundances[scenes], spread, self.rows[rows]
        )
