"""The one door to the native kernels, and the checks that ops share."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from hsiforge import _core, runtime
from hsiforge.core import checks
from hsiforge.ops.memory import new_output

FLOATS = (torch.float32, torch.float64)
_NUMBERS = checks.PLAIN_TYPES - {list}
_DTYPE_NAMES = {
    getattr(torch, name): name for name in ("float32", "float64", "int32", "int64", "bool")
}


def launch(kernel: str, **arguments: Any) -> None:
    """Runs a kernel, given each field of its argument struct by name.

    The first floating-point tensor sets the precision and device. The native side holds every
    argument to its field's type; ops check the shapes.
    """
    name, device, values = described(kernel, arguments)
    if device.type == "cpu":
        _core.run(runtime.backend(), name, values, torch.get_num_threads(), 0)
    else:
        with torch.cuda.device(runtime.usable_device(device)):
            _core.run("cuda", name, values, 1, torch.cuda.current_stream().cuda_stream)


def described(kernel: str, arguments: dict[str, Any]) -> tuple[str, torch.device, dict[str, Any]]:
    """The kernel's full name, its device, and the arguments with each tensor as (dtype, address)."""
    tensors: list[Tensor] = []
    values = {
        key: each if type(each) in _NUMBERS else _plain(each, tensors)
        for key, each in arguments.items()
    }
    device, precision = tensors[0].device, "float32"
    for tensor in reversed(tensors):
        if tensor.device != device:
            raise ValueError(f"tensors must share a device, not {device} and {tensor.device}")
        if not tensor.is_contiguous():
            raise ValueError(f"{kernel} needs contiguous tensors")
        if tensor.dtype in FLOATS:
            precision = _DTYPE_NAMES[tensor.dtype]
    return f"{kernel}_{precision}", device, values


def _plain(value: Any, tensors: list[Tensor]) -> Any:
    if type(value) is list:
        return [each if type(each) in _NUMBERS else _plain(each, tensors) for each in value]
    if not isinstance(value, Tensor):
        return value
    tensors.append(value)
    return _DTYPE_NAMES.get(value.dtype) or str(value.dtype), value.data_ptr()


def contiguous(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.contiguous()


def check_dtype(allowed: Sequence[torch.dtype] = FLOATS, /, **tensors: Tensor) -> None:
    """The tensors must share one of the allowed dtypes."""
    for name, tensor in tensors.items():
        if tensor.dtype not in allowed:
            raise TypeError(f"{name} must be {' or '.join(map(str, allowed))}, not {tensor.dtype}")
        allowed = (tensor.dtype,)


def check_scenes(scenes: Tensor, count: int | str, seed: int) -> None:
    """Checks what keys an op's randomness: the index of each scene of the batch, and the seed."""
    check_dtype((torch.int64,), scenes=scenes)
    checks.shape("scenes", scenes, count)
    checks.seed(seed)


def origin_of(first_row: int, width: int, noisy: bool = True) -> int:
    """The first pixel of a strip of a scene. Four pixels share a draw of noise."""
    if checks.integer("first_row", first_row, 0, checks.MAX_SIDE) % 4 and noisy:
        raise ValueError(f"first_row must be a multiple of 4, not {first_row}")
    return first_row * width


def _extent(tensor: Tensor) -> tuple[int, int]:
    if tensor.is_contiguous():
        return (start := tensor.data_ptr()), start + tensor.nbytes
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr(), tensor.data_ptr() + (last + 1) * tensor.element_size()


def overlap(first: Tensor, second: Tensor) -> bool:
    if first.numel() == 0 or second.numel() == 0:
        return False
    (start, end), (other_start, other_end) = _extent(first), _extent(second)
    return start < other_end and other_start < end


def write_into(out: Tensor, inputs: Sequence[Tensor], fill: Callable[[Tensor], object]) -> None:
    """Has `fill` write the caller's `out`: directly, unless it is strided or overlaps an input."""
    if out.is_contiguous() and not any(overlap(out, tensor) for tensor in inputs):
        fill(out)
    else:
        fill(result := new_output(out, out.shape))
        out.copy_(result)


def is_tracked(*tensors: Tensor) -> bool:
    """Whether autograd or a function transform follows any of them."""
    recording = torch.is_grad_enabled()
    return any((recording and t.requires_grad) or checks.is_transformed(t) for t in tensors)


def refuse_gradients_with_out(*tensors: Tensor) -> None:
    if is_tracked(*tensors):
        raise ValueError("out= cannot be used with gradients or vmap; leave it out")


def check_optional(name: str, tensor: Tensor | None, dtype: torch.dtype, *shape: int | str) -> None:
    """An optional argument."""
    if tensor is not None:
        check_dtype((dtype,), **{name: tensor})
        checks.shape(name, tensor, *shape)
