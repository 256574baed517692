"""A cube from each pixel's row of components: a product, bounds and noise in one pass."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from hsiforge.core import checks
from hsiforge.ops import native
from hsiforge.ops.memory import new_output
from hsiforge.ops.noise import check_levels
from hsiforge.ops.registration import define

MAX_DEPTH = 64
_PADDING = 16


def padded(basis: Tensor) -> Tensor:
    """A basis [depth, bands] as the op takes it."""
    return pad(basis, (0, -basis.shape[1] % _PADDING))


def _shape(
    rows: Tensor,
    basis: Tensor,
    bands: int,
    ceiling: float,
    sigma: Tensor | None,
    photon: Tensor | None,
    gain: Tensor | None,
    scenes: Tensor,
    seed: int,
    first_row: int = 0,
) -> list[int]:
    native.check_optional("rows", rows, torch.float32, "scenes", "height", "width", "depth")
    depth = checks.integer("the depth of the rows", rows.shape[3], 1, MAX_DEPTH)
    checks.integer("bands", bands, 1)
    checks.number("ceiling", ceiling, 0)
    native.check_optional("basis", basis, torch.float32, depth, bands + -bands % _PADDING)
    shape = [*rows.shape[:3], bands]
    check_levels(shape, sigma, photon, gain)
    native.check_scenes(scenes, shape[0], seed)
    return shape


def _run(
    rows: Tensor,
    basis: Tensor,
    bands: int,
    ceiling: float,
    sigma: Tensor | None,
    photon: Tensor | None,
    gain: Tensor | None,
    scenes: Tensor,
    seed: int,
    first_row: int = 0,
) -> Tensor:
    cube = new_output(rows, _shape(rows, basis, bands, ceiling, sigma, photon, gain, scenes, seed))
    count, height, width, depth = rows.shape
    if cube.numel():
        native.launch(
            "expand",
            rows=rows.contiguous(),
            basis=basis.contiguous(),
            cube=cube,
            count=count,
            pixels=height * width,
            depth=depth,
            bands=bands,
            ceiling=ceiling,
            sigma=native.contiguous(sigma),
            photon=native.contiguous(photon),
            gain=native.contiguous(gain),
            scenes=scenes.contiguous(),
            seed=seed,
            origin=native.origin_of(first_row, width, noisy=sigma is not None),
        )
    return cube


def _fake(*arguments: Any) -> Tensor:
    return arguments[0].new_empty(_shape(*arguments))


# With `sigma`, it adds the noise that add_noise_ would.
expand = define(
    "expand(Tensor rows, Tensor basis, SymInt bands, float ceiling, Tensor? sigma, Tensor? photon, "
    "Tensor? gain, Tensor scenes, SymInt seed, SymInt first_row=0) -> Tensor",
    _run,
    _fake,
)
