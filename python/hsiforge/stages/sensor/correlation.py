"""Noise that is correlated across bands: by `band_correlation` to the power of their distance."""

from hsiforge.ops.correlated_noise import MAX_BANDS, chain
from hsiforge.stages.batch import Batch
from hsiforge.stages.plan import Plan
from hsiforge.stages.sensor.noise import CHAIN, Noise
from hsiforge.stages.stage import Outputs, Stage
from hsiforge.stages.tables import setting


class BandCorrelation(Stage):
    """Tells the next stage, which draws the noise and adds it."""

    table = "sensor"
    writes = (CHAIN,)
    batched = True
    halo = 0

    band_correlation: float | None = setting(None, ge=-1, le=1)
    """The correlation of the noise in neighbouring bands. It falls as a power with their distance."""

    def wanted(self) -> bool:
        return self.band_correlation is not None

    def setup(self, plan: Plan) -> None:
        if plan.stage(Noise) is None:
            raise ValueError("band_correlation needs an snr")
        if plan.bands > MAX_BANDS:
            raise ValueError(
                f"band_correlation takes at most {MAX_BANDS:,} bands, not {plan.bands}"
            )
        plan.add_axis("_link", 2)

    def run(self, batch: Batch) -> Outputs:
        return {CHAIN.name: batch.table(chain, self.band_correlation).expand(len(batch), 2)}
