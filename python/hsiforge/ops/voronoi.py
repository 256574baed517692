"""One-hot maps of the nearest site's material."""

from typing import Any

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import native
from hsiforge.ops.memory import new_output
from hsiforge.ops.registration import define


def _shape(
    sites: Tensor,
    height: int,
    width: int,
    materials: int,
    square: int,
    squares: Tensor | None = None,
) -> list[int]:
    checks.size((height, width))
    checks.integer("materials", materials, 1, checks.MAX_MATERIALS)
    checks.integer("square", square, 1, checks.MAX_SIDE)
    native.check_dtype((torch.int64,), sites=sites)
    checks.shape("sites", sites, "scenes", -(-height // square), -(-width // square), 3)
    native.check_optional("squares", squares, torch.int64, sites.shape[0])
    return [sites.shape[0], height, width, materials]


def _run(
    sites: Tensor,
    height: int,
    width: int,
    materials: int,
    square: int,
    squares: Tensor | None = None,
) -> Tensor:
    out = new_output(sites, _shape(sites, height, width, materials, square, squares), torch.float32)
    if out.numel():
        native.launch(
            "voronoi",
            sites=sites.contiguous(),
            out=out,
            count=len(out),
            height=height,
            width=width,
            materials=materials,
            square=square,
            squares=native.contiguous(squares),
        )
    return out


def _fake(sites: Tensor, *sizes: Any) -> Tensor:
    return sites.new_empty(_shape(sites, *sizes), dtype=torch.float32)


# `sites` holds a row, a column and a material for each square of a grid, inside that square.
# `squares` give each scene its own, of at least `square`; its fewer sites then come first.
voronoi = define(
    "voronoi(Tensor sites, SymInt height, SymInt width, SymInt materials, SymInt square, "
    "Tensor? squares=None) -> Tensor",
    _run,
    _fake,
)
