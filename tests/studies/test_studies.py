import csv
import math

import numpy as np
import pytest

import hsiforge as hf
from helpers import minerals
from hsiforge.studies import marrero, palsson


def test_own_methods_are_scored_and_failures_recorded(tmp_path):
    scene = minerals(size=16)
    kept = scene.cube.clone()

    def oracle(cube, materials, seed):
        cube[:] = 0
        if seed == 1:
            raise SystemExit("<b>gave up</b>")
        return scene.endmembers.numpy()[::-1], scene.abundances.numpy()[..., ::-1]

    methods = {
        "=oracle<script>": oracle,
        "short": lambda cube, materials: cube[0, :2],
        "known": "fcls",
    }
    result = hf.evaluate([scene, scene], methods, seeds=2)
    assert [run.status for run in result.runs] == [
        "ok",
        "failed",
        "failed",
        "failed",
        "ok",
        "ok",
    ] * 2
    assert result.runs[0][5:8] == (0, 0, math.inf) and result.runs[4].abundance_rmse < 0.01
    assert "must have shape [4, 205]" in result.runs[2].error and scene.cube.equal(kept)

    result.write_csv(tmp_path / "scores.csv")
    rows = list(csv.DictReader((tmp_path / "scores.csv").read_text().splitlines()))
    assert len(rows) == 12 and rows[0]["method"] == "'=oracle<script>" and rows[1]["sre_db"] == ""
    result.write_html(tmp_path / "scores.html")
    page = (tmp_path / "scores.html").read_text()
    assert "<script>" not in page and "&lt;b&gt;gave up" in page and 'src="data:image/png' in page


@pytest.mark.parametrize("name", ["vcaa", "vca+ols", "no_such_module:f", "math:nothing"])
def test_an_unknown_method_is_refused_before_any_run(name):
    with pytest.raises(ValueError, match=r"vcaa|ols|no_such_module|nothing"):
        hf.evaluate([minerals(size=4)], [name])


@pytest.mark.slow
def test_marrero_recovers_image_1_with_full_knowledge():
    report, trials = marrero.reproduce(runs=1, size=24)
    assert len(trials) == 3 * 5 * 5 and len(report.findings) == 10
    errors = {
        scenario: np.median(
            [t.abundance_rmse for t in trials if t[::2][:2] == ("image 1", scenario)]
        )
        for scenario in marrero.SCENARIOS
    }
    assert errors[marrero.FULL] < 0.02 < errors[marrero.REFLECTANCE]


@pytest.mark.slow
def test_palsson_runs_every_experiment():
    real = hf.Recipe.load("samson", size=24, abundances={"kind": "automaton"}).scene(0)
    report, trials = palsson.reproduce(real, "a stand-in", "paper", palsson.Effort(1, 2, 1, 1, 8))
    assert len(trials) == 8 and len(report.findings) == 9
    assert trials[1][:3] == ("truncation 0, purity 1", 0, "L1/2-NMF")
    assert all(0 <= trial.spectral_angle_radians <= math.pi for trial in trials)
