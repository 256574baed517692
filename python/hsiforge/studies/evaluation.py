"""Runs unmixing methods over scenes and seeds, and reports their scores."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hsiforge import metrics
from hsiforge.core import checks, storage
from hsiforge.core.progress import progress_bar
from hsiforge.core.scene import Scene
from hsiforge.io.tables import write_csv
from hsiforge.plot.scores import box_figure, trend_figure
from hsiforge.studies.methods import EXTRACTORS, Method, method
from hsiforge.studies.report import Report

Methods = Mapping[str, str | Callable[..., Any]] | Iterable[str | Callable[..., Any]]

SCORES = {
    "spectral_angle_degrees": "mean spectral angle (degrees)",
    "abundance_rmse": "abundance RMSE",
    "sre_db": "SRE (dB, more is better)",
    "reconstruction_rmse": "reconstruction RMSE",
}
_FAILURES_SHOWN = 50


class Run(NamedTuple):
    """One method on one scene with one seed. A failed run has an error, and NaN for its scores."""

    source: str
    scene: int
    method: str
    seed: int
    status: str  # "ok" or "failed"
    spectral_angle_degrees: float
    abundance_rmse: float
    sre_db: float
    reconstruction_rmse: float
    seconds: float
    error: str
    drawn: Mapping[str, float]  # the values that the recipe's ranges took


@dataclass
class Evaluation:
    runs: list[Run] = field(default_factory=list)

    def summary(self) -> tuple[list[str], list[list[Any]]]:
        """A header, and a row of medians for each method on each source."""
        fields = [*SCORES, "seconds"]
        rows = [
            [
                name,
                len(runs),
                sum(run.status == "failed" for run in runs),
                *(median(getattr(run, each) for run in runs) for each in fields),
            ]
            for name, runs in self._groups().items()
        ]
        return ["method", "runs", "failed", *fields], rows

    def write_csv(self, path: storage.PathLike) -> None:
        settings = self._settings()
        rows = (
            [*run[:-1], *(run.drawn.get(name, math.nan) for name in settings)] for run in self.runs
        )
        write_csv(path, [*Run._fields[:-1], *settings], rows)

    def write_html(self, path: storage.PathLike) -> None:
        report, groups = Report("Unmixing scores"), self._groups()
        sources = dict.fromkeys(run.source for run in self.runs)
        scenes = len({(run.source, run.scene) for run in self.runs})
        report.text(
            f"Scenes: {scenes}, from {', '.join(sources)}. Seeds: {len({r.seed for r in self.runs})}. "
            "Materials are matched by spectral angle. The table has medians of the runs that did not fail."
        )
        header, rows = self.summary()
        report.table([SCORES.get(name, name) for name in header], rows)
        panels = {
            label: {name: [getattr(run, score) for run in runs] for name, runs in groups.items()}
            for score, label in SCORES.items()
        }
        methods = list(dict.fromkeys(run.method for run in self.runs))
        colours = [methods.index(runs[0].method) for runs in groups.values()]
        report.figure(box_figure(panels, colours), "Box plots of each score")
        for setting in self._settings():
            report.heading(f"Against {setting}")
            places = {
                n: [r.drawn.get(setting, math.nan) for r in runs] for n, runs in groups.items()
            }
            figure = trend_figure(setting, places, dict(list(panels.items())[:2]))
            report.figure(figure, f"Scores against {setting}")
        if failures := [run for run in self.runs if run.status == "failed"]:
            report.heading(f"Failed runs: {len(failures)}")
            shown = ([*run[:4], run.error] for run in failures[:_FAILURES_SHOWN])
            report.table([*Run._fields[:4], "error"], shown)
        report.save(path)

    def _groups(self) -> dict[str, list[Run]]:
        several, groups = len({run.source for run in self.runs}) > 1, dict[str, list[Run]]()
        for run in self.runs:
            groups.setdefault(f"{run.source}: " * several + run.method, []).append(run)
        return groups

    def _settings(self) -> list[str]:
        return sorted({name for run in self.runs for name in run.drawn})


def evaluate(
    scenes: Iterable[Scene] | Mapping[str, Iterable[Scene]],
    methods: Methods = tuple(EXTRACTORS),
    seeds: int = 1,
    *,
    progress: bool = True,
) -> Evaluation:
    """Scores each method on each scene, such as an archive's, with seeds from 0 to `seeds` - 1.

    Several sources, and methods too, may be given by name in a mapping. `studies.methods.method`
    says what a method is. One that raises is recorded as failed, and the rest go on.
    """
    sources = scenes if isinstance(scenes, Mapping) else {"scenes": scenes}
    total = sum(len(each) for each in sources.values() if isinstance(each, Sized))
    return Evaluation(list(runs_of(sources, total, methods, seeds, progress)))


def runs_of(
    sources: Mapping[str, Iterable[Scene]], total: int, methods: Methods, seeds: int, progress: bool
) -> Iterator[Run]:
    chosen, seeds = _by_name(methods), checks.integer("seeds", seeds, 1)
    done = 0
    with progress_bar("Unmixing", total * len(chosen) * seeds, progress) as show:
        for source, scenes in sources.items():
            for number, scene in enumerate(scenes):
                if (materials := scene.materials) is None:
                    raise ValueError(f"{source} has no truth to score against")
                drawn = {name: float(value) for name, value in scene.drawn.items()}
                for name, each in chosen.items():
                    for seed in range(seeds):
                        outcome = _outcome(each, scene, materials, seed)
                        yield Run(source, number, name, seed, *outcome, drawn)
                        show(done := done + 1)


def median(values: Iterable[float]) -> float:
    known = [value for value in values if not math.isnan(value)]
    return float(np.median(known)) if known else math.nan


def _by_name(methods: Methods) -> dict[str, Method]:
    if isinstance(methods, Mapping):
        return {name: method(each) for name, each in methods.items()}
    listed: Sequence[Any] = [methods] if isinstance(methods, str) else list(methods)
    names = [
        each if isinstance(each, str) else getattr(each, "__name__", repr(each)) for each in listed
    ]
    if not names or len(set(names)) < len(names):
        raise ValueError(f"methods must have one or more different names, not {names}")
    return _by_name(dict(zip(names, listed, strict=True)))


def _outcome(
    unmixer: Method, scene: Scene, materials: int, seed: int
) -> tuple[str, float, float, float, float, float, str]:
    started = time.perf_counter()
    try:
        found = unmixer(scene, materials, seed)
        seconds = time.perf_counter() - started
        angle, rmse, sre, misfit, _ = metrics.score(scene, *found)
    except (Exception, SystemExit) as error:
        reason = " ".join(f"{type(error).__name__}: {error}".split())
        return "failed", math.nan, math.nan, math.nan, math.nan, math.nan, reason
    return "ok", math.degrees(angle), rmse, sre, misfit, seconds, ""
