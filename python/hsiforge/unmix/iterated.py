"""SPICE: endmembers as the vertices of a simplex that is fitted to the pixels, and kept small."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hsiforge import runtime
from hsiforge.core import checks
from hsiforge.core.arrays import Array, ArrayLike, Floats, Values
from hsiforge.core.kinds import answers_in_kind
from hsiforge.core.transfers import sent
from hsiforge.ops.least_squares import least_squares
from hsiforge.ops.simplex_sums import simplex_sums
from hsiforge.unmix.cloud import Cloud, extremes

_UNUSED = 1e-9  # the largest abundance of an endmember that is dropped
_SAMPLE = 4096
_STRIDE = 1.8  # times the published step, on the sample; from 2 on it would swing ever wider


@answers_in_kind
@runtime.isolated
def spice(
    cube: ArrayLike,
    materials: int | None = None,
    seed: int = 0,
    mask: ArrayLike | None = None,
    *,
    start: int | None = None,
    volume: float = 1e-3,
    sparsity: float = 5.0,
    iterations: int = 5000,
    tolerance: float = 1e-3,
) -> Array:
    """Sparsity-promoting iterated constrained endmembers (Zare and Gader 2007): endmembers [R, B]
    of a cube [..., B], leaving out pixels with a NaN or False in `mask`.

    It begins with `start` extreme pixels, alternates between abundances and endmembers, and drops
    those that `sparsity` starves. `volume` weighs their spread against the misfit. Given
    `materials`, it keeps exactly that many, dropping the one that the others mix best whenever it
    settles on more; otherwise it decides the number. It has settled when no endmember moves by
    `tolerance` of the pixels' spread. Above 8,192 pixels it settles on a weighted sample first.
    """
    cloud = Cloud(cube, 2 if materials is None else materials, mask)
    most = min(checks.MAX_MATERIALS, cloud.blocks.bands, cloud.count)
    usual = min(most, 20 if materials is None else materials + 2)
    size = checks.integer("start", usual if start is None else start, cloud.materials, most)
    balance = checks.number("volume", volume, 0, 0.999) / (1 - volume) * cloud.count
    checks.number("sparsity", sparsity, 0), checks.number("tolerance", tolerance, 0)
    checks.integer("iterations", iterations, 1)

    # The published weights are for data that peak at 1; here the brightest band's mean plus two
    # standard deviations is 1, which no single pixel can move.
    peak = float((cloud.mean.abs() + 2 * cloud.covariance.diagonal().clamp(min=0).sqrt()).max())
    white, basis = cloud.affine(size)
    spreads = basis[:-1].norm(dim=1, keepdim=True) / peak
    points = torch.cat([white[-1:], white[:-1] * spreads])
    first = extremes(torch.cat([points[1:], points[:1] * spreads[0]]), seed)
    search = _Search(
        vertices=points[1:, first].T.cpu().numpy(),
        used=np.full(size, cloud.count / size),
        fewest=cloud.materials,
        exact=materials is not None,
        balance=balance,
        sparsity=sparsity,
        tolerance=tolerance * float(spreads[0]),
        left=iterations,
    )
    if cloud.count > 2 * _SAMPLE:
        search.settle(_sample(points, white), _STRIDE)
    search.settle(points)
    return cloud.answer(
        torch.tensor(search.vertices).to(basis) / spreads.T @ basis[:-1] + basis[-1]
    )


@dataclass
class _Search:
    """The small matrices are NumPy's, whose calls cost a fifth of torch's."""

    vertices: Floats  # [R, D]
    used: Floats  # [R]: each one's abundance, summed over the pixels
    fewest: int
    exact: bool  # whether it must end with the fewest
    balance: float
    sparsity: float
    tolerance: float
    left: int  # iterations

    def settle(self, points: Tensor, stride: float = 1) -> None:
        """On points [1 + D, N], each after its weight."""
        while (kept := self._iterate(points, stride)) is not None:
            self.vertices, self.used = self.vertices[kept], self.used[kept]

    def _iterate(self, points: Tensor, stride: float) -> Values | None:
        """Until some vertices are to go; gives the others, or None once it has settled."""
        count, dimensions = self.vertices.shape
        spare, held = count - self.fewest, torch.full_like(points[0], 2**count - 1)
        # With none left to drop, sparsity would only push the rarest endmember away from the pixels.
        price = self.sparsity if spare else 0
        spread = (np.eye(count) - 1 / count) * self.balance / (count - 1)
        spread += np.eye(count) * 1e-15 * self.used.sum()  # for a vertex that no pixel uses
        simplex = np.empty(count * (1 + dimensions + count))
        axes, gram = (part.reshape(count, -1) for part in np.split(simplex, [-count * count]))
        given = torch.from_numpy(simplex)
        while True:
            np.matmul(self.vertices, self.vertices.T, out=gram)
            axes[:, 0], axes[:, 1:] = -price / 2 / np.maximum(self.used, _UNUSED), self.vertices
            simplex /= gram.max() or 1.0
            gram += 1 / count
            sums = (
                simplex_sums(points, sent(given, points.device), held, count).cpu().numpy().sum(0)
            )
            products, shared = sums[:, :dimensions], sums[:, dimensions:]
            step = np.linalg.solve(shared + spread, products) - self.vertices
            self.vertices = self.vertices + stride * step
            self.used, self.left = shared.sum(1), self.left - 1
            if spare and self.used.min() < _UNUSED:
                dropped = min(spare, int((self.used < _UNUSED).sum()))
                return np.sort(self.used.argsort(kind="stable")[dropped:])
            if self.left <= 0 or not np.abs(step).max() > self.tolerance:
                if not (spare and self.exact):
                    return None
                return np.arange(count) != _most_redundant(self.vertices)


def _sample(points: Tensor, white: Tensor) -> Tensor:
    """Half by even chances and half by the squared distance from the mean, which keeps rare
    materials in it (Bachem, Lucic and Krause 2018). The weights undo those chances."""
    distances = white[:-1].square().sum(0)
    chances = distances.div_(2 * distances.sum()).add_(0.5 / len(distances))
    marks = (torch.arange(_SAMPLE).to(chances) + 0.5) / _SAMPLE
    chosen = torch.searchsorted(chances.cumsum(0), marks).clamp_(max=len(chances) - 1)
    sample = points[:, chosen]
    sample[0] = 1 / (_SAMPLE * chances[chosen])
    return sample


def _most_redundant(vertices: Floats) -> int:
    """The one that the others mix best."""
    gaps = []
    for each, own in enumerate(vertices):
        rest = np.delete(vertices, each, 0) - own
        gram = rest @ rest.T
        gram = torch.from_numpy(gram / (gram.max() or 1.0) + 1)
        shares = least_squares(gram.new_zeros(1, len(rest)), gram, True)
        gaps.append(np.linalg.norm(shares.numpy() @ rest))
    return int(np.argmin(gaps))
