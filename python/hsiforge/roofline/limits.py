"""Measures the machine's two limits, and each kernel against the one that binds it."""

import platform
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from hsiforge import runtime
from hsiforge.core import checks
from hsiforge.core.progress import progress_bar
from hsiforge.ops.fma_peak import fma_peak
from hsiforge.ops.memory import new_output
from hsiforge.roofline.kernels import kernels
from hsiforge.roofline.timing import milliseconds
from hsiforge.roofline.workload import Workload
from hsiforge.version import __version__

_LEAST_COPY_BYTES = 1 << 20


class Timing(NamedTuple):
    name: str
    milliseconds: float
    megapixels_per_second: float
    bytes: int
    operations: int
    bound: str  # "memory" or "arithmetic"
    share: float  # the least time that the limit allows, over the time taken


class Measurement(NamedTuple):
    hardware: str
    workload: Workload
    copy_gb_per_second: float  # read and written, copying a cube of the workload's size
    peak_gflops: dict[str, float]  # by precision
    timings: list[Timing]

    def as_json(self) -> dict[str, Any]:
        timings = [timing._asdict() for timing in self.timings]
        versions = {"hsiforge": __version__, "torch": torch.__version__}
        return self._asdict() | versions | {"workload": vars(self.workload), "timings": timings}


def hardware(device: str) -> str:
    if device != "cpu":
        return torch.cuda.get_device_name(device)
    return f"{platform.machine()} {runtime.backend()}, threads: {torch.get_num_threads()}"


def measure(work: Workload, rounds: int = 9, progress: bool = True) -> Measurement:
    """Each kernel is timed through its public function, with a new output for each call."""
    checks.integer("rounds", rounds, 1)
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        listed, source = (
            list(kernels(work)),
            work.rand(max(work.size**2 * work.bands, _LEAST_COPY_BYTES // 4)),
        )
    target = new_output(source, source.shape)
    calls: dict[str, Callable[[], Any]] = {kernel.name: kernel.call for kernel in listed}
    calls |= {"copy": lambda: target.copy_(source)} | {
        p: _peak_call(work.device, p) for p in ("float32", "float64")
    }
    with progress_bar("Timing", 2, progress) as show:
        operations = {
            name: result for name, call in calls.items() if isinstance(result := call(), int)
        }
        show(1)
        times = milliseconds(calls, work.device, rounds)
    bandwidth = 2 * source.nbytes / times["copy"] / 1e6
    peaks = {precision: count / times[precision] / 1e6 for precision, count in operations.items()}
    timings = []
    for name, _, moved, done, double in listed:
        least = {
            "memory": moved / bandwidth / 1e6,
            "arithmetic": done / peaks["float64" if double else work.dtype] / 1e6,
        }
        bound, taken = max(least, key=least.__getitem__), times[name]
        timings.append(
            Timing(
                name, taken, work.size**2 / taken / 1e3, moved, done, bound, least[bound] / taken
            )
        )
    return Measurement(hardware(work.device), work, bandwidth, peaks, timings)


def _peak_call(device: str, precision: str) -> Callable[[], int]:
    count = 512 * torch.get_num_threads() if device == "cpu" else 1 << 20
    values = torch.empty(count, device=device, dtype=getattr(torch, precision))
    return lambda: fma_peak(values.fill_(0.5), 20_000 if device == "cpu" else 4000)
