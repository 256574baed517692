"""Finds the few codes that all materials of a pixel share, by factor analysis with mixed loadings."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from hsiforge.gan.learning.residuals import principal_axes
from hsiforge.gan.model import Pixels
from hsiforge.ops.components import CODES

_ROUNDS = 12
_PRIOR_PIXELS = 5.0  # that hold a rare material's loadings near zero


def fit(pixels: Pixels, scores: Tensor, shares: Tensor, light: Tensor) -> tuple[Tensor, Tensor]:
    """The codes [P, CODES] and loadings [R, CODES, C] by which scores [P, C] are near
    Σ share × codes @ loadings. `light` [R, C] is the way in which each material brightens."""
    loadings, left = map(
        torch.stack,
        zip(
            *(_start(pixels.purest(m), scores, shares[:, m], light[m]) for m in range(len(light))),
            strict=True,
        ),
    )
    left = left + 1e-9 * scores.square().mean() + 1e-100
    precisions = 1 / (shares.square() @ left)
    identity = torch.eye(CODES, dtype=scores.dtype)
    pairs = (shares[:, :, None] * shares[:, None]).flatten(1) * precisions[:, None]
    materials, size = len(light), len(light) * CODES
    for done in range(_ROUNDS + 1):
        flat = loadings.flatten(0, 1)
        products = (flat @ flat.T).view(materials, CODES, materials, CODES).transpose(1, 2)
        doubts = torch.linalg.inv(
            identity + (pairs @ products.reshape(-1, CODES**2)).view(-1, CODES, CODES)
        )
        pulls = ((scores @ flat.T).view(-1, materials, CODES) * shares[..., None]).sum(1)
        codes = (doubts * (pulls * precisions[:, None])[:, None]).sum(2)
        if done < _ROUNDS:
            moments = pairs.T @ (doubts + codes[:, :, None] * codes[:, None]).flatten(1)
            gram = (
                moments.view(materials, materials, CODES, CODES).transpose(1, 2).reshape(size, size)
            )
            gram = gram + (_PRIOR_PIXELS / left).repeat_interleave(CODES).diag()
            targets = features(shares, codes).T @ (scores * precisions[:, None])
            loadings = torch.linalg.solve(gram, targets).view(loadings.shape)
    return codes, loadings


def features(shares: Tensor, codes: Tensor) -> Tensor:
    """[P, R × CODES]: what multiplies the flattened loadings."""
    return (shares[:, :, None] * codes[:, None]).flatten(1)


def _start(members: Tensor, scores: Tensor, shares: Tensor, light: Tensor) -> tuple[Tensor, Tensor]:
    """A material's loadings, the first being its brightness, and the variance that each component has
    left."""
    weights = shares[members].square()
    own, along = scores[members] / shares[members, None], normalize(light, dim=0)
    brightness = own @ along
    axes, spread = principal_axes(own - brightness[:, None] * along, weights, scores.shape[1])
    first = along * (weights @ brightness.square() / weights.sum()).sqrt()
    loadings = torch.cat([first[None], (axes * spread[:, None])[: CODES - 1]])
    # A handful of pixels would otherwise seem to be explained exactly.
    return loadings, spread[CODES - 1 :].square().mean() + 1e-4 * loadings.square().sum()
