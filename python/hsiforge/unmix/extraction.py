"""Endmembers as the purest pixels of a cube."""

import math
from typing import Any

import torch
from torch import Tensor

from hsiforge import checks
from hsiforge.arrays import ArrayLike, device_of, in_kind
from hsiforge.ops import draw
from hsiforge.unmix.blocks import Blocks


def vca(cube: ArrayLike, materials: int, seed: int = 0, mask: ArrayLike | None = None) -> Any:
    """Vertex component analysis (Nascimento and Bioucas-Dias 2005): endmembers [R, B] of a cube
    [..., B], as its most extreme pixels with the noise outside their subspace removed.

    Pixels with a NaN, or False in `mask`, are left out.
    """
    blocks = Blocks(cube, mask, device_of(cube))
    materials = checks.integer("materials", materials, 2, min(checks.MAX_MATERIALS, blocks.bands))
    count, total = 0, torch.zeros(blocks.bands, dtype=torch.float64, device=blocks.device)
    products = total.outer(total)
    for spectra in map(_usable, blocks):
        count += len(spectra)
        total += spectra.sum(0)
        products.addmm_(spectra.T, spectra)
    if count < materials:
        raise ValueError(f"the cube has {count} usable pixels, too few for {materials} materials")
    mean, moments = total / count, products / count

    variances, axes = torch.linalg.eigh(moments - mean.outer(mean))
    noise = float(variances[:-materials].sum())
    signal = float(moments.trace()) * (1 - materials / blocks.bands) - noise
    # The paper's threshold: a clean cube is projected along rays, which removes shading, and a
    # noisy one onto its affine hull, since rays would magnify the noise of dark pixels.
    along_rays = signal > noise * materials * 10**1.5
    axes = torch.linalg.eigh(moments)[1][:, -materials:] if along_rays else axes[:, 1 - materials :]
    axes = axes * axes.sum(0).ge(0).mul(2).sub(1)  # the library's choice of signs must not matter
    origin = torch.zeros_like(mean) if along_rays else mean
    scores = torch.cat([_usable(block) @ axes for block in blocks]) - origin @ axes
    if along_rays:
        depth = scores @ (mean @ axes)
        points = torch.where((depth > 1e-9 * depth.max())[:, None], scores / depth[:, None], 0)
    else:
        points = torch.cat([scores, scores.norm(dim=1).max().expand(count, 1)], 1)

    scene = torch.zeros(1, dtype=torch.int64, device=blocks.device)
    directions = draw.normal(scene, checks.seed(seed), draw.Stage.VCA, materials, materials)[0]
    chosen: list[int] = []
    found = torch.eye(materials).to(points)[:, -1:]
    for direction in directions.double():
        direction = direction - found @ (torch.linalg.pinv(found) @ direction)
        chosen.append(int((points @ direction).abs().argmax()))
        found = points[chosen].T
    return in_kind((scores[chosen] @ axes.T + origin).to(blocks.dtype), cube)


def _usable(block: Tensor) -> Tensor:
    block = block.detach()
    return block if math.isfinite(block.sum()) else block[block.isfinite().all(1)]
