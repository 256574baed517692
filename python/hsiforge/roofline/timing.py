"""Times functions in turn, so that a noisy machine slows them alike."""

import statistics
import time
from collections.abc import Callable, Mapping

import torch

_SAMPLE_SECONDS = 0.03
_LONG_SECONDS = 15.0  # a round this long is not repeated


def milliseconds(
    functions: Mapping[str, Callable[[], object]], device: str, rounds: int
) -> dict[str, float]:
    """The median of each, which must have been called once before."""
    once = {name: _seconds(each, 1, device) for name, each in functions.items()}
    if sum(once.values()) > _LONG_SECONDS:
        return {name: 1000 * seconds for name, seconds in once.items()}
    repeats = {name: max(1, int(_SAMPLE_SECONDS / seconds)) for name, seconds in once.items()}
    times: dict[str, list[float]] = {name: [] for name in functions}
    for _ in range(rounds):
        for name, each in functions.items():
            if device == "cpu":
                time.sleep(0.02)  # the last one's threads may still be spinning
            if repeats[name] > 1:
                each()  # wakes this one's
            times[name].append(_seconds(each, repeats[name], device))
    return {name: 1000 * statistics.median(each) for name, each in times.items()}


def _seconds(function: Callable[[], object], repeats: int, device: str) -> float:
    def now() -> float:
        if device != "cpu":
            torch.cuda.synchronize(device)
        return time.perf_counter()

    started = now()
    for _ in range(repeats):
        function()
    return (now() - started) / repeats
