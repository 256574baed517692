"""The tables of a recipe, and the types of their values."""

import difflib
from collections.abc import Collection
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from hsiforge import random_fields
from hsiforge.sensor.noise import SNR_LIMITS

__all__ = ["Decibels", "Fraction", "Length", "Positive", "Table", "setting", "unknown_key"]

setting = Field
"""Gives a setting its default and bounds, as in `cover: float = setting(0.1, ge=0, le=1)`. It is
pydantic's `Field`."""

Fraction = Annotated[float, setting(ge=0, le=1)]
Positive = Annotated[float, setting(gt=0)]
Length = Annotated[float, setting(ge=0, le=random_fields.MAX_LENGTH)]
Decibels = Annotated[float, setting(ge=SNR_LIMITS[0], le=SNR_LIMITS[1])]


class Table(BaseModel):
    """Its values keep their TOML types, and unknown keys are refused."""

    # Built on first use: a recipe needs few of them, and each takes a millisecond.
    model_config = ConfigDict(strict=True, frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(unknown_key(key, cls.model_fields))
        return given


def unknown_key(key: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(key.lower(), known, 1)
    hint = f"did you mean {close[0]!r}?" if close else f"use {', '.join(known)}"
    return f"unknown key {key!r}; {hint}"
