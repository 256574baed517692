"""Writes a scene and its truth in other programs' formats."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hsiforge.core import checks, storage
from hsiforge.core.arrays import Values
from hsiforge.core.fields import PIXEL_ENDMEMBERS, STANDARD, Field
from hsiforge.core.scene import QUANTITY, Scene, default_names
from hsiforge.io import matlab
from hsiforge.io.dictionary import hysupp_variables
from hsiforge.io.image_writer import header_text, image_files, write_image
from hsiforge.io.manifest import VARIABLE, Manifest, beside, is_image, manifest_file
from hsiforge.io.stated import quantity_of_endmembers
from hsiforge.io.tables import write_csv
from hsiforge.library import Library
from hsiforge.version import __version__

SUFFIXES = {"envi": ".img", "geotiff": ".tif", "npz": ".npz", "hysupp": ".mat", "palsson": ".mat"}
_SYNONYMS = {".hdr": ".img", ".dat": ".img", ".tiff": ".tif"}


def format_of(path: storage.PathLike, format: str | None) -> str:
    """The format given, or that of the suffix: for .mat, HySUPP's layout."""
    suffix = Path(path).suffix.lower()
    fitting = [name for name, own in SUFFIXES.items() if own == _SYNONYMS.get(suffix, suffix)]
    if format is None and not fitting:
        raise ValueError(f"{path} must end in .img (ENVI), .tif, .npz or .mat, or have a format")
    chosen = fitting[0] if format is None else checks.one_of("format", format.lower(), SUFFIXES)
    if chosen not in fitting:
        raise ValueError(f"{path} must end in {SUFFIXES[chosen]} for the format {chosen}")
    return chosen


def scene_files(
    scene: Scene, path: storage.PathLike, format: str | None = None, pixel_endmembers: bool = False
) -> list[Path]:
    """All that `write_scene` writes."""
    main = _main_file(path)
    if format_of(path, format) not in ("envi", "geotiff"):
        return [main]
    return _image_files(
        main,
        [*map(scene.describe, scene.arrays()), *[STANDARD[PIXEL_ENDMEMBERS]] * pixel_endmembers],
    )


def write_scene(
    scene: Scene,
    path: storage.PathLike,
    format: str | None = None,
    *,
    pixel_endmembers: bool = False,
    dictionary: Library | storage.PathLike | None = None,
) -> list[Path]:
    """Writes one scene as "envi", "geotiff", "npz", or MATLAB in the layout of "hysupp" or "palsson",
    and gives its files. Any that exist are replaced, once all the new ones are whole.

    `read_scene` gives the same scene back. Per-pixel endmembers are R times the cube, and are left out
    unless asked for. `dictionary`, a library or "usgs", is for HySUPP's sparse methods.
    """
    checks.shape("the cube of one scene", scene.cube, "height", "width", "bands")
    main, kind = _main_file(path), format_of(path, format)
    tensors = scene.arrays() | (
        {PIXEL_ENDMEMBERS: scene.pixel_endmembers()} if pixel_endmembers else {}
    )
    arrays: dict[str, Any] = {name: value.detach().cpu().numpy() for name, value in tensors.items()}
    as_images = kind in ("envi", "geotiff")
    held = [name for name in arrays if as_images and not is_image(scene.describe(name))]
    manifest = Manifest.of(scene, arrays, held)
    names = scene.names or default_names(scene.materials or 0)
    wavelengths = None if manifest.wavelengths is None else np.array(manifest.wavelengths)
    labels: dict[str, Any] = {"hsiforge_version": __version__, VARIABLE: manifest.text(arrays)}
    labels[QUANTITY] = scene.quantity
    labels |= {} if wavelengths is None else {"wavelengths": wavelengths}
    labels |= {} if dictionary is None else hysupp_variables(scene, dictionary, kind)
    files, earlier = scene_files(scene, path, format, pixel_endmembers), _earlier_files(main)
    with storage.replacing_together(main.parent) as folder:
        file = folder / main.name
        if as_images:
            _write_images(file, arrays, manifest, names, wavelengths)
            manifest_file(file).write_text(labels[VARIABLE], encoding="ascii")
        elif kind == "npz":
            with file.open("wb") as opened:
                np.savez(opened, **arrays, **manifest.drawn, **labels, names=np.array(names, str))  # type: ignore[arg-type]
        else:
            matlab.write(
                file,
                (matlab.hysupp if kind == "hysupp" else matlab.palsson)(arrays, names) | labels,
            )
    for stale in set(earlier) - set(files):  # another scene's truth must not lie beside this cube
        stale.unlink(missing_ok=True)
    return files


def write_spectra(
    path: Path,
    spectra: Values,
    names: Sequence[str],
    wavelengths: Values | None,
    quantity: str = "reflectance",
) -> None:
    """An ENVI library (.sli) or a CSV file with a column for each spectrum."""
    if path.suffix == ".csv":
        places = range(spectra.shape[1]) if wavelengths is None else wavelengths.tolist()
        axis = "band" if wavelengths is None else "wavelength (nm)"
        header = [axis if quantity == "reflectance" else f"{axis} of {quantity}", *names]
        write_csv(path, header, zip(places, *spectra.tolist(), strict=True))
        return
    from spectral.io import envi

    fields: dict[str, Any] = {"spectra names": [header_text(name) for name in names]}
    fields[QUANTITY] = quantity
    if wavelengths is not None:
        fields |= {"wavelength": wavelengths.tolist(), "wavelength units": "Nanometers"}
    envi.SpectralLibrary(spectra, fields).save(str(path.with_suffix("")))


def _main_file(path: storage.PathLike) -> Path:
    main = Path(path).expanduser()
    return main.with_suffix(".img") if main.suffix.lower() == ".hdr" else main


def _spectra_file(main: Path) -> Path:
    is_envi = len(image_files(main)) > 1
    return beside(main, "endmembers").with_suffix(".sli" if is_envi else ".csv")


def _image_files(main: Path, fields: Sequence[Field]) -> list[Path]:
    files = [
        file for each in fields if is_image(each) for file in image_files(beside(main, each.name))
    ]
    if any(field.name == "endmembers" for field in fields):
        files.append(spectra := _spectra_file(main))
        files += [spectra.with_suffix(".hdr")] * (spectra.suffix == ".sli")
    return [*files, manifest_file(main)]


def _earlier_files(main: Path) -> list[Path]:
    """Those of the export that is being replaced."""
    with contextlib.suppress(ValueError):
        if earlier := Manifest.beside(main):
            return _image_files(main, list(earlier.fields.values()))
    return []


def _write_images(
    main: Path,
    arrays: dict[str, Values],
    manifest: Manifest,
    names: Sequence[str],
    wavelengths: Values | None,
) -> None:
    for name, field in manifest.fields.items():
        if is_image(field):
            image, layers = arrays[name].reshape(*arrays[name].shape[:2], -1), field.axes[2:]
            centres = {("band",): wavelengths, ("view_band",): arrays.get("view_wavelengths")}
            write_image(
                beside(main, name),
                image,
                dtype=np.float32 if np.can_cast(image.dtype, np.float32) else np.float64,
                wavelengths=centres.get(layers),  # type: ignore[arg-type]
                names={(): [name], ("material",): names}.get(layers),
                quantity=manifest.quantity if name == "cube" else None,
                stamp=manifest.stamp,
            )
    if "endmembers" in arrays:
        quantity = quantity_of_endmembers(manifest.quantity or "reflectance", "albedos" in arrays)
        write_spectra(_spectra_file(main), arrays["endmembers"], names, wavelengths, quantity)
