"""Means, spreads and paired tests of methods' scores under several conditions."""

import itertools
import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from hsiforge.core.arrays import Floats
from hsiforge.studies.runs import Run
from hsiforge.studies.scores import COLUMNS

LEVEL = 0.05


class Cell(NamedTuple):
    mean: float
    deviation: float
    best: bool
    tied: bool  # not told apart from the best
    failed: bool  # in some of its runs

    def text(self, between: str = " ± ") -> str:
        """To two figures of the deviation, and at most four of the mean."""
        if math.isnan(self.mean):
            return "failed" if self.failed else ""
        if not (0 < self.deviation < math.inf and self.mean):
            return f"{self.mean:.3g}"
        places = min(1 - math.log10(self.deviation) // 1, 3 - math.log10(abs(self.mean)) // 1)
        form = f".{max(0, int(places))}f" if places <= 6 else ".1e"
        return f"{self.mean:{form}}{between}{self.deviation:{form}}"


class Test(NamedTuple):
    first: int  # the methods' places
    second: int
    pairs: int
    difference: float  # the mean of the first's score less the second's
    p: float  # two-sided, of the paired t-test, after Holm's correction over all the tests


class Comparison:
    """A sample is a scene's mean over the seeds, or where a condition has only one scene, a seed.

    The `informed` methods were given the true endmembers, and are ranked among themselves.
    """

    def __init__(self, runs: Sequence[Run], informed: Collection[str]) -> None:
        self._runs, self.methods = runs, list(dict.fromkeys(run.method for run in runs))
        self.informed = [name in informed for name in self.methods]
        labels = {run.condition: {"source": run.source, **run.settings} for run in runs}
        self.conditions = list(labels)
        names = dict.fromkeys(name for each in labels.values() for name in each)
        columns = {name: [each.get(name) for each in labels.values()] for name in names}
        self.axes: dict[str, list[Any]] = {
            name: values for name, values in columns.items() if len(set(map(str, values))) > 1
        }
        """The value under each condition of whatever tells them apart."""
        rows = {name: at for at, name in enumerate(self.conditions)}
        by_scene = {run.condition for run in runs if run.scene}
        self.sample = "scenes" if by_scene else "seeds"
        places = [
            (
                rows[r.condition],
                self.methods.index(r.method),
                r.scene if r.condition in by_scene else r.seed,
            )
            for r in runs
        ]
        self._places = np.array(places, int).reshape(-1, 3).T
        self._shape = len(rows), len(self.methods), int(self._places[2].max(initial=0)) + 1
        self.failed: Any = self._summed([run.status == "failed" for run in runs]).any(2)
        self.scores = [name for name in COLUMNS if not np.isnan(self.values(name)).all()]

    def title(self, condition: int, leaving: str = "") -> str:
        return ", ".join(
            str(values[condition]) if name == "source" else f"{name}={values[condition]}"
            for name, values in self.axes.items()
            if name != leaving
        )

    def values(self, score: str, material: str | None = None) -> Floats:
        """[conditions, methods, samples]; NaN where there is none."""
        found = np.array([_value(run, score, material) for run in self._runs], float)
        known = ~np.isnan(found)
        with np.errstate(invalid="ignore"):
            return self._summed(np.where(known, found, 0)) / self._summed(known)

    def cells(self, score: str, values: Floats, failed: Sequence[bool]) -> list[Cell]:
        """For values [methods, samples]."""
        means, deviations = mean_and_deviation(values)
        costs = -means if score in COLUMNS and COLUMNS[score].more_is_better else means
        alike = [{test.first, test.second} for test in paired_tests(values) if test.p >= LEVEL]
        best, tied = set[int](), set[int]()
        for informed in True, False:
            rivals = [at for at, own in enumerate(self.informed) if own == informed]
            if len(rivals := [at for at in rivals if not math.isnan(means[at])]) > 1:
                winner = min(rivals, key=costs.__getitem__)
                best |= {at for at in rivals if costs[at] == costs[winner]}
                tied |= {at for at in rivals if {at, winner} in alike} - best
        return [
            Cell(float(means[at]), float(deviations[at]), at in best, at in tied, bool(failed[at]))
            for at in range(len(means))
        ]

    def by_condition(self, score: str) -> list[list[Cell]]:
        """A row of the methods' cells for each condition."""
        return [
            self.cells(score, *each) for each in zip(self.values(score), self.failed, strict=True)
        ]

    def pooled(self, score: str, material: str | None = None) -> Floats:
        """[methods, samples]: each one's mean over the conditions. Scenes of one number share their
        random draws, so they are one sample."""
        with np.errstate(invalid="ignore"):
            return self.values(score, material).sum(0) / len(self.conditions)

    def overall(self, score: str, material: str | None = None) -> list[Cell]:
        return self.cells(score, self.pooled(score, material), self.failed.any(0).tolist())

    def name(self, method: int) -> str:
        return self.methods[method] + " †" * self.informed[method]

    def legend(self) -> str:
        """What the tables' cells and marks mean."""
        return (
            f"Mean ± standard deviation over {self.sample}. Bold: the best. Underlined: not told from it "
            f"at {LEVEL:.0%} by a paired t-test with Holm's correction."
            + " † Given the true endmembers, and ranked apart." * any(self.informed)
            + " * Some runs failed, and are left out." * bool(self.failed.any())
        )

    def _summed(self, values: Any) -> Floats:
        sums = np.zeros(self._shape)
        np.add.at(sums, tuple(self._places), values)
        return sums


def _value(run: Run, score: str, material: str | None) -> float:
    if material is None:
        return getattr(run, score)
    if material not in run.materials or not run.by_material:
        return math.nan
    return run.by_material[score][run.materials.index(material)]


def mean_and_deviation(values: Floats) -> tuple[Floats, Floats]:
    """Over the last axis, leaving out NaN. The deviation is a sample's, and NaN for one value."""
    known = ~np.isnan(values)
    counts = known.sum(-1)
    with np.errstate(invalid="ignore", divide="ignore"):
        means = np.where(known, values, 0).sum(-1) / counts
        squares = np.where(known, (values - means[..., None]) ** 2, 0).sum(-1)
        return means, np.sqrt(squares / np.maximum(counts - 1, 0))


def paired_tests(values: Floats) -> list[Test]:
    """Of each two rows that have two or more finite samples in common."""
    from scipy.special import stdtr

    tests = []
    for first, second in itertools.combinations(range(len(values)), 2):
        both = np.isfinite(values[first]) & np.isfinite(values[second])
        if len(gaps := values[first, both] - values[second, both]) < 2:
            continue
        mean, error = float(gaps.mean()), float(gaps.std(ddof=1)) / math.sqrt(len(gaps))
        p = 2 * stdtr(len(gaps) - 1, -abs(mean) / error) if error else mean == 0
        tests.append(Test(first, second, len(gaps), mean, float(p)))
    highest = 0.0
    for rank, at in enumerate(sorted(range(len(tests)), key=lambda at: tests[at].p)):
        highest = max(highest, min(1, (len(tests) - rank) * tests[at].p))
        tests[at] = tests[at]._replace(p=float(highest))
    return tests
