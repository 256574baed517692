"""Whole unmixing methods by name: the built-in ones, and users' own functions."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from hsiforge import unmix
from hsiforge.core import checks
from hsiforge.core.modules import imported
from hsiforge.core.scene import Scene
from hsiforge.unmix import Unmixing

Method: TypeAlias = Callable[[Scene, int, int], Unmixing]  # of a scene, the materials and a seed

SOLVERS = {"fcls": unmix.fcls, "scls": unmix.scls, "nnls": unmix.nnls}
EXTRACTORS: dict[str, Callable[..., Any]] = {
    "nfindr": unmix.nfindr,
    "vca": unmix.vca,
    "nabo": unmix.nabo,
    "sisal": unmix.sisal,
    "spice": unmix.spice,
}
BLIND: dict[str, Callable[..., Any]] = {
    "nmf": unmix.nmf,
    "cnnaeu": partial(unmix.cnnaeu, progress=False),
}


def method(given: str | Callable[..., Any]) -> Method:
    """A name such as "vca", "vca+scls" or "fcls" (on the true endmembers); "module:function" or
    "file.py:function"; or the function itself.

    A function gets a NumPy cube [H, W, B] and the number of materials, and `seed` and `mask` if it
    has such parameters. It returns endmembers [R, B], or those and abundances [H, W, R].
    """
    if callable(given):
        return partial(_run_own, given)
    if ":" in given:
        return partial(_run_own, _imported(given))
    name, _, solver = given.strip().lower().partition("+")
    if name in SOLVERS and not solver:
        return partial(_run_supervised, SOLVERS[name])
    known = EXTRACTORS | BLIND
    if name not in known:
        raise ValueError(
            f"there is no method {given!r}; use {', '.join([*known, *SOLVERS])} or module:function"
        )
    solve = SOLVERS[checks.one_of("what follows +", solver, SOLVERS)] if solver else None
    return partial(_run_built_in, known[name], solve)


def _run_supervised(solve: Callable[..., Any], scene: Scene, materials: int, seed: int) -> Unmixing:
    if scene.endmembers is None:
        raise ValueError(f"{solve.__name__} alone needs known endmembers, and the scene has none")
    return Unmixing(scene.endmembers, solve(scene.cube, scene.endmembers, scene.mask))


def _run_built_in(
    function: Callable[..., Any],
    solve: Callable[..., Any] | None,
    scene: Scene,
    materials: int,
    seed: int,
) -> Unmixing:
    found = function(scene.cube, materials, seed, scene.mask)
    if isinstance(found, Unmixing) and solve is None:
        return found
    endmembers = found.endmembers if isinstance(found, Unmixing) else found
    return Unmixing(endmembers, (solve or unmix.fcls)(scene.cube, endmembers, scene.mask))


def _run_own(function: Callable[..., Any], scene: Scene, materials: int, seed: int) -> Unmixing:
    # Copies, so that a function that works in place cannot change what the next one gets.
    offered = {"seed": seed, "mask": scene.mask.cpu().numpy().copy()}
    wanted = inspect.signature(function).parameters
    options = {name: value for name, value in offered.items() if name in wanted}
    found = function(scene.cube.cpu().numpy().copy(), materials, **options)
    if not isinstance(found, tuple):
        return Unmixing(found, unmix.fcls(scene.cube, found, scene.mask))
    if len(found) != 2:
        raise ValueError("a method must return endmembers, or (endmembers, abundances)")
    return Unmixing(*found)


def _imported(spec: str) -> Callable[..., Any]:
    source, _, name = spec.rpartition(":")
    if not callable(function := imported(source).get(name)):
        raise ValueError(f"{source} has no function {name!r}")
    return function
