"""The share of a scene that each material covers, on average."""

from functools import lru_cache
from typing import Annotated

import numpy as np
import torch

from hsiforge.ops import draw
from hsiforge.stages.plan import Plan
from hsiforge.stages.stage import Stage
from hsiforge.stages.tables import setting

_SAMPLES = 8192  # and their opposites


class Proportioned(Stage):
    """A kind of abundances that can favour some materials."""

    proportions: list[Annotated[float, setting(ge=0, le=1e9)]] | None = None
    """One weight per material: its mean share over many scenes, before `max_purity` and
    `max_materials`. By default even, or the real scene's for `learned`, where 0 leaves a
    material out."""

    def check_proportions(self, plan: Plan) -> None:
        if self.proportions is None:
            return
        if len(self.proportions) != plan.materials:
            raise ValueError(
                f"proportions has {len(self.proportions)} values but there are {plan.materials} materials"
            )
        if not sum(self.proportions):
            raise ValueError("proportions must not all be 0")


def shares_of(*weights: float) -> tuple[float, ...]:
    return tuple(weight / sum(weights) for weight in weights)


@lru_cache(maxsize=1024)
def softmax_offsets(shares: tuple[float, ...], contrast: float) -> list[float]:
    """What to add to `contrast` times independent normals so that their softmax has those means."""
    from scipy import optimize, special

    wanted = np.array([share for share in shares if share])
    normal = draw.normal(torch.tensor([0]), 0, draw.Stream.FIELD, len(wanted), _SAMPLES)[0].double()
    logs, unit = contrast * torch.cat([normal, -normal], 1).numpy(), float(np.hypot(1, contrast))

    def excess(offsets: np.ndarray) -> tuple[float, np.ndarray]:
        """Convex, with the means less the shares as its slope."""
        totals = special.logsumexp(shifted := logs + unit * offsets[:, None], 0)
        means = np.exp(shifted - totals).mean(1)
        return float(totals.mean() / unit - (wanted * offsets).sum()), means - wanted

    start = np.log(wanted) / (1 + contrast / unit)
    found = iter(unit * optimize.minimize(excess, start, jac=True, method="BFGS", tol=1e-7).x)
    return [next(found) if share else -np.inf for share in shares]
