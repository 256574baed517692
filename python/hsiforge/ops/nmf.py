"""One pass of L1/2-NMF over the pixels."""

import torch
from torch import Tensor

from hsiforge import runtime
from hsiforge.core import checks
from hsiforge.ops import native
from hsiforge.ops.registration import define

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
    with runtime.without_autocast():
        gram = (endmembers @ endmembers.T).add_(constant)
    native.launch(
        "nmf",
        spectra=spectra.contiguous(),
        endmembers=endmembers.contiguous(),
        gram=gram,
        shares=shares,
        out=partial,
        pixels=len(spectra),
        materials=materials,
        bands=spectra.shape[1],
        pieces=pieces,
        constant=constant,
        sparsity=sparsity,
    )
    return partial[..., :columns].sum(0)


# Updates the abundances A in place, and gives A'X beside A'A. csrc/math/nmf.h has the update.
nmf_ = define(
    "nmf_(Tensor spectra, Tensor endmembers, Tensor(a!) shares, float constant, float sparsity) "
    "-> Tensor",
    _run,
    _fake,
)
