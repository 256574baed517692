"""The named arrays of a scene: what each is called, its axes and its unit."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

IMAGE = ("y", "x")
PIXEL_ENDMEMBERS = "pixel_endmembers"
DTYPES = {
    "float32": torch.float32,
    "float64": torch.float64,
    "int64": torch.int64,
    "bool": torch.bool,
}
# Fit to name a folder on any disk, and a MATLAB variable.
NAME = re.compile(r"_?[a-z][a-z0-9_]{0,47}", re.ASCII)


@dataclass(frozen=True)
class Field:
    """An array that a stage writes for each scene.

    `axes` come after the batch's. "y" and "x" are the image's and come first; "material" and "band"
    are as long as the scene's; any other name is an axis of the stage's own. A field whose name
    begins with _ is for other stages alone.
    """

    name: str
    """In lower case; scenes, archives and exports use it."""
    axes: tuple[str, ...] = ()
    """The names of its axes, such as ("y", "x", "band")."""
    unit: str = ""
    """For labels only."""
    dtype: str = "float32"
    """"float32", "float64", "int64" or "bool"."""
    on_request: bool = False
    """Whether it is made only when `fields=` names it."""

    def __post_init__(self) -> None:
        if isinstance(self.axes, str):
            raise TypeError(f"the axes of {self.name} must be a tuple, such as ({self.axes!r},)")
        object.__setattr__(self, "axes", tuple(self.axes))
        for name in self.name, *self.axes:
            if not isinstance(name, str) or not NAME.fullmatch(name):
                raise ValueError(
                    f"{name!r} cannot name a field or an axis; use lower-case letters, digits and _"
                )
        if self.dtype not in DTYPES:
            raise ValueError(f"the dtype of {self.name} must be one of {', '.join(DTYPES)}")
        if len({"scene", *self.axes}) <= len(self.axes):
            raise ValueError(f"the axes of {self.name} must differ, and none is 'scene'")
        if any(map(is_row_axis, self.axes[1:])):
            raise ValueError(f"the rows of {self.name} must be its first axis, not {self.axes}")

    @property
    def has_rows(self) -> bool:
        return bool(self.axes) and is_row_axis(self.axes[0])

    @property
    def has_spectra(self) -> bool:
        """Whether it has one in each pixel, like the cube."""
        return self.has_rows and self.axes[-1].endswith("band") and self.dtype == "float32"

    def stored(self) -> dict[str, Any]:
        return {"axes": list(self.axes), "unit": self.unit, "dtype": self.dtype}


def is_row_axis(axis: str) -> bool:
    """The image's, or a coarser image's such as "coarse_y"."""
    return axis == "y" or axis.endswith("_y")


def stored_fields(stored: Mapping[str, Any]) -> dict[str, Field]:
    """From what `Field.stored` gave, by name."""
    return {
        name: Field(name, each["axes"], str(each["unit"]), each["dtype"])
        for name, each in stored.items()
    }


# Those that are attributes of a Scene.
USUAL = {
    field.name: field
    for field in (
        Field("cube", (*IMAGE, "band"), "reflectance"),
        Field("abundances", (*IMAGE, "material")),
        Field("endmembers", ("material", "band"), "reflectance"),
        Field("mask", IMAGE, dtype="bool"),
        Field("scale", (*IMAGE, "material")),
        Field("library_rows", ("material",), dtype="int64"),
        Field("albedos", ("material", "band")),
        Field("incidence", IMAGE, "degrees"),
        Field("emergence", IMAGE, "degrees"),
        Field("azimuth", IMAGE, "degrees"),
        Field("gain", ("x", "band")),
        Field("noise_sigma", ("band",), "reflectance"),
    )
}
STANDARD = USUAL | {
    PIXEL_ENDMEMBERS: Field(
        PIXEL_ENDMEMBERS, (*IMAGE, "material", "band"), "reflectance", on_request=True
    )
}
