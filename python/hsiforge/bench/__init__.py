"""Each kernel's speed on this machine, beside the machine's limits."""

from hsiforge.bench.limits import Measurement, Timing, measure
from hsiforge.bench.workload import Workload

__all__ = ["Measurement", "Timing", "Workload", "measure"]
