"""SISAL: endmembers as the vertices of a small simplex around the pixels, none of which need be pure."""

import math

import numpy as np
import torch
from torch import Tensor

from hsiforge import runtime
from hsiforge.core import checks
from hsiforge.core.arrays import Array, ArrayLike, Floats
from hsiforge.core.kinds import answers_in_kind
from hsiforge.unmix.cloud import Cloud, extremes

_CURVATURE = 1e-6  # of the quadratic that stands in for -log det, at first
_SPLITTING_STEPS = 3
_LAST_SPLITTING_STEPS = 99
_MOST_TRIES = 50
_SAMPLE, _SAMPLE_ITERATIONS, _BISECTIONS = 4096, 25, 7
_DEPTH = (
    0.55  # the mean, in units of scatter; noise across a face that pixels reach gives 0.6 to 0.8
)
_MOST_EXCESS = 8


@answers_in_kind
@runtime.isolated
def sisal(
    cube: ArrayLike,
    materials: int,
    seed: int = 0,
    mask: ArrayLike | None = None,
    *,
    hinge: float | None = None,
    iterations: int = 80,
) -> Array:
    """Simplex identification by split augmented Lagrangian (Bioucas-Dias 2009): the endmembers
    [R, B] of a cube [..., B].

    It minimises the logarithm of the simplex's volume plus `hinge` times the sum of negative
    abundances. By default `hinge` is such that the pixels outside the simplex lie as far out as the
    cube's noise and variability would put them.
    """
    checks.integer("iterations", iterations, 1)
    cloud = Cloud(cube, materials, mask)
    if hinge is not None:
        checks.number("hinge", hinge, 1e-12)
    points, basis = cloud.affine()
    start = points[:, extremes(points, seed)]
    if torch.linalg.matrix_rank(start, rtol=1e-6) < materials:
        raise ValueError(f"the cube's pixels span too few dimensions for {materials} materials")
    start = start + materials * (start - start.mean(1, keepdim=True))  # around nearly all pixels
    unmixing = torch.linalg.pinv(start)
    weight = _fitting_hinge(cloud, unmixing, points) if hinge is None else hinge
    unmixing = _shrunk(unmixing, points, weight, iterations)
    return cloud.answer(torch.linalg.pinv(unmixing).T @ basis)


def _fitting_hinge(cloud: Cloud, start: Tensor, points: Tensor) -> float:
    """By bisection on a sample. The hinge times the number of pixels sets the share that lies outside
    each face: about half at twice the materials, and next to none at 1000."""
    variances, size = cloud.principal[0], cloud.materials
    # The first component that the simplex leaves out shows the scatter. Where it stands above the
    # rest it is variability, of which there is more yet along the simplex.
    scatter, rest = variances[size - 1], variances[size - 1 :].mean()
    scatter = (scatter * (scatter / rest).clamp(max=_MOST_EXCESS**2)).sqrt()
    in_white = scatter / variances[: size - 1].sqrt()
    sample = points[:, :: -(-cloud.count // _SAMPLE)].contiguous()
    low, high = 2.0 * size, 1000.0
    for _ in range(_BISECTIONS):
        middle = math.sqrt(low * high)
        unmixing = _shrunk(start, sample, middle / sample.shape[1], _SAMPLE_ITERATIONS)
        depths = (unmixing @ sample).div_(-(unmixing[:, :-1] * in_white).norm(dim=1, keepdim=True))
        too_deep = depths.clamp(min=0).sum() > _DEPTH * (depths > 0).sum()
        low, high = (middle, high) if too_deep else (low, middle)
    return math.sqrt(low * high) / cloud.count


def _shrunk(start: Tensor, points: Tensor, hinge: float, iterations: int) -> Tensor:
    """The paper's iteration on Q, the inverse of the vertices, with its split variable eliminated:
    only the multipliers are as large as the data."""
    size, count = points.shape
    stiffness = 1000 / count
    # The small matrices are NumPy's, whose calls cost a fifth of torch's.
    unmixing, products = start.cpu().numpy(), (points @ points.T).cpu().numpy()
    inverse = np.linalg.inv(_CURVATURE * np.eye(size) + stiffness * products)
    sums = np.eye(size)[-1]  # of Q's columns, so that abundances sum to 1
    points = points.float()
    transposed, multipliers, shares = points.T, torch.zeros_like(points), torch.empty_like(points)
    pull, target = np.zeros_like(products), unmixing @ products

    def beside_points(matrix: Floats) -> Tensor:
        return torch.from_numpy(matrix.astype(np.float32)).to(points.device)

    def outside(matrix: Floats) -> float:
        return -hinge * float(
            torch.mm(beside_points(matrix), points, out=shares).clamp_(max=0).sum()
        )

    penalty = outside(unmixing)
    for iteration in range(1, iterations + 1):
        slope = np.linalg.inv(unmixing).T
        fixed = _CURVATURE * unmixing + slope
        for _ in range(_MOST_TRIES):
            for _ in range(_SPLITTING_STEPS if iteration < iterations else _LAST_SPLITTING_STEPS):
                trial = (fixed + stiffness * target) @ inverse
                trial += (sums - trial.sum(0)) / size
                multipliers.addmm_(beside_points(trial), points, alpha=-1).clamp_(
                    0, hinge / stiffness
                )
                pull, before = multipliers.mm(transposed).cpu().numpy(), pull
                target = trial @ products + 2 * pull - before
            step, tried = trial - unmixing, outside(trial)
            if tried + (step * (_CURVATURE / 2 * step - slope)).sum() <= penalty:
                break
        else:
            break
        cost = penalty - np.linalg.slogdet(unmixing)[1]
        for _ in range(_MOST_TRIES):
            if tried - np.linalg.slogdet(trial)[1] <= cost:
                unmixing, penalty = trial, tried
                break
            trial = (trial + unmixing) / 2
            tried = outside(trial)
    return torch.from_numpy(unmixing).to(start)
