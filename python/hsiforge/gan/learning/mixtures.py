"""Fits the Gaussian modes of what the codes leave open, given the codes and the abundances."""

from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from hsiforge.gan.learning.residuals import Residuals
from hsiforge.ops.components import CODES, CONTEXT, MOST_MODES, TAIL

_PIXELS_PER_MODE = 60
_FEWEST_PIXELS = 16  # from which a material's modes are fitted
_ROUNDS = 15
_SOFT_ROUNDS = 8
_BLUR = 0.05  # more variance in each mode while pixels are assigned, or none would ever change
_TAIL_WEIGHT = 8.0  # of all that is left open beside one code, in the first clustering
_PRIOR_PIXELS = 0.5  # with a material's usual covariance, in each of its modes
_LEAST_NOISE = 0.02  # of a band's first estimate
_LEAST_SPREAD = 0.05  # of a mode, in any part of the context


class Mixture(NamedTuple):
    """One material's part of the tables of csrc/math/components.h."""

    odds: Tensor
    gates: Tensor
    maps: Tensor


class Clusters(NamedTuple):
    rows: Tensor  # [n], the pixels
    weights: Tensor  # [K, n], each row summing to 1
    sizes: Tensor  # [K], in pixels
    centres: Tensor  # [K, D]
    covariances: Tensor  # [K, D, D]


def clusters_of(
    abundances: Tensor, material: int, values: Tensor, random: torch.Generator
) -> Clusters:
    """Of the pixels that a material leads. `values` [P, D] are the context and then what is left open."""
    share = abundances[:, material]
    purest = share.topk(min(_FEWEST_PIXELS, len(share))).indices
    rows = (abundances.argmax(1) == material).index_fill(0, purest, True).nonzero()[:, 0]
    own = values[rows]
    count = min(MOST_MODES, max(1, len(rows) // _PIXELS_PER_MODE))
    members = one_hot(_k_means(_standardised(own), count, random)).T.to(own.dtype)
    found = _moments(rows, own, members[members.sum(1) > 0])
    for _ in range(_SOFT_ROUNDS):
        members = _responsibilities(found, own)
        found = _moments(rows, own, members[members.sum(1) > 1])
    return found


def mixture_of(clusters: Clusters, residuals: Residuals) -> tuple[Mixture, Tensor]:
    """And for each mode [K, C, C], by how much its covariance with the noise exceeds the real pixels'."""
    centres, covariances = clusters.centres, clusters.covariances
    identity = torch.eye(CONTEXT, dtype=centres.dtype)
    root = torch.linalg.cholesky(covariances[:, :CONTEXT, :CONTEXT])
    whitening = torch.linalg.solve_triangular(root.mT, identity, upper=True)
    gates = torch.cat([-centres[:, None, :CONTEXT] @ whitening, whitening], 1)
    odds = (clusters.sizes / clusters.sizes.sum()).log() - root.diagonal(0, 1, 2).log().sum(1)
    slopes = whitening.mT @ covariances[:, :CONTEXT, CONTEXT:]
    open_part = covariances[:, CONTEXT:, CONTEXT:] - slopes.mT @ slopes

    # The render adds the noise again, so it is taken out, as far as there is any variance to take.
    noise = residuals.noise_covariance(clusters.weights, clusters.rows)
    least = 1e-6 * open_part[:, :-1, :-1].diagonal(0, 1, 2).mean(1) + 1e-100
    noise[:, :-1, :-1].diagonal(0, 1, 2).add_(least[:, None])
    noise[:, -1, -1] += 1e-6
    unit = torch.linalg.cholesky(noise)
    halfway = torch.linalg.solve_triangular(unit, open_part, upper=False)
    sizes, axes = torch.linalg.eigh(torch.linalg.solve_triangular(unit, halfway.mT, upper=False))
    axes = (unit @ axes).mT
    kept = _water_filled(sizes.flip(1) - 1)
    tail = axes.flip(1)[:, :TAIL] * kept.sqrt()[..., None]
    # The first normals are textured, so they should point alike in neighbouring modes.
    tail = tail * torch.where((tail * tail[clusters.sizes.argmax()]).sum(2, True) < 0, -1, 1)
    excess = tail.mT @ tail + noise - open_part
    maps = torch.cat([centres[:, None, CONTEXT:], slopes, tail], 1)
    return Mixture(odds, gates, maps), excess[:, :-1, :-1]


def with_noise_that_fits(residuals: Residuals, clusters: list[Clusters], rounds: int) -> Residuals:
    """With less noise in the bands where it alone is more than the modes have, and more in the others."""
    axes = residuals.axes
    leverage, shares = axes.square().sum(0), torch.ones_like(residuals.floor)
    gained = (2 * residuals.log_gain).exp()
    variance = (
        gained.mean() * residuals.floor + gained @ residuals.signal / len(gained) * residuals.photon
    )
    fitted, left = residuals, variance * (1 - leverage)
    for _ in range(rounds):
        parts = [torch.tensordot(own.sizes, mixture_of(own, fitted)[1], 1) for own in clusters]
        excess = reduce(torch.add, parts)
        in_bands = (axes * (excess @ axes)).sum(0) / len(gained)
        shares = (shares - in_bands / (variance + 1e-300)).clamp(min=_LEAST_NOISE)
        shares *= (left.sum() + 1e-300) / (left @ shares + 1e-300)
        fitted = residuals._replace(
            floor=residuals.floor * shares, photon=residuals.photon * shares
        )
    return fitted


def stacked(mixtures: list[Mixture]) -> dict[str, Tensor]:
    most = max(len(each.odds) for each in mixtures)

    def padded(table: Tensor) -> Tensor:
        return pad(table, (*[0] * (2 * table.ndim - 1), most - len(table)))

    tables = zip(Mixture._fields, zip(*mixtures, strict=True), strict=True)
    counts = torch.tensor([len(each.odds) for each in mixtures])
    return {name: torch.stack([*map(padded, own)]).float() for name, own in tables} | {
        "counts": counts
    }


def _water_filled(spare: Tensor) -> Tensor:
    """The first TAIL of each row of falling variances [K, D], all lowered by one amount until what is
    above zero has the row's sum. To cut off the negative ones alone would add variance."""
    counts = torch.arange(1, TAIL + 1)
    levels = (spare[:, :TAIL].cumsum(1) - spare.sum(1, True).clamp(min=0)) / counts
    return (spare[:, :TAIL] - levels.amax(1, True)).clamp(min=0)


def _standardised(values: Tensor) -> Tensor:
    centred = values - values.mean(0)
    spreads = centred.square().mean(0).sqrt()
    spreads[CODES:CONTEXT] = spreads[CODES:CONTEXT].norm() / 2 + _LEAST_SPREAD
    spreads[CONTEXT:-1] = spreads[CONTEXT:-1].norm() / _TAIL_WEIGHT
    return centred / spreads.clamp(min=1e-100)


def _k_means(values: Tensor, count: int, random: torch.Generator) -> Tensor:
    centres = values[torch.randperm(len(values), generator=random)[:count]]
    for _ in range(_ROUNDS):
        labels = torch.cdist(values, centres).argmin(1)
        sizes = labels.bincount(minlength=count)
        centres = (torch.zeros_like(centres).index_add_(0, labels, values) / sizes[:, None])[
            sizes > 0
        ]
        count = len(centres)
    return labels


def _moments(rows: Tensor, values: Tensor, members: Tensor) -> Clusters:
    sizes = members.sum(1)
    weights = members / sizes[:, None]
    centres = weights @ values
    covariances = torch.stack(
        [
            (centred := values[own > 0] - centre).T @ (centred * own[own > 0, None])
            for own, centre in zip(weights, centres, strict=True)
        ]
    )
    usual = (covariances * sizes[:, None, None]).sum(0) / sizes.sum()
    prior = (_PRIOR_PIXELS / (sizes + _PRIOR_PIXELS))[:, None, None]
    covariances = covariances.lerp(usual, prior)
    covariances.diagonal(0, 1, 2)[:, :CONTEXT] += _LEAST_SPREAD**2
    return Clusters(rows, weights, sizes, centres, covariances)


def _responsibilities(clusters: Clusters, values: Tensor) -> Tensor:
    covariances = clusters.covariances.clone()
    diagonal = covariances.diagonal(0, 1, 2)
    diagonal += _BLUR * diagonal + 1e-100
    logs = []
    for root, centre in zip(torch.linalg.cholesky(covariances), clusters.centres, strict=True):
        whitened = torch.linalg.solve_triangular(root, (values - centre).T, upper=False)
        logs.append(-0.5 * whitened.square().sum(0) - root.diagonal().log().sum())
    chances = (torch.stack(logs) + clusters.sizes.log()[:, None]).softmax(0)
    return chances.where(chances > 1e-3, 0)
