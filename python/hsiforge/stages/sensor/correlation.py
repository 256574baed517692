"""Noise that is correlated across bands: by `band_correlation` to the power of their distance."""

import torch
from torch import Tensor

from hsiforge.core.memo import Memo
from hsiforge.ops import draw
from hsiforge.ops.memory import new_output
from hsiforge.ops.mix import mix
from hsiforge.stages.batch import Batch
from hsiforge.stages.plan import Plan
from hsiforge.stages.sensor.noise import UNIT_NOISE, Noise
from hsiforge.stages.stage import Outputs, Stage
from hsiforge.stages.tables import setting

MAX_BANDS = 2000
_FACTORS: Memo[tuple[float, int, torch.device]] = Memo(128 << 20)


class BandCorrelation(Stage):
    """Draws the noise, which the next stage scales and adds."""

    table = "sensor"
    writes = (UNIT_NOISE,)
    batched = True
    stream = draw.Stream.CORRELATED_NOISE
    halo = 0

    band_correlation: float | None = setting(None, ge=-1, le=1)
    """The noise's correlation between neighbouring bands; k bands apart, its kth power. For at
    most 2,000 bands."""

    def wanted(self) -> bool:
        return self.band_correlation is not None

    def setup(self, plan: Plan) -> None:
        if plan.stage(Noise) is None:
            raise ValueError("band_correlation needs an snr")
        if plan.bands > MAX_BANDS:
            raise ValueError(
                f"band_correlation takes at most {MAX_BANDS:,} bands, not {plan.bands}"
            )

    def run(self, batch: Batch) -> Outputs:
        keys = [
            (each, batch.bands, batch.device) for (each,) in batch.settings(self.band_correlation)
        ]
        each = _FACTORS.each(keys, lambda missing: (_factor(*key) for key in missing))
        factors = torch.stack(each, out=new_output(each[0], (len(each), batch.bands, batch.bands)))
        return {UNIT_NOISE.name: mix(batch.normal_map(batch.bands), factors[:, None, None])}


def _factor(correlation: float, bands: int, device: torch.device) -> Tensor:
    """Each band is `correlation` times the one before, and new noise that restores its variance."""
    places = torch.arange(bands)
    powers = torch.tensor(correlation, dtype=torch.float64) ** places
    factor = powers.where(powers.abs() > 1e-12, 0)[(places - places[:, None]).abs()].triu()
    factor[1:] *= (1 - correlation**2) ** 0.5
    return factor.float().to(device)
