"""Reads a real scene and its reference truth."""

import logging
import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from hsiforge import runtime
from hsiforge.core import checks, storage
from hsiforge.core.arrays import ArrayLike, Values
from hsiforge.core.scene import Scene
from hsiforge.io import pixel_order
from hsiforge.io.exported import exported_scene, is_export, left_out
from hsiforge.io.layouts import BRIGHTEST, Variables, are_counts, without_fill
from hsiforge.io.variables import ARRAY_SUFFIXES, open_variables
from hsiforge.io.wavelengths import given_wavelengths, in_nanometres

_log = logging.getLogger("hsiforge")

_USUAL_DIVISORS = (100, 255, 1000, 2000, 4095, 5000, 10_000, 20_000, 32_767, 65_535)
_PARTS = ("cube", "abundances", "endmembers")


@runtime.isolated
def read_scene(
    path: storage.PathLike,
    truth: storage.PathLike | None = None,
    *,
    size: int | Sequence[int] | None = None,
    order: str | None = None,
    divisor: float | None = None,
    wavelengths: storage.PathLike | ArrayLike | None = None,
    names: Sequence[str] | None = None,
    variables: Mapping[str, str] | None = None,
) -> Scene:
    """A float32 scene from a MATLAB, NumPy, ENVI or GeoTIFF file, with truth from it or `truth`.

    The options settle what a file leaves open: the image's `size`; whether flat pixels go by "row"
    or by "column" (`order`); the `divisor` that turns values into reflectance; `wavelengths`, as
    numbers, an ENVI header or a text file; the materials' `names`; and which `variables` are the
    "cube", "abundances" and "endmembers".
    """
    given = {
        checks.one_of("a key of variables", k, _PARTS): v for k, v in (variables or {}).items()
    }
    main = _open(path)
    own = exported_scene(main)
    if (
        own is None
        or truth
        or given
        or order
        or divisor not in (None, 1)
        or (size and checks.size(size) != own.mask.shape)
    ):
        other = main if truth is None else _open(truth)
        stated = 1.0 if divisor is None and is_export(main) else divisor
        scene = _interpreted(main, other, given, size, order, stated, wavelengths)
        if own is not None and own.mask.shape == scene.mask.shape:
            scene = scene.replace(mask=scene.mask & own.mask)
        if is_export(main) or is_export(other):
            scene = scene.replace(variability=left_out(f"{main.source}, read with these options,"))
    elif wavelengths is None:
        scene = own
    else:
        scene = own.replace(wavelengths=_wavelengths(wavelengths, own.cube.shape[-1]))
    if names is None:
        return scene
    if isinstance(names, str) or len(names) != scene.materials:
        raise ValueError(
            f"names must list the scene's {scene.materials or 0} materials, not {names!r}"
        )
    return scene.replace(names=tuple(names))


def _interpreted(
    main: Variables,
    other: Variables,
    given: Mapping[str, str],
    size: int | Sequence[int] | None,
    order: str | None,
    divisor: float | None,
    wavelengths: object,
) -> Scene:
    """The cube of `main` and the truth of `other`, from what their variables suggest."""
    stated = checks.size(size) if size is not None else main.size() or other.size()

    cube = main.cube(given.get("cube"))
    known = other.abundances(None, given.get("abundances"))
    stated = stated or (known.shape[:2] if known is not None and known.ndim == 3 else None)
    pixels = math.prod(stated) if stated else None if known is None else len(known)
    if _has_bands_first(cube, pixels, main):
        cube = np.moveaxis(cube, 0, -1)
    if cube.ndim == 2:
        cube = _unflatten(cube, main, stated, order)
    cube = without_fill(cube)

    abundances, pixels = known, math.prod(cube.shape[:2])
    if known is not None and math.prod(known.shape[:-1]) != pixels:
        abundances = other.abundances(pixels, given.get("abundances"))
    if abundances is not None:
        abundances = _on_simplex(_aligned(abundances, cube, other, order))
    materials = None if abundances is None else abundances.shape[-1]
    endmembers = other.endmembers(materials, cube.shape[-1], given.get("endmembers"))
    if endmembers is not None and abundances is not None and materials == cube.shape[-1]:
        endmembers = pixel_order.best_oriented(cube, abundances, endmembers)
    if other is not main and abundances is None and endmembers is None:
        raise ValueError(
            f"{other.source} holds no truth for a cube {list(cube.shape)}; it has {other.listing()}"
        )

    centres = _wavelengths(wavelengths, cube.shape[-1], main, other)
    # A band with no data anywhere would otherwise mask every pixel.
    if (measured := np.isfinite(cube).any((0, 1))).any() and not measured.all():
        _log.warning(
            "%d bands of %s hold no data; they are dropped", (~measured).sum(), main.source
        )
        cube = cube[..., measured]
        endmembers = None if endmembers is None else endmembers[:, measured]
        centres = None if centres is None else centres[torch.from_numpy(measured)]

    if divisor is None:
        divisor = _divisor(cube, abundances, endmembers, main)
    cube /= checks.number("divisor", divisor, 1e-30, 1e30)
    if endmembers is not None:
        materials = len(endmembers)
        endmembers = endmembers / divisor if np.nanmax(endmembers) > BRIGHTEST else endmembers

    usable = np.isfinite(cube).all(-1)
    if abundances is not None:
        usable &= np.isfinite(abundances).all(-1)
    for stored in main.named(["mask"]):  # others' masks may mean the opposite
        if np.shape(stored) == usable.shape and np.isin(stored, (0, 1)).all() and is_export(main):
            usable &= stored != 0
    return Scene(
        cube=_tensor(cube),
        mask=torch.from_numpy(usable),
        abundances=None if abundances is None else _tensor(abundances),
        endmembers=None if endmembers is None else _tensor(endmembers),
        wavelengths=centres,
        names=other.names(materials or 0),
    )


def read_abundances(
    path: storage.PathLike, size: Sequence[int] | None = None, order: str | None = None
) -> Tensor:
    """The float32 maps [H, W, R] of a file of truth, which need not hold a cube."""
    file = _open(path)
    maps = file.abundances(None, None)
    if maps is None:
        raise ValueError(f"{file.source} holds no abundances; it has {file.listing()}")
    if maps.ndim == 2:
        maps = _unflatten(maps, file, checks.size(size) if size else file.size(), order)
    return _tensor(_on_simplex(maps))


def _open(path: storage.PathLike) -> Variables:
    return open_variables(storage.existing_file(path))


def _tensor(values: Values) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(values, np.float32))


def _has_bands_first(cube: Values, pixels: int | None, file: Variables) -> bool:
    """Unless something says otherwise, images end in bands and lists are longer in pixels."""
    shape = cube.shape
    if pixels in (math.prod(shape[:-1]), math.prod(shape[1:])):
        return pixels != math.prod(shape[:-1]) or (shape[0] == shape[-1] and len(shape) == 2)
    first, last = (file.wavelengths(bands) is not None for bands in (shape[0], shape[-1]))
    if first != last or not file.source.lower().endswith(ARRAY_SUFFIXES):
        return first and not last
    if len(shape) == 2:
        return bool(shape[0] < shape[1])
    if shape[0] == shape[1] or not pixel_order.has_spectra_first(cube):
        return False
    if shape[1] != shape[2]:
        raise ValueError(
            f"the values of {file.source} {list(shape)} suggest that its bands come first; give "
            "size=(height, width) (--size HEIGHTxWIDTH) to settle it"
        )
    _log.warning(
        "%s %s is read as [bands, height, width], as its shape and values suggest. Set size to change that",
        file.source,
        list(shape),
    )
    return True


def _usual_order(file: Variables, order: str | None) -> pixel_order.Order:
    if order is None:
        return "C" if file.is_row_major() else "F"
    return pixel_order.ORDERS[checks.one_of("order", order, pixel_order.ORDERS)]


def _unflatten(
    flat: Values, file: Variables, size: tuple[int, int] | None, order: str | None
) -> Values:
    size = size or pixel_order.square_size(flat, file.source)
    usual = _usual_order(file, order)
    chosen = usual if order else pixel_order.smoother_order(flat, size, usual)
    return pixel_order.as_image(flat, size, chosen, file.source)


def _aligned(abundances: Values, cube: Values, file: Variables, order: str | None) -> Values:
    """The abundances as an image, pixel for pixel with the cube."""
    size = cube.shape[0], cube.shape[1]
    if abundances.ndim == 3:
        readings = [
            maps for maps in (abundances, abundances.swapaxes(0, 1)) if maps.shape[:2] == size
        ]
        if not readings:
            raise ValueError(
                f"the abundances {list(abundances.shape)} in {file.source} do not fit a cube {list(cube.shape)}"
            )
    else:
        usual = _usual_order(file, order)
        orders: list[pixel_order.Order] = [usual, "C" if usual == "F" else "F"]
        readings = [pixel_order.as_image(abundances, size, each, file.source) for each in orders]
    return pixel_order.best_explaining(cube, readings)


def _on_simplex(abundances: Values) -> Values:
    """Mends sums that rounding moved, and makes NaN of pixels with no truth, such as all zeros."""
    sums = abundances.sum(-1, keepdims=True, dtype=np.float64)
    labelled = (np.abs(sums - 1) < 0.02) & (abundances > -0.02).all(-1, keepdims=True)
    if not labelled.all():
        _log.warning(
            "%d pixels' abundances are off the simplex; they are masked", (~labelled).sum()
        )
    kept = np.where(labelled, np.maximum(abundances, 0), np.nan)
    return kept / kept.sum(-1, keepdims=True)


def _divisor(
    cube: Values, abundances: Values | None, endmembers: Values | None, file: Variables
) -> float:
    if not are_counts(cube):
        return 1.0
    if stated := file.number("maxvalue"):
        return stated
    divisor, reason = float(np.nanmax(cube)), "its largest value"
    # Endmembers that all peak at 1 were normalised, and say nothing of the scale.
    if (
        abundances is not None
        and endmembers is not None
        and endmembers.max() <= BRIGHTEST
        and not np.allclose(endmembers.max(1), 1)
    ):
        model = abundances @ endmembers.sum(1)
        ratio = np.nansum(model * cube.sum(-1)) / np.nansum(
            model * model * np.isfinite(cube).all(-1)
        )
        nearest = min(_USUAL_DIVISORS, key=lambda usual: abs(usual - ratio))
        divisor = nearest if abs(ratio / nearest - 1) < 0.1 else float(ratio)
        reason = "which fits its endmembers"
    _log.warning(
        "%s states no scale: dividing by %g, %s. Set divisor to change that",
        file.source,
        divisor,
        reason,
    )
    return divisor


def _wavelengths(given: object, bands: int, *files: Variables) -> Tensor | None:
    if given is not None:
        return torch.tensor(given_wavelengths(given, bands))
    found = [(listed, f.source) for f in files if (listed := f.wavelengths(bands)) is not None]
    return torch.tensor(in_nanometres(*found[0])) if found else None
