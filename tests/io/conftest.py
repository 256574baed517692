from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest


@pytest.fixture(scope="session")
def cases():
    """Small synthetic files in other programs' layouts, which all hold the scene of truth.npz."""
    return Path(__file__).parent / "cases"


@pytest.fixture(scope="session")
def truth(cases):
    with np.load(cases / "truth.npz") as arrays:
        return SimpleNamespace(**arrays)
