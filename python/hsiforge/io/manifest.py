"""The description that goes with an export, so that reading it back takes no guess."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hsiforge.core.arrays import Values
from hsiforge.core.fields import PIXEL_ENDMEMBERS, Field, stored_fields
from hsiforge.core.scene import Scene, checked_quantity
from hsiforge.io.stated import STAMP

FORMAT, FORMAT_VERSION = "hsiforge export", 1
VARIABLE = STAMP  # holds it in a single file, and its stamp in an image
MAX_BYTES = 1 << 30


@dataclass(frozen=True)
class Manifest:
    fields: Mapping[str, Field]
    shapes: Mapping[str, list[int]]
    names: list[str] | None
    wavelengths: list[float] | None
    drawn: Mapping[str, float]
    varies: bool  # whether the per-pixel endmembers are more than the endmembers times the scale
    stamp: str  # follows from the values, and ties the files of one export together
    values: Mapping[str, Any]  # of the fields that no other file holds exactly
    quantity: str | None = None

    @classmethod
    def of(cls, scene: Scene, arrays: Mapping[str, Values], held: list[str]) -> "Manifest":
        stamp = 0
        for array in arrays.values():
            stamp = zlib.crc32(np.ascontiguousarray(array).data, stamp)
        return cls(
            {name: scene.describe(name) for name in arrays},
            {name: list(array.shape) for name, array in arrays.items()},
            None if scene.names is None else list(scene.names),
            None if scene.wavelengths is None else scene.wavelengths.tolist(),
            {name: value.item() for name, value in scene.drawn.items()},
            scene.variability is not None,
            f"{stamp:08x}",
            {name: np.where(np.isnan(arrays[name]), None, arrays[name]).tolist() for name in held},  # type: ignore[call-overload]
            scene.quantity,
        )

    def text(self, arrays: Mapping[str, Values]) -> str:
        fields = {
            name: field.stored()
            | {"shape": self.shapes[name], "dtype": _dtype(field, arrays[name])}
            for name, field in self.fields.items()
        }
        fields["cube"]["quantity"] = self.quantity
        placed = "fields", "shapes", "quantity"
        rest = {key: value for key, value in vars(self).items() if key not in placed}
        return json.dumps(
            {"format": FORMAT, "format_version": FORMAT_VERSION, "fields": fields, **rest}
        )

    @classmethod
    def parse(cls, text: str | bytes, source: object) -> "Manifest":
        try:
            whole = json.loads(text)
            if (whole.pop("format"), version := whole.pop("format_version")) == (
                FORMAT,
                FORMAT_VERSION,
            ):
                fields = whole.pop("fields")
                shapes = {name: list(map(int, each["shape"])) for name, each in fields.items()}
                stated = fields["cube"].get("quantity")
                quantity = stated and checked_quantity(stated)
                return cls(stored_fields(fields), shapes, **whole, quantity=quantity)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise ValueError(f"the description in {source} is damaged: {error!r}") from None
        raise ValueError(f"{source} has export format {version}; upgrade hsiforge")

    @classmethod
    def beside(cls, image: Path) -> "Manifest | None":
        if not (file := manifest_file(image)).is_file():
            return None
        if file.stat().st_size > MAX_BYTES:
            raise ValueError(f"{file} is over 1 GB, too large for an export's description")
        return cls.parse(file.read_bytes(), file)

    @property
    def lacks_pixel_endmembers(self) -> bool:
        return self.varies and PIXEL_ENDMEMBERS not in self.fields


def _dtype(field: Field, array: Values) -> str:
    return "float64" if array.dtype == np.float64 else field.dtype


def is_image(field: Field) -> bool:
    return field.has_rows and len(field.axes) > 1


def beside(main: Path, name: str) -> Path:
    """The image of one field."""
    return main if name == "cube" else main.with_name(f"{main.stem}_{name}{main.suffix}")


def manifest_file(image: Path) -> Path:
    return image.with_name(f"{image.name}.json")
