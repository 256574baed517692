import json
from pathlib import Path
from typing import Annotated

from typer import Option

from hsiforge_cli import options


def bench(
    size: Annotated[
        int | None,
        Option(help="Height and width in pixels: 256, or on a GPU as many as keep it busy."),
    ] = None,
    bands: int = 200,
    materials: int = 4,
    dtype: Annotated[str, Option(help="float32 or float64.")] = "float32",
    threads: Annotated[int | None, Option(help="As many as torch uses, by default.")] = None,
    backend: Annotated[str | None, Option(help="An instruction set that `info` lists.")] = None,
    rounds: Annotated[int, Option(help="How often each is timed.")] = 9,
    device: options.Device = "cpu",
    output: Annotated[
        Path | None, Option("--output", "-o", help="Also write NAME.json and NAME.png.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Measure this machine's copy bandwidth and peak arithmetic, and each kernel against them."""
    files = [] if output is None else options.report_files(output, ".json", ".png")
    options.refuse_existing(files, overwrite, [])

    import torch

    from hsiforge import runtime
    from hsiforge.core import checks, storage
    from hsiforge.roofline import Workload, measure

    given = bands, materials, device, dtype
    work = Workload.filling(*given) if size is None else Workload(size, *given)
    if threads is not None:
        torch.set_num_threads(checks.integer("--threads", threads, 1, 1024))
    with runtime.use_backend(backend or runtime.backend()):
        measured = measure(work, rounds)
    peaks = ", ".join(
        f"{rate:.0f} in {precision}" for precision, rate in measured.peak_gflops.items()
    )
    print(f"{work}; {measured.hardware}")
    print(f"copy: {measured.copy_gb_per_second:.1f} GB/s; peak GFLOP/s: {peaks}\n")
    options.print_table(
        ["kernel", "ms", "Mpixel/s", "GB/s", "Gop/s", "bound by", "of limit"],
        (
            [
                name,
                ms,
                rate,
                f"{moved / ms / 1e6:.1f}",
                f"{done / ms / 1e6:.0f}",
                bound,
                f"{share:.0%}",
            ]
            for name, ms, rate, moved, done, bound, share in measured.timings
        ),
    )
    if files:
        from hsiforge.plot.speed import speed_figure

        with storage.replacing(files[0]) as table, storage.replacing(files[1]) as picture:
            table.write_text(json.dumps(measured.as_json(), indent=1))
            speed_figure(measured).savefig(picture)
        print(f"\nwrote {files[0]} and {files[1]}")
