import dataclasses
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hsiforge_cli import options
from hsiforge_cli.reading import ReadingWithLibrary, reads


@reads
def info(
    reading: ReadingWithLibrary,
    path: Annotated[
        str | None, Argument(help="An archive, a generator, a real scene or a library.")
    ] = None,
    library: Annotated[bool, Option("--library", help="List the bundled spectra.")] = False,
) -> None:
    """Describe this installation, or say what a file holds and how it will be read."""
    facts = _spectra() if library else _machine() if path is None else _file(path, reading)
    width = max(map(len, facts))
    for name, fact in facts.items():
        print(f"{name:{width}}  {fact}")


def _machine() -> dict[str, object]:
    import torch

    from hsiforge import __version__, runtime
    from hsiforge.recipe import preset_names
    from hsiforge.stages import sensor_names

    count = torch.cuda.device_count()
    gpus = {
        f"CUDA {index}" if count > 1 else "CUDA": f"unavailable: {reason}"
        if (reason := runtime.why_no_cuda(index))
        else torch.cuda.get_device_name(index)
        for index in range(max(1, count))
    }
    return {
        "hsiforge": __version__,
        "torch": torch.__version__,
        "instruction set": f"{runtime.backend()} (of {', '.join(runtime.backends())})",
        "threads": torch.get_num_threads(),
        "CUDA kernels": " ".join(runtime.cuda_architectures()) or "not built",
        **gpus,
        "presets": ", ".join(preset_names()),
        "sensors": ", ".join(sensor_names()),
    }


def _file(path: str, reading: ReadingWithLibrary) -> dict[str, object]:
    from hsiforge import gan, open_archive
    from hsiforge.io import formats, summary

    if formats.is_library(path, "spectra" in options.parse_pairs("--variable", reading.variable)):
        if reading.divisor is not None and reading.library_divisor is None:
            reading = dataclasses.replace(reading, library_divisor=reading.divisor)
        return summary.of_library(reading.library(path), path)
    if not options.is_archive(path) and not _is_generator(path):
        with reading.opened(path) as file:
            return summary.of_scene(file)
    if options.is_archive(path):
        archive = open_archive(path)
        return {
            "scenes": f"{len(archive)}, {archive.count_finished()} finished",
            "cube": "×".join(map(str, archive.arrays["cube"].shape[1:])),
            "materials": ", ".join(archive.names),
            "arrays": ", ".join(archive.arrays),
            "stored": vars(archive.options),
            **archive.attributes["recipe"],
        }
    generator = gan.load(path)
    return {
        "materials": ", ".join(generator.names),
        "bands": generator.bands,
        "truncation": generator.truncation,
        "min_purity": generator.min_purity,
        "layout": "none" if generator.layout is None else "learned",
        "noise": "none" if generator.noise is None else "learned",
        **generator.training,
    }


def _is_generator(path: str) -> bool:
    """One of the user's, or a bundled one by its name."""
    return path.lower().endswith(".safetensors") or not Path(path).expanduser().is_file()


def _spectra() -> dict[str, object]:
    import numpy as np

    from hsiforge.library import usgs

    whole = usgs()
    assert whole.wavelengths is not None
    spans = (whole.wavelengths[np.isfinite(spectrum)] for spectrum in whole.spectra)
    return {
        name: f"{group:10}  {span[0]:4.0f} to {span[-1]:.0f} nm"
        for name, group, span in zip(whole.names, whole.groups, spans, strict=True)
    }
