"""A library of several spectra for each material, from the image itself."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from hsiforge import runtime
from hsiforge.core import checks
from hsiforge.core.arrays import Array, ArrayLike, in_kind
from hsiforge.ops import draw
from hsiforge.unmix.cloud import Cloud
from hsiforge.unmix.extraction import vertices

_MOST_ROUNDS = 100


class Bundles(NamedTuple):
    """Several spectra for each material, as `mesma` and `by_class` take them."""

    spectra: Array
    """[N, B], class after class."""
    groups: list[int]
    """The class of each spectrum, from 0."""


@runtime.isolated
def bundles(
    cube: ArrayLike,
    materials: int,
    seed: int = 0,
    mask: ArrayLike | None = None,
    *,
    runs: int = 10,
    share: float = 0.1,
) -> Bundles:
    """Automated endmember bundles (Somers et al. 2012): VCA's endmembers of `runs` random subsets,
    each that `share` of the usable pixels, clustered by their angles into `materials` classes.

    The subsets overlap only once all pixels have been used.
    """
    cloud = Cloud(cube, materials, mask)
    checks.integer("runs", runs, 1, checks.MAX_SPECTRA // materials)
    size = round(checks.number("share", share, 0, 1) * cloud.count)
    size = min(cloud.count, max(size, 4 * materials))
    scene = torch.zeros(1, dtype=torch.int64, device=cloud.blocks.device)
    ranks = draw.uniform(scene, checks.seed(seed), draw.Stream.SUBSETS, cloud.count)[0]
    order, found = ranks.argsort(stable=True), []
    for run in range(runs):
        chosen = order.roll(-run * size)[:size]
        subset = _pixels_among(cloud, torch.zeros_like(ranks).index_fill_(0, chosen, 1) != 0)
        try:
            part = Cloud(subset, materials, None)
        except ValueError:  # it is of one colour
            part = cloud
        found.append(vertices(part, seed ^ run << 40))
    spectra = torch.stack(found)
    labels = _clustered(normalize(spectra, dim=-1))
    by_class = labels.argsort(stable=True)
    library = spectra.flatten(0, 1)[by_class].to(cloud.blocks.dtype)
    return Bundles(in_kind(library, cube), labels[by_class].tolist())


def _pixels_among(cloud: Cloud, chosen: Tensor) -> Tensor:
    parts, first = [], 0
    for block in cloud.spectra():
        parts.append(block[chosen[first : first + len(block)]])
        first += len(block)
    return torch.cat(parts)


def _clustered(directions: Tensor) -> Tensor:
    """The classes of unit spectra [runs, R, B] by k-means, from the run that starts it best. No
    class is left empty."""
    points, count = directions.flatten(0, 1), directions.shape[1]
    tried = []
    for centres in directions[:20]:
        labels = torch.arange(len(points), device=points.device) % count
        for _ in range(_MOST_ROUNDS):
            nearest = (points @ centres.T).argmax(1)
            if len(nearest.unique()) < count or nearest.equal(labels):
                break
            labels = nearest
            centres = normalize(torch.zeros_like(centres).index_add_(0, labels, points), dim=1)
        sums = torch.zeros_like(centres).index_add_(0, labels, points)
        tried.append((float(sums.norm(dim=1).sum()), labels))
    return max(tried, key=lambda pair: pair[0])[1]
