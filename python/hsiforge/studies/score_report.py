"""The page and the figures that compare methods."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from hsiforge.core.arrays import Values
from hsiforge.plot.curves import Curves, curves_figure
from hsiforge.plot.maps import maps_figure
from hsiforge.plot.scores import box_figure, trend_figure
from hsiforge.studies.comparison import Comparison, mean_and_deviation, paired_tests
from hsiforge.studies.report import Report
from hsiforge.studies.runs import Run
from hsiforge.studies.scores import LABELS, MAIN

Maps = Mapping[tuple[str, str], Values]  # by condition and method
Figures = Sequence[tuple[str, Figure]]  # under their headings

_FAILURES_SHOWN, _MATERIALS_SHOWN, _MOST_COLUMNS = 50, 12, 4


def figures(
    runs: Sequence[Run], comparison: Comparison, maps: Maps
) -> Iterator[tuple[str, Figure]]:
    names = [comparison.name(at) for at in range(len(comparison.methods))]
    if not (shown := [score for score in MAIN[:4] if score in comparison.scores]):
        return
    for axis in comparison.axes:
        panels = {LABELS[score]: _curves(comparison, score, axis) for score in shown}
        yield f"Against {axis}", curves_figure(axis, names, panels)
    own = dict(
        zip(names, ([r for r in runs if r.method == m] for m in comparison.methods), strict=True)
    )
    spreads = {
        LABELS[score]: {name: [getattr(run, score) for run in its] for name, its in own.items()}
        for score in shown
    }
    for setting in sorted({name for run in runs for name in run.drawn}):
        places = {name: [r.drawn.get(setting, math.nan) for r in its] for name, its in own.items()}
        yield f"Against {setting}", trend_figure(setting, places, dict(list(spreads.items())[:2]))
    yield "All runs", box_figure(spreads)
    last = len(comparison.conditions) - 1
    for at in sorted({0, last // 2, last}):
        condition = comparison.conditions[at]
        found = {
            name: maps[condition, method]
            for name, method in zip(names, comparison.methods, strict=True)
            if (condition, method) in maps
        }
        if found:
            materials = next(r.materials for r in runs if r.condition == condition and not r.scene)
            columns = {"truth ": next(iter(found.values()))[0]} | {
                n: v[1] for n, v in found.items()
            }
            yield (
                "Abundances of the first scene",
                maps_figure(comparison.title(at), materials, columns),
            )


def _curves(comparison: Comparison, score: str, axis: str) -> dict[str, Curves]:
    """For each value of the other settings; or if those are many, for their mean."""
    values, places = comparison.values(score), comparison.axes[axis]
    titles = [comparison.title(at, leaving=axis) for at in range(len(places))]
    if len(set(titles)) > _MOST_COLUMNS:
        titles = [f"mean over {', '.join(n for n in comparison.axes if n != axis)}"] * len(titles)
    rows: dict[str, dict[str, list[int]]] = {}
    for at, title in enumerate(titles):
        rows.setdefault(title, {}).setdefault(str(places[at]), []).append(at)
    with np.errstate(invalid="ignore"):
        return {
            title: Curves(
                [places[each[0]] for each in points.values()],
                *mean_and_deviation(np.stack([values[each].mean(0) for each in points.values()])),
            )
            for title, points in rows.items()
        }


def page(runs: Sequence[Run], comparison: Comparison, drawn: Figures) -> Report:
    report, names = (
        Report("Unmixing scores"),
        [comparison.name(at) for at in range(len(comparison.methods))],
    )
    scenes = len({(run.condition, run.scene) for run in runs})
    report.text(
        f"Scenes: {scenes}, from {', '.join(dict.fromkeys(run.source for run in runs))}. "
        f"Conditions: {len(comparison.conditions)}. Seeds: {len({run.seed for run in runs})}. "
        f"Materials are matched by spectral angle. {comparison.legend()}"
    )
    main = [score for score in MAIN if score in comparison.scores]
    rest = [*(score for score in comparison.scores if score not in main), "seconds"]
    for scores, folded in (main, ""), (rest, "Further scores, and times"):
        header = ["method", *(LABELS.get(score, score) for score in scores)]
        report.table(header, zip(names, *map(comparison.overall, scores), strict=True), folded)
    heading = ""
    for title, figure in drawn:
        if heading != (heading := title):
            report.heading(title)
        report.figure(figure, title)
    if comparison.axes:
        report.heading("Each condition")
        for score in comparison.scores:
            rows = zip(*comparison.axes.values(), comparison.by_condition(score), strict=True)
            cells = ([*map(str, place), *row] for *place, row in rows)
            report.table([*comparison.axes, *names], cells, LABELS[score])
    _add_materials(report, runs, comparison, names)
    _add_tests(report, comparison, names)
    if failures := [run for run in runs if run.status == "failed"]:
        report.heading(f"Failed runs: {len(failures)}")
        shown = ([run.condition, *run[1:4], run.error] for run in failures[:_FAILURES_SHOWN])
        report.table([*Run._fields[:4], "error"], shown)
    return report


def _add_materials(
    report: Report, runs: Sequence[Run], comparison: Comparison, names: Sequence[str]
) -> None:
    """Where all scenes have the same."""
    if len(kinds := {tuple(run.materials) for run in runs}) != 1:
        return
    report.heading("Each material")
    materials = kinds.pop()[:_MATERIALS_SHOWN]
    for score in comparison.scores:
        columns = (comparison.overall(score, material) for material in materials)
        report.table(["method", *materials], zip(names, *columns, strict=True), LABELS[score])


def _add_tests(report: Report, comparison: Comparison, names: Sequence[str]) -> None:
    tested = {score: paired_tests(comparison.pooled(score)) for score in comparison.scores}
    if not any(tested.values()):
        return
    report.heading("Paired tests")
    report.text(
        "The row's score less the column's, over all conditions, and its p-value: two-sided paired "
        f"t-tests over {comparison.sample}, with Holm's correction within each table."
    )
    for score, tests in tested.items():
        rows = [[name, *[""] * len(names)] for name in names]
        for first, second, _, gap, p in tests:
            rows[first][1 + second] = f"{gap:+.3g} (p={p:.2g})"
            rows[second][1 + first] = f"{0 - gap:+.3g} (p={p:.2g})"
        report.table(["", *names], rows, LABELS[score])
