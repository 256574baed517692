"""PDS3 images, among them CRISM's and M3's."""

import math
import os
import re
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hsiforge.core.arrays import Values
from hsiforge.io.formats import envi, gdal
from hsiforge.io.formats.companions import head_of, numbers_in, sibling, siblings, text_of
from hsiforge.io.formats.odl import Label
from hsiforge.io.lazy import Image, Raw
from hsiforge.io.stated import Cube, quantity_in
from hsiforge.io.units import in_nanometres

_STORAGE = {"BAND_SEQUENTIAL": "byx", "LINE_INTERLEAVED": "ybx", "SAMPLE_INTERLEAVED": "yxb"}
_FILLS = re.compile(
    r"(missing|invalid|null|not_applicable|unknown)(_constant)?|core_null|.*_saturation"
)
_PRODUCT = 18  # letters, which the names of an M3 label and its images share
_CRISM_FILL = 65535.0


def label_of(path: Path, head: bytes) -> Path | None:
    """Its own, or one beside it that points to it."""
    if re.search(rb"PDS_VERSION_ID|ODL_VERSION_ID", head) or path.suffix.lower() == ".lbl":
        return path
    start = path.stem[:_PRODUCT].lower()
    pointer = rb"""\^\w+\s*=[\s("']*""" + re.escape(os.fsencode(path.name)) + rb"(?![\w.])"
    for name in siblings(path):
        if name.lower().startswith(start) and name.lower().endswith(".lbl"):
            label = path.with_name(name)
            if re.search(pointer, head_of(label, 1 << 20), re.IGNORECASE):
                return label
    return None


def cube(path: Path, stack: ExitStack, variable: str | None) -> Cube:
    """Of a label's images the one named `variable`, or in the file given, or else the first."""
    label = Label.read(label_of(path, head_of(path)) or path)
    found, chosen = _stored(label, path, stack, variable)
    pointer = f"^{chosen.name.removesuffix('image')}envi_header"
    headers = (each.words(pointer) for each in (label, *label.objects()))
    header = next((sibling(label.source, names[0]) for names in headers if names), None)
    found = envi.described(found, header)
    if label.text("instrument_id") == "CRISM":
        found = found.stating(fill=(_CRISM_FILL,))
        if found.wavelengths is None and (name := label.text("mro:wavelength_file_name")):
            found = _with_crism_bands(found, name, stack)
    is_geometry = found.wavelengths is None and found.quantity is None and found.names is not None
    return replace(found, is_spectral=not is_geometry)


def _stored(label: Label, path: Path, stack: ExitStack, variable: str | None) -> tuple[Cube, Label]:
    images = [each for each in label.objects() if each.name.endswith(("image", "qube"))]
    named = [
        each
        for each in images
        if each.name == (variable or "").lower()
        or (
            not variable
            and path.name.lower() in map(str.lower, _pointer(each).words(f"^{each.name}"))
        )
    ]
    if not images or (variable and not named):
        listing = ", ".join(each.name.upper() for each in images) or "none"
        raise ValueError(f"{label.source} describes no image {variable or ''}; it has {listing}")
    chosen = (named or images)[0]
    data, offset = _place(chosen)
    image = _image(chosen, stack.enter_context(data.open("rb")), offset)
    bands = label.inner("band_bin")
    centres, widths = in_nanometres(
        bands.numbers("band_bin_center"),
        bands.unit("band_bin_center") or bands.text("band_bin_unit"),
        bands.numbers("band_bin_width"),
    )
    names = tuple(chosen.words("band_name"))
    gain, offset_values = (
        next((each.squeeze() for key in keys if (each := chosen.numbers(key)) is not None), None)
        for keys in (("scaling_factor", "core_multiplier"), ("offset", "core_base"))
    )
    codes = (word for key in chosen.entries if _FILLS.fullmatch(key) for word in chosen.words(key))
    found = Cube(
        (data, label.source),
        image,
        centres,
        widths,
        names=names if len(names) == image.shape[2] else None,
        fill=tuple(_constant(word, image.dtype, label.source) for word in codes),
        gain=gain,
        offset=offset_values,
        quantity=quantity_in(*map(chosen.text, ("unit", "core_name", "core_unit"))),
        placement=partial(gdal.placement_of, label.source, "PDS"),
    )
    return found, chosen


def _pointer(image: Label) -> Label:
    key = f"^{image.name}"
    return image.nearest(
        "^qube" if key == "^spectral_qube" and key not in image.nearest(key).entries else key
    )


def _place(image: Label) -> tuple[Path, int]:
    """Its file, and its first byte there."""
    holder = _pointer(image)
    key = f"^{image.name}" if f"^{image.name}" in holder.entries else "^qube"
    if not (words := holder.words(key)):
        raise ValueError(f"{image.source} does not say where its {image.name.upper()} is")
    data: Path | None = image.source
    start = int(words.pop()) if re.fullmatch(r"[0-9]{1,18}", words[-1]) else 1
    if words and (data := sibling(image.source, words[0])) is None:
        raise FileNotFoundError(f"{words[0]}, which {image.source} describes, is not beside it")
    in_bytes = start <= 1 or holder.unit(key) == "bytes"
    record = 1 if in_bytes else holder.nearest("record_bytes").integer("record_bytes", 1)
    return data or image.source, max(0, start - 1) * record


def _image(image: Label, file: Any, offset: int) -> Image:
    if image.name.endswith("qube"):
        order = [name.upper()[:1] for name in reversed(image.words("axis_name"))]
        axes = "".join({"L": "y", "S": "x", "B": "b"}.get(letter, "?") for letter in order)
        lengths = [
            int(n)
            for n in reversed(image.words("core_items"))
            if re.fullmatch("[1-9][0-9]{0,9}", n)
        ]
        kind, bits = image.text("core_item_type"), 8 * image.integer("core_item_bytes", 1)
        if (
            sorted(axes) != ["b", "x", "y"]
            or len(lengths) != 3
            or image.text("suffix_items").strip("0 ")
        ):
            raise ValueError(
                f"{image.source} is not a qube of lines, samples and bands without suffixes"
            )
    else:
        storage = image.text("band_storage_type").upper().replace(" ", "_") or "BAND_SEQUENTIAL"
        if not (axes := _STORAGE.get(storage, "")):
            raise ValueError(
                f"the BAND_STORAGE_TYPE of {image.source} must be one of {', '.join(_STORAGE)}"
            )
        sides = {"y": image.integer("lines", 1), "x": image.integer("line_samples", 1)}
        lengths = [sides.get(axis) or image.integer("bands", 1, 1) for axis in axes]
        kind, bits = image.text("sample_type"), image.integer("sample_bits", 1)
    dtype = _dtype(kind.upper(), bits, image)
    before, after = (image.integer(f"line_{end}_bytes", 0, 0) for end in ("prefix", "suffix"))
    strides = [dtype.itemsize * math.prod(lengths[n + 1 :]) for n in range(3)]
    for axis in range(axes.index("y") + 1):
        strides[axis] += (before + after) * math.prod(lengths[axis + 1 : axes.index("y") + 1])
    return Image.of(Raw(file, dtype, lengths, offset + before, strides), *map(axes.index, "yx"))


def _dtype(kind: str, bits: int, image: Label) -> np.dtype[Any]:
    is_real = "REAL" in kind or "FLOAT" in kind
    known = is_real or "INTEGER" in kind
    if (
        not known
        or bits not in ((32, 64) if is_real else (8, 16, 32, 64))
        or (is_real and kind.startswith(("VAX", "IBM", "ASCII")))
        or image.text("encoding_type").upper() not in ("", "NONE")
    ):
        raise ValueError(
            f"{image.source} holds {kind or 'untyped'} samples of {bits} bits; only uncompressed "
            "integers and IEEE numbers are read"
        )
    letter = "f" if is_real else "u" if "UNSIGNED" in kind or bits == 8 else "i"
    return np.dtype(f"{'<' if kind.startswith(('PC', 'LSB', 'VAX')) else '>'}{letter}{bits // 8}")


def _constant(word: str, dtype: np.dtype[Any], source: Path) -> float:
    """A number, or the bits of one such as 16#FF7FFFFB#."""
    if bits := re.fullmatch(rf"16#([0-9a-fA-F]{{1,{2 * dtype.itemsize}}})#", word):
        return float(
            np.frombuffer(int(bits[1], 16).to_bytes(dtype.itemsize), dtype.newbyteorder(">"))[0]
        )
    return float(numbers_in(word, "constants for missing data", source)[0])


def _with_crism_bands(found: Cube, name: str, stack: ExitStack) -> Cube:
    """From a table, or from a calibration image with each column's own wavelengths."""
    file, centres = sibling(found.files[0], name), np.zeros(0)
    if file and file.suffix.lower() == ".tab":
        rows = [line.replace(",", " ").split() for line in text_of(file).splitlines()]
        centres = numbers_in([row[:3][-1] for row in rows if row], "wavelengths", file)
    elif file and (label := label_of(file, b"")):
        image = _stored(Label.read(label), file, stack, None)[0].image
        middle = image.shape[1] // 2
        centres = image.read(slice(0, 1), slice(middle, middle + 1)).ravel()
    if file is None or len(centres) != found.image.shape[2]:
        fault = (
            f"lists {len(centres)} for {found.image.shape[2]} bands" if file else "is not beside it"
        )
        return found.stating(notes=(f"{found.source} has no wavelengths: {name} {fault}",))
    known: Values = np.where(centres == _CRISM_FILL, np.nan, centres)
    return found.stating(file, wavelengths=in_nanometres(known)[0])
