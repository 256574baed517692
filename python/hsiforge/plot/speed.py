"""Each kernel's share of the machine's limit."""

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from hsiforge.roofline import Measurement


def speed_figure(measured: Measurement) -> Figure:
    timings, peak = measured.timings, measured.peak_gflops[measured.workload.dtype]
    limits = {
        "memory": Patch(color="C0", label=f"of a copy's {measured.copy_gb_per_second:.0f} GB/s"),
        "arithmetic": Patch(color="C1", label=f"of the peak's {peak:.0f} GFLOP/s"),
    }
    figure = Figure(figsize=(9, 1.6 + 0.33 * len(timings)), layout="constrained")
    axes = figure.subplots()
    shares = [100 * timing.share for timing in timings]
    colours = [limits[timing.bound].get_facecolor() for timing in timings]
    bars = axes.barh([timing.name for timing in timings], shares, color=colours)
    axes.bar_label(bars, [f"{timing.milliseconds:.3g} ms" for timing in timings], padding=3)
    axes.axvline(100, color="grey", linewidth=0.8, zorder=0)
    axes.set(xlabel="share of the limit that binds it (%)", xlim=(0, 1.15 * max(100, *shares)))
    axes.invert_yaxis()
    figure.suptitle(f"{measured.workload}; {measured.hardware}")
    figure.legend(handles=list(limits.values()), loc="outside lower center", ncols=2, frameon=False)
    return figure
