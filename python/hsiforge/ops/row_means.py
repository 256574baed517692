"""The means along each row of an image that set its noise, whatever the batch or the threads."""

import math

import torch
from torch import Tensor

from hsiforge.ops import native
from hsiforge.ops.registration import define


def _empty(values: Tensor, gains: Tensor | None) -> Tensor:
    native.check_dtype((torch.float32,), values=values)
    if values.ndim < 2 or 0 in values.shape[-2:]:
        raise ValueError(f"values must be [..., width, channels], not {list(values.shape)}")
    native.check_optional("gains", gains, torch.float32, *values.shape[:-1])
    channels = values.shape[-1]
    return values.new_empty(*values.shape[:-2], channels + (channels if gains is None else 1))


def _run(values: Tensor, gains: Tensor | None) -> Tensor:
    if (out := _empty(values, gains)).numel():
        native.launch(
            "row_means",
            values=values.contiguous(),
            gains=native.contiguous(gains),
            out=out,
            rows=math.prod(values.shape[:-2]),
            width=values.shape[-2],
            channels=values.shape[-1],
        )
    return out


# Of values [..., W, C]: each channel's mean and then its mean square, [..., 2 C]. With gains [..., W]:
# each channel's mean times the squared gain, and then that square's mean, [..., C + 1].
row_means = define("row_means(Tensor values, Tensor? gains) -> Tensor", _run, _empty)
