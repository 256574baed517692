"""N-FINDR on a list of pixels."""

import numpy as np
import torch

from hsiforge.core import checks
from hsiforge.core.arrays import Values, as_tensor
from hsiforge.unmix.cloud import Cloud
from hsiforge.unmix.extraction import largest_simplex


def NFINDR(
    data: Values,
    q: int,
    transform: Values | None = None,
    maxit: int | None = None,
    ATGP_init: bool = False,
) -> tuple[Values, Values, Values, int]:
    """The endmembers [q, L], their components [q, q - 1], their rows in `data` [N, L], and the
    number of sweeps. It always starts from the same extreme pixels, whatever `ATGP_init` is."""
    cloud = Cloud(data, q, None)
    if transform is None:
        points, basis = cloud.affine()
        scores = points[:-1].T * basis[:-1].norm(dim=1)
    else:
        checks.shape("transform", given := as_tensor("transform", transform), len(data), q - 1)
        scores = given[cloud.usable].double()
        points = torch.cat([scores.T / scores.abs().max(), scores.new_ones(1, len(scores))])
    chosen, sweeps = largest_simplex(points, 0, 1 + (3 * q if maxit is None else maxit))
    rows = np.array(cloud.places(chosen))
    return np.asarray(data[rows], np.float32), scores[chosen].float().numpy(), rows, sweeps
