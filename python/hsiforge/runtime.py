"""Which backend runs the kernels, and why CUDA can or cannot."""

import functools
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext

import torch  # before _core, so that both use torch's OpenMP threads

from hsiforge import _core

__all__ = ["backend", "backends", "cuda_architectures", "use_backend", "why_no_cuda"]

BACKEND_VARIABLE = "HSIFORGE_BACKEND"

_backend: str | None = None
_probed: dict[int, str | None] = {}  # by GPU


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


def why_no_cuda(index: int | None = None) -> str | None:
    """What stops the CUDA kernels from running on the GPU of that number, or None if nothing does.

    By default that is the current GPU. The first time, it launches a kernel there to find out.
    """
    if not cuda_architectures():
        return "hsiforge was built without nvcc; put nvcc 12 or newer on PATH and reinstall it"
    if torch.version.cuda is None:
        return f"torch {torch.__version__} has no CUDA support; install a CUDA build of torch"
    try:
        if index not in _probed:
            torch.cuda.init()
            index = torch.cuda.current_device() if index is None else index
    except RuntimeError as error:  # which tells an old driver from none, and from a forked worker
        return f"torch cannot use a GPU: {_first_line(error)}"
    assert index is not None
    if index not in _probed:
        if not 0 <= index < torch.cuda.device_count():
            return f"it does not exist: {torch.cuda.device_count()} found"
        if torch.compiler.is_compiling() or torch.cuda.is_current_stream_capturing():
            return None
        try:
            _probed[index] = _probe(index)
        except RuntimeError as error:  # such as a full or a busy GPU, which may pass
            return _first_line(error)
    return _probed[index]


def _probe(index: int) -> str | None:
    """Why no launch can ever work there, if so. Other failures raise."""
    name = torch.cuda.get_device_name(index)
    number = "{}{}".format(*torch.cuda.get_device_capability(index))
    with torch.cuda.device(index):
        values = torch.empty(16, dtype=torch.float32, device=f"cuda:{index}")
        given = {"values": ("float32", values.data_ptr()), "count": 16, "steps": 0}
        try:
            values.zero_()
            _core.run("cuda", "fma_peak_float32", given, 1, torch.cuda.current_stream().cuda_stream)
            torch.cuda.current_stream().synchronize()
        except RuntimeError as error:
            code, _, details = str(error).partition(": ")
            versions = details.rpartition("; ")[2]
            rebuild = f"reinstall it with CUDAARCHS={number}"
            if code in ("cudaErrorInsufficientDriver", "cudaErrorCallRequiresNewerDriver"):
                return (
                    f"the driver is too old for hsiforge ({versions}); update it, or reinstall "
                    "hsiforge with an nvcc no newer than the driver"
                )
            if code in ("cudaErrorUnsupportedPtxVersion", "cudaErrorJitCompilerNotFound"):
                return f"the driver cannot compile hsiforge for the {name} ({versions}); {rebuild}"
            if code in ("cudaErrorNoKernelImageForDevice", "cudaErrorInvalidDeviceFunction"):
                return (
                    f"the {name} is sm_{number}, and hsiforge was built for "
                    f"{' '.join(cuda_architectures())}; {rebuild}"
                    + " and nvcc 12, since 13 dropped it"
                    * (int(number) < 75)
                )
            if "no kernel image" in details:
                return f"torch {torch.__version__} has no code for the {name} (sm_{number})"
            raise
    return None


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def usable_device(device: str | torch.device) -> torch.device:
    """`device` as a torch.device, if the kernels can run there."""
    try:
        parsed = torch.device(device)
    except RuntimeError:
        parsed = None
    if parsed is None or parsed.type not in ("cpu", "cuda"):
        raise ValueError(f"device must be cpu, cuda or cuda:N, not {str(device)!r}")
    if parsed.type == "cuda":
        if reason := why_no_cuda(parsed.index):
            raise ValueError(f"device {parsed} cannot be used: {reason}")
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


def isolated[**Given, Result](function: Callable[Given, Result]) -> Callable[Given, Result]:
    """Keeps the caller's autocast and default device, which are meant for their own model, from
    changing what a function computes or where."""

    @functools.wraps(function)
    def run(*arguments: Given.args, **options: Given.kwargs) -> Result:
        if torch.compiler.is_compiling():
            return function(*arguments, **options)
        # A device context slows every call into torch, so there is none unless it is needed.
        usual = torch.empty(0).is_cpu
        if usual and not (torch.is_autocast_enabled("cpu") or torch.is_autocast_enabled("cuda")):
            return function(*arguments, **options)
        with without_autocast(), nullcontext() if usual else torch.device("cpu"):
            return function(*arguments, **options)

    return run
