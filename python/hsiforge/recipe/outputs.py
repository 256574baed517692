"""Holds what a stage gives to what it declared."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from hsiforge.core import checks
from hsiforge.core.arrays import as_tensor
from hsiforge.core.fields import DTYPES, PIXEL_ENDMEMBERS, STANDARD, Field, is_row_axis
from hsiforge.core.pixel_endmembers import Held, PixelEndmembers
from hsiforge.ops.memory import new_output
from hsiforge.stages.batch import Batch
from hsiforge.stages.plan import VARIABILITY
from hsiforge.stages.stage import is_built_in


def checked_outputs(made: Any, batch: Batch) -> dict[str, Any]:
    """Those that are wanted, as contiguous tensors [N, ...] on the batch's device."""
    stage, declared = batch.step.stage, batch.step.writes
    if not isinstance(made, Mapping):
        raise TypeError(
            f"{stage.label()} must return its fields by name, not {type(made).__name__}"
        )
    if is_built_in(type(stage)):  # whose shapes the tests check
        return {name: _contiguous(made[name]) for name in batch.wanted}
    # A user's stage gives its per-pixel endmembers as an array.
    own = {PIXEL_ENDMEMBERS if name == VARIABILITY.name else name: name for name in declared}
    for name in made.keys() - own.keys() - declared.keys():
        if made[name] is not None:
            raise ValueError(f"{stage.label()} gave {name}, which is not among its writes")
    outputs: dict[str, Any] = {}
    for name, inner in own.items():
        if inner not in batch.wanted:
            continue
        if (value := made.get(name, made.get(inner))) is None:
            raise ValueError(f"{stage.label()} did not give {name}, which is among its writes")
        if inner != VARIABILITY.name:
            outputs[name] = _conformed(value, declared[name], batch)
        elif isinstance(value, PixelEndmembers):
            outputs[inner] = value
        else:
            outputs[inner] = Held(_conformed(value, STANDARD[name], batch))
    if "abundances" in outputs:
        checks.simplex(f"the abundances of {stage.label()}", outputs["abundances"])
    return outputs


def _contiguous(value: Any) -> Any:
    return value.contiguous() if isinstance(value, Tensor) else value


def _conformed(value: Any, field: Field, batch: Batch) -> Tensor:
    what = f"the {field.name} of {batch.step.stage.label()}"
    tensor, sizes, dtype = as_tensor(what, value).detach(), batch.step.sizes, DTYPES[field.dtype]
    if tensor.is_floating_point() and not dtype.is_floating_point:
        raise TypeError(f"{what} must be {field.dtype}, not {tensor.dtype}")
    if tensor.ndim == len(field.axes):  # the same in every scene
        tensor = tensor.expand(len(batch), *tensor.shape)
    lengths = (
        axis
        if axis not in sizes
        else sizes[axis] * len(batch.rows) // batch.size[0]
        if is_row_axis(axis)
        else sizes[axis]
        for axis in field.axes
    )
    checks.shape(what, tensor, len(batch), *lengths)
    if value is batch.get(field.name):
        return tensor.contiguous()
    # A copy, since it may be a view of an input or of something that the stage keeps.
    return new_output(batch.scenes, tensor.shape, dtype).copy_(tensor)
