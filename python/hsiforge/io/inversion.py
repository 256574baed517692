"""Turns a file of reflectance into one of albedo, or of reflectance at another geometry."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from torch import Tensor

from hsiforge import hapke, runtime
from hsiforge.core import storage
from hsiforge.core.progress import progress_bar
from hsiforge.hapke import Geometry, Photometry
from hsiforge.io.image_writer import Description, image_files, writing_image
from hsiforge.io.observation import Observation, Scattering

_BLOCK_VALUES = 1 << 22

# Gives the values of a block, and how many of them no albedo gives.
_Conversion = Callable[[Tensor, Geometry, Photometry], tuple[Tensor, int]]


class Tally(NamedTuple):
    values: int
    missing: int  # no data in the cube, or no usable geometry or photometry
    unsolved: int  # no albedo gives them


def invert_file(
    seen: Observation,
    output: storage.PathLike,
    scattering: Scattering,
    clip: bool = False,
    device: str = "cpu",
) -> Tally:
    """Writes float32 albedos, NaN where there is none, and replaces `output` once they are whole."""

    def convert(cube: Tensor, geometry: Geometry, photometry: Photometry) -> tuple[Tensor, int]:
        model = geometry, photometry, scattering.h_function
        albedo = hapke.albedo(cube, *model, radiance_factor=seen.radiance_factor)
        if not (blank := int(albedo.isnan().sum())):
            return albedo, 0
        clipped = hapke.albedo(cube, *model, True, radiance_factor=seen.radiance_factor)
        return clipped if clip else albedo, blank - int(clipped.isnan().sum())

    tally = _converted(seen, output, scattering, convert, "albedo", "Inverting", device)
    return tally if clip else tally._replace(missing=tally.missing - tally.unsolved)


def correct_file(
    seen: Observation,
    output: storage.PathLike,
    scattering: Scattering,
    standard: Geometry,
    device: str = "cpu",
) -> Tally:
    """Likewise, the cube's own quantity at the standard geometry."""

    def convert(cube: Tensor, geometry: Geometry, photometry: Photometry) -> tuple[Tensor, int]:
        model = geometry, photometry, scattering.h_function
        found = hapke.corrected(
            cube, *model, standard=standard, radiance_factor=seen.radiance_factor
        )
        return found, 0

    quantity = "I/F" if seen.radiance_factor else "reflectance"
    return _converted(seen, output, scattering, convert, quantity, "Correcting", device)


def _converted(
    seen: Observation,
    output: storage.PathLike,
    scattering: Scattering,
    convert: _Conversion,
    quantity: str,
    doing: str,
    device: str,
) -> Tally:
    """Bands that were not dropped by choice keep their places, and are NaN if they are bad."""
    file, stated, where = seen.file, seen.file.stated, runtime.usable_device(device)
    if scattering.file is not None:
        scattering.file.warn_if_short_of(file.wavelengths)
    written = (
        file.chosen if stated.wavelengths is None else file.chosen & ~np.isnan(stated.wavelengths)
    )
    shape, places = (
        (*file.shape[:2], int(written.sum())),
        np.isin(np.flatnonzero(written), file.bands),
    )
    centres, widths = (
        None if each is None else each[written] for each in (stated.wavelengths, stated.widths)
    )
    description = Description(centres, widths, placement=file.placement, quantity=quantity)
    done = filled = unsolved = 0
    with (
        writing_image(image_files(output)[0], shape, description) as write,
        progress_bar(doing, math.prod(shape[:2]), True) as show,
    ):
        for place, part, geometry in seen.parts(_BLOCK_VALUES):
            found, own = convert(
                part.cube.float().to(where), geometry, seen.photometry_at(place, scattering)
            )
            filled, unsolved = filled + found.numel() - int(found.isnan().sum()), unsolved + own
            block = found.cpu().numpy()
            if not places.all():
                block, kept = np.full((*block.shape[:2], shape[2]), np.nan, np.float32), block
                block[..., places] = kept
            write(place, block)
            show(done := done + part.mask.numel())
    return Tally(math.prod(shape), math.prod(shape) - filled, unsolved)
