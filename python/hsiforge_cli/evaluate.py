import itertools
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hsiforge_cli import options


def evaluate(
    sources: Annotated[list[str], Argument(help="Archives, or real scenes that hold their truth.")],
    output: Annotated[Path, Option("--output", "-o", help="Writes NAME.csv and NAME.html.")] = Path(
        "scores"
    ),
    method: Annotated[
        list[str] | None,
        Option(
            "--method",
            "-m",
            help="nfindr, vca, nabo, sisal, spice (those five by default), nmf, cnnaeu, "
            "fcls, scls, module:function or file.py:function. Repeat it, or put commas between.",
        ),
    ] = None,
    seeds: Annotated[int, Option(help="How many times each method runs on each scene.")] = 1,
    count: Annotated[int | None, Option(help="Use only this many scenes of each archive.")] = None,
    device: options.Device = "cpu",
    overwrite: options.Overwrite = False,
) -> None:
    """Score unmixing methods on many scenes, as a CSV file and an HTML report."""
    table, page = options.report_files(output, ".csv", ".html")
    options.refuse_existing([table, page], overwrite, [])

    from hsiforge import open_archive, runtime
    from hsiforge.core import checks, storage
    from hsiforge.studies import evaluation, methods

    where, scenes, total = runtime.usable_device(device), dict[str, Any](), 0
    for source in dict.fromkeys(sources):
        held: Any = (
            open_archive(source) if options.is_archive(source) else [options.read_real(source)]
        )
        used = len(held) if count is None else min(len(held), checks.integer("--count", count, 1))
        scenes[source] = (scene.to(where) for scene in itertools.islice(held, used))
        total += used
    names = [name.strip() for given in method or methods.EXTRACTORS for name in given.split(",")]
    storage.check_writable(table)
    result = evaluation.Evaluation()
    try:
        for run in evaluation.runs_of(scenes, total, names, seeds, progress=True):
            result.runs.append(run)
    finally:  # what is done survives Ctrl-C or a damaged scene
        if result.runs:
            result.write_csv(table)
            result.write_html(page)
            options.print_table(*result.summary())
            print(f"wrote {table} and {page}")
    failures = [run for run in result.runs if run.status == "failed"]
    if len(failures) == len(result.runs):
        raise ValueError(f"every run failed, the first with {failures[0].error}")
