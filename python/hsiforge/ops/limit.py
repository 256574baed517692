"""Limits on how pure each pixel is and how many materials it holds."""

from typing import Any

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import native
from hsiforge.ops.memory import new_output
from hsiforge.ops.registration import define


def _check(
    maps: Tensor, max_purity: float, max_materials: int, limits: Tensor | None = None
) -> None:
    native.check_dtype(maps=maps)
    checks.shape("maps", maps, "scenes", "pixels", "materials")
    checks.integer("the number of materials", maps.shape[2], 0, checks.MAX_SPECTRA)
    checks.number("max_purity", max_purity, 0)
    checks.integer("max_materials", max_materials, 1)
    native.check_optional("limits", limits, torch.float64, maps.shape[0], 2)


def _run(
    maps: Tensor, max_purity: float, max_materials: int, limits: Tensor | None = None
) -> Tensor:
    _check(maps, max_purity, max_materials, limits)
    out = new_output(maps, maps.shape)
    if out.numel():
        count, pixels, materials = maps.shape
        native.launch(
            "limit",
            maps=maps.contiguous(),
            out=out,
            count=count,
            pixels=pixels,
            materials=materials,
            max_purity=max_purity,
            max_materials=max_materials,
            limits=native.contiguous(limits),
        )
    return out


def _fake(maps: Tensor, *arguments: Any) -> Tensor:
    _check(maps, *arguments)
    return maps.new_empty(maps.shape)


# An infinite `max_purity` is none. `limits` give each scene its own of the two.
limit = define(
    "limit(Tensor maps, float max_purity, SymInt max_materials, Tensor? limits=None) -> Tensor",
    _run,
    _fake,
)
