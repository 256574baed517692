"""Reads the named arrays of a MATLAB or NumPy file."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np


def read_variables(path: Path) -> dict[str, Any]:
    suffix = path.suffix.lower()
    if suffix not in (".mat", ".npy", ".npz"):
        raise ValueError(f"{path} is not a MATLAB (.mat) or NumPy (.npy, .npz) file")
    try:
        if suffix == ".npy":
            return {path.stem: np.load(path, allow_pickle=False)}
        if suffix == ".npz":
            with np.load(path, allow_pickle=False) as arrays:
                return dict(arrays)
        from pymatreader import read_mat

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about MATLAB objects, which no scene is stored in
            variables = read_mat(str(path))
    except MemoryError:
        raise
    except Exception as error:  # each library has its own kinds for a cut or foreign file
        raise ValueError(f"{path} is damaged or is not a {suffix} file: {error}") from None
    return {name: value for name, value in variables.items() if not name.startswith("__")}
