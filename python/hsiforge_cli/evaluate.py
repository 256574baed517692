import itertools
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hsiforge_cli import methods, options
from hsiforge_cli.reading import ReadingWithLibrary, reads


@reads
def evaluate(
    reading: ReadingWithLibrary,
    sources: Annotated[list[str], Argument(help="Archives, or real scenes that hold their truth.")],
    output: Annotated[
        Path, Option("--output", "-o", help="Writes NAME.csv, NAME.materials.csv and NAME.html.")
    ] = Path("scores"),
    method: methods.Methods = None,
    seeds: methods.Seeds = 1,
    count: Annotated[int | None, Option(help="Use only this many scenes of each archive.")] = None,
    library: methods.Library = None,
    start: methods.Start = "vca",
    device: options.Device = "cpu",
    overwrite: options.Overwrite = False,
) -> None:
    """Score unmixing methods on many scenes, as a CSV file and an HTML report."""
    table, page = options.report_files(output, ".csv", ".html")
    materials = table.with_suffix(".materials.csv")
    options.refuse_existing([table, materials, page], overwrite, options.with_headers(library))

    from hsiforge import open_archive, runtime
    from hsiforge.core import checks, storage
    from hsiforge.studies import evaluation
    from hsiforge.studies.runs import Contest

    where, scenes, total = runtime.usable_device(device), dict[str, Any](), 0
    for source in dict.fromkeys(sources):
        is_stored = options.is_archive(source)
        held: Any = open_archive(source) if is_stored else [reading.scene(source)]
        used = len(held) if count is None else min(len(held), checks.integer("--count", count, 1))
        chosen = map(reading.scene, held) if is_stored else held
        scenes[source] = (scene.to(where) for scene in itertools.islice(chosen, used))
        total += used
    contest = Contest.of(methods.named(method), reading.dictionary(library), start)
    storage.check_writable(table)
    result = evaluation.Evaluation(informed=contest.informed)
    try:
        for outcome in evaluation.outcomes_of(scenes, total, contest, seeds, progress=True):
            result.add(outcome)
    finally:  # what is done survives Ctrl-C or a damaged scene
        if result.runs:
            result.write_csv(table)
            result.write_materials_csv(materials)
            result.write_html(page)
            options.print_table(*result.summary())
            print(f"wrote {table}, {materials} and {page}")
    methods.report_failures(result)
