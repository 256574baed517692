"""The arguments that the steps with spatial penalties share. csrc/math/edges.h has their layout."""

from typing import Any

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import native

SCHEMA = "Tensor usable, float step, float kept, float limit, float relaxation"


def check(dtype: torch.dtype, flows: Tensor, usable: Tensor) -> tuple[int, int, int]:
    """Gives the number of maps, rows and columns."""
    native.check_dtype((dtype,), flows=flows, usable=usable)
    checks.shape("usable", usable, "rows", "columns")
    checks.shape("flows", flows, "maps", 2, *usable.shape)
    return (
        checks.integer("maps", flows.shape[0], 1),
        checks.integer("rows", usable.shape[0], 3),
        checks.integer("columns", usable.shape[1], 1),
    )


def arguments(
    flows: Tensor, usable: Tensor, step: float, kept: float, limit: float, relaxation: float
) -> dict[str, Any]:
    sizes = {"rows": len(usable), "columns": usable.shape[1], "maps": len(flows)}
    rule = {"step": step, "kept": kept, "limit": limit, "relaxation": relaxation}
    return {"usable": usable.contiguous(), "flows": flows, **sizes, **rule}
