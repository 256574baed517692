"""Exact non-negative least squares over a large library, with or without a sum of 1."""

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import native
from hsiforge.ops.memory import new_output
from hsiforge.ops.registration import define

PADDING = 32
_GPU_WORKERS, _GPU_WORK_VALUES = 8192, 1 << 27


def _fake(products: Tensor, gram: Tensor, sum_to_one: bool, rank: int) -> Tensor:
    native.check_dtype((torch.float64,), products=products, gram=gram)
    checks.shape("gram", gram, "spectra", "padded spectra")
    spectra = checks.integer("the number of spectra", gram.shape[0], 1, checks.MAX_SPECTRA)
    checks.shape("gram", gram, spectra, padded := spectra + -spectra % PADDING)
    checks.shape("products", products, "pixels", padded)
    checks.integer("rank", rank, 1)
    return products.new_empty(products.shape[0], spectra)


def _run(products: Tensor, gram: Tensor, sum_to_one: bool, rank: int) -> Tensor:
    out = new_output(products, _fake(products, gram, sum_to_one, rank).shape)
    # One more member enters before another leaves, and the sum is one more dimension.
    room = min(len(gram), rank + 2)
    room += -room % PADDING
    size = 2 * gram.shape[1] + (6 + room) * room
    on_gpu = max(1, min(len(out), _GPU_WORKERS, _GPU_WORK_VALUES // size))
    workers = torch.get_num_threads() if out.is_cpu else on_gpu
    if out.numel():
        native.launch(
            "sparse_least_squares",
            products=products.contiguous(),
            gram=gram.contiguous(),
            out=out,
            work=out.new_zeros(workers, size),
            pixels=len(out),
            spectra=len(gram),
            room=room,
            workers=workers,
            sum_to_one=sum_to_one,
        )
    return out


# As `least_squares`, with the columns of both arrays padded to a multiple of 32. G has at most that
# rank, which is the number of bands.
sparse_least_squares = define(
    "sparse_least_squares(Tensor products, Tensor gram, bool sum_to_one, int rank) -> Tensor",
    _run,
    _fake,
)
