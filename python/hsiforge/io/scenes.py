"""Reads a real scene and its reference truth: the one place that interprets what readers give."""

import logging
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TypedDict, Unpack

import numpy as np
import torch
from torch import Tensor

from hsiforge.core import checks, storage
from hsiforge.core.arrays import ArrayLike, Values
from hsiforge.core.scene import Scene, checked_quantity
from hsiforge.io import band_axis, formats, pixel_order, screening, selection
from hsiforge.io.exported import exported, held, left_out
from hsiforge.io.layouts import Variables
from hsiforge.io.lazy import check_size, size_of
from hsiforge.io.scale import BRIGHTEST, Scale, fitted_divisor, given_scale, level_of, stated_scale
from hsiforge.io.scene_file import SceneFile
from hsiforge.io.stated import Cube
from hsiforge.io.truth import Truth, maps_in, truth_in
from hsiforge.io.wavelengths import given_wavelengths

_log = logging.getLogger("hsiforge")

_MOST_VALUES = 2**36
_MOST_BANDS = 2**16
_PARTS = ("cube", "abundances", "endmembers")


class ReadOptions(TypedDict, total=False):
    """Those of `open_scene`."""

    window: str | Sequence[slice | Sequence[int]] | None
    wavelength_range: str | Sequence[float] | None
    drop_bands: str | Iterable[int] | None
    nodata: float | None
    divisor: float | None
    quantity: str | None
    wavelengths: storage.PathLike | ArrayLike | None
    size: int | Sequence[int] | None
    order: str | None
    names: Sequence[str] | None
    variables: Mapping[str, str] | None


def read_scene(
    path: storage.PathLike, truth: storage.PathLike | None = None, **options: Unpack[ReadOptions]
) -> Scene:
    """A real scene as float32, with its cube [H, W, B] as reflectance where the file allows. Any
    truth comes from the same file, or from the file `truth`. docs/files.md lists the formats.

    The options are those of `open_scene`, which reads nothing until it is asked to.
    """
    with open_scene(path, truth, most_values=checks.MAX_VALUES, **options) as file:
        return file.read()


@contextmanager
def open_scene(
    path: storage.PathLike | Scene,
    truth: storage.PathLike | None = None,
    *,
    window: str | Sequence[slice | Sequence[int]] | None = None,
    wavelength_range: str | Sequence[float] | None = None,
    drop_bands: str | Iterable[int] | None = None,
    nodata: float | None = None,
    divisor: float | None = None,
    quantity: str | None = None,
    wavelengths: storage.PathLike | ArrayLike | None = None,
    size: int | Sequence[int] | None = None,
    order: str | None = None,
    names: Sequence[str] | None = None,
    variables: Mapping[str, str] | None = None,
    most_values: int = _MOST_VALUES,
) -> Iterator[SceneFile]:
    """A file's scene, to read whole, thinned or in blocks while the context lasts.

    Three options choose a part: a `window` of rows and columns, a `wavelength_range` in nanometres,
    and bands to drop, counted from 0. The others settle what a file leaves open: its value for
    `nodata`; the `divisor` that turns values into reflectance; which `quantity` they are;
    `wavelengths`, as numbers, an ENVI header or a text file; the image's `size`; whether flat pixels
    go by "row" or by "column" (`order`); the materials' `names`; and which `variables` are the
    "cube", "abundances" and "endmembers". A window of over `most_values` is refused at once.
    """
    given = {
        checks.one_of("a key of variables", k, _PARTS): v for k, v in (variables or {}).items()
    }
    sides = None if size is None else checks.size(size)
    order = None if order is None else checks.one_of("order", order, pixel_order.ORDERS)
    centres = None if wavelengths is None else given_wavelengths(wavelengths)
    with ExitStack() as stack:
        main: Variables | Cube
        own: tuple[Cube, Truth] | None
        if isinstance(path, Scene):
            own = held(path, "the scene")
            format, main = formats.IN_MEMORY, own[0]
        else:
            format, main = formats.open_cube(path, stack, given.get("cube"))
            own = exported(main, stack)
        other = main
        if truth is not None or (isinstance(main, Cube) and given.keys() - {"cube"}):
            _, other = formats.open_cube(truth or main.source, stack, given.get("abundances"))
        if "endmembers" in given and isinstance(other, Cube):
            raise ValueError(f"{other.source} is an image, which holds no endmembers")
        is_as_written = own and not (given or order) and sides in (None, own[0].image.shape[:2])
        layout = given, sides, order, centres
        cube = own[0] if own and is_as_written else _cube_in(main, other, *layout)
        cube = _with_options(cube, nodata, centres, quantity)
        height, width, bands = cube.image.shape
        checks.integer(f"the number of bands of {cube.source}", bands, 1, _MOST_BANDS)
        part = selection.window_in(window, height, width)
        unwanted = selection.listed_bands(drop_bands, cube.wavelengths, bands)
        chosen = selection.in_range(wavelength_range, cube.wavelengths, bands) & ~unwanted

        check_size(cube.source, cube.image.shape, _MOST_VALUES)
        check_size(cube.source, (*size_of(part), int(chosen.sum())), most_values)

        survey = screening.surveyed(screening.with_usual_fill(cube), unwanted)
        scale = _scale(cube, survey.live, divisor)
        if not cube.is_exact and cube.is_spectral:
            is_ratio = cube.quantity != "radiance" or divisor is not None
            survey = screening.screened(survey, scale.divisor if is_ratio else None)
        if not chosen[survey.bands].any():
            raise ValueError(f"none of the chosen bands of {cube.source} holds data")

        if own and is_as_written and truth is None:
            known = _rescaled(own[1], scale, cube.source)
        else:
            is_image_alone = other is main and isinstance(main, Cube)
            known = Truth() if is_image_alone else truth_in(other, cube, survey, given, order)
            if truth is not None and known.materials is None:
                listing = other.listing() if isinstance(other, Variables) else "an image"
                raise ValueError(
                    f"{other.source} holds no truth for a cube {[height, width, bands]}; it has {listing}"
                )
            known = _with_exports_mask(known, own, cube, other)
        if scale.divisor is None:
            scale = _fitted(cube, survey, known)
        _name_what_is_guessed(cube, survey)
        known, held_quantity = _named(known, names), _quantity(cube, scale, divisor, quantity)
        yield SceneFile(format, cube, survey, known, part, chosen, scale, held_quantity)


def read_abundances(
    path: storage.PathLike, size: Sequence[int] | None = None, order: str | None = None
) -> Tensor:
    """The float32 maps [H, W, R] of a file of truth, which need not hold a cube."""
    order = None if order is None else checks.one_of("order", order, pixel_order.ORDERS)
    with ExitStack() as stack:
        _, file = formats.open_cube(path, stack)
        if isinstance(file, Variables):
            file.has_options, file.given_size = False, checks.size(size) if size else None
        if not (readings := maps_in(file, None, order, None, True)[1]):
            raise ValueError(f"{file.source} holds no abundances or class map")
        check_size(file.source, readings[0].shape)
        return torch.from_numpy(readings[0].gather())


def _cube_in(
    main: Variables | Cube,
    other: Variables | Cube,
    given: Mapping[str, str],
    size: tuple[int, int] | None,
    order: str | None,
    centres: Values | None,
) -> Cube:
    """With its axes settled, and with the wavelengths of either file."""
    if isinstance(main, Cube) and main.bands_first is None:
        cube = main
    else:
        files = [file for file in (main, other) if isinstance(file, Variables)]
        size = size or next(filter(None, (file.size() for file in files)), None)
        of_truth = _pixels_of(other, given.get("abundances")) if files or other is not main else ()
        if size is None and len(of_truth) == 2:
            size = of_truth[0], of_truth[1]
        pixels = math.prod(size or of_truth) if size or of_truth else None
        cube = main if isinstance(main, Cube) else main.cube(given.get("cube"), size, order, pixels)
        check_size(cube.source, cube.image.shape, _MOST_VALUES)
        cube = band_axis.settled(cube, size, pixels, None if centres is None else len(centres))
    for file in main, other:
        if cube.wavelengths is None and isinstance(file, Variables):
            cube = cube.stating(wavelengths=file.wavelengths(cube.image.shape[2]))
    return cube


def _pixels_of(file: Variables | Cube, given: str | None) -> tuple[int, ...]:
    """The shape of its truth's pixels, if that is plain."""
    if isinstance(file, Cube):
        return file.image.shape[:2]
    try:
        array, axis = file.abundances(None, given) or (np.zeros(0), 0)
    except ValueError:  # said again, and better, once the cube is known
        return ()
    return array.shape[:axis] + array.shape[axis + 1 :]


def _with_options(
    cube: Cube, nodata: float | None, listed: Values | None, quantity: str | None
) -> Cube:
    if nodata is not None and not math.isnan(nodata):
        cube = cube.stating(fill=(checks.number("nodata", nodata),))
    if quantity is not None:
        cube = cube.stating(quantity=checked_quantity(quantity))
    if listed is None:
        return cube
    centres = np.full(cube.image.shape[2], np.nan)
    if (own := cube.bands_listed(len(listed))) is None:
        raise ValueError(
            f"there are {len(listed)} wavelengths but the data have {len(centres)} bands"
        )
    centres[own] = listed
    return replace(cube, wavelengths=centres, widths=None)


def _scale(cube: Cube, spectra: Values, divisor: float | None) -> Scale:
    if divisor is not None:
        return given_scale(divisor, cube.gain)
    if cube.is_exact or not cube.is_spectral or cube.quantity == "radiance":
        return Scale(1.0, "as its values are kept as they are")
    found = stated_scale(cube.divisor, spectra, cube.source, "--divisor")
    return found or Scale(None, "its largest value, as it states no scale")


def _fitted(cube: Cube, survey: screening.Survey, truth: Truth) -> Scale:
    """Of counts, by their truth's endmembers if those are reflectance."""
    divisor, spectra, maps = None, truth.arrays.get("endmembers"), truth.maps.get("abundances")
    if spectra is not None and level_of(spectra) <= BRIGHTEST:
        shares = None if maps is None else maps.pixels_in(survey.windows)
        divisor = fitted_divisor(survey.spectra, spectra[:, survey.bands], shares)
    if divisor is None:
        return Scale(None, "its largest value, as it states no scale")
    _log.warning(
        "%s states no scale: dividing by %g, which fits its endmembers", cube.source, divisor
    )
    return Scale(divisor, "which fits its endmembers")


def _quantity(cube: Cube, scale: Scale, divisor: float | None, given: str | None) -> str:
    if scale.divisor is None or (not cube.is_spectral and given is None):
        return "counts"
    is_converted = divisor is not None and given is None and cube.quantity in ("radiance", "counts")
    return "reflectance" if is_converted else cube.quantity or "reflectance"


def _rescaled(truth: Truth, scale: Scale, source: str) -> Truth:
    """An export's. Of a cube that is divided, only the usual truth stays true."""
    if scale.divisor == 1:
        return truth
    kept = truth.only("abundances", "endmembers", "mask")
    return replace(kept, variability=left_out(f"{source}, read with these options,"))


def _with_exports_mask(
    truth: Truth, own: tuple[Cube, Truth] | None, cube: Cube, other: Variables | Cube
) -> Truth:
    """Other programs' masks may mean the opposite."""
    if own and own[0].image.shape[:2] == cube.image.shape[:2] and "mask" in own[1].maps:
        maps = {**truth.maps, "mask": own[1].maps["mask"]}
        truth = replace(truth, maps=maps, layers={"mask": ()})
    if cube.is_exact or (other.is_export if isinstance(other, Variables) else other.stamp):
        truth = replace(truth, variability=left_out(f"{cube.source}, read with these options,"))
    return truth


def _named(truth: Truth, names: Sequence[str] | None) -> Truth:
    if names is None:
        return truth
    if isinstance(names, str) or len(names) != truth.materials:
        raise ValueError(
            f"names must list the scene's {truth.materials or 0} materials, not {names!r}"
        )
    return replace(truth, names=tuple(names))


def _name_what_is_guessed(cube: Cube, survey: screening.Survey) -> None:
    for note in cube.notes:
        _log.warning("%s", note)
    for fault, bands in survey.dropped.items():
        if fault.startswith("with"):
            listed = selection.in_words(bands, cube.wavelengths)
            _log.warning("dropping the bands of %s %s: %s", cube.source, fault, listed)
