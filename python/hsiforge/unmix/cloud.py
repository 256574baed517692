"""A cube's usable pixels as a cloud of points, in the few dimensions where the materials lie."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.core.arrays import ArrayLike, device_of, in_kind
from hsiforge.ops import draw
from hsiforge.ops.mix import mix_transposed
from hsiforge.ops.moments import moments
from hsiforge.unmix.blocks import Blocks

_SAMPLE = 64  # pixels of a block, whose mean is its centre
_FLAT = 1e-12  # of the mean squared length; less variance is rounding


class Cloud:
    """The pixels that are finite and inside `mask`. The cube is never held whole."""

    def __init__(self, cube: ArrayLike, materials: int, mask: ArrayLike | None) -> None:
        self._cube, self.blocks = cube, Blocks(cube, mask, device_of(cube), larger=4)
        most = min(checks.MAX_MATERIALS, self.blocks.bands)
        self.materials = checks.integer("materials", materials, 2, most)
        self._kept: list[Tensor] = []
        sums: Any = sum(self._sums(block.detach()) for block in self.blocks)
        self.usable = torch.cat(self._kept)
        self.count = int(sums[-1, -1])
        if self.count < materials:
            raise ValueError(
                f"the cube has {self.count} usable pixels, too few for {materials} materials"
            )
        self.mean: Tensor = sums[-1, :-1] / self.count
        self.products: Tensor = sums[:-1, :-1] / self.count
        self.covariance = self.products - self.mean.outer(self.mean)
        if not self.covariance.trace() > _FLAT * self.products.trace():
            raise ValueError("all usable pixels of the cube are the same, so it cannot be unmixed")

    @cached_property
    def principal(self) -> tuple[Tensor, Tensor]:
        """The variances and their axes [B, B], largest first."""
        variances, axes = leading(self.covariance)
        return variances.clamp(min=_FLAT * float(self.products.trace())), axes

    def spectra(self) -> Iterator[Tensor]:
        for block, kept in zip(self.blocks, self._kept, strict=True):
            yield block.detach() if kept.all() else block.detach()[kept]

    def scores(self, axes: Tensor) -> Tensor:
        """The pixels' products [K, N] with axes [K, B], in float64."""
        scores, first = axes.new_empty(len(axes), self.count), 0
        for block in self.spectra():
            scores[:, first : first + len(block)] = mix_transposed(block, axes.to(block)).T
            first += len(block)
        return scores

    def affine(self, size: int | None = None) -> tuple[Tensor, Tensor]:
        """Points [R, N], white but for a last coordinate of 1, and the basis [R, B] that takes them
        back to spectra."""
        variances, axes = (part[: (size or self.materials) - 1] for part in self.principal)
        spreads = variances.sqrt()[:, None]
        points = self.scores(axes).sub_(axes @ self.mean[:, None]).div_(spreads)
        ones = points.new_ones(1, self.count)
        return torch.cat([points, ones]), torch.cat([axes * spreads, self.mean[None]])

    def places(self, chosen: list[int]) -> list[int]:
        """Where those points are in the cube, counted in row-major order."""
        everywhere = self.count == len(self.usable)
        return chosen if everywhere else self.usable.nonzero()[chosen, 0].tolist()

    def answer(self, values: Tensor) -> Any:
        """In the cube's precision and kind of array."""
        return in_kind(values.to(self.blocks.dtype).contiguous(), self._cube)

    def maps(self, abundances: Tensor) -> Any:
        """The points' abundances [N, R] in the cube's shape, NaN where a pixel was left out."""
        maps = abundances.new_full((len(self.usable), abundances.shape[1]), torch.nan)
        maps[self.usable] = abundances
        return self.answer(maps.view(*self.blocks.pixels, -1))

    def _sums(self, block: Tensor) -> Tensor:
        kept = torch.ones(len(block), dtype=torch.bool, device=block.device)
        sums = _raw_sums(block)
        if not math.isfinite(sums.trace()):
            kept = block.isfinite().all(1)
            sums = _raw_sums(block[kept], exact_range=True)
        self._kept.append(kept)
        return sums


def _raw_sums(spectra: Tensor, exact_range: bool = False) -> Tensor:
    """Z'Z for the spectra beside a column of ones."""
    if not len(spectra):
        return spectra.new_zeros([spectra.shape[1] + 1] * 2, dtype=torch.float64)
    sample = spectra[:: max(1, len(spectra) // _SAMPLE)]
    centre = sample.double().mean(0).to(spectra.dtype)
    size = max(float((spectra if exact_range else sample).abs().max()) or 1.0, 1e-30)
    size = 2.0 ** math.frexp(size)[1]  # so that float32 holds the products at any scale
    sums = moments(spectra, centre, 1 / size)
    shift = torch.cat([centre.double(), sums.new_zeros(1)])
    sums[:-1] *= size
    sums[:, :-1] *= size
    sums += shift.outer(sums[-1])
    return sums + sums[:, -1].outer(shift)


def leading(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """A symmetric matrix's eigenvalues and its eigenvectors as rows, largest first."""
    values, vectors = torch.linalg.eigh(matrix)
    axes = vectors.T.flip(0)
    # The library's choice of signs must not matter.
    return values.flip(0), axes * axes.sum(1, keepdim=True).ge(0).mul(2).sub(1)


def extremes(points: Tensor, seed: int) -> list[int]:
    """For points [R, N], the R that lie farthest along random directions, each direction at right
    angles to the points before it."""
    size = len(points)
    scene = torch.zeros(1, dtype=torch.int64, device=points.device)
    directions = draw.normal(scene, checks.seed(seed), draw.Stream.VCA, size, size)[0]
    chosen: list[int] = []
    found = torch.eye(size).to(points)[:, -1:]
    for direction in directions.double():
        direction = direction - found @ (torch.linalg.pinv(found) @ direction)
        chosen.append(farthest(direction, points)[0])
        found = points[:, chosen]
    return chosen


def farthest(direction: Tensor, points: Tensor) -> tuple[int, float]:
    """The point with the largest product with `direction`, of either sign, and that size."""
    size, place = (direction[None] @ points)[0].abs_().max(0)
    return int(place), float(size)
