import dataclasses
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from hsiforge_cli import options
from hsiforge_cli.hapke_options import Angles, Model, Viewing, files_of, geometry_of
from hsiforge_cli.reading import ReadingWithLibrary, reads

if TYPE_CHECKING:
    from hsiforge.core.arrays import Values
    from hsiforge.io.mineral_files import Finder
    from hsiforge.io.observation import Scattering
    from hsiforge.library import Library

_ROWS_SHOWN = 20
_FOR_SAMPLES = {"divisor", "wavelengths", "wavelength_range", "quantity", "variable"}


@dataclasses.dataclass(frozen=True)
class Search:
    endmembers: Annotated[
        str,
        Option(
            help="The minerals' reflectances: a file, a folder, or the bundled usgs or usgs1995."
        ),
    ]
    only: Annotated[
        str | None, Option(metavar="LIST", help="Those of them with these names or classes.")
    ] = None
    laboratory: Annotated[
        Angles, Option(help="The incidence, emergence and azimuth at which they were measured.")
    ] = (30, 0, 0)
    density: Annotated[
        str | None, Option(metavar="LIST", help="One for each mineral; gives fractions of mass.")
    ] = None
    grain_size: Annotated[str | None, Option(metavar="LIST", help="Likewise.")] = None
    properties: Annotated[
        Path | None,
        Option(help="A table with a row for each mineral: its density, grain size or photometry."),
    ] = None
    most: Annotated[int | None, Option(help="The most spectra that a pixel may hold.")] = None
    significance: Annotated[
        float | None,
        Option(
            help="In standard errors, the least fraction kept; √(2 ln N) for N over 10 spectra."
        ),
    ] = None
    shared: Annotated[
        bool | None,
        Option(
            "--shared/--apart",
            help="Whether all pixels hold the same few of a large library; by default a cube's do.",
        ),
    ] = None

    def library(self, reading: ReadingWithLibrary, centres: "Values | None") -> "Library":
        from hsiforge.io import mineral_files

        if self.endmembers.lower() in mineral_files.BUNDLED and not Path(self.endmembers).exists():
            whole = mineral_files.bundled(self.endmembers.lower(), centres)
        else:
            whole = reading.library(self.endmembers)
        if whole.quantity != "reflectance":
            raise ValueError(f"{self.endmembers} is {whole.quantity}, but must be reflectance")
        names = options.parse_fields([self.only] if self.only else None)
        return whole if names is None else mineral_files.only(whole, names)

    def settings(
        self, whole: "Library", scattering: "Scattering", rows: Sequence[int] = ()
    ) -> dict[str, Any]:
        """The keywords of `hapke.minerals`, for the library or for some rows that all pixels share."""
        from hsiforge.io.photometry import GRAIN_PROPERTIES, read_table

        library = whole.select(rows) if rows else whole
        own: dict[str, Any] = {}
        tables = [scattering.file] if scattering.file and scattering.file.materials else []
        if tables:
            scattering = dataclasses.replace(scattering, file=None)
        if self.properties is not None:
            tables.append(read_table(self.properties, scattering.given.get("phase_function")))
        for table in tables:
            own |= table.of_materials(library.names, library.groups)
            if table.layers.keys() - {*GRAIN_PROPERTIES} and scattering.file is None:
                own["phase_function"] = table.phase_function
        grains = {name: own.pop(name, None) for name in GRAIN_PROPERTIES}
        for name in grains:
            if (text := getattr(self, name)) is not None:
                listed = _for_each_spectrum(name, text, whole)
                grains[name] = [listed[row] for row in rows] or listed
        scattering = dataclasses.replace(scattering, given={**own, **scattering.given})
        return grains | {
            "photometry": scattering.photometry(library.wavelengths, library.spectra.shape[1]),
            "h_function": scattering.h_function,
            "groups": library.groups or None,
            "most": self.most,
            "shared": False if rows else self.shared,
            "significance": self.significance,
            "laboratory": geometry_of(self.laboratory, "--laboratory's "),
        }

    def files(self, scattering: "Scattering") -> list[Path | None]:
        named = options.with_headers(self.endmembers, self.properties)
        return [*named, *_inside(self.endmembers), *files_of(scattering)]


@reads
def minerals(
    search: Search,
    viewing: Viewing,
    model: Model,
    reading: ReadingWithLibrary,
    source: Annotated[
        str,
        Argument(help="A cube of reflectance or I/F, or a file or folder of laboratory spectra."),
    ],
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="For a cube a .npy, .tif or .img file; for spectra a .csv."),
    ] = None,
    calibrate: Annotated[
        Path | None,
        Option(
            help="A table of some of the spectra's mass fractions, in place of densities and sizes."
        ),
    ] = None,
    device: options.Device = "cpu",
    overwrite: options.Overwrite = False,
) -> None:
    """Find the fractions of minerals in intimate mixtures, with their errors, by Hapke's model."""
    from hsiforge.io import formats

    with ExitStack() as stack:
        job = _Job(search, viewing, reading, model.opened(stack), device, overwrite)
        if formats.is_library(source):
            job.of_samples(source, output, calibrate)
        elif calibrate is not None:
            raise ValueError(f"--calibrate is for laboratory spectra, and {source} is a cube")
        else:
            job.of_cube(source, output, stack)


@dataclasses.dataclass(frozen=True)
class _Job:
    search: Search
    viewing: Viewing
    reading: ReadingWithLibrary
    scattering: "Scattering"
    device: str
    overwrite: bool

    def of_cube(self, source: str, output: Path | None, stack: ExitStack) -> None:
        from hsiforge.hapke.mineralogy import SMALL_LIBRARY
        from hsiforge.io import image_writer, mineral_files

        file = stack.enter_context(self.reading.opened(source))
        seen, inputs = self.viewing.observed(file, stack)
        output = output or Path(f"{Path(source).stem}-minerals{file.format.maps}")
        maps = mineral_files.map_files(output)
        outputs = [each for path in maps for each in image_writer.image_files(path)]
        options.refuse_existing(
            outputs, self.overwrite, [*inputs, *self.search.files(self.scattering)]
        )
        library = dataclasses.replace(
            self.search.library(self.reading, file.wavelengths), quantity=file.quantity
        )
        file, library = file.without_noisy_bands().with_library(library)
        seen, rows = dataclasses.replace(seen, file=file), tuple(range(len(library.names)))
        if self.search.shared or (self.search.shared is None and len(rows) > SMALL_LIBRARY):
            # Once for all blocks. Only the minerals that are found need a density.
            search = dataclasses.replace(self.search, properties=None, shared=True)
            find = self._finder(
                library, search.settings(library, self.scattering), seen.radiance_factor
            )
            rows = find(*mineral_files.sample_of(seen)).rows
            print(
                f"{len(rows)} of the {len(library.names)} spectra explain the cube:",
                "; ".join(library.names[row] for row in rows),
            )
        settings, library = (
            self.search.settings(library, self.scattering, rows),
            library.select(rows),
        )
        names = _names(library)
        by_mass = settings["density"] is not None or settings["grain_size"] is not None
        find = self._finder(library, settings, seen.radiance_factor)
        summary = mineral_files.write_maps(output, seen, names, find, by_mass)
        print(f"wrote {maps[0]}, {maps[1]} and {maps[2]}; {summary.pixels:,} pixels have an answer")
        table = sorted(
            zip(names, summary.means.tolist(), summary.errors.tolist(), strict=True),
            key=lambda row: -row[1],
        )
        header = ["mineral", f"mean fraction of {_basis(by_mass)}", "a pixel's error"]
        options.print_table(header, [row for row in table[:_ROWS_SHOWN] if row[1] > 0])
        if summary.rmse is not None:
            print(f"RMSE against the truth: {summary.rmse:.4f}")

    def of_samples(self, source: str, output: Path | None, calibrate: Path | None) -> None:
        import numpy as np

        from hsiforge.io import mineral_files

        output = output or Path(f"{Path(source).resolve().stem}-minerals.csv")
        if output.suffix.lower() != ".csv":
            raise ValueError(
                f"{output} must end in .csv, since {source} holds spectra and no image"
            )
        inputs = [*options.with_headers(source, calibrate), *_inside(source)]
        options.refuse_existing(
            [output], self.overwrite, [*inputs, *self.search.files(self.scattering)]
        )
        samples = self._samples(source)
        library = self.search.library(self.reading, samples.wavelengths)
        samples, library = mineral_files.on_shared_bands(samples, library)
        settings, names = self.search.settings(library, self.scattering), _names(library)
        given = samples.spectra, self.viewing.constant() or settings["laboratory"], None
        is_iof = self.viewing.radiance_factor or samples.quantity == "I/F"
        found = self._finder(library, settings, is_iof)(*given)
        if calibrate is not None:
            if found.by_mass:
                raise ValueError("--calibrate finds density times grain size, so give neither")
            known = mineral_files.read_known(calibrate, samples.names, names)
            factors = mineral_files.calibrated(found, known)
            print(
                "density times grain size, for --density:",
                ",".join(f"{each:.4g}" for each in factors),
            )
            settings["density"] = _by_group(factors, library)
            found = self._finder(library, settings, is_iof)(*given)
        mineral_files.write_table(output, samples.names, names, found)
        print(f"wrote {output}: fractions of {_basis(found.by_mass)}")
        shown = samples.names[:_ROWS_SHOWN], found.fractions.tolist(), found.errors.tolist()
        for name, own, errors, misfit in zip(*shown, found.misfit.tolist(), strict=False):
            present = [at for at in np.argsort(own)[::-1] if own[at] > 0]
            parts = (f"{names[at]} {own[at]:.3f} ± {errors[at]:.3f}" for at in present)
            print(f"{name}: {', '.join(parts)}; misfit {misfit:.2g}")

    def _samples(self, source: str) -> "Library":
        from hsiforge.io import read_library, selection

        reading, viewing = self.reading, self.viewing
        for name, value in (
            vars(reading) | {"angles": viewing.angles, "elevation": viewing.elevation}
        ).items():
            if value and not name.startswith("library_") and name not in _FOR_SAMPLES:
                raise ValueError(
                    f"--{name.replace('_', '-')} is for a cube, and {source} holds spectra"
                )
        samples = read_library(
            source,
            divisor=reading.divisor,
            wavelengths=reading.wavelengths,
            quantity=reading.quantity,
        )
        if samples.quantity not in ("reflectance", "I/F"):
            raise ValueError(f"{source} is {samples.quantity}, not reflectance or I/F")
        return samples.on(
            selection.in_range(
                reading.wavelength_range, samples.wavelengths, samples.spectra.shape[1]
            )
        )

    def _finder(self, library: "Library", settings: dict[str, Any], is_iof: bool) -> "Finder":
        import torch

        from hsiforge import hapke, runtime

        spectra = torch.tensor(library.spectra, device=runtime.usable_device(self.device))
        return lambda values, geometry, mask: hapke.minerals(
            torch.as_tensor(values).to(spectra.device),
            spectra,
            geometry,
            mask=mask,
            radiance_factor=is_iof,
            **settings,
        )


def _names(library: "Library") -> tuple[str, ...]:
    return tuple(dict.fromkeys(library.groups)) or library.names


def _basis(by_mass: bool) -> str:
    return "mass" if by_mass else "cross-section"


def _inside(folder: str) -> list[Path]:
    return sorted(Path(folder).iterdir()) if Path(folder).is_dir() else []


def _by_group(values: Any, library: "Library") -> list[float]:
    """For each spectrum, from one for each mineral."""
    places = {name: at for at, name in enumerate(_names(library))}
    return [values[places[group]] for group in library.groups] or list(values)


def _for_each_spectrum(name: str, text: str, library: "Library") -> list[float]:
    option, names = f"--{name.replace('_', '-')}", _names(library)
    try:
        values = [float(each) for each in text.split(",")]
    except ValueError:
        raise ValueError(f"{option} must be numbers apart by commas, not {text!r}") from None
    if len(values) != len(names):
        listed = ", ".join(names[:8]) + ", ..." * (len(names) > 8)
        raise ValueError(
            f"{option} has {len(values)} values but there are {len(names)} minerals: {listed}"
        )
    return _by_group(values, library)
