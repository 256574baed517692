"""What the angle and the distance between many pairs of spectra follow from."""

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import native
from hsiforge.ops.registration import define


def _fake(first: Tensor, second: Tensor) -> Tensor:
    native.check_dtype(first=first, second=second)
    longer, shorter = (first, second) if first.ndim >= second.ndim else (second, first)
    checks.integer("the number of axes", shorter.ndim, 1)
    checks.shape("the spectra with fewer axes", shorter, *longer.shape[-shorter.ndim :])
    checks.integer("bands", longer.shape[-1], 1)
    return first.new_empty(*longer.shape[:-1], 3, dtype=torch.float64)


def _run(first: Tensor, second: Tensor) -> Tensor:
    out, bands = _fake(first, second), first.shape[-1]
    if out.numel():
        native.launch(
            "spectral_gaps",
            first=first.contiguous(),
            second=second.contiguous(),
            out=out,
            pairs=out.numel() // 3,
            first_rows=first.numel() // bands,
            second_rows=second.numel() // bands,
            bands=bands,
        )
    return out


# The squared lengths [..., 3] of spectra [..., B], of others, and of their differences. Either side
# may lack leading axes.
spectral_gaps = define("spectral_gaps(Tensor first, Tensor second) -> Tensor", _run, _fake)
