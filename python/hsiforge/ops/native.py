"""The one door to the native kernels, and the one way an op is registered with torch."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor

from hsiforge import _core, runtime
from hsiforge.core import checks
from hsiforge.ops.memory import new_output

_PRECISIONS = {torch.float32: "float32", torch.float64: "float64"}
FLOATS = tuple(_PRECISIONS)
# Asking whether one of these is a tensor takes ten times as long as looking here.
_NUMBERS = frozenset([int, float, bool, list, tuple, type(None)])

Word = Tensor | int | float | None


def launch(kernel: str, *arguments: Word) -> None:
    """Runs a kernel, given the fields of its argument struct in order.

    The first floating-point tensor sets the precision and device. Ops check shapes and dtypes.
    """
    places = [
        at
        for at, each in enumerate(arguments)
        if type(each) not in _NUMBERS and isinstance(each, Tensor)
    ]
    words: list[Any] = list(arguments)
    for at in places:
        if (lead := words[at]).dtype in _PRECISIONS:
            break
    on_cpu = lead.is_cpu
    for at in places:
        tensor = words[at]
        if not (tensor.is_cpu if on_cpu else tensor.device == lead.device):
            raise ValueError(f"tensors must share a device, not {lead.device} and {tensor.device}")
        if not tensor.is_contiguous():
            raise ValueError(f"{kernel} needs contiguous tensors")
        words[at] = tensor.data_ptr()
    name = f"{kernel}_{_PRECISIONS[lead.dtype]}"
    if on_cpu:
        _core.run(runtime.backend(), name, words, torch.get_num_threads(), 0)
    else:
        with torch.cuda.device(runtime.usable_device(lead.device)):
            _core.run("cuda", name, words, 1, torch.cuda.current_stream().cuda_stream)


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


def origin_of(first_row: int, width: int) -> int:
    """The first pixel of a strip of a scene. Four pixels share a draw of noise."""
    if checks.integer("first_row", first_row, 0, checks.MAX_SIDE) % 4:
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


def refuse_gradients_with_out(*inputs: Tensor) -> None:
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs):
        raise ValueError("out= cannot be used where gradients are needed; leave it out")


def keep_inputs(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    """Saves the tensor inputs as ctx.saved_tensors and the others as ctx.settings."""
    ctx.save_for_backward(*(value for value in inputs if isinstance(value, Tensor)))
    ctx.settings = [value for value in inputs if not isinstance(value, Tensor)]


def define(
    schema: str,
    kernel: Callable[..., Any],
    fake: Callable[..., Any],
    backward: Callable[..., Any] | None = None,
    setup: Callable[..., None] = keep_inputs,
) -> Any:
    """Registers torch.ops.hsiforge.<name>. Without `backward`, asking for a gradient raises.

    Gives a function that calls the op, or the kernel itself where torch has nothing to record:
    the way through its dispatcher takes longer than a small patch does.
    """
    name, _, signature = schema.partition("(")
    qualified = f"hsiforge::{name}"

    def refuse(ctx: Any, *gradients: Tensor) -> NoReturn:
        raise NotImplementedError(f"hsiforge's {name} has no gradient; detach its inputs")

    torch.library.define(qualified, f"({signature}", tags=(torch.Tag.pt2_compliant_tag,))
    torch.library.impl(qualified, "default", kernel)
    torch.library.register_fake(qualified, fake)
    if backward:
        torch.library.register_autograd(qualified, backward, setup_context=setup)
    elif "!" not in schema:  # torch has no autograd for ops that write in place
        torch.library.register_autograd(qualified, refuse)
    op = getattr(torch.ops.hsiforge, name).default

    def call(*arguments: Any) -> Any:
        return (kernel if _unobserved(arguments) else op)(*arguments)

    call.op = op  # type: ignore[attr-defined]
    return call


def _unobserved(arguments: Sequence[Any]) -> bool:
    """Whether these are plain tensors, with no gradient, compiler, tracer or transform at work."""
    if torch.compiler.is_compiling():
        return False
    for each in arguments:
        if type(each) not in _NUMBERS and (
            type(each) is not Tensor or each.requires_grad or each.is_meta or each.is_neg()
        ):
            return False
    return not (
        torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch._C._get_tracing_state()
        or torch._C._autograd._profiler_enabled()
    )
