from functools import partial

import numpy as np
import pytest

import hsiforge as hf
from helpers import samson
from hsiforge.studies.code_version import version_of
from hsiforge.studies.journal import Journal

GRID = {"size": [12], "abundances.kind": ["field"], "sensor.snr": [20, 40]}


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("hsiforge.studies.score_report.figures", lambda *_: [])


def scores(result):
    return [(*run[1:14], run.settings) for run in result.runs]


def test_a_sweep_equals_evaluate_on_each_recipe():
    result = hf.sweep(samson(), {"sensor.snr": np.array([20, 40])}, ["vca", "elmm"], 2, 2)
    scenes = list(map(samson(sensor={"snr": 40}).scene, range(2)))
    wanted = hf.evaluate(scenes, ["vca", "elmm"], 2).runs
    assert [run[1:14] for run in result.runs[8:]] == [run[1:14] for run in wanted]
    assert result.runs[8].settings == {"sensor.snr": 40}


def test_it_resumes_extends_and_refuses_to_lose_runs(tmp_path, no_figures):
    calls = []

    def mine(cube, materials):
        calls.append(cube)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return cube[0, :materials]

    def sweep(grid=GRID, methods=("vca", mine), count=2, **more):
        return hf.sweep("samson", grid, methods, count, output=tmp_path, **more)

    with pytest.raises(KeyboardInterrupt):
        sweep()
    with (tmp_path / "runs.jsonl").open("a") as file:
        file.write('{"key": "cut sho')
    first = sweep()
    assert len(calls) == 5 and repr(sweep()) == repr(first) and len(calls) == 5
    assert scores(first) == scores(hf.sweep("samson", GRID, ["vca", mine], 2))

    calls += [None] * (100 - len(calls))
    assert len(sweep(GRID | {"sensor.snr": [30, 20, 40]}, count=3).runs) == 18 and len(calls) == 105
    kept = (tmp_path / "scores.csv").read_text()
    with pytest.raises(FileExistsError, match=r"such as vca on scene .* give --overwrite"):
        sweep()
    with Journal(tmp_path).locked(), pytest.raises(FileExistsError, match="another sweep"):
        sweep(overwrite=True)
    assert (tmp_path / "scores.csv").read_text() == kept
    again = sweep(overwrite=True)
    assert (
        len(calls) == 109
        and again.runs[0].seconds == first.runs[0].seconds
        and scores(again) == scores(first)
    )


def test_changed_code_or_another_library_is_noticed(tmp_path, no_figures):
    file, library = tmp_path / "mine.py", hf.library.Library(("a",) * 3, np.eye(3, 156), None)

    def sweep(library):
        hf.sweep("samson", GRID, [f"{file}:f", "sunsal"], 1, output=tmp_path, library=library)

    file.write_text("def f(cube, materials):\n    return cube[0, :materials]\n")
    sweep(library), sweep(library)
    with pytest.raises(FileExistsError, match="such as sunsal"):
        sweep(None)
    file.write_text("def f(cube, materials):\n    return cube[1, :materials]\n")
    with pytest.raises(FileExistsError, match=r"such as .*mine\.py:f"):
        sweep(library)


def test_a_notebooks_function_changes_with_its_helpers_and_constants():
    cell = (
        "GAIN = 2\nhelp = lambda x: x + 1\ndef f(c, m): return [help(x) * GAIN for x in c]\nn = 3"
    )

    def version(text):
        exec(text, names := {"__name__": "__main__"})
        return version_of(partial(names["f"], m=np.ones(2)))

    assert version(cell) == version(cell.replace("n = 3", "n = 4"))
    assert len({version(cell.replace(old, "5")) for old in ("2", "1", "3")}) == 3


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"sensor.srn": [1, 2]}, "srn"),
        ({"sensor.snr": [30, 30.0]}, "different values"),
        ({"sensor.snr": 30}, "must be a list"),
        ({"seed": [0, None]}, "the same recipe"),
        (GRID, "table.tex exists"),
    ],
)
def test_mistakes_show_before_any_work(tmp_path, grid, message):
    (tmp_path / "table.tex").write_text("mine")
    with pytest.raises((ValueError, TypeError, FileExistsError), match=message):
        hf.sweep("samson", grid, output=tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["table.tex"]


@pytest.mark.slow
def test_on_dask_it_gives_the_same():
    from distributed import LocalCluster

    methods = {"vca": "vca+elmm", "own": lambda cube, materials, start: start}
    local = {"n_workers": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(threads_per_worker=2, **local) as cluster:
        found = hf.sweep("samson", GRID, methods, 2, scheduler=cluster.scheduler_address)
    wanted = hf.sweep("samson", GRID, methods, 2)
    assert [run[:5] for run in found.runs] == [run[:5] for run in wanted.runs]
    np.testing.assert_allclose(
        [run[5:12] for run in found.runs], [run[5:12] for run in wanted.runs], rtol=1e-3
    )
