"""Which backend runs the kernels, and why CUDA can or cannot."""

import functools
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import ParamSpec, TypeVar

import torch  # before _core, so that both use torch's OpenMP threads

from hsiforge import _core

__all__ = ["backend", "backends", "cuda_architectures", "use_backend", "why_no_cuda"]

BACKEND_VARIABLE = "HSIFORGE_BACKEND"

_Given = ParamSpec("_Given")
_Result = TypeVar("_Result")
_backend: str | None = None


def backends() -> list[str]:
    """The backends that can run on CPU tensors here, fastest first."""
    return [name for name in _core.backends() if name != "cuda"]


def _checked(name: str, source: str) -> str:
    if name not in backends():
        raise ValueError(f"{source} is {name!r}, but this machine runs {', '.join(backends())}")
    return name


def backend() -> str:
    """The backend in use for CPU tensors: the fastest, unless HSIFORGE_BACKEND names another."""
    global _backend
    if _backend is None:
        _backend = _checked(os.environ.get(BACKEND_VARIABLE) or backends()[0], BACKEND_VARIABLE)
    return _backend


@contextmanager
def use_backend(name: str) -> Iterator[None]:
    """Runs every thread's CPU kernels on the named backend, for tests and benchmarks."""
    global _backend
    previous, _backend = _backend, _checked(name, "backend")
    try:
        yield
    finally:
        _backend = previous


def cuda_architectures() -> list[str]:
    """The GPU architectures compiled in; none in a build without nvcc."""
    return [f"sm_{name.removesuffix('-real')}" for name in _core.cuda_architectures.split()]


def why_no_cuda() -> str | None:
    """What stops the CUDA kernels from running, or None if nothing does."""
    if not cuda_architectures():
        return "hsiforge was built without nvcc; put nvcc 12 or newer on PATH and reinstall it"
    if torch.version.cuda is None:
        return f"torch {torch.__version__} has no CUDA support; install a CUDA build of torch"
    if not torch.cuda.is_available():
        return "torch finds no GPU; check the driver and CUDA_VISIBLE_DEVICES"
    return None


def usable_device(device: str | torch.device) -> torch.device:
    """`device` as a torch.device, if the kernels can run there."""
    try:
        parsed = torch.device(device)
    except RuntimeError:
        parsed = None
    if parsed is None or parsed.type not in ("cpu", "cuda"):
        raise ValueError(f"device must be cpu, cuda or cuda:N, not {str(device)!r}")
    if parsed.type == "cuda":
        if reason := why_no_cuda():
            raise ValueError(f"device {parsed} cannot be used: {reason}")
        if (parsed.index or 0) >= torch.cuda.device_count():
            raise ValueError(f"device {parsed} does not exist: {torch.cuda.device_count()} found")
        # Each thread has its own current device, so "cuda" is settled in the caller's.
        return torch.device("cuda", torch.cuda.current_device()) if parsed.index is None else parsed
    return parsed


@contextmanager
def without_autocast() -> Iterator[None]:
    with ExitStack() as stack:
        for kind in "cpu", "cuda":
            if torch.is_autocast_enabled(kind):
                stack.enter_context(torch.autocast(kind, enabled=False))
        yield


def isolated(function: Callable[_Given, _Result]) -> Callable[_Given, _Result]:
    """Keeps the caller's autocast and default device, which are meant for their own model, from
    changing what a function computes or where."""

    @functools.wraps(function)
    def run(*arguments: _Given.args, **options: _Given.kwargs) -> _Result:
        if torch.compiler.is_compiling():
            return function(*arguments, **options)
        # A device context slows every call into torch, so there is none unless it is needed.
        usual = torch.empty(0).is_cpu
        if usual and not (torch.is_autocast_enabled("cpu") or torch.is_autocast_enabled("cuda")):
            return function(*arguments, **options)
        with without_autocast(), nullcontext() if usual else torch.device("cpu"):
            return function(*arguments, **options)

    return run
