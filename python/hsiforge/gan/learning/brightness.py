"""Fits the mean of a real scene: one spectrum per material, and its scale in each mixture."""

import torch
from torch import Tensor

from hsiforge.gan.model import Pixels, minimise
from hsiforge.gan.parts import Scale
from hsiforge.ops.scale import scale as apply_scale

LOG_BOUND = 2.3  # scales stay between about 1/10 and 10
_WARP_BOUND = 1.5
_RIDGE = 2e-3  # pulls scales to 1 on the mixtures that the scene does not show
_ANCHOR = 0.5  # pulls each spectrum's shape to that of its pure pixels
_MOST_PIXELS = 20_000


def fit(pixels: Pixels, ceiling: float) -> tuple[Tensor, Scale, Tensor]:
    """The mean spectra [R, B], the scale, and each pixel's abundances times its scale [P, R].

    No scale takes a mean much past the ceiling.
    """
    materials = pixels.abundances.shape[1]
    weights = torch.stack([members * weight for members, weight in pixels.classes()]).sum(0)
    kept = _thinned(weights)
    spectra, abundances = pixels.spectra[kept], pixels.abundances[kept]
    weights = weights[kept] * (weights.sum() / weights[kept].sum())
    weighted, total = spectra * weights[:, None], weights @ spectra.square().sum(1)

    pure = [pixels.purest(material) for material in range(materials)]
    shapes = torch.stack([_direction(pixels, members, m) for m, members in enumerate(pure)])
    anchors = _ANCHOR * torch.stack([weights[members[kept]].sum() for members in pure])

    logs = spectra.new_zeros(materials, materials, materials, requires_grad=True)
    warp_logs = spectra.new_zeros(materials, requires_grad=True)
    sizes = torch.stack([pixels.spectra[members].mean(0).norm() for members in pure])
    size_logs = spectra.new_zeros(materials, requires_grad=True)
    free = torch.ones_like(logs)
    free[range(materials), range(materials), range(materials)] = 0  # a pure pixel has scale 1

    peaks = shapes.amax(1) * sizes / ceiling

    def solve() -> tuple[Tensor, Tensor, Scale]:
        # The patch of csrc/math/scale.h, here with gradients. Given it, the spectra are linear.
        control = torch.exp(LOG_BOUND * torch.tanh((logs + logs.mT) * free / (2 * LOG_BOUND)))
        control = control.minimum((1 / (peaks * size_logs.exp())).clamp(min=1)[:, None, None])
        warp = torch.exp(_WARP_BOUND * torch.tanh(warp_logs))
        warped = abundances * warp / (abundances @ warp)[:, None]
        shares = abundances * (
            (warped[:, :, None] * warped[:, None]).flatten(1) @ control.flatten(1).T
        )
        priors = shapes * (sizes * size_logs.exp())[:, None]
        targets = shares.T @ weighted + anchors[:, None] * priors
        means = torch.linalg.solve(shares.T @ (shares * weights[:, None]) + anchors.diag(), targets)
        misfit = total + anchors @ priors.square().sum(1) - (means * targets).sum()
        loss = misfit + _RIDGE * (logs.square().sum() / materials + warp_logs.square().sum())
        return loss, means.detach(), Scale(control.detach().float(), warp.detach().float())

    minimise(lambda: solve()[0], [logs, warp_logs, size_logs], 100)
    _, means, scale = solve()
    return (
        means.clamp(0, ceiling),
        scale,
        pixels.abundances * apply_scale(pixels.abundances.float(), *scale),
    )


def _direction(pixels: Pixels, members: Tensor, material: int) -> Tensor:
    """The unit spectrum of a material's purest pixels."""
    mean = pixels.abundances[members, material] ** 16 @ pixels.spectra[members]
    return mean / mean.norm().clamp(min=1e-300)


def _thinned(weights: Tensor) -> Tensor:
    """Every pixel of a small scene, and an even spread of a large one's."""
    return torch.arange(0, len(weights), -(-len(weights) // _MOST_PIXELS))
