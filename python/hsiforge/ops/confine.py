"""Holds per-pixel endmembers between 0 and a ceiling, so that they mix to their old mixture held likewise."""

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import native
from hsiforge.ops.registration import define


def _check(endmembers: Tensor, abundances: Tensor, ceiling: float) -> None:
    native.check_dtype((torch.float32,), endmembers=endmembers, abundances=abundances)
    checks.shape("abundances", abundances, "pixels", "materials")
    checks.shape("endmembers", endmembers, *abundances.shape, "bands")
    checks.integer("the number of materials", abundances.shape[1], 1, checks.MAX_MATERIALS)
    checks.number("ceiling", ceiling, 0)


def _run(endmembers: Tensor, abundances: Tensor, ceiling: float) -> None:
    _check(endmembers, abundances, ceiling)
    pixels, materials, bands = endmembers.shape
    if endmembers.numel():
        native.launch(
            "confine",
            endmembers=endmembers,
            abundances=abundances.contiguous(),
            pixels=pixels,
            materials=materials,
            bands=bands,
            ceiling=ceiling,
        )


confine_ = define(
    "confine_(Tensor(a!) endmembers, Tensor abundances, float ceiling) -> ()", _run, _check
)
