"""Whole unmixing methods by name: the built-in ones, and users' own functions."""

import ast
import inspect
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

import torch
from torch import Tensor

from hsiforge import unmix
from hsiforge.core import checks, storage
from hsiforge.core.arrays import as_floats, as_tensor
from hsiforge.core.modules import imported
from hsiforge.core.scene import Scene
from hsiforge.io.dictionary import Dictionary, on_bands
from hsiforge.studies.code_version import version_of
from hsiforge.unmix import Unmixing
from hsiforge.unmix.classes import Classes
from hsiforge.unmix.model_search import count_models

_TABLE = tomllib.loads(storage.bundled("", ".toml")["methods"].read_text(encoding="utf-8"))
EXTRACTORS, BLIND, GATHERERS, SOLVERS, SEARCHERS = (
    {name: getattr(unmix, name) for name in _TABLE[kind]}
    for kind in ("extractors", "blind", "gatherers", "solvers", "searchers")
)
_FIRST, _SECOND = EXTRACTORS | BLIND | GATHERERS, SOLVERS | SEARCHERS
_SHARED = "endmembers", "start", "library", "groups"
_QUICK_MODELS = 10**5
_STEP = re.compile(r"\s*([\w-]+)\s*(\(.*?\))?\s*(?:\+(?=.)|$)", re.DOTALL)
_OWN = re.compile(r"([^()]*:\s*\w+|.*\.py:\s*\w+)\s*(\(.*\))?\s*", re.DOTALL)


@dataclass
class Task:
    """A scene to unmix, and what the methods that run on it with one seed share."""

    scene: Scene
    materials: int
    seed: int = 0
    given_library: Dictionary | None = None
    starter: "Method | None" = None  # VCA by default

    @property
    def endmembers(self) -> Tensor:
        if self.scene.endmembers is None:
            raise ValueError("this method needs known endmembers, and the scene has none")
        return self.scene.endmembers

    @cached_property
    def start(self) -> Tensor:
        return as_tensor("start", (self.starter or method("vca")).first_result(self).endmembers)

    @cached_property
    def library(self) -> tuple[Tensor, Sequence[Any]]:
        """The spectra, and their classes if they have any. By default, bundles from the cube."""
        scene = self.scene
        if self.given_library is None:
            spectra, groups = unmix.bundles(scene.cube, self.materials, self.seed, scene.mask)
            return as_tensor("bundles", spectra), groups
        library = on_bands(self.given_library, scene.wavelengths)
        library.check_comparable(scene.quantity, "the scene")
        return torch.tensor(library.spectra, device=scene.cube.device), library.groups


@dataclass(frozen=True)
class Step:
    function: Callable[..., Any]
    settings: Mapping[str, Any] = field(default_factory=dict)

    def __call__(self, *arguments: Any, **more: Any) -> Any:
        return self.function(*arguments, **{**more, **self.settings})

    def takes(self, name: str) -> bool:
        """After the cube and the materials. One with a default of its own keeps that."""
        found = {each.name: each for each in list(_parameters(self.function).values())[2:]}
        if name not in found or name not in _SHARED:
            return name in found
        return found[name].default is None or found[name].default is inspect.Parameter.empty


@dataclass(frozen=True)
class Method:
    """`first` gives endmembers or a library, and `second` the abundances from those. Without a
    first, the second gets the true endmembers, or the task's library."""

    first: Step | None
    second: Step | None

    @property
    def knows_truth(self) -> bool:
        if self.first is None:
            return self.second is not None and self.second.function in SOLVERS.values()
        return self.asks("endmembers")

    @property
    def takes_library(self) -> bool:
        """Whether it can work from known spectra."""
        return self.first is None or self.asks("library")

    @property
    def needs_library(self) -> bool:
        return self.asks("library") or self.asks("groups") or not (self.first or self.knows_truth)

    @property
    def fingerprint(self) -> str:
        steps = [step for step in (self.first, self.second) if step]
        names = [version_of(s.function) if self.is_own else s.function.__name__ for s in steps]
        return repr([names, *(sorted(step.settings.items()) for step in steps)])

    @property
    def gives_start(self) -> bool:
        if self.first is None:
            return self.knows_truth
        return self.first.function not in GATHERERS.values() and not self.asks("start")

    @property
    def is_by_pixel(self) -> bool:
        """Whether `solved` gives each pixel the same in any part of a cube."""
        return self.second is None or not self.second.takes("smoothness")

    @property
    def is_own(self) -> bool:
        return self.first is not None and self.first.function not in _FIRST.values()

    def asks(self, name: str) -> bool:
        """Whether it is a user's function that wants that."""
        return self.first is not None and self.is_own and self.first.takes(name)

    def prepare(self, task: Task) -> None:
        """Makes what it shares with other methods, which is then not timed as its own."""
        if self.asks("start"):
            _ = task.start
        if self.needs_library:
            _ = task.library

    def __call__(self, task: Task) -> Unmixing[Any]:
        scene = task.scene
        if self.first is None:
            spectra, groups = (task.endmembers, ()) if self.knows_truth else task.library
            return self.solved(scene, spectra, groups)
        found = self.first_result(task)
        if isinstance(found, unmix.Bundles):
            return self.solved(scene, *found)
        if self.second is None and found.abundances is not None:
            return found
        return self.solved(scene, found.endmembers, ())

    def first_result(self, task: Task) -> Any:
        """Bundles, or an Unmixing whose abundances may be None."""
        if self.first is None:
            return Unmixing(task.endmembers, None)
        if self.is_own:
            return _run_own(self.first, task)
        quiet = {"progress": False} if self.first.takes("progress") else {}
        found = self.first(task.scene.cube, task.materials, task.seed, task.scene.mask, **quiet)
        return found if isinstance(found, tuple) else Unmixing(found, None)

    def solved(self, scene: Scene, spectra: Any, groups: Sequence[Any]) -> Unmixing[Any]:
        """By the second step, from those spectra. With `groups`, the materials are the classes."""
        step = self.second or Step(_SECOND[usual_solver(groups)])
        if step.takes("groups"):
            return step(scene.cube, spectra, groups or range(len(spectra)), scene.mask)
        if len(groups) and step.function in (unmix.elmm, unmix.plmm):  # they model the variability
            spectra = Classes(groups, spectra).means
        found = step(scene.cube, spectra, scene.mask)
        if isinstance(found, Unmixing):
            return found
        if len(groups):
            return cast(Unmixing[Any], unmix.by_class(found, spectra, groups))
        return Unmixing(spectra, found)


def usual_solver(groups: Sequence[Any]) -> str:
    """For spectra of those classes, if they have any."""
    sizes = Counter(groups).values()
    searched = len(sizes) < len(groups) and count_models(sizes, 3) <= _QUICK_MODELS
    return "mesma" if searched else "fcls"


def method(given: str | Callable[..., Any]) -> Method:
    """A name such as "vca", "vca+elmm" or "fcls", each step with any settings as in
    "sisal(hinge=0.01)+elmm(tightness=1)"; "module:function" or "file.py:function", with settings
    likewise; or the function itself. docs/benchmarking.md says what a function gets and returns.
    """
    if callable(given):
        return Method(Step(given), None)
    if not isinstance(given, str):
        raise TypeError(f"a method is a name or a function, not {given!r}")
    if own := _OWN.fullmatch(given):
        source, _, name = own[1].rpartition(":")
        if not callable(function := imported(source.strip()).get(name.strip())):
            raise ValueError(f"{source} has no function {name!r}")
        return Method(_step(name, function, own[2]), None)
    steps = list(_STEP.finditer(given))
    names = [step[1].lower().replace("-", "_") for step in steps]
    if "".join(step[0] for step in steps) != given or not names or names[0] not in _FIRST | _SECOND:
        raise ValueError(
            f"there is no method {given!r}; use {', '.join(_FIRST | _SECOND)} or module:function"
        )
    if len(names) > 1 and (len(names) > 2 or names[0] not in _FIRST or names[1] not in _SECOND):
        raise ValueError(
            f"in {given!r}, + must join one of {', '.join(_FIRST)} to one of {', '.join(_SECOND)}"
        )
    made = [
        _step(name, (_FIRST | _SECOND)[name], step[2])
        for name, step in zip(names, steps, strict=True)
    ]
    if names[0] in _SECOND:
        return Method(None, made[0])
    return Method(made[0], made[1] if len(made) > 1 else None)


def _step(name: str, function: Callable[..., Any], text: str | None) -> Step:
    """With the settings in "(key=value, ...)", checked against the function's."""
    try:
        call = ast.parse(f"f{text or '()'}", mode="eval").body
        if not isinstance(call, ast.Call) or call.args or not isinstance(call.func, ast.Name):
            raise ValueError
        settings = {str(each.arg): _value(each.value) for each in call.keywords}
    except (SyntaxError, ValueError):
        raise ValueError(f"write settings as {name}(key=value, ...), not {name}{text}") from None
    parameters = list(_parameters(function).values())
    if not any(each.kind is each.VAR_KEYWORD for each in parameters):
        passed = "seed", "mask", "groups", "progress"
        known = [each.name for each in parameters[2:] if each.name not in passed]
        for key in settings:
            if key not in known:
                raise ValueError(
                    f"{name} has no setting {key!r}; it has {', '.join(known) or 'none'}"
                )
    return Step(function, settings)


def _value(node: ast.expr) -> Any:
    """A Python literal, or a bare word as in TOML or as text."""
    if isinstance(node, ast.Name):
        return {"true": True, "false": False, "inf": float("inf")}.get(node.id, node.id)
    return ast.literal_eval(node)


def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # some compiled functions do not say
        return {}


def _run_own(step: Step, task: Task) -> Unmixing[Any]:
    def copied(tensor: Tensor) -> Any:
        # So that a function that works in place cannot change what the next one gets.
        return tensor.detach().cpu().numpy().copy()

    offers: dict[str, Callable[[], Any]] = {
        "seed": lambda: task.seed,
        "mask": lambda: copied(task.scene.mask),
        "endmembers": lambda: copied(task.endmembers),
        "start": lambda: copied(task.start),
        "library": lambda: copied(task.library[0]),
        "groups": lambda: list(task.library[1] or range(len(task.library[0]))),
    }
    options = {name: offer() for name, offer in offers.items() if step.takes(name)}
    found = step(copied(task.scene.cube), task.materials, **options)
    if isinstance(found, Unmixing):
        return found
    if not isinstance(found, tuple):
        return Unmixing(found, None)
    if len(found) not in (2, 3):
        raise ValueError(
            "a method must return endmembers, (endmembers, abundances), or those and per-pixel "
            "endmembers"
        )
    return Unmixing(*found)


def as_shared(found: Unmixing[Any]) -> tuple[Tensor, Tensor]:
    """Endmembers [R, B] and abundances. Of only each pixel's own, it takes the weighted means."""
    spectra, shares = (part.detach() for part in as_floats(**found._asdict()))
    if spectra.ndim <= 2:
        return spectra, shares
    checks.shape("the per-pixel endmembers", spectra, *shares.shape, "bands")
    weights = shares.nan_to_num().abs().flatten(0, -2) + 1e-30
    sums = torch.einsum("nr,nrb->rb", weights, spectra.nan_to_num().flatten(0, -3))
    return sums / weights.sum(0)[:, None], shares
