"""Abundances as the softmax of a Gaussian random field for each material."""

from typing import Literal

from hsiforge.abundance.limits import softmax
from hsiforge.core.arrays import row_spans
from hsiforge.ops import draw
from hsiforge.random_fields import SMOOTHNESS_LIMITS, gaussian_fields
from hsiforge.stages.abundances.proportions import Proportioned, shares_of, softmax_offsets
from hsiforge.stages.batch import Batch
from hsiforge.stages.plan import Plan
from hsiforge.stages.stage import Outputs
from hsiforge.stages.tables import Length, setting


class RandomField(Proportioned):
    """The softmax of one Gaussian random field for each material."""

    table, kind = "abundances", "field"
    writes = ("abundances",)
    batched = True
    stream = draw.Stream.FIELD

    covariance: Literal["matern", "exponential", "gaussian", "spherical"] = "matern"
    """The shape of the fields' covariance."""
    length: Length = 12.0
    """The correlation length, in pixels."""
    smoothness: float = setting(1.5, ge=SMOOTHNESS_LIMITS[0], le=SMOOTHNESS_LIMITS[1])
    """The Matérn covariance's order: larger is smoother."""
    contrast: float = setting(2.5, ge=0, le=1000)
    """Multiplies the unit fields before the softmax. More gives purer pixels."""

    def setup(self, plan: Plan) -> None:
        self.check_proportions(plan)

    def run(self, batch: Batch) -> Outputs:
        shapes = batch.settings(self.length, self.smoothness)
        maps = gaussian_fields(
            batch.scenes, *batch.key(), batch.size, batch.materials, shapes, self.covariance
        )
        contrast, offsets = batch.each(self.contrast, 3), None
        if self.proportions is not None:
            offsets = batch.table(
                lambda own, *weights: softmax_offsets(shares_of(*weights), own),
                self.contrast,
                *self.proportions,
            )[..., None, None]
        for rows in row_spans(batch.size[0], maps[:, 0].numel()):
            logs = (maps[:, rows] * contrast).permute(0, 3, 1, 2).contiguous()
            maps[:, rows] = softmax(logs if offsets is None else logs.add_(offsets))
        return {"abundances": maps}
