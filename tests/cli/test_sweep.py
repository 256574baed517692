import csv
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.io

import hsiforge as hf
from helpers import minerals
from hsiforge import unmix
from hsiforge.studies import methods


def test_one_command_gives_the_runs_tables_and_figures(command):
    Path("mine.py").write_text("def f(cube, materials, start, gain=1):\n    return gain * start\n")
    grid = "--vary", "sensor.snr=20,inf", "--set", "variability.kind=smooth", "--size", 12
    named = "-m", "vca+elmm(iterations=2,steps=1),mine.py:f(gain=2)", "-m", "sisal(hinge=-1)"
    printed = command("sweep", "samson", *grid, *named, "--count", 2)
    assert "wrote 12 runs" in printed and "4 runs failed" in printed and "hinge must be" in printed
    rows = list(csv.DictReader(Path("study/scores.csv").read_text().splitlines()))
    assert [row["sensor.snr"] for row in rows[::6]] == ["20", "inf"]
    scene = hf.Recipe.load(
        "samson", size=12, sensor={"snr": 20}, variability={"kind": "smooth"}
    ).scene(0)
    doubled = hf.metrics.score(scene, 2 * unmix.vca(scene.cube, 3), scene.abundances)
    assert float(rows[1]["endmember_rmse"]) == pytest.approx(doubled.endmember_rmse)
    page = Path("study/report.html").read_text()
    assert all(part in page for part in ("Against sensor.snr", "Paired tests", "first scene"))
    pages = re.findall(rb"/Type /Page\b", Path("study/figures.pdf").read_bytes())
    assert len(pages) == page.count("<img") == 4
    assert r"inf & \textbf{" in Path("study/table.tex").read_text()
    assert "given twice" in command("sweep", "samson", *grid, "--vary", "size=8,9", fails=True)


def test_the_help_lists_every_method(command):
    names = (
        methods.EXTRACTORS | methods.BLIND | methods.GATHERERS | methods.SOLVERS | methods.SEARCHERS
    )
    for name in "unmix", "evaluate", "sweep":
        assert set(re.findall(r"^    (\w+)  ", command(name, "--help"), re.MULTILINE)) == set(names)


def test_unmix_gives_a_map_for_each_class_of_a_large_library(command):
    scene = minerals(size=8)
    hf.write_scene(scene, "a.npz")
    noise = 1 + 0.02 * np.random.default_rng(0).normal(size=(40, 205))
    library, groups = np.tile(scene.endmembers.numpy(), (10, 1)) * noise, [4, 2, 9, 1] * 10
    scipy.io.savemat("library.mat", {"spectra": library, "groups": groups})
    assert "mesma" in command("unmix", "a.npz", "--endmembers", "library.mat")
    wanted = unmix.mesma(scene.cube, library, groups).abundances
    np.testing.assert_allclose(np.load("a-unmixed/abundances.npy"), wanted, atol=1e-5)
    assert hf.io.read_library("a-unmixed/endmembers.csv").names == ("4", "2", "9", "1")
