"""The sums of products of each two bands."""

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import native
from hsiforge.ops.registration import define

MAX_BANDS = 10_000
_PADDING = 16
_GPU_PIECES = 64
_PARTIAL_VALUES = 1 << 25  # in all pieces' matrices together


def _fake(spectra: Tensor, centre: Tensor, gain: float) -> Tensor:
    native.check_dtype(spectra=spectra, centre=centre)
    checks.shape("spectra", spectra, "pixels", "bands")
    checks.shape("centre", centre, checks.integer("bands", spectra.shape[1], 1, MAX_BANDS))
    return spectra.new_empty([centre.shape[0] + 1] * 2, dtype=torch.float64)


def _run(spectra: Tensor, centre: Tensor, gain: float) -> Tensor:
    used = len(_fake(spectra, centre, gain))
    side = used + -used % _PADDING
    pieces = torch.get_num_threads() if spectra.is_cpu else _GPU_PIECES
    pieces = max(1, min(pieces, len(spectra) // 256, _PARTIAL_VALUES // side**2))
    partial = spectra.new_zeros(pieces, side, side, dtype=torch.float64)
    native.launch(
        "moments",
        spectra=spectra.contiguous(),
        centre=centre.contiguous(),
        out=partial,
        pixels=len(spectra),
        bands=len(centre),
        pieces=pieces,
        gain=gain,
    )
    upper = partial.sum(0)[:used, :used].triu()
    return upper + upper.triu(1).T


# Z'Z, where Z is gain × (spectra - centre) beside a column of ones. Products are float32.
moments = define("moments(Tensor spectra, Tensor centre, float gain) -> Tensor", _run, _fake)
