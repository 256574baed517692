"""The one way an op is registered with torch, and made fit for its function transforms."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor

from hsiforge.core import checks

Rule = Callable[..., Any]


def keep_inputs(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    """Saves the tensor inputs as ctx.saved_tensors and the others as ctx.settings."""
    keep(ctx, *(value for value in inputs if isinstance(value, Tensor)))
    ctx.settings = [value for value in inputs if not isinstance(value, Tensor)]


def keep(ctx: Any, *tensors: Tensor | None) -> None:
    """For derivatives in either direction."""
    ctx.save_for_backward(*tensors)
    ctx.save_for_forward(*tensors)


def define(
    schema: str,
    kernel: Rule,
    fake: Rule,
    backward: Rule | None = None,
    jvp: Rule | None = None,
    setup: Rule = keep_inputs,
    vmap: Rule | None = None,
) -> Any:
    """Registers torch.ops.hsiforge.<name>, and gives a function that calls it.

    A derivative without a rule raises. `jvp` gets None for an input with no tangent. `vmap` takes the
    batch's size, each argument's batch axis and the arguments, and gives the result and its axis;
    without it, the op runs once for each item.
    """
    name, _, signature = schema.partition("(")
    qualified, in_place = f"hsiforge::{name}", "!" in schema

    def refuse(ctx: Any, *derivatives: Tensor) -> NoReturn:
        raise NotImplementedError(f"hsiforge's {name} has no gradient; detach its inputs")

    torch.library.define(qualified, f"({signature}", tags=(torch.Tag.pt2_compliant_tag,))
    op = getattr(torch.ops.hsiforge, name).default
    torch.library.impl(qualified, "default", _versioned(kernel, signature) if in_place else kernel)
    torch.library.register_fake(qualified, fake)
    if not in_place:  # torch has no autograd for ops that write in place
        kept = setup if backward else None
        torch.library.register_autograd(qualified, backward or refuse, setup_context=kept)

    # torch takes a registered op's forward derivative to be zero, and torch.func cannot use its
    # backward one. Both work through a Function, which is slower to call.
    class Transformed(torch.autograd.Function):
        @staticmethod
        def forward(*arguments: Any) -> Any:
            return op(*arguments)

        @staticmethod
        def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
            ctx.set_materialize_grads(False)
            ctx.count = len(inputs)
            setup(ctx, inputs, output)

        @staticmethod
        def backward(ctx: Any, *upstream: Any) -> Any:
            if all(each is None for each in upstream):
                return (None,) * ctx.count
            return (backward or refuse)(ctx, *upstream)

        @staticmethod
        def jvp(ctx: Any, *tangents: Any) -> Any:
            return (jvp or refuse)(ctx, *tangents)

        @staticmethod
        def vmap(info: Any, axes: Sequence[Any], *arguments: Any) -> Any:
            if vmap is not None:
                return vmap(info.batch_size, axes, *arguments)
            return _item_by_item(call, info.batch_size, axes, arguments)

    def call(*arguments: Any) -> Any:
        for each in arguments:
            if type(each) not in checks.PLAIN_TYPES and checks.is_transformed(each):
                if in_place:
                    raise NotImplementedError(
                        f"hsiforge's {name} writes in place, so it cannot be transformed"
                    )
                if torch.compiler.is_compiling():  # which cannot trace a forward derivative's rule
                    return torch.compiler.disable(call)(*arguments)
                return Transformed.apply(*arguments)
        if in_place or torch.compiler.is_compiling() or _needs_gradient(arguments):
            return op(*arguments)
        # The op's rule for autograd would find the same, but in half the time of a small call.
        with torch._C._AutoDispatchBelowAutograd():
            return op(*arguments)

    call.op = op  # type: ignore[attr-defined]
    return call


def batch_first(tensor: Tensor, axis: int | None, size: int = 1) -> Tensor:
    """With vmap's axis in front; one that lacks it is repeated `size` times."""
    return tensor.expand(size, *tensor.shape) if axis is None else tensor.movedim(axis, 0)


def sum_of_parts(*parts: Tensor | None) -> Tensor:
    """A tangent, from the parts of those inputs that have one."""
    first, *rest = (part for part in parts if part is not None)
    return sum(rest, first)


def _needs_gradient(arguments: Sequence[Any]) -> bool:
    return torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments)


def _item_by_item(call: Rule, size: int, axes: Sequence[Any], arguments: Sequence[Any]) -> Any:
    results = [
        call(
            *(
                a.select(axis, at) if type(axis) is int else a
                for a, axis in zip(arguments, axes, strict=True)
            )
        )
        for at in range(size)
    ]
    if isinstance(results[0], Tensor):
        return torch.stack(results), 0
    return tuple(map(torch.stack, zip(*results, strict=True))), (0,) * len(results[0])


def _versioned(kernel: Rule, signature: str) -> Rule:
    """Tells autograd of the write, so that a backward pass that needs the old values raises."""
    written = [at for at, parameter in enumerate(signature.split(",")) if "!" in parameter]

    def run(*arguments: Any) -> Any:
        result = kernel(*arguments)
        for at in written:
            torch.autograd.graph.increment_version(arguments[at])
        return result

    return run
