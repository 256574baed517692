from typing import Annotated

from typer import Argument, Option

from hsiforge_cli import options

_FAULTS_SHOWN = 20


def verify(
    archive: Annotated[str, Argument(help="The archive's path or URL.")],
    repair: Annotated[
        bool,
        Option("--repair", help="Mend the metadata, and make unfinished and damaged scenes again."),
    ] = False,
    recipe: Annotated[
        str | None,
        Option(help="For --repair: the recipe that made it, if its own copy is damaged."),
    ] = None,
    size: options.Size = None,
    seed: options.RecipeSeed = None,
    changes: options.Changes = None,
    imports: options.Imports = None,
) -> None:
    """Check that every scene of an archive is finished and matches its checksums."""
    from hsiforge import open_archive
    from hsiforge.archive import repair_archive
    from hsiforge.store.chunks import DamageError

    options.import_modules(imports)
    if (recipe and not repair) or (not recipe and (size or changes or seed is not None)):
        raise ValueError("--size, --seed and --set go with --recipe, and that with --repair")
    given = None if recipe is None else options.load_recipe(recipe, size, seed, changes)
    try:
        faults = (opened := open_archive(archive)).verify()
    except DamageError:
        if not repair:
            raise
        print("its metadata is damaged")
        faults = None
    for fault in (faults or [])[:_FAULTS_SHOWN]:
        print(fault)
    if repair and faults != []:
        repair_archive(archive, faults, recipe=given)
        faults = (opened := open_archive(archive)).verify()
    if faults:
        bad = sum(len(fault.scenes) for fault in faults)
        raise ValueError(
            f"{bad} of {len(opened)} scenes in {archive} are unfinished or damaged; --repair makes them again"
        )
    print(f"all {len(opened)} scenes of {archive} are finished and match their checksums")
