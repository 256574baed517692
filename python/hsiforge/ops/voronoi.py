"""One-hot maps of the nearest site's material."""

from typing import Any

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import native
from hsiforge.ops.memory import new_output


def _shape(sites: Tensor, height: int, width: int, materials: int, square: int) -> list[int]:
    checks.size((height, width))
    checks.integer("materials", materials, 1, checks.MAX_MATERIALS)
    checks.integer("square", square, 1, checks.MAX_SIDE)
    native.check_dtype((torch.int64,), sites=sites)
    checks.shape("sites", sites, "scenes", -(-height // square), -(-width // square), 3)
    return [sites.shape[0], height, width, materials]


def _run(sites: Tensor, height: int, width: int, materials: int, square: int) -> Tensor:
    out = new_output(sites, _shape(sites, height, width, materials, square), torch.float32)
    if out.numel():
        native.launch("voronoi", sites.contiguous(), out, *out.shape, square)
    return out


def _fake(sites: Tensor, *sizes: Any) -> Tensor:
    return sites.new_empty(_shape(sites, *sizes), dtype=torch.float32)


# `sites` holds a row, a column and a material for each square of a grid, inside that square.
voronoi = native.define(
    "voronoi(Tensor sites, SymInt height, SymInt width, SymInt materials, SymInt square) -> Tensor",
    _run,
    _fake,
)
