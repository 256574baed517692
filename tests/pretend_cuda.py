"""Two pretend CUDA devices for a torch that has none: pytest -p pretend_cuda -k gpu.

Values stay in the host's memory, and each storage is marked with the device that it stands for.
Torch's rules for mixing devices are enforced, and launches and host waits are counted. hsiforge takes
its CUDA paths, but its kernels run on the CPU. This patches torch for good, so it needs its own process.
"""

import collections
import contextlib
import threading
from types import SimpleNamespace

import pytest
import torch
import torch._dynamo  # before the patches, whose classes it would look into
from torch.utils._mode_utils import no_dispatch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from hsiforge import _core, runtime

Tensor, Base = torch.Tensor, torch._C.TensorBase
counts = collections.Counter()  # of "launches" and "waits"
launched_on = set()
state = threading.local()  # as in CUDA, each thread has its own current device

UNMARKED = "unmarked"  # made inside torch's C++, where no device can be seen
WAITING_OPS = {
    *("_local_scalar_dense", "nonzero", "masked_select", "equal", "allclose", "bincount"),
    *(
        "_linalg_check_errors",
        "_linalg_eigh",
        "_linalg_svd",
        "linalg_pinv",
        "_unique2",
        "unique_dim",
    ),
}
INDEXING_OPS = {"index", "index_put", "index_put_", "_index_put_impl_"}
TAKE_HOST_SCALARS = {
    *("where", "masked_fill", "fill", "index_fill", "_fused_adam", "_foreach_add"),
    *("add", "sub", "mul", "div", "rsub", "lerp", "ge", "clamp"),
}


def place_of(tensor):
    """A device's number, None for the host, or UNMARKED."""
    try:
        return getattr(Base.untyped_storage(tensor), "pretend_place", None)
    except (RuntimeError, NotImplementedError):
        return None


def placed(tensor, place):
    with contextlib.suppress(RuntimeError, NotImplementedError):
        Base.untyped_storage(tensor).pretend_place = place
    return tensor


def on_gpu(tensor):
    return isinstance(place_of(tensor), int)


def current():
    return getattr(state, "current", 0)


def number_of(device):
    device = torch.device(device)
    return None if device.type != "cuda" else current() if device.index is None else device.index


def wait():
    counts["waits"] += 1
    if getattr(state, "capturing", False):
        raise RuntimeError("operation not permitted when stream is capturing")


class Rules(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls):
        return False

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if op.namespace == "hsiforge":  # whose own calls into torch count too
            with self:
                return op._op_dk(torch._C.DispatchKey.CompositeExplicitAutograd, *args, **kwargs)
        name = op._schema.name.partition("::")[2]
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
        places = {place_of(each) for each in tensors if on_gpu(each)}
        if places:
            self.check(op, name, args, tensors, places)
        result = op(*args, **kwargs)
        unmarked = name != "lift_fresh" and all(place_of(each) == UNMARKED for each in tensors)
        if name != "copy_" and (places or unmarked):
            for each in tree_leaves(result):
                if isinstance(each, Tensor) and not on_gpu(each):
                    placed(each, min(places) if places else UNMARKED)
        return result

    @staticmethod
    def check(op, name, args, tensors, places):
        hosts = [each for each in tensors if place_of(each) is None]
        waits = name in WAITING_OPS
        if name == "copy_":
            waits, hosts, places = bool(hosts), [], set()
        elif name in INDEXING_OPS:
            indices = [each for each in args[1] if each is not None]
            fills = name != "index" and args[2].numel() == 1
            waits = any(not on_gpu(i) or (i.dtype == torch.bool and not fills) for i in indices)
            hosts = [
                h for h in hosts if h is args[0] or (h.ndim and all(h is not i for i in indices))
            ]
        elif torch.Tag.pointwise in op.tags or name.rstrip("_") in TAKE_HOST_SCALARS:
            hosts = [
                each for each in hosts if each.ndim or (each is args[0] and name.endswith("_"))
            ]
        if hosts or len(places) > 1:
            raise RuntimeError(f"Expected all tensors to be on the same device ({op})")
        if waits:
            wait()
        if not (op.is_view or "empty" in name or name in ("_unsafe_view", "_local_scalar_dense")):
            counts["launches"] += 1


class Transfer(torch.autograd.Function):
    @staticmethod
    def forward(ctx, tensor, place):
        ctx.place = place_of(tensor)
        with no_dispatch():
            return placed(tensor.clone(), place)

    @staticmethod
    def backward(ctx, gradient):
        with no_dispatch():
            return placed(gradient.clone(), ctx.place), None


def to(tensor, *given, copy=False, **options):
    if given and isinstance(given[0], Tensor):
        given = given[0].device, given[0].dtype, *given[1:]
    device, dtype, non_blocking, layout = torch._C._nn._parse_to(*given, **options)
    if device is not None and device.type == "meta":
        return Base.to(tensor, *given, **options)
    here = place_of(tensor) if on_gpu(tensor) else None
    there = here if device is None else number_of(device)
    result = Base.to(
        tensor, dtype or tensor.dtype, copy=copy, memory_format=layout or torch.preserve_format
    )
    if there == here:
        return result
    counts["launches"] += 1
    if not non_blocking:
        wait()
    result = Transfer.apply(result, there)
    return result.contiguous() if layout == torch.contiguous_format else result


def numpy(tensor, *, force=False):
    if on_gpu(tensor) and not force:
        raise TypeError("can't convert a cuda tensor to numpy")
    with no_dispatch():
        return Base.numpy(tensor, force=force)


def tolist(tensor):
    if on_gpu(tensor):
        wait()
    with no_dispatch():
        return Base.tolist(tensor)


def with_device(make, like=False):
    """A function that makes a tensor, `like` its first argument or from nothing."""

    def made(*given, device=None, **options):
        if device is not None and torch.device(device).type == "meta":
            return make(*given, device=device, **options)
        inherited = place_of(given[0]) if like and on_gpu(given[0]) else None
        place = inherited if device is None else number_of(device)
        generator = options.get("generator")
        if generator is not None and (generator.device.type == "cuda") != (place is not None):
            raise RuntimeError("Expected the generator and the tensor to be on the same device")
        if place is not None and make.__name__.endswith("tensor"):
            wait()
        counts["launches"] += place is not None and not like and make.__name__ != "empty"
        result = make(*given, **options, **({} if device is None else {"device": "cpu"}))
        return placed(result, place) if type(result) is Tensor else result

    return made


class Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self.place = torch.device(device)

    @property
    def device(self):
        return self.place


@contextlib.contextmanager
def holding(name, value):
    before = getattr(state, name, 0)
    setattr(state, name, value)
    try:
        yield
    finally:
        setattr(state, name, before)


def stream(*_):
    return SimpleNamespace(cuda_stream=0, wait_stream=bool, synchronize=wait)


def launches_of(kernel, arguments):
    if not kernel.startswith("automaton"):
        return 1
    steps, each = (
        arguments["last_step"] - arguments["first_step"],
        min(4, max(1, 8 // arguments["radius"])),
    )
    return -(-steps // each) + (arguments["rules"] is not None)  # its passes, near enough


def install():
    host_device, as_tensor, run, run_thread = (
        Base.device.__get__,
        torch.as_tensor,
        _core.run,
        threading.Thread.run,
    )
    Tensor.device = property(
        lambda t: torch.device("cuda", place_of(t)) if on_gpu(t) else host_device(t)
    )
    Tensor.is_cuda, Tensor.is_cpu = property(on_gpu), property(lambda t: t.device.type == "cpu")
    Tensor.to, Tensor.numpy, Tensor.tolist = to, numpy, tolist
    Tensor.cpu, Tensor.cuda = lambda t: to(t, "cpu"), lambda t: to(t, "cuda")
    Tensor.pin_memory = lambda t: t
    for name in "zeros", "ones", "empty", "full":
        setattr(Tensor, f"new_{name}", with_device(getattr(Base, f"new_{name}"), like=True))
    Tensor.new_tensor = with_device(Base.new_tensor, like=True)
    for name in "zeros", "ones", "empty", "full", "rand", "randn":
        setattr(torch, f"{name}_like", with_device(getattr(torch, f"{name}_like"), like=True))
        setattr(torch, name, with_device(getattr(torch, name)))
    for name in "arange", "eye", "randint", "randperm", "linspace", "tensor":
        setattr(torch, name, with_device(getattr(torch, name)))
    torch.as_tensor = lambda data, dtype=None, device=None: as_tensor(data, dtype=dtype).to(
        device=device
    )
    torch.Generator = Generator
    vars(torch.cuda).update(
        Stream=stream,
        current_stream=stream,
        default_stream=stream,
        stream=contextlib.nullcontext,
        synchronize=lambda *_: wait(),
        device=lambda device: holding("current", number_of(device)),
        set_device=lambda number: setattr(state, "current", number),
        current_device=current,
        device_count=lambda: 2,
        get_device_name=lambda *_: "pretend",
        CUDAGraph=lambda: None,
        graph=lambda _: holding("capturing", True),
        is_current_stream_capturing=lambda: bool(getattr(state, "capturing", False)),
    )
    runtime.why_no_cuda = lambda: None

    def run_on_the_host(backend, kernel, arguments, *rest):
        if backend == "cuda":
            counts["launches"] += launches_of(kernel, arguments)
            launched_on.add(current())
        run(runtime.backend() if backend == "cuda" else backend, kernel, arguments, *rest)

    def run_under_the_rules(thread):
        with Rules():
            run_thread(thread)

    _core.run, threading.Thread.run = run_on_the_host, run_under_the_rules


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    with Rules():
        return (yield)


install()
