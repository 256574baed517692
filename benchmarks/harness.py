"""A case beside its peers."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch

from hsiforge.roofline.timing import milliseconds


@dataclass
class Case:
    name: str
    ours: Callable
    peers: dict[str, Callable] = field(default_factory=dict)
    unlike: tuple[str, ...] = ()  # peers with other random numbers or formulas, so other results
    agree: Callable | None = None  # checks two results, where they need not be equal
    rounds: int | None = None  # at most, for slow peers


def compiled(function):
    return torch.compile(function, dynamic=False)


def measure(case, device, rounds):
    """The median milliseconds of each contestant, after checking that they agree."""
    wanted = case.ours()
    for name, peer in case.peers.items():
        found = peer()
        if case.agree:
            assert case.agree(found, wanted), name
        elif name not in case.unlike:
            torch.testing.assert_close(
                found,
                wanted,
                rtol=1e-3,
                atol=1e-4,
                check_device=False,
                msg=lambda text, name=name: f"{name}: {text}",
            )
    del wanted
    return milliseconds(
        {"hsiforge": case.ours, **case.peers}, device, min(rounds, case.rounds or rounds)
    )
