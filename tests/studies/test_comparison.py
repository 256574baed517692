import csv
import math

import numpy as np
import pytest
import scipy.stats

import hsiforge as hf
from helpers import minerals, samson
from hsiforge.studies.comparison import Cell, paired_tests
from hsiforge.studies.methods import Task, method


def test_paired_tests_equal_scipys_with_holms_correction():
    values = np.random.default_rng(0).normal(size=(3, 9)) + np.array([[0], [1], [3]])
    values[0, 4] = np.nan
    tests = sorted(paired_tests(values), key=lambda test: test.p)
    plain = [
        scipy.stats.ttest_rel(values[t.first], values[t.second], nan_policy="omit").pvalue
        for t in tests
    ]
    assert [test.p for test in tests] == pytest.approx(
        np.maximum.accumulate(np.array([3, 2, 1]) * plain)
    )
    assert sorted(test.pairs for test in tests) == [8, 8, 9]


@pytest.mark.parametrize(
    ("mean", "deviation", "text"),
    [
        (0.12345, 0.0123, "0.123 ± 0.012"),
        (1234.5, 99.0, "1234 ± 99"),
        (0.0, 0.0, "0"),
        (2.345, math.nan, "2.35"),
        (math.inf, math.nan, "inf"),
    ],
)
def test_a_cell_has_the_digits_that_its_spread_supports(mean, deviation, text):
    assert Cell(mean, deviation, False, False, False).text() == text


def test_the_best_is_marked_and_so_is_one_that_is_not_told_from_it():
    result = hf.evaluate([minerals(size=4)], ["vca", "nfindr", "sisal", "fcls"])
    values = np.array([[1, 2, 3], [0.5, 4, 2], [2, 3.1, 4], [0, 0, 0]])
    for score, wanted in ("abundance_rmse", ["b", "u", "", ""]), ("sre_db", ["", "u", "b", ""]):
        cells = result.comparison().cells(score, values, [False] * 4)
        assert ["b" * cell.best + "u" * cell.tied for cell in cells] == wanted


def test_tables_hold_means_over_seeds_then_scenes_and_text_stays_text(tmp_path):
    name = r"=[a]_&%$#{\input}~^<b>"
    scenes = {"x_1": [samson(seed=seed).scene(0) for seed in range(3)], "y": [minerals(size=9)]}
    result = hf.evaluate(scenes, {name: "vca", "known": "fcls", "short": lambda c, m: c[0, :1]}, 2)
    runs = [r.abundance_rmse for r in result.runs if (r.source, r.method) == ("x_1", name)]
    by_scene, cells = (
        np.reshape(runs, (3, 2)).mean(1),
        result.comparison().by_condition("abundance_rmse"),
    )
    assert cells[0][0][:2] == pytest.approx((by_scene.mean(), by_scene.std(ddof=1)))
    result.write_latex(tmp_path / "a.tex")
    table = (tmp_path / "a.tex").read_text()
    assert rf"x\_1 & {cells[0][0].text(' $PM$ ')} & ".replace("PM", r"\pm") in table
    assert r"={[}a{]}\_\&\%\$\#\{\textbackslash{}input\}" in table and r"\input" not in table
    assert r"known $^\dagger$" in table and "failed$^*$" in table
    result.write_materials_csv(tmp_path / "a.csv")
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert len(rows) == 2 * 2 * (3 * 3 + 4) and rows[0]["method"] == f"'{name}"
    angles = [float(row["spectral_angle_degrees"]) for row in rows[:3]]
    assert np.mean(angles) == pytest.approx(result.runs[0].spectral_angle_degrees)


def test_a_function_gets_what_it_asks_for_and_may_return_per_pixel_endmembers():
    scene, got = samson(), {}
    scene = scene.scene(0)

    def oracle(cube, materials, endmembers, start, library, groups=None):
        got.update(endmembers=endmembers, start=start, library=library, groups=groups)
        return scene.pixel_endmembers().numpy(), scene.abundances.numpy()

    def unchanged(cube, endmembers, start=2):
        return cube[0, start : start + endmembers]

    def greedy(cube, materials):
        return cube[0]

    result = hf.evaluate([scene], [oracle, unchanged, greedy], start="nfindr")
    assert [run.status for run in result.runs] == ["ok", "ok", "failed"]
    assert result.runs[0].pixel_rmse == 0 and result.informed == {"oracle"}
    assert np.array_equal(got["endmembers"], scene.endmembers)
    assert np.array_equal(got["start"], hf.unmix.nfindr(scene.cube, 3))
    spectra, groups = hf.unmix.bundles(scene.cube, 3)
    assert np.array_equal(got["library"], spectra) and got["groups"] == groups


def test_sparse_regression_recovers_the_support_in_the_usgs_library():
    scene = minerals(snr=60, size=8, max_materials=2)
    run = hf.evaluate([scene], ["sunsal(sparsity=1e-4)"], library="usgs").runs[0]
    assert (
        run.spectral_angle_degrees < 1e-3 and min(run.support_precision, run.support_recall) > 0.95
    )


def test_settings_in_a_name_reach_each_step():
    scene = minerals(size=12)
    found = method("SISAL(hinge=1e+0) + elmm(tightness=2, iterations=3)")(Task(scene, 4, 1))
    start = hf.unmix.sisal(scene.cube, 4, 1, hinge=1)
    assert found.abundances.equal(hf.unmix.elmm(scene.cube, start, tightness=2, iterations=3)[1])
    for name, message in {
        "sisal(hing=1)": "no setting 'hing'; it has hinge, iterations",
        "sisal(hinge=print(1))": "write settings as",
        "fcls+vca": "must join",
    }.items():
        with pytest.raises(ValueError, match=message):
            method(name)
