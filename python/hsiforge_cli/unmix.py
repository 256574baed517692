import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from hsiforge_cli import options
from hsiforge_cli.reading import ReadingWithLibrary, reads

if TYPE_CHECKING:
    from hsiforge import Scene
    from hsiforge.io import SceneFile

_MAPS_DRAWN = 18
_SAMPLED_VALUES = 1 << 26  # a larger scene is unmixed a block at a time
_WHOLE_VALUES = 1 << 28  # the most for a method that works on the image as a whole
_BLOCK_VALUES = 1 << 22


@reads
def unmix(
    reading: ReadingWithLibrary,
    source: Annotated[str, Argument(help="A real scene's file, or an archive.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="A folder; NAME-unmixed by default.")
    ] = None,
    materials: Annotated[
        int | None, Option(help="How many; by default as many as the truth has.")
    ] = None,
    method: Annotated[
        str | None,
        Option(
            "--method",
            "-m",
            help="From the list below. By default vca; with --endmembers fcls, or mesma for a "
            "small library with classes.",
        ),
    ] = None,
    endmembers: Annotated[
        Path | None,
        Option(help="Known spectra, up to 10,000. If they have classes, each class gets a map."),
    ] = None,
    scene: Annotated[int, Option(help="Which scene of an archive.")] = 0,
    seed: options.Seed = 0,
    device: options.Device = "cpu",
    overwrite: options.Overwrite = False,
) -> None:
    """Find a scene's endmembers and abundance maps, draw them, and score them if there is a truth."""
    import hsiforge as hf
    from hsiforge.core import storage
    from hsiforge.io import export, image_writer
    from hsiforge.studies import methods

    path = Path(source)
    library = None if endmembers is None else reading.library(endmembers)
    name = method or ("vca" if library is None else methods.usual_solver(library.groups))
    unmixer = methods.method(name)
    if library is not None and not unmixer.takes_library:
        known = ", ".join(methods.SOLVERS | methods.SEARCHERS)
        raise ValueError(
            f"with --endmembers the method is {known} or a function that takes `library`, not {name}"
        )
    held = hf.open_archive(source)[scene] if options.is_archive(source) else path
    with reading.opened(held) as file:
        folder = output or Path(f"{path.stem}-unmixed")
        maps = folder / f"abundances{file.format.maps}"
        spectra, picture = folder / "endmembers.csv", folder / "unmixed.png"
        outputs = [*image_writer.image_files(maps), spectra, picture]
        inputs = [*file.inputs, *options.with_headers(endmembers)]
        options.refuse_existing(outputs, overwrite, inputs)
        names = file.truth.names if unmixer.first is None and unmixer.knows_truth else None
        file = file.without_noisy_bands()
        if library is not None:
            ignores_scale = name.lower().startswith("scls")
            file, library = file.with_library(library, needs_scale=not ignores_scale)
            names = tuple(dict.fromkeys(library.groups)) or library.names
        count = file.truth.materials if library is None else len(names or ())
        if (count := count if materials is None else materials) is None:
            raise ValueError(
                f"{source} has no truth that says how many materials there are; give --materials"
            )
        storage.check_writable(picture)

        window = _sample(file, unmixer, name, count if library is None else len(library.names))
        real = seen = file.read(window)
        if file.truth.kind == "classes":  # whose unlabelled pixels can be unmixed all the same
            seen = real.replace(mask=real.cube.sum(-1).isfinite())
        task = methods.Task(seen.to(device), count, seed, library)
        if is_sampled := (step := window[0].step) > 1:
            print(f"taking one in {step} rows and columns for the endmembers, picture and scores")
        in_steps = is_sampled or (library is not None and unmixer.first is None)
        given = _spectra_to_solve_for(unmixer, task) if in_steps else ()
        found = unmixer.solved(task.scene, *given) if in_steps else unmixer(task)
        result, order, score = _scored(real, found, names)

        def solve(part: "Scene") -> Any:
            return unmixer.solved(part.to(device), *given).abundances[..., order]

        with storage.replacing_together(folder) as partial:
            _write_maps(partial / maps.name, file, result, solve if is_sampled else None)
            described = result.names, file.wavelengths, file.quantity
            export.write_spectra(partial / spectra.name, result.endmembers.numpy(), *described)
            _draw(result, f"{path.name}, unmixed by {name}", partial / picture.name)
    print(f"wrote {maps}, {spectra} and {picture}")
    options.print_table(["score", name], (row for row in score.items() if not math.isnan(row[1])))


def _sample(file: "SceneFile", unmixer: Any, name: str, spectra: int) -> tuple[slice, slice]:
    """The window that is held in memory: every pixel, or every nth row and column."""
    from hsiforge.studies.methods import BLIND

    is_blind = unmixer.first is not None and unmixer.first.function in BLIND.values()
    if not unmixer.is_by_pixel or unmixer.is_own or is_blind:
        if (window := file.thinned(_WHOLE_VALUES))[0].step == 1:
            return window
        if not unmixer.is_by_pixel:
            raise ValueError(
                f"{name} needs the whole image in memory, and {file.source} has over 2^28 values; "
                "choose a --window"
            )
    return file.thinned(_SAMPLED_VALUES * file.shape[2] // (file.shape[2] + spectra))


def _spectra_to_solve_for(unmixer: Any, task: Any) -> tuple[Any, Any]:
    """And their classes. Known spectra stand in for the truth's."""
    from hsiforge.studies.methods import as_shared
    from hsiforge.unmix import Bundles

    if unmixer.first is None and (task.given_library or not unmixer.knows_truth):
        return task.library
    if isinstance(found := unmixer.first_result(task), Bundles):
        return found
    return (found.endmembers if found.abundances is None else as_shared(found)[0]), ()


def _scored(
    real: "Scene", found: Any, names: tuple[str, ...] | None
) -> tuple[Any, list[int], dict[str, float]]:
    """The result as a scene, the order that matches its materials to the truth's, and its scores."""
    from hsiforge import Scene, metrics
    from hsiforge.core.scene import default_names
    from hsiforge.studies import methods, scores

    spectra, maps = (part.float().cpu() for part in methods.as_shared(found))
    if names is not None and len(names) != len(spectra):
        names = None
    scored = real.materials == len(spectra) or (names and (real.materials or 0) < len(names))
    comparable = real if scored else real.replace(abundances=None, endmembers=None, names=None)
    # Scaled least squares has no answer for a black pixel, nor MESMA for one that no model fits.
    answered = real.mask & maps.isfinite().all(-1) if maps.ndim == 3 else real.mask
    score = metrics.score(
        comparable.replace(mask=answered), found.endmembers, maps, found.pixel_endmembers
    )
    order = score.order if names is None else list(range(len(spectra)))
    names = names or comparable.names or default_names(len(spectra))
    result = Scene(
        real.cube,
        answered,
        maps[..., order],
        spectra[order],
        real.wavelengths,
        names,
        quantity=real.quantity,
    )
    return (
        result,
        order,
        {scores.LABELS[key]: value for key, value in scores.columns(score).items()},
    )


def _write_maps(
    path: Path, file: "SceneFile", result: Any, solve: Callable[["Scene"], Any] | None
) -> None:
    """The result's own, or if that is of a sample, what `solve` gives for each block."""
    from hsiforge.core.progress import progress_bar
    from hsiforge.io.image_writer import Description, write_image, writing_image

    described: dict[str, Any] = {"names": result.names, "placement": file.placement}
    if solve is None:
        write_image(path, result.abundances.numpy(), **described)
        return
    (*size, bands), count, done = file.shape, len(result.names), 0
    with (
        writing_image(path, (*size, count), Description(**described)) as write,
        progress_bar("Unmixing", math.prod(size), True) as show,
    ):
        for place, part in file.blocks(_BLOCK_VALUES * bands // max(bands, count)):
            write(place, solve(part).cpu().numpy())
            show(done := done + part.mask.numel())


def _draw(result: Any, title: str, picture: Path) -> None:
    from hsiforge import plot

    drawn = sorted(result.abundances.nansum((0, 1)).argsort(descending=True)[:_MAPS_DRAWN].tolist())
    title += f"; the {len(drawn)} most abundant of {len(result.names)}" * (
        len(drawn) < len(result.names)
    )
    shown = result.replace(
        abundances=result.abundances[..., drawn],
        endmembers=result.endmembers[drawn],
        names=tuple(result.names[at] for at in drawn),
    )
    plot.scene_figure(shown, title).savefig(picture)
