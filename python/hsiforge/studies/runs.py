"""Runs methods on one scene, and scores them."""

import hashlib
import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from hsiforge import metrics
from hsiforge.core import checks
from hsiforge.core.arrays import Values, as_tensor
from hsiforge.core.scene import Scene, default_names
from hsiforge.core.storage import PathLike
from hsiforge.io.dictionary import Dictionary, loaded
from hsiforge.library import Library
from hsiforge.studies import scores
from hsiforge.studies.methods import Method, Task, method

type Named = str | Callable[..., Any]
type Methods = Mapping[str, Named] | Iterable[Named]

_MAP_SIDE = 128  # at most, of the maps that are kept for a report


class Run(NamedTuple):
    """One method on one scene with one seed. A failed run has an error, and NaN for its scores."""

    source: str
    """The name of the recipe, or of the scenes."""
    scene: int
    """The scene's number."""
    method: str
    """The method's name."""
    seed: int
    """The seed that it was given."""
    status: str
    """"ok" or "failed"."""
    spectral_angle_degrees: float
    """`Score.spectral_angle`, in degrees."""
    abundance_rmse: float
    """As in `Score`."""
    sre_db: float
    """`Score.sre`."""
    reconstruction_rmse: float
    """As in `Score`."""
    endmember_rmse: float
    """As in `Score`."""
    pixel_angle_degrees: float
    """`Score.pixel_angle`, in degrees."""
    pixel_rmse: float
    """As in `Score`."""
    support_precision: float
    """As in `Score`."""
    support_recall: float
    """As in `Score`."""
    seconds: float
    """The method's own time, without that of its start or library."""
    error: str
    """Why it failed, or ""."""
    drawn: Mapping[str, float]
    """The values that the recipe's ranges took."""
    settings: Mapping[str, Any]
    """The values of the settings that a sweep varied."""
    materials: Sequence[str]
    """The names of the true materials."""
    by_material: Mapping[str, Sequence[float]]
    """Each score by name, for each of those materials."""

    @property
    def condition(self) -> str:
        """What the runs that can be compared scene by scene have in common."""
        return ", ".join([self.source, *(f"{k}={v}" for k, v in self.settings.items())])


# For the first seed on the first scene, the true and the found abundances [2, h, w, R] out of 255.
type Outcome = tuple[Run, Values | None]


@dataclass(frozen=True)
class Contest:
    """The methods by name, and what they share."""

    methods: Mapping[str, Method]
    library: Dictionary | None
    starter: Method

    @classmethod
    def of(cls, methods: Methods, library: Library | PathLike | None, start: Named) -> Self:
        given = None if library is None else loaded(library)
        return cls(_by_name(methods), given, _starter(start))

    @property
    def informed(self) -> set[str]:
        """The methods that get the true endmembers."""
        starting = self.starter.knows_truth
        return {
            n for n, m in self.methods.items() if m.knows_truth or (starting and m.asks("start"))
        }

    def fingerprint(self, name: str) -> str:
        """Of what that method's results depend on beside the scene and the seed."""
        own, library = self.methods[name], self.library
        parts = [own.fingerprint, self.starter.fingerprint * own.asks("start")]
        if own.needs_library and isinstance(library, Library):
            arrays = b"".join(
                v.tobytes() for v in (library.spectra, library.wavelengths) if v is not None
            )
            parts += [hashlib.sha256(arrays).hexdigest(), *library.groups]
        elif own.needs_library:
            parts.append(str(library))
        return repr(parts)

    def on(
        self,
        scene: Scene,
        place: tuple[str, Mapping[str, Any], int],
        entries: Iterable[tuple[str, int]],
    ) -> Iterator[Outcome]:
        """`place` is the scene's source, settings and number; an entry is a method and a seed."""
        source, settings, number = place
        if (count := scene.materials) is None:
            raise ValueError(f"{source} has no truth to score against")
        drawn = {name: float(value) for name, value in scene.drawn.items()}
        names, tasks = list(scene.names or default_names(count)), dict[int, Task]()
        for name, seed in entries:
            task = tasks.setdefault(seed, Task(scene, count, seed, self.library, self.starter))
            figures, maps = _tried(self.methods[name], task, with_maps=number == seed == 0)
            labels: Any = {"drawn": drawn, "settings": settings, "materials": names}
            yield Run(source, number, name, seed, **figures, **labels), maps


def _by_name(methods: Methods) -> dict[str, Method]:
    if isinstance(methods, Mapping) and methods:
        return {str(name): method(each) for name, each in methods.items()}
    listed: Sequence[Any] = (
        [methods] if isinstance(methods, str) or callable(methods) else list(methods)
    )
    names = [
        each if isinstance(each, str) else getattr(each, "__name__", repr(each)) for each in listed
    ]
    if not names or len(set(names)) < len(names):
        raise ValueError(f"methods must have one or more different names, not {names}")
    return _by_name(dict(zip(names, listed, strict=True)))


def _starter(given: Named) -> Method:
    if not (made := method(given)).gives_start:
        raise ValueError(f"the start must come from a method that finds endmembers, not {given!r}")
    return made


def _tried(unmixer: Method, task: Task, with_maps: bool) -> tuple[dict[str, Any], Values | None]:
    scene = task.scene
    try:
        unmixer.prepare(task)
        started = _clock(scene)
        found = unmixer(task)
        own, seconds = found.pixel_endmembers, _clock(scene) - started
        spectra = as_tensor("endmembers", found.endmembers)
        if not unmixer.needs_library:  # more endmembers would be more chances at a small angle
            checks.shape(
                "endmembers", spectra, *spectra.shape[:-2], task.materials, scene.cube.shape[-1]
            )
        score = metrics.score(scene, spectra, found.abundances, own)
    except (Exception, SystemExit) as error:
        reason = " ".join(f"{type(error).__name__}: {error}".split())
        blank = dict.fromkeys([*scores.COLUMNS, "seconds"], math.nan)
        return {**blank, "status": "failed", "error": reason, "by_material": {}}, None
    figures = {"status": "ok", "error": "", "seconds": seconds, **scores.columns(score)}
    figures["by_material"] = scores.by_material(score)
    if not with_maps or scene.abundances is None or scene.cube.ndim != 3:
        return figures, None
    shares = as_tensor("abundances", found.abundances)[..., score.order]
    return figures, torch.stack(
        [_small(each, scene) for each in (scene.abundances, shares)]
    ).numpy()


def _clock(scene: Scene) -> float:
    if scene.cube.is_cuda:
        torch.cuda.synchronize(scene.cube.device)
    return time.perf_counter()


def _small(maps: Tensor, scene: Scene) -> Tensor:
    step = -(-max(maps.shape[:2]) // _MAP_SIDE)
    shown = maps.detach()[::step, ::step].cpu().float() * scene.mask[::step, ::step, None].cpu()
    return shown.nan_to_num_().clamp_(0, 1).mul_(255).round_().byte()
