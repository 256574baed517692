"""Writes a scene and its truth in other programs' formats."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hsiforge.core import checks, storage
from hsiforge.core.arrays import Values
from hsiforge.core.scene import AXES, Scene, default_names, has_rows
from hsiforge.io.image_writer import header_text, image_files, write_image
from hsiforge.io.tables import write_csv
from hsiforge.version import __version__

_log = logging.getLogger("hsiforge")

SUFFIXES = {"envi": ".img", "geotiff": ".tif", "npz": ".npz", "hysupp": ".mat", "palsson": ".mat"}
_SYNONYMS = {".hdr": ".img", ".dat": ".img", ".tiff": ".tif"}
_MOST_MATLAB_BYTES = 2**31 - 2**12  # in one variable of a version 5 file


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


def scene_files(scene: Scene, path: storage.PathLike, format: str | None = None) -> list[Path]:
    """All that `write_scene` writes."""
    main, kind = _main_file(path), format_of(path, format)
    if kind not in ("envi", "geotiff"):
        return [main]
    files = [file for name in _images(scene) for file in image_files(_beside(main, name))]
    if scene.endmembers is not None:
        suffixes = (".sli", ".hdr") if kind == "envi" else (".csv",)
        files += [_beside(main, "endmembers").with_suffix(suffix) for suffix in suffixes]
    return files


def write_scene(scene: Scene, path: storage.PathLike, format: str | None = None) -> list[Path]:
    """Writes one scene as "envi", "geotiff", "npz", or MATLAB in the layout of "hysupp" or "palsson",
    and gives its files. Any that exist are replaced, once all the new ones are whole."""
    checks.shape("the cube of one scene", scene.cube, "height", "width", "bands")
    main, kind = _main_file(path), format_of(path, format)
    arrays: dict[str, Any] = {
        name: value.detach().cpu().numpy() for name, value in scene.fields().items()
    }
    names = scene.names or default_names(scene.materials or 0)
    wavelengths = None if scene.wavelengths is None else scene.wavelengths.numpy()
    labels: dict[str, Any] = {"hsiforge_version": __version__}
    labels |= {} if wavelengths is None else {"wavelengths": wavelengths}
    with storage.replacing_together(main.parent) as folder:
        file = folder / main.name
        if kind == "npz":
            with file.open("wb") as opened:
                np.savez(opened, **arrays, **labels, names=np.array(names, str))
        elif kind in ("hysupp", "palsson"):
            _write_matlab(file, (_hysupp if kind == "hysupp" else _palsson)(arrays, names) | labels)
        else:
            for name in _images(scene):
                image = np.atleast_3d(arrays[name])
                bands = {"band": None, "material": names}.get(AXES[name][-1], [name])
                centres = wavelengths if name == "cube" else None
                write_image(_beside(file, name), image, wavelengths=centres, names=bands)
            if "endmembers" in arrays:
                target = _beside(file, "endmembers").with_suffix(
                    ".sli" if kind == "envi" else ".csv"
                )
                write_spectra(target, arrays["endmembers"], names, wavelengths)
    return scene_files(scene, path, format)


def write_spectra(
    path: Path, spectra: Values, names: Sequence[str], wavelengths: Values | None
) -> None:
    """An ENVI library (.sli) or a CSV file with a column for each spectrum."""
    if path.suffix == ".csv":
        places = range(spectra.shape[1]) if wavelengths is None else wavelengths.tolist()
        header = ["band" if wavelengths is None else "wavelength (nm)", *names]
        write_csv(path, header, zip(places, *spectra.tolist(), strict=True))
        return
    from spectral.io import envi

    fields: dict[str, Any] = {"spectra names": [header_text(name) for name in names]}
    if wavelengths is not None:
        fields |= {"wavelength": wavelengths.tolist(), "wavelength units": "Nanometers"}
    envi.SpectralLibrary(spectra, fields).save(str(path.with_suffix("")))


def _main_file(path: storage.PathLike) -> Path:
    main = Path(path).expanduser()
    return main.with_suffix(".img") if main.suffix.lower() == ".hdr" else main


def _beside(main: Path, name: str) -> Path:
    return main if name == "cube" else main.with_name(f"{main.stem}_{name}{main.suffix}")


def _images(scene: Scene) -> list[str]:
    return [name for name in scene.arrays() if has_rows(name)]


def _hysupp(arrays: dict[str, Values], names: Sequence[str]) -> dict[str, Any]:
    height, width, bands = arrays["cube"].shape
    variables = {"Y": arrays["cube"].reshape(-1, bands).T, "H": height, "W": width, "L": bands}
    variables |= {"N": height * width, "p": len(names), "labels": np.array(names, str)}
    if "abundances" in arrays:
        variables["A"] = arrays["abundances"].reshape(height * width, -1).T
    if "endmembers" in arrays:
        if (lowest := arrays["endmembers"].min()) < 0:
            _log.warning("HySUPP refuses negative endmembers, so values down to %.2g are 0", lowest)
        variables["E"] = arrays["endmembers"].clip(min=0).T
    return variables | {"mask": arrays["mask"]}


def _palsson(arrays: dict[str, Values], names: Sequence[str]) -> dict[str, Any]:
    height, width, bands = arrays["cube"].shape
    variables = {"Y": arrays["cube"].T.reshape(bands, -1), "lines": height, "cols": width}
    variables |= {"names": np.array(names, str), "mask": arrays["mask"]}
    truth = {"S_GT": "abundances", "GT": "endmembers"}
    return variables | {key: arrays[name] for key, name in truth.items() if name in arrays}


def _write_matlab(path: Path, variables: dict[str, Any]) -> None:
    from scipy.io import savemat

    if variables["Y"].size * 8 > _MOST_MATLAB_BYTES:
        raise ValueError("the cube is over the 2 GB that a MATLAB file holds; use envi or npz")
    # Both layouts' readers expect doubles, as MATLAB writes them.
    doubles = {
        name: value.astype(np.float64)
        for name, value in variables.items()
        if isinstance(value, np.ndarray) and value.dtype.kind == "f"
    }
    savemat(path, variables | doubles, appendmat=False)
