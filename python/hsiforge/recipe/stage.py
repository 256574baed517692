"""What the stages of a recipe have in common."""

import difflib
import io
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field, model_validator
from torch import Tensor

from hsiforge.ops import draw

Fraction = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
Arrays = Mapping[str, Any]


class Table(BaseModel):
    """A table of a recipe. Its values keep their TOML types, and unknown keys are refused."""

    model_config = ConfigDict(strict=True, frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                close = difflib.get_close_matches(key.lower(), cls.model_fields, 1)
                hint = (
                    f"did you mean {close[0]!r}?" if close else f"use {', '.join(cls.model_fields)}"
                )
                raise ValueError(f"unknown key {key!r}; {hint}")
        return given


class Sources:
    """What a recipe reads from files. An archive keeps it, and so needs none of those files."""

    def __init__(self, stored: bytes | None = None) -> None:
        self._sealed = stored is not None
        self._parts: dict[str, dict[str, Any]] = {}
        if stored is not None:
            try:
                with zipfile.ZipFile(io.BytesIO(stored)) as members:
                    if sum(member.file_size for member in members.infolist()) > len(stored):
                        raise ValueError("they unpack to more than their size")
                with np.load(io.BytesIO(stored), allow_pickle=False) as arrays:
                    for key, array in arrays.items():
                        part, _, name = key.partition(".")
                        self._parts.setdefault(part, {})[name] = array
            except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile) as error:
                raise ValueError(f"the stored sources are damaged: {error}") from None

    def get(self, part: str, read: Callable[[], Arrays]) -> Arrays:
        """The arrays that `read` gives, less any that are None."""
        if part not in self._parts:
            if self._sealed:
                raise ValueError(f"the stored sources have no {part}")
            self._parts[part] = {k: np.asarray(v) for k, v in read().items() if v is not None}
        return self._parts[part]

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        flat = {f"{part}.{k}": v for part, arrays in self._parts.items() for k, v in arrays.items()}
        np.savez(buffer, **flat)
        return buffer.getvalue()


@dataclass(frozen=True)
class Job:
    """A batch of scenes to make."""

    scenes: Tensor  # their numbers, on the device to make them on
    seed: int
    size: tuple[int, int]
    first_row: int = 0  # of the strip at hand
    snr: float | Tensor | None = None  # in place of the sensor's; one for each scene in a tensor
    power: Tensor | None = None  # [N], that a render's noise is relative to, if not its own

    @property
    def device(self) -> torch.device:
        return self.scenes.device

    def __len__(self) -> int:
        return len(self.scenes)

    def everywhere(self) -> Tensor:
        return torch.ones(len(self), *self.size, dtype=torch.bool, device=self.device)

    def corners(self, stage: int, whole: tuple[int, ...]) -> list[list[int]]:
        """Where each scene's random crop of a larger map begins."""
        room = torch.tensor([whole[0] - self.size[0] + 1, whole[1] - self.size[1] + 1])
        return draw.below(draw.uniform(self.scenes, self.seed, stage, 2).cpu(), room).tolist()

    def crops(self, image: Tensor, corners: list[list[int]]) -> Tensor:
        height, width = self.size
        return torch.stack([image[y : y + height, x : x + width] for y, x in corners]).to(
            self.device
        )


def check_crop(what: str, whole: tuple[int, ...], size: tuple[int, int]) -> None:
    if size[0] > whole[0] or size[1] > whole[1]:
        raise ValueError(f"size is {size[0]}×{size[1]} but {what} is only {whole[0]}×{whole[1]}")
