import csv
import math

import pytest

import hsiforge as hf
from helpers import minerals
from hsiforge.studies import marrero, marrero_images, palsson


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
def test_marrero_judges_every_claim():
    report, trials = marrero.reproduce(runs=1, size=24)
    assert len(trials) == (3 + 3 + 3 + 2) * 5 * 5 and len(report.findings) == 10


def test_marrero_recovers_image_1_with_full_knowledge():
    name, image = next(marrero_images.images(128, 0, marrero_images.StandIns()))
    found = marrero._summaries(list(marrero._trials(name, image, 0, "usual")), "usual")
    assert found[marrero.FULL].rmse < 0.02 < found[marrero.REFLECTANCE].rmse


def test_marrero_images_are_mixed_as_the_paper_says():
    made = dict(marrero_images.images(128, 0, marrero_images.StandIns()))
    for image in made.values():
        assert image.scene.wavelengths[[0, -1]].tolist() == [400, 1100]
    first, second = (made[name].scene.abundances for name in marrero.IMAGES[:2])
    assert first.amax(-1).mean() > 0.9 and first.amax((0, 1)).min() > 0.95
    assert 0.79 < second.max() <= 0.8 and second.amax(-1).mean() < 0.7


@pytest.mark.parametrize(
    ("usual", "other", "verdict"), [(1, 1, True), (3, 3, False), (1, 3, None), (3, 1, None)]
)
def test_a_claim_that_the_stand_ins_decide_is_untested(usual, other, verdict):
    found = {
        choice: {"a": marrero.Summary(angle, 0, 0), "b": marrero.Summary(2, 0, 0)}
        for choice, angle in [(marrero.USUAL, usual), ("rougher ground", other)]
    }
    holds, evidence = marrero.judge(marrero.Claim("a is best.", "angle", "a", "b"), found)
    assert holds is verdict and f"{usual}° (a) against 2° (b)" in evidence
    assert ("rougher ground" in evidence) == (verdict is None)


@pytest.mark.slow
def test_palsson_runs_every_experiment():
    real = hf.Recipe.load("samson", size=24, abundances={"kind": "automaton"}).scene(0)
    report, trials = palsson.reproduce(real, "a stand-in", "paper", palsson.Effort(1, 2, 1, 1, 8))
    assert len(trials) == 8 and len(report.findings) == 9
    assert trials[1][:3] == ("truncation 0, purity 1", 0, "L1/2-NMF")
    assert all(0 <= trial.spectral_angle_radians <= math.pi for trial in trials)
