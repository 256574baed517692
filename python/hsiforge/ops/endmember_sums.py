"""What PLMM's shared endmembers follow from."""

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import native
from hsiforge.ops.registration import define

_PIECE, _GPU_PIECE, _MOST_PIECES = 1024, 256, 1024


def _fake(spectra: Tensor, anchor: Tensor, shares: Tensor, tightness: float) -> Tensor:
    native.check_dtype(spectra=spectra)
    native.check_dtype((torch.float64,), anchor=anchor, shares=shares)
    checks.shape("spectra", spectra, "pixels", "bands")
    checks.shape("anchor", anchor, "materials", spectra.shape[0])
    checks.shape("shares", shares, *anchor.shape)
    materials = checks.integer("the number of materials", anchor.shape[0], 1, checks.MAX_MATERIALS)
    return anchor.new_empty(materials, checks.integer("bands", spectra.shape[1], 1) + 2 * materials)


def _run(spectra: Tensor, anchor: Tensor, shares: Tensor, tightness: float) -> Tensor:
    shape = _fake(spectra, anchor, shares, tightness).shape
    pieces = min(_MOST_PIECES, 1 + len(spectra) // (_PIECE if spectra.is_cpu else _GPU_PIECE))
    partial = anchor.new_zeros(pieces, *shape)
    if len(spectra):
        native.launch(
            "endmember_sums",
            spectra=spectra.contiguous(),
            anchor=anchor.contiguous(),
            shares=shares.contiguous(),
            out=partial,
            pixels=len(spectra),
            materials=len(anchor),
            bands=spectra.shape[1],
            pieces=pieces,
            tightness=tightness,
        )
    return partial.sum(0)


# csrc/math/endmember_sums.h has the three sums, which lie side by side.
endmember_sums = define(
    "endmember_sums(Tensor spectra, Tensor anchor, Tensor shares, float tightness) -> Tensor",
    _run,
    _fake,
)
