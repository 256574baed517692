"""Users' own spectra."""

import numpy as np

from hsiforge import storage
from hsiforge.io.layouts import BRIGHTEST, ENDMEMBERS, WAVELENGTHS, material_axis
from hsiforge.io.variables import open_variables
from hsiforge.io.wavelengths import in_nanometres
from hsiforge.library import Library
from hsiforge.scene import default_names


def read_library(path: storage.PathLike) -> Library:
    """The spectra in a MATLAB or NumPy file, with its `wavelengths` and `names` if it has them.

    Bands lie along the axis as long as the wavelengths, or else along the longer one.
    """
    file = open_variables(storage.existing_file(path))
    found = file.choose(
        "spectra",
        ("spectra", *ENDMEMBERS),
        lambda a: a.ndim == 2 and material_axis(a) is None,
        None,
    )
    if found is None:
        raise ValueError(f"{file.source} holds no spectra; it has {file.listing()}")
    listed = [np.size(values) for values in file.named(WAVELENGTHS)]
    bands = listed[0] if listed else max(found.shape)
    if bands not in found.shape:
        raise ValueError(f"{file.source} has {bands} wavelengths but spectra {list(found.shape)}")
    spectra = np.array(found if found.shape[1] == bands else found.T, np.float64, order="C")
    if np.mean(spectra > BRIGHTEST) > 0.01:
        raise ValueError(
            f"the spectra in {file.source} reach {np.nanmax(spectra):g}; put them on a 0 to 1 scale"
        )
    spectra[~(spectra > -1)] = np.nan  # fill values
    wavelengths = file.wavelengths(bands)
    return Library(
        file.names(len(spectra)) or default_names(len(spectra)),
        spectra,
        None if wavelengths is None else in_nanometres(wavelengths, file.source),
    )
