"""Spoilt files give a result or a ValueError that names a file, and no warning."""

import os
import random
import re
import shutil

import pytest

import hsiforge as hf
from hsiforge.io.wavelengths import read_wavelengths

ROUNDS = int(os.environ.get("HSIFORGE_FUZZ_ROUNDS", 60))
WORDS = [
    *(b"", b"0", b"-1", b"1e400", b"1e-320", b"nan", b"inf", b"9" * 25, b"99999999", b"0.5", b"x"),
    *(b"{", b"}", b"(", b")", b"=", b'"', b",", b";", b"\t", b"\n", b"#", b"%", b"/*", b"<", b"\0"),
    *(b"\xff", "²".encode(), "٣".encode(), b"END", b"OBJECT = IMAGE", b"16#FF#", b"N/A"),
]


def spoilt(data, draws):
    for _ in range(draws.choice([1, 1, 2, 5])):
        words = list(re.finditer(rb"[\w.+-]+|[^\w ]", data[:3000])) or [re.match(b"", data)]
        (start, end), way = draws.choice(words).span(), draws.randrange(6)
        if way < 3:
            data = data[:start] + draws.choice(WORDS) + data[end if way else start :]
        elif way == 3:
            data = data[:start] + draws.randbytes(1) + data[start + 1 :]
        elif way == 4:
            lines = data.split(b"\n")
            at = draws.randrange(len(lines))
            data = b"\n".join(
                lines[:at] + lines[at : at + 1] * draws.choice([0, 2]) + lines[at + 1 :]
            )
        else:
            data = data[: draws.randrange(len(data) + 1)]
    return data


def scene(path):
    with hf.io.open_scene(path) as file:
        return file.read(), file.placement


# rasterio cannot log a message of GDAL's that quotes a stray byte.
@pytest.mark.filterwarnings("error", "ignore:.*rasterio._env.log_error")
@pytest.mark.parametrize(
    ("name", "opened", "read"),
    [
        *(
            (name, name, scene)
            for name in ("good_wavelengths.hdr", "reflectance_gain.hdr", "beside.hdr")
        ),
        *(
            (name, name, scene)
            for name in ("pds3_by_sample.lbl", "isis.cub", "pds4.xml", "esri.hdr")
        ),
        *((name, name, scene) for name in ("ENMAP01-L2A-X-METADATA.XML", "truth.npz")),
        *((f"field.{end}", f"field.{end}", hf.io.read_library) for end in ("asd", "sig", "sed")),
        *(
            (f"{name}.csv", f"{name}.csv", hf.io.read_library)
            for name in ("class_rows", "metadata_rows", "rows_with_numeric_id")
        ),
        ("envi_plot.txt", "envi_plot.txt", hf.io.read_library),
        ("with_classes.hdr", "with_classes.sli", hf.io.read_library),
        ("with_classes.csv", "with_classes.sli", hf.io.read_library),
        ("noisy_water_band.txt", "noisy_water_band.txt", read_wavelengths),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_only_clear_errors(cases, tmp_path, name, opened, read):
    for file in cases.glob(f"{name.split('.')[0].removesuffix('METADATA')}*"):
        shutil.copyfile(file, tmp_path / file.name)
    draws, clean = random.Random(name), (cases / name).read_bytes()
    for _ in range(ROUNDS):
        (tmp_path / name).write_bytes(spoilt(clean, draws))
        try:
            read(tmp_path / opened)
        except (ValueError, FileNotFoundError) as error:
            assert str(tmp_path) in str(error), error
