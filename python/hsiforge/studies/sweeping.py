"""Scores methods over a grid of recipe settings, making each scene as it is needed."""

import hashlib
import itertools
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from hsiforge import runtime
from hsiforge.archive import cluster
from hsiforge.core import checks, storage
from hsiforge.core.progress import progress_bar
from hsiforge.library import Library
from hsiforge.recipe.recipe import Device
from hsiforge.stages.stage import Stage
from hsiforge.studies.conditions import Condition, Sources, conditions
from hsiforge.studies.evaluation import Evaluation
from hsiforge.studies.journal import Journal
from hsiforge.studies.methods import EXTRACTORS
from hsiforge.studies.runs import Contest, Methods, Named, Outcome
from hsiforge.version import __version__

FILES = "scores.csv", "materials.csv", "tests.csv", "table.tex", "report.html", "figures.pdf"
_MOST_RUNS = 10**7

_Keyed = Generator[tuple[str, Outcome], None, None]


class _Job(NamedTuple):
    """Runs on one scene."""

    condition: Condition
    scene: int
    entries: dict[str, tuple[str, int]]  # a method and a seed under each run's key


def sweep(
    recipe: Sources,
    vary: Mapping[str, Iterable[Any]] | None = None,
    methods: Methods = tuple(EXTRACTORS),
    count: int = 10,
    seeds: int = 1,
    *,
    output: storage.PathLike | None = None,
    library: Library | storage.PathLike | None = None,
    start: Named = "vca",
    device: Device = "cpu",
    scheduler: "cluster.Scheduler | None" = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Evaluation:
    """`evaluate` on the first `count` scenes of a recipe, or of several, at every combination of the
    values in `vary`, such as `{"sensor.snr": [20, 30]}`. A setting with one value is simply set.

    With `output`, a folder, it keeps each run there as it ends, and then writes the tables and the
    report. The same call again finishes it, and one with more values, scenes, seeds or methods
    extends it. Any other needs `overwrite`, which keeps only the built-in methods' runs that still
    apply. `scheduler` is a Dask client, cluster or address.
    """
    checks.integer("count", count, 1), checks.integer("seeds", seeds, 1)
    contest, grid = Contest.of(methods, library, start), conditions(recipe, vary or {})
    if len(grid) * count * seeds * len(contest.methods) > _MOST_RUNS:
        raise ValueError("a sweep makes at most 10^7 runs; lower the count or the seeds")
    jobs = _jobs(grid, count, contest, seeds)
    with ExitStack() as stack:
        client = None if scheduler is None else stack.enter_context(cluster.connected(scheduler))
        where = str(runtime.usable_device(device) if client is None else device)
        journal, done = None, dict[str, Outcome]()
        if output is not None:
            storage.check_writable((journal := Journal(_folder(output, overwrite))).path)
            stack.enter_context(journal.locked())
            done = _resumed(journal, jobs, contest, overwrite)
        left = [
            job._replace(entries=entries)
            for job in jobs
            if (entries := {key: entry for key, entry in job.entries.items() if key not in done})
        ]
        total = sum(len(job.entries) for job in jobs)
        show = stack.enter_context(progress_bar("Unmixing", total, progress))
        made = _here(left, contest, where) if client is None else _on(client, left, contest, where)
        for key, outcome in stack.enter_context(closing(made)):
            done[key] = outcome
            if journal:
                journal.add(key, outcome)
            show(len(done))
        result = Evaluation(informed=contest.informed)
        for (source, settings, _), _, entries in jobs:
            for run, maps in map(done.__getitem__, entries):
                result.add((run._replace(source=source, settings=settings), maps))
        if journal:
            _write(result, journal.path.parent)
        return result


def _jobs(grid: Sequence[Condition], count: int, contest: Contest, seeds: int) -> list[_Job]:
    """A key changes with anything that changes the run's result, and not with how the grid is
    written, so that a setting that was fixed can come to vary."""
    versions = {name: contest.fingerprint(name) for name in contest.methods}
    entries, jobs, seen = (
        list(itertools.product(contest.methods, range(seeds))),
        [],
        dict[str, Condition](),
    )
    for condition in grid:
        if (
            other := seen.setdefault(scenes := condition.fingerprint(), condition)
        ) is not condition:
            twins = (f"{each.source} {each.settings or ''}".strip() for each in (other, condition))
            raise ValueError(f"{' and '.join(twins)} are the same recipe")
        for number in range(count):
            texts = (
                repr((__version__, scenes, number, *each, versions[each[0]])) for each in entries
            )
            keys = (hashlib.sha256(text.encode()).hexdigest()[:24] for text in texts)
            jobs.append(_Job(condition, number, dict(zip(keys, entries, strict=True))))
    return jobs


def _folder(output: storage.PathLike, overwrite: bool) -> Path:
    folder = Path(output).expanduser()
    if "://" in str(output) or (folder.exists() and not folder.is_dir()):
        raise NotADirectoryError(
            f"{output} is not a folder on a disk; name one for the sweep's files"
        )
    if not (overwrite or Journal(folder).path.exists()):
        for file in (folder / name for name in FILES):
            if file.exists():
                raise FileExistsError(f"{file} exists; name another output, or give --overwrite")
    return folder


def _resumed(
    journal: Journal, jobs: Sequence[_Job], contest: Contest, overwrite: bool
) -> dict[str, Outcome]:
    """The runs that need not be made again. Those that failed are."""
    wanted = {key: name for job in jobs for key, (name, _) in job.entries.items()}
    kept = {}
    for key, outcome in journal.read().items():
        if (run := outcome[0]).status != "ok":
            continue
        if key not in wanted and not overwrite:
            raise FileExistsError(
                f"{journal.path.parent} holds runs that this sweep would not make, such as "
                f"{run.method} on scene {run.scene} of {run.condition}: the recipe, the methods, their "
                "code or hsiforge's version differ; name another output, or give --overwrite"
            )
        if key in wanted and not (overwrite and contest.methods[wanted[key]].is_own):
            kept[key] = outcome
    journal.rewrite(kept)
    return kept


def _here(jobs: Iterable[_Job], contest: Contest, device: str) -> _Keyed:
    for (source, settings, recipe), number, entries in jobs:
        outcomes = contest.on(
            recipe.scene(number, device), (source, settings, number), entries.values()
        )
        yield from zip(entries, outcomes, strict=True)


def _on(client: Any, jobs: Iterable[_Job], contest: Contest, device: str) -> _Keyed:
    calls = (
        partial(_on_a_worker, job, contest, device, __version__, job.condition.recipe.own_stages)
        for job in jobs
    )
    with closing(cluster.results(client, calls)) as results:
        for outcomes in results:
            yield from outcomes


def _on_a_worker(
    job: _Job, contest: Contest, device: str, version: str, stages: list[type[Stage]]
) -> list[tuple[str, Outcome]]:
    cluster.prepare_worker(version, stages)
    return list(_here([job], contest, device))


def _write(result: Evaluation, folder: Path) -> None:
    with storage.replacing_together(folder) as new:
        scores, materials, tests, table, page, figures = (new / name for name in FILES)
        result.write_csv(scores)
        result.write_materials_csv(materials)
        result.write_tests_csv(tests)
        result.write_latex(table)
        result.write_html(page, figures)
        if not figures.exists():  # every run failed, and an earlier sweep's would mislead
            (folder / figures.name).unlink(missing_ok=True)
