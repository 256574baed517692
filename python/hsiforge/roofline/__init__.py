"""Each kernel's speed on this machine, beside the machine's limits."""

from hsiforge.roofline.limits import Measurement, Timing, measure
from hsiforge.roofline.workload import Workload

__all__ = ["Measurement", "Timing", "Workload", "measure"]
