import re
import runpy
import sys
from pathlib import Path

import pytest

import hsiforge as hf

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(command, monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    return run


def errors(printed):
    return [float(figure) for figure in re.findall(r"RMSE ([\d.]+)", printed)]


@pytest.mark.slow
def test_benchmark_from_envi(example, data):
    small = "--count", 1, "--size", 32, "--epochs", 2
    printed = example(
        "benchmark_from_envi",
        data / "scenes/samson/envi/samson_1.img.hdr",
        "--materials",
        3,
        "-o",
        "out",
        *small,
    )
    assert printed.count("failed: 0") == 15 and Path("out/report.html").exists()
    assert hf.read_scene("out/hysupp/scene-0.mat").cube.shape == (32, 32, 156)


@pytest.mark.slow
def test_train_on_stream(example, data):
    network, fcls = errors(
        example("train_on_stream", data / "scenes/jasper/palsson/Jasper.mat", "--steps", 250)
    )
    assert network < fcls


def test_minerals_from_reflectance(example, command):
    command("generate", "regolith", "--size", 32, "-o", "mars.zarr")
    for name in "mars.npz", "mars.tif":
        command("export", "mars.zarr", "-o", name)
    table = "0.42 0.32 0.14 0.16 25", "0.44 0.40 0.13 0.25 25", "0.42 0.44 0.20 0.20 25"
    photometry = " ".join(f"--photometry {row}" for row in table)
    printed = example(
        "minerals_from_reflectance",
        "mars.npz",
        "mars.npz",
        "mars_endmembers.csv",
        "-o",
        "found.tif",
        *photometry.split(),
    )
    assert errors(printed)[0] < 0.02 and hf.io.read_abundances("found_abundances.tif").shape == (
        32,
        32,
        3,
    )


def test_own_stage(example):
    assert (
        "'transmittance': [4, 198]" in example("own_stage") and Path("own-stage/scene.png").exists()
    )
