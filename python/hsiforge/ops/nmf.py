"""One pass of L1/2-NMF over the pixels."""

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import native

BAND_PADDING = 16
_PIECE, _GPU_PIECE = 512, 128  # pixels


def _fake(
    spectra: Tensor, endmembers: Tensor, shares: Tensor, constant: float, sparsity: float
) -> Tensor:
    native.check_dtype((torch.float32,), spectra=spectra, endmembers=endmembers, shares=shares)
    checks.shape("endmembers", endmembers, "materials", "bands")
    materials, bands = endmembers.shape
    checks.integer("the number of materials", materials, 1, checks.MAX_MATERIALS)
    checks.shape("spectra", spectra, "pixels", bands)
    checks.shape("shares", shares, spectra.shape[0], materials)
    if bands == 0 or bands % BAND_PADDING:
        raise ValueError(f"bands must be padded to a multiple of {BAND_PADDING}, not {bands}")
    return spectra.new_empty(materials, bands + materials)


def _run(
    spectra: Tensor, endmembers: Tensor, shares: Tensor, constant: float, sparsity: float
) -> Tensor:
    materials, columns = _fake(spectra, endmembers, shares, constant, sparsity).shape
    pieces = 1 + len(spectra) // (_PIECE if spectra.is_cpu else _GPU_PIECE)
    partial = spectra.new_zeros(pieces, materials, spectra.shape[1] + checks.MAX_MATERIALS)
    inputs = (
        spectra.contiguous(),
        endmembers.contiguous(),
        (endmembers @ endmembers.T).add_(constant),
    )
    sizes = len(spectra), *endmembers.shape, pieces
    native.launch("nmf", *inputs, shares, partial, *sizes, constant, sparsity)
    return partial[..., :columns].sum(0)


# Updates the abundances A in place, and gives A'X beside A'A. csrc/math/nmf.h has the update.
nmf_ = native.define(
    "nmf_(Tensor spectra, Tensor endmembers, Tensor(a!) shares, float constant, float sparsity) "
    "-> Tensor",
    _run,
    _fake,
)
