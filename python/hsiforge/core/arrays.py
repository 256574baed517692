"""Lets functions take NumPy arrays or tensors, without copying, and answer in kind."""

import re
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from hsiforge.core.transfers import sent_once

type Values = npt.NDArray[Any]
type Floats = npt.NDArray[np.float64]
type Array = Tensor | Values
type ArrayLike = Tensor | npt.ArrayLike

STRIP_VALUES = 1 << 19
# The names of a spectral axis in netCDF files and in xarray.
BAND_AXIS = re.compile(r"(?i).*(band|wave|spectral|channel|lambda).*|wl|wvl")


def spans_of(step: int, height: int) -> list[slice]:
    return [slice(top, min(height, top + step)) for top in range(0, height, step)]


def row_spans(height: int, row_values: int) -> list[slice]:
    """Cuts a map into strips, so that the steps of a formula take little memory beside it."""
    return spans_of(max(1, STRIP_VALUES // max(1, row_values)), height)


def as_tensor(name: str, value: object) -> Tensor:
    """A tensor of real numbers that shares `value`'s memory where torch can."""
    if isinstance(value, Tensor):
        if value.is_complex() or value.layout != torch.strided:
            raise TypeError(f"{name} must be a dense tensor of real numbers")
        return value
    if isinstance(getattr(value, "dims", None), tuple):
        value = _with_bands_last(value)
    if isinstance(value, np.ma.MaskedArray):
        value = np.ma.filled(value.astype(np.result_type(value, np.float32)), np.nan)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array") from error
    if array.dtype.kind not in "biuf" or array.itemsize > 8:
        raise TypeError(f"{name} must hold real numbers of at most 64 bits, not {array.dtype}")
    flags, item = array.flags, array.itemsize
    odd_strides = [stride for stride in array.strides if stride < 0 or stride % item]
    if odd_strides or not (array.dtype.isnative and flags.aligned):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    elif not flags.writeable:
        # torch has no read-only tensors and warns of that, but inputs are never written to.
        interface = {**array.__array_interface__, "data": (array.ctypes.data, False)}
        array = np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))
    return torch.from_numpy(array)


def _with_bands_last(labelled: Any) -> Any:
    """An xarray says which axis holds its bands, or else its materials."""
    for pattern in BAND_AXIS, re.compile("(?i)(material|endmember|class).*"):
        if named := [axis for axis in labelled.dims if pattern.fullmatch(str(axis))]:
            return labelled.transpose(..., named[-1])
    return labelled


def as_floats(**arrays: object) -> list[Tensor]:
    """The arrays in one precision, NumPy ones on the tensors' device.

    That is float64 if any is, or if all are integers and some too wide for float32.
    """
    tensors = [as_tensor(name, value) for name, value in arrays.items()]
    first = tensors[0].dtype
    if first in (torch.float32, torch.float64) and all(
        t.dtype is first and t.is_cpu for t in tensors
    ):
        return tensors
    deciding = [tensor for tensor in tensors if tensor.is_floating_point()] or tensors
    wide = any(t.element_size() > (4 if t.is_floating_point() else 2) for t in deciding)
    dtype = torch.float64 if wide else torch.float32
    device = device_of(*arrays.values())
    return [
        tensor.to(dtype) if isinstance(value, Tensor) else tensor.to(device, dtype)
        for tensor, value in zip(tensors, arrays.values(), strict=True)
    ]


def on_device(values: Sequence[Any] | Values, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Settings as a tensor, which must not be changed."""
    # Through NumPy, which reads a list several times as fast.
    return sent_once(torch.from_numpy(np.array(values)).to(dtype), device)


def device_of(*values: object) -> torch.device:
    for value in values:
        if isinstance(value, Tensor):
            return value.device
    return torch.device("cpu")


def in_kind(result: Tensor, *inputs: object) -> Any:
    """`result` as a tensor if any input was one, and else as a NumPy array or number."""
    for value in inputs:
        if isinstance(value, Tensor):
            return result
    return result.numpy() if result.ndim else result.numpy()[()]


def as_output(out: object) -> Tensor:
    """A tensor that writes into the caller's `out`."""
    if isinstance(out, Tensor):
        return out
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array or a tensor, not {type(out).__name__}")
    if not (out.flags.writeable and out.flags.aligned and out.dtype.isnative):
        raise ValueError("out must be writable, aligned and in this machine's byte order")
    if any(stride < 0 for stride in out.strides):
        raise ValueError("out must not be a reversed view")
    return torch.from_numpy(out)
