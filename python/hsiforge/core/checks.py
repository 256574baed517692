"""Checks of users' arguments, whose errors name the argument, and the limits they enforce."""

import functools
import math
import numbers
import operator
from collections.abc import Collection, Sequence
from typing import SupportsIndex

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

MAX_MATERIALS = 32
MAX_SPECTRA = 10_000  # in a library to unmix with
MAX_SIDE = 32768
MAX_VALUES = 2**32  # in one array that is held in memory, 16 GiB
MAX_SEED = 2**63 - 1
MAX_SCENE_INDEX = 2**48 - 1
SIMPLEX_TOLERANCE = 1e-3
# Asking whether one of these is a tensor takes ten times as long as looking here.
PLAIN_TYPES = frozenset([int, float, bool, list, tuple, type(None)])


def integer(name: str, value: object, low: int, high: int | None = None) -> int:
    if type(value) is int and low <= value and (high is None or value <= high):
        return value  # the checks below take microseconds, which small patches notice
    if isinstance(value, bool) or not isinstance(value, numbers.Integral | torch.SymInt):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    whole = int(value) if isinstance(value, numbers.Integral) else value
    if whole < low or (high is not None and whole > high):
        bounds = f"at least {low}" if high is None else f"from {low} to {high}"
        raise ValueError(f"{name} must be {bounds}, not {value}")
    return whole  # type: ignore[return-value]


def number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    if type(value) not in (float, int) and (
        isinstance(value, bool) or not isinstance(value, numbers.Real)
    ):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not low <= (real := float(value)) <= high:  # type: ignore[arg-type]
        bounds = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise ValueError(f"{name} must be {bounds}, not {value}")
    return real


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def seed(value: object) -> int:
    return integer("seed", value, 0, MAX_SEED)


def size(value: int | Sequence[int]) -> tuple[int, int]:
    """(height, width) from a pair, or from one number for a square."""
    sides = tuple(value) if isinstance(value, Sequence) else (value, value)
    if len(sides) != 2:
        raise ValueError(f"size must be one number or (height, width), not {value!r}")
    return integer("size", sides[0], 1, MAX_SIDE), integer("size", sides[1], 1, MAX_SIDE)


def shape(name: str, tensor: Tensor, *expected: int | str) -> None:
    """A number in `expected` must match; a word stands for any length."""
    if tensor.shape == expected:
        return
    if tensor.ndim != len(expected) or any(
        not isinstance(want, str) and want != have
        for want, have in zip(expected, tensor.shape, strict=True)
    ):
        wanted = ", ".join(map(str, expected))
        raise ValueError(f"{name} must have shape [{wanted}], not {list(tensor.shape)}")


def is_transformed(value: object) -> bool:
    """Whether it is a tensor inside one of torch.func's transforms, or has a forward derivative."""
    if not isinstance(value, Tensor):
        return False
    if type(value) is Tensor and not torch.compiler.is_compiling():
        try:
            value.data_ptr()
        except RuntimeError:  # a transform's tensors have no memory of their own
            return True
    return forward_ad.unpack_dual(value).tangent is not None


def is_recording(tensor: Tensor) -> bool:
    """Whether a compiler, a transform or a CUDA graph is, so that the values cannot be looked at."""
    return (
        torch.compiler.is_compiling()
        or is_transformed(tensor)
        or (tensor.is_cuda and torch.cuda.is_current_stream_capturing())
    )


def simplex(name: str, abundances: Tensor) -> None:
    """Refuses negative abundances and sums other than 1. A pixel with a NaN passes."""
    if abundances.numel() == 0 or is_recording(abundances):
        return
    values = abundances.detach()
    is_plain = type(values) is Tensor and values.dtype in (torch.float32, torch.float64)
    if is_plain and values.is_cpu and values.shape[-1] <= 8:
        # Column by column in NumPy: torch's sum over so short an axis takes twice as long.
        rows = values.numpy().reshape(-1, values.shape[-1])
        with np.errstate(invalid="ignore", over="ignore"):
            sums = functools.reduce(np.add, rows.T)
        least, smallest, largest = rows.min(), sums.min(), sums.max()
    else:
        least, smallest, largest = torch.stack([values.min(), *values.sum(-1).aminmax()]).tolist()
    if least >= -SIMPLEX_TOLERANCE and max(largest - 1, 1 - smallest) <= SIMPLEX_TOLERANCE:
        return
    excess = values.sum(-1) - 1
    for faults, problem in (
        ((values < -SIMPLEX_TOLERANCE).any(-1) & ~excess.isnan(), "must not be negative"),
        (excess.abs() > SIMPLEX_TOLERANCE, "must sum to 1 over the last axis"),
    ):
        if faults.any():
            where = tuple(faults.nonzero()[0].tolist())
            found = ", ".join(f"{value:.4g}" for value in values[where].tolist())
            raise ValueError(f"{name} {problem}, but pixel {list(where)} is [{found}]")


def index(value: SupportsIndex, count: int) -> int:
    """A scene's place among `count`, from the end if negative."""
    if not -count <= (place := operator.index(value)) < count:
        raise IndexError(f"there is no scene {place} among {count}")
    return place % count
