"""Multiply-adds and nothing else, to measure the processor. It is no op of torch's."""

from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import native

CHAINS = 12


def fma_peak(values: Tensor, steps: int) -> int:
    """Works on `values` in place, and gives the number of operations."""
    native.check_dtype(values=values)
    if not values.numel() or values.numel() % 16:
        raise ValueError("values must be a multiple of 16 in number")
    native.launch(
        "fma_peak", values=values, count=values.numel(), steps=checks.integer("steps", steps, 0)
    )
    return 2 * CHAINS * steps * values.numel()
