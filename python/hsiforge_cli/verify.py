from typing import Annotated

from typer import Argument, Option

_FAULTS_SHOWN = 20


def verify(
    archive: Annotated[str, Argument(help="The archive's path or URL.")],
    repair: Annotated[
        bool, Option("--repair", help="Make unfinished and damaged scenes again.")
    ] = False,
) -> None:
    """Check that every scene of an archive is finished and matches its checksums."""
    from hsiforge import open_archive
    from hsiforge.archive import repair_archive

    opened = open_archive(archive)
    faults = opened.verify()
    for fault in faults[:_FAULTS_SHOWN]:
        print(fault)
    if faults and repair:
        repair_archive(archive, faults)
        faults = open_archive(archive).verify()
    if faults:
        bad = sum(len(fault.scenes) for fault in faults)
        raise ValueError(
            f"{bad} of {len(opened)} scenes in {archive} are unfinished or damaged; --repair makes them again"
        )
    checked = (
        "match their checksums"
        if opened.has_checksums
        else "are whole; this archive has no checksums"
    )
    print(f"all {len(opened)} scenes of {archive} are finished and {checked}")
