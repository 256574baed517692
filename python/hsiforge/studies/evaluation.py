"""Runs unmixing methods over scenes and seeds, and reports their scores."""

import itertools
import math
import numbers
from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass, field
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backends.backend_pdf import PdfPages

from hsiforge.core import checks, storage
from hsiforge.core.arrays import Values
from hsiforge.core.progress import progress_bar
from hsiforge.core.scene import Scene
from hsiforge.io.tables import write_csv
from hsiforge.library import Library
from hsiforge.studies import latex, score_report
from hsiforge.studies.comparison import Comparison, paired_tests
from hsiforge.studies.methods import EXTRACTORS
from hsiforge.studies.runs import Contest, Methods, Named, Outcome, Run
from hsiforge.studies.scores import COLUMNS

_PLAIN = Run._fields.index("drawn")  # how many of its fields are one cell each
_SUMMARY = *list(COLUMNS)[:4], "pixel_angle_degrees", "seconds"


@dataclass
class Evaluation:
    """The runs of `evaluate` or `sweep`, and the tables and reports that are made of them."""

    runs: list[Run] = field(default_factory=list)
    """One for each method, scene and seed."""
    informed: set[str] = field(default_factory=set)
    """The methods that were given the true endmembers."""
    _maps: dict[tuple[str, str], Values] = field(default_factory=dict, repr=False, compare=False)

    def add(self, outcome: Outcome) -> None:
        run, maps = outcome
        self.runs.append(run)
        if maps is not None:
            self._maps[run.condition, run.method] = maps

    def comparison(self) -> Comparison:
        return Comparison(self.runs, self.informed)

    def summary(self) -> tuple[list[str], list[list[Any]]]:
        """A header, and a row of medians for each method under each condition."""
        comparison, groups = self.comparison(), dict[str, list[Run]]()
        titles = {name: comparison.title(at) for at, name in enumerate(comparison.conditions)}
        for run in self.runs:
            name = f"{titles[run.condition]}: " * bool(comparison.axes) + run.method
            groups.setdefault(name, []).append(run)
        rows = [
            [
                name,
                len(runs),
                sum(run.status == "failed" for run in runs),
                *(median(getattr(run, each) for run in runs) for each in _SUMMARY),
            ]
            for name, runs in groups.items()
        ]
        return ["method", "runs", "failed", *_SUMMARY], rows

    def write_csv(self, path: storage.PathLike) -> None:
        """A row for each run."""
        names = self._settings()
        rows = ([*run[:_PLAIN], *_settings_of(run, names)] for run in self.runs)
        write_csv(path, [*Run._fields[:_PLAIN], *names], rows)

    def write_materials_csv(self, path: storage.PathLike) -> None:
        """A row for each material in each run that did not fail."""
        names = self._settings()
        rows = (
            [*run[:4], *row, *_settings_of(run, names)]
            for run in self.runs
            if run.by_material
            for row in zip(run.materials, *(run.by_material[s] for s in COLUMNS), strict=False)
        )
        write_csv(path, [*Run._fields[:4], "material", *COLUMNS, *names], rows)

    def write_tests_csv(self, path: storage.PathLike) -> None:
        """The paired test of each two methods, for each score under each condition."""
        comparison = self.comparison()
        rows = (
            [condition, score, *(comparison.methods[at] for at in test[:2]), *test[2:]]
            for score in comparison.scores
            for condition, values in zip(
                comparison.conditions, comparison.values(score), strict=True
            )
            for test in paired_tests(values)
        )
        write_csv(path, ["condition", "score", "first", "second", "pairs", "difference", "p"], rows)

    def write_latex(self, path: storage.PathLike) -> None:
        """Tables of mean ± standard deviation."""
        with storage.replacing(path) as partial:
            partial.write_text(latex.tables(self.comparison()), encoding="utf-8", errors="replace")

    def write_html(self, path: storage.PathLike, pdf: storage.PathLike | None = None) -> None:
        """The report, and in `pdf` its figures, a page each."""
        comparison = self.comparison()
        figures = list(score_report.figures(self.runs, comparison, self._maps))
        score_report.page(self.runs, comparison, figures).save(path)
        if pdf is None or not figures:
            return
        # Publishers refuse matplotlib's usual Type 3 fonts.
        with (
            matplotlib.rc_context({"pdf.fonttype": 42}),
            storage.replacing(pdf) as partial,
            PdfPages(partial) as pages,
        ):
            for _, figure in figures:
                figure.set_layout_engine("none")  # the page's drawing has laid it out
                pages.savefig(figure, dpi=200)

    def _settings(self) -> list[str]:
        varied = [name for run in self.runs for name in run.settings]
        return list(dict.fromkeys(varied + sorted({name for r in self.runs for name in r.drawn})))


def _settings_of(run: Run, names: Iterable[str]) -> list[object]:
    values = (run.drawn.get(name, run.settings.get(name, math.nan)) for name in names)
    return [value if isinstance(value, numbers.Real) else str(value) for value in values]


def evaluate(
    scenes: Iterable[Scene] | Mapping[str, Iterable[Scene]],
    methods: Methods = tuple(EXTRACTORS),
    seeds: int = 1,
    *,
    library: Library | storage.PathLike | None = None,
    start: Named = "vca",
    progress: bool = True,
) -> Evaluation:
    """Scores each method on each scene, such as an archive's, with seeds from 0 to `seeds` - 1.

    Several sources, and methods too, may be given by name in a mapping. docs/benchmarking.md
    says what a method is. One that raises is recorded as failed, and the rest go on. `library` is
    for the methods that take one: a file, "usgs", or by default bundles from each scene. `start`
    makes the endmembers for functions that ask for one.
    """
    sources = scenes if isinstance(scenes, Mapping) else {"scenes": scenes}
    total = sum(len(each) for each in sources.values() if isinstance(each, Sized))
    contest = Contest.of(methods, library, start)
    result = Evaluation(informed=contest.informed)
    for outcome in outcomes_of(sources, total, contest, seeds, progress):
        result.add(outcome)
    return result


def outcomes_of(
    sources: Mapping[str, Iterable[Scene]], total: int, contest: Contest, seeds: int, progress: bool
) -> Iterator[Outcome]:
    entries = list(itertools.product(contest.methods, range(checks.integer("seeds", seeds, 1))))
    outcomes = (
        outcome
        for source, scenes in sources.items()
        for number, scene in enumerate(scenes)
        for outcome in contest.on(scene, (source, {}, number), entries)
    )
    with progress_bar("Unmixing", total * len(entries), progress) as show:
        for done, outcome in enumerate(outcomes, 1):
            yield outcome
            show(done)


def median(values: Iterable[float]) -> float:
    known = [value for value in values if not math.isnan(value)]
    return float(np.median(known)) if known else math.nan
