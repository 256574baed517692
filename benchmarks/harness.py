"""Times a case and its peers in turn, so that a noisy machine slows them alike."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import torch


@dataclass(frozen=True)
class Workload:
    size: int
    bands: int
    materials: int
    device: str

    @property
    def image(self):
        return self.size, self.size

    def rand(self, *shape):
        return torch.rand(shape, device=self.device)

    def abundances(self):
        """Dense: no material is absent anywhere, so a render can skip nothing."""
        weights = self.rand(*self.image, self.materials) + 0.01
        return weights / weights.sum(-1, keepdim=True)


@dataclass
class Case:
    name: str
    ours: Callable
    peers: dict[str, Callable] = field(default_factory=dict)
    unlike: tuple[str, ...] = ()  # peers with other random numbers or formulas, so other results


def compiled(function):
    return torch.compile(function, dynamic=False)


def _seconds(function, repeats, device):
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    wait()
    started = time.perf_counter()
    for _ in range(repeats):
        function()
    wait()
    return (time.perf_counter() - started) / repeats


def measure(case, device, rounds):
    """The median milliseconds of each contestant, after checking that they agree."""
    wanted = case.ours()
    for name, peer in case.peers.items():
        found = peer()
        if name not in case.unlike:
            torch.testing.assert_close(
                found,
                wanted,
                rtol=1e-3,
                atol=1e-4,
                check_device=False,
                msg=lambda text, name=name: f"{name}: {text}",
            )
    del wanted
    contestants = {"hsiforge": case.ours, **case.peers}
    repeats = {
        name: max(1, int(0.03 / _seconds(each, 1, device))) for name, each in contestants.items()
    }
    times = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, each in contestants.items():
            if device == "cpu":
                time.sleep(0.02)  # the last contestant's threads may still be spinning
            times[name].append(_seconds(each, repeats[name], device))
    return {name: 1000 * statistics.median(each) for name, each in times.items()}
