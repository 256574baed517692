"""Turns a file of reflectance into one of albedo, a block at a time."""

import math
from typing import NamedTuple

import numpy as np

from hsiforge import hapke, runtime
from hsiforge.core import storage
from hsiforge.core.progress import progress_bar
from hsiforge.hapke import Geometry, Photometry
from hsiforge.io.image_writer import Description, image_files, writing_image
from hsiforge.io.lazy import Image, Window
from hsiforge.io.scale import BRIGHTEST, level_of
from hsiforge.io.scene_file import SceneFile

_BLOCK_VALUES = 1 << 22


class Tally(NamedTuple):
    values: int
    missing: int  # no data in the cube, or no usable geometry
    unsolved: int  # no albedo gives them


def invert_file(
    file: SceneFile,
    output: storage.PathLike,
    geometry: Geometry | Image,
    photometry: Photometry,
    h_function: str = "1981",
    *,
    clip: bool = False,
    radiance_factor: bool = False,
    device: str = "cpu",
    progress: bool = True,
) -> Tally:
    """Writes float32 albedos, NaN where there is none, and replaces `output` once they are whole.

    Angles are numbers, or the layers of an image as large as the file or as its window. Bands that
    were not dropped by choice keep their places, and are NaN if they are bad.
    """
    where, is_iof = runtime.usable_device(device), _is_radiance_factor(file, radiance_factor)
    shape, stated = (*file.shape[:2], int(file.chosen.sum())), file.stated
    if isinstance(geometry, Image) and geometry.shape[:2] not in (
        shape[:2],
        stated.image.shape[:2],
    ):
        raise ValueError(
            f"the angle maps are {list(geometry.shape[:2])} but {file.source} is {list(stated.image.shape[:2])}"
        )
    written = (
        file.chosen if stated.wavelengths is None else file.chosen & ~np.isnan(stated.wavelengths)
    )
    shape, places = (*shape[:2], int(written.sum())), np.isin(np.flatnonzero(written), file.bands)
    centres, widths = (
        None if each is None else each[written] for each in (stated.wavelengths, stated.widths)
    )
    description = Description(centres, widths, placement=file.placement, quantity="albedo")
    done = solved = unsolved = 0
    with (
        writing_image(image_files(output)[0], shape, description) as write,
        progress_bar("Inverting", math.prod(shape[:2]), progress) as show,
    ):
        for place, part in file.blocks(_BLOCK_VALUES):
            model = (
                part.cube.float().to(where),
                _angles_at(geometry, file, place),
                photometry,
                h_function,
            )
            albedo = hapke.albedo(*model, radiance_factor=is_iof)
            solved += albedo.numel() - (blank := int(albedo.isnan().sum()))
            if blank:
                clipped = hapke.albedo(*model, True, radiance_factor=is_iof)
                unsolved += blank - int(clipped.isnan().sum())
                albedo = clipped if clip else albedo
            block = albedo.float().cpu().numpy()
            if not places.all():
                block, own = np.full((*block.shape[:2], shape[2]), np.nan, np.float32), block
                block[..., places] = own
            write(place, block)
            show(done := done + part.mask.numel())
    return Tally(math.prod(shape), math.prod(shape) - solved - unsolved, unsolved)


def _is_radiance_factor(file: SceneFile, asked: bool) -> bool:
    if file.quantity == "counts" or (
        file.quantity in ("reflectance", "I/F")
        and level_of(file.survey.live) > BRIGHTEST * file.divisor
    ):
        raise ValueError(
            f"the values of {file.source} are not reflectance on a 0 to 1 scale; give the divisor "
            "(--divisor) that makes them so"
        )
    if file.quantity not in ("reflectance", "I/F") or (
        asked and file.stated.quantity == "reflectance"
    ):
        raise ValueError(
            f"{file.source} is {file.quantity}, not {'I/F' if asked else 'reflectance or I/F'}; if it "
            "is mistaken in that, give its quantity (--quantity)"
        )
    return asked or file.quantity == "I/F"


def _angles_at(geometry: Geometry | Image, file: SceneFile, place: Window) -> Geometry:
    if isinstance(geometry, Geometry):
        return geometry
    if geometry.shape[:2] != file.shape[:2]:
        rows, columns = (
            slice(p.start + w.start, p.stop + w.start)
            for p, w in zip(place, file.window, strict=True)
        )
        place = rows, columns
    return Geometry(*np.moveaxis(geometry.gather(place), -1, 0))
