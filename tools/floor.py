"""Prints the lowest version of each dependency but torch, and development tools that go with those."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
lowest = [
    each.replace(">=", "==") for each in project["dependencies"] if not each.startswith("torch")
]
print(*lowest, "s3fs", "xarray")
