"""Imports code that the user names on the command line or in a call, never a recipe."""

import importlib
import runpy
import sys
from pathlib import Path
from typing import Any

from hsiforge.core import storage


def imported(source: str) -> dict[str, Any]:
    """The members of a module, or of a .py file."""
    file = storage.existing_file(source) if source.endswith(".py") else None
    # As `python file.py` or `python -m` would, so that it finds the modules beside it.
    if (folder := str(file.resolve().parent if file else Path.cwd())) not in sys.path:
        sys.path.insert(0, folder)
    try:
        return runpy.run_path(str(file)) if file else vars(importlib.import_module(source))
    except Exception as error:
        raise ValueError(f"{source} cannot be imported: {type(error).__name__}: {error}") from error
