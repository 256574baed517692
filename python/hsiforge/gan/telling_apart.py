"""How often boosted trees tell real data from generated, where 0.5 is chance, and how much is copied.

The trees learn on the black squares of a checkerboard and are tested on the white ones. A measure is
NaN where the real scene is too small for it.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, max_pool2d

_FEWEST = 20  # samples on each colour of squares
_COMPONENTS = 30
_PATCH = 7
_WINDOW = 32
_COPY = 0.1  # of a window's variance, within which it repeats another


def pixel_accuracy(real: Tensor, synthetic: Tensor, mask: Tensor) -> float:
    """For spectra [P, B] at the same pixels of a mask [H, W], seen in 30 principal components and by
    the size of the rest."""
    seen = _checkerboard(mask.shape, 10)[mask]
    if not _enough(seen):
        return math.nan
    centred = real[seen] - (mean := real[seen].mean(0))
    axes = torch.linalg.eigh(centred.T @ centred).eigenvectors.flip(1)

    def features(spectra: Tensor) -> Tensor:
        scores = (spectra - mean) @ axes
        return torch.cat(
            [scores[:, :_COMPONENTS], scores[:, _COMPONENTS:].norm(dim=1, keepdim=True)], 1
        )

    return _accuracy(features(real), features(synthetic), seen, None)


def patch_accuracy(real: Tensor, synthetic: Sequence[Tensor]) -> float:
    """For the 7×7 patches of abundances [H, W, R], NaN where they are not known, and of several maps."""
    if min(real.shape[:2]) < _PATCH:
        return math.nan
    ours = _patch_features(real)
    whole = ours.isfinite().all(-1)
    if not _enough(seen := _checkerboard(whole.shape, 20)[whole]):
        return math.nan
    each, random, theirs = -(-len(seen) // len(synthetic)), np.random.default_rng(0), []
    for maps in synthetic:
        features = _patch_features(maps).flatten(0, 1)
        taken = random.choice(len(features), each, replace=each > len(features))
        theirs.append(features[torch.from_numpy(taken)])
    # The first maps are learned from and the last tested on.
    places = (~seen).long().argsort(stable=True).argsort()
    return _accuracy(ours[whole], torch.cat(theirs)[places], seen, 4)


def copied_share(real: Tensor, synthetic: Sequence[Tensor]) -> float:
    """The share of the maps' 32×32 windows, other than nearly flat ones, that repeat one of the real
    abundances, flipped or by quarter turns."""
    if min(real.shape[:2]) < _WINDOW:
        return math.nan
    tiles = (maps.unfold(0, _WINDOW, _WINDOW).unfold(1, _WINDOW, _WINDOW) for maps in synthetic)
    windows = torch.cat([each.flatten(0, 1) for each in tiles]).float()
    variances = windows.var((2, 3), correction=0).sum(1)
    varied = variances > 0.1 * real[real.isfinite().all(-1)].var(0, correction=0).sum()
    image = real.float().nan_to_num(-1).movedim(-1, 0)
    powers = avg_pool2d(image.square().sum(0, True), _WINDOW, 1)[0] * _WINDOW**2
    spectrum, size, gaps = torch.fft.rfft2(image), image.shape[1:], []
    for window in windows[varied]:
        views = torch.stack(
            [own.rot90(turns, (1, 2)) for own in (window, window.flip(1)) for turns in range(4)]
        )
        products = torch.fft.irfft2((spectrum * torch.fft.rfft2(views, size).conj()).sum(1), size)
        nearest = (powers - 2 * products[:, : len(powers), : powers.shape[1]]).min()
        gaps.append(float(nearest + window.square().sum()) / _WINDOW**2)
    return float((torch.tensor(gaps) < _COPY * variances[varied]).double().mean())


def _checkerboard(shape: Sequence[int], side: int) -> Tensor:
    return (torch.arange(shape[0])[:, None] // side + torch.arange(shape[1]) // side) % 2 == 0


def _enough(seen: Tensor) -> bool:
    return _FEWEST <= int(seen.sum()) <= len(seen) - _FEWEST


def _accuracy(real: Tensor, synthetic: Tensor, seen: Tensor, depth: int | None) -> float:
    from sklearn.ensemble import HistGradientBoostingClassifier

    def labelled(rows: Tensor) -> tuple[np.ndarray, np.ndarray]:
        return torch.cat([real[rows], synthetic[rows]]).numpy(), np.repeat([0, 1], int(rows.sum()))

    trees = HistGradientBoostingClassifier(max_depth=depth, early_stopping=False, random_state=0)
    return float(trees.fit(*labelled(seen)).score(*labelled(~seen)))


def _patch_features(maps: Tensor) -> Tensor:
    """Of each material: its centre, mean, spread, curvature, and mean and steepest slope."""
    image, side = maps.double().movedim(-1, 0), _PATCH
    down, across = image.diff(dim=1), image.diff(dim=2)
    curvature = (down.diff(dim=1)[:, :, 1:-1] + across.diff(dim=2)[:, 1:-1]).abs()
    slopes = (down.abs(), (side - 1, side)), (across.abs(), (side, side - 1))
    mean = avg_pool2d(image, side, 1)
    features = [
        image[:, side // 2 : -(side // 2), side // 2 : -(side // 2)],
        mean,
        (avg_pool2d(image.square(), side, 1) - mean.square()).clamp(min=0).sqrt(),
        avg_pool2d(curvature, side - 2, 1),
        torch.add(*(avg_pool2d(*each, 1) for each in slopes)),
        torch.maximum(*(max_pool2d(*each, 1) for each in slopes)),
    ]
    return torch.cat(features).movedim(0, -1)
