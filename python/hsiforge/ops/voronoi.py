"""One-hot maps of the nearest site's material."""

from typing import Any

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import native
from hsiforge.ops.memory import new_output
from hsiforge.ops.registration import define

NO_SITE = 1 << 24  # the key of one that a scene lacks, which sorts last


def count_squares(height: int, width: int, square: int) -> tuple[int, int]:
    """Down and across a map."""
    checks.size((height, width))
    checks.integer("square", square, 1, checks.MAX_SIDE)
    return -(-height // square), -(-width // square)


def _sites_shape(
    draws: Tensor, height: int, width: int, square: int, squares: Tensor | None = None
) -> list[int]:
    down, across = count_squares(height, width, square)
    native.check_dtype((torch.float32,), draws=draws)
    checks.shape("draws", draws, "scenes", 3 * down * across)
    native.check_optional("squares", squares, torch.int64, draws.shape[0])
    return [draws.shape[0], down, across, 3]


def _place_sites(
    draws: Tensor, height: int, width: int, square: int, squares: Tensor | None = None
) -> Tensor:
    out = draws.new_empty(_sites_shape(draws, height, width, square, squares), dtype=torch.int64)
    if out.numel():
        native.launch(
            "voronoi_sites",
            draws=draws.contiguous(),
            sites=out,
            count=len(out),
            height=height,
            width=width,
            square=square,
            squares=native.contiguous(squares),
        )
    return out


# Sites as `voronoi` takes them, from uniform draws, with a random key in place of each material.
voronoi_sites = define(
    "voronoi_sites(Tensor draws, SymInt height, SymInt width, SymInt square, "
    "Tensor? squares=None) -> Tensor",
    _place_sites,
    lambda draws, *sizes: draws.new_empty(_sites_shape(draws, *sizes), dtype=torch.int64),
)


def _shape(
    sites: Tensor,
    height: int,
    width: int,
    materials: int,
    square: int,
    squares: Tensor | None = None,
) -> list[int]:
    checks.integer("materials", materials, 1, checks.MAX_MATERIALS)
    native.check_dtype((torch.int64,), sites=sites)
    checks.shape("sites", sites, "scenes", *count_squares(height, width, square), 3)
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
