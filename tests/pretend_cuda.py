"""Two pretend CUDA devices for a torch that has none: pytest -p pretend_cuda -k gpu.

Values stay in the host's memory, and each storage is marked with the device that it stands for.
Torch's rules for mixing devices are enforced, and launches and host waits are counted. hsiforge takes
its CUDA paths, but its kernels run on the CPU. A graph's capture computes nothing, and its replay does
the same work at the same addresses. This patches torch for good, so it needs its own process.
"""

import collections
import contextlib
import ctypes
import threading
from functools import partial
from types import SimpleNamespace

import pytest
import torch
import torch._dynamo  # before the patches, whose classes it would look into
from torch.utils._mode_utils import no_dispatch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from hsiforge import _core, runtime

Tensor, Base = torch.Tensor, torch._C.TensorBase
counts = collections.Counter()  # of "launches" and "waits"
launched = collections.Counter()  # by op or kernel
launched_on = set()
state = threading.local()  # as in CUDA, each thread has its own current device

UNMARKED = "unmarked"  # made inside torch's C++, where no device can be seen
MADE_OF_OTHERS = torch._C.DispatchKey.CompositeImplicitAutograd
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
NO_WORK = {"_unsafe_view", "_local_scalar_dense", "lift_fresh"}
COPY_FIRST = {"constant_pad_nd", "masked_fill", "scatter", "index_put", "index_add", "index_fill"}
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


def capturing():
    """The graph that this thread is capturing, if any."""
    return getattr(state, "graph", None)


def wait():
    counts["waits"] += 1
    if capturing():
        raise RuntimeError("operation not permitted when stream is capturing")


def launch(name, count=1):
    counts["launches"] += count
    launched[name] += count


def launches_in(name, args, tensors):
    """Estimates, where torch's CUDA code is known to take more than one kernel for an op."""
    if name in ("sort", "topk"):  # a copy, the indices, and one pass in shared memory or cub's many
        return 4 if args[0].shape[-1] <= 4096 else 12
    if name.startswith("_fft"):
        return 2 * len(args[1])
    if name in ("cat", "stack"):
        return -(-len(args[0]) // 64)
    if name in COPY_FIRST:
        return 2
    return 1 + (name == "where") * sum(not on_gpu(each) for each in tensors)  # it fills its scalars


def only_describes(op, name):
    return op.is_view or torch.Tag.inplace_view in op.tags or "empty" in name or name in NO_WORK


class Graph:
    def __init__(self):
        self.steps, self.buffers, self.generators = [], [], {}

    def register_generator_state(self, generator):
        self.generators[generator] = generator.get_state()

    def replay(self):
        launch("graph")
        with no_dispatch(), torch.no_grad():
            for step in self.steps:
                step()

    def capture(self, op, args, kwargs):
        """Gives the op's results, whose values mean nothing until a replay."""
        if op._schema.is_mutable:
            self.steps.append(lambda: op(*args, **kwargs))
            return kwargs.get("out", args[0]) if op._schema.returns else None
        for stand_in in torch.Tensor.zero_, lambda each: each.fill_(1):  # an index, or a divisor
            with contextlib.suppress(RuntimeError):
                given = tree_map_only(Tensor, lambda t, f=stand_in: f(t.clone()), (args, kwargs))
                result = op(*given[0], **given[1])
                break
        self.fill_at_replay(result, lambda: op(*args, **kwargs))
        return result

    def fill_at_replay(self, result, make):
        def step():
            if any(map(on_gpu, tree_leaves(result))):
                for old, new in zip(tree_leaves(result), tree_leaves(make()), strict=True):
                    old.copy_(new)

        self.steps.append(step)


class Rules(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls):
        return False

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if op.namespace == "hsiforge":  # whose own calls into torch count too
            with self:
                return op._op_dk(torch._C.DispatchKey.CompositeExplicitAutograd, *args, **kwargs)
        # Such as `to`, which may copy or not.
        if torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), MADE_OF_OTHERS):
            with self:
                return op._op_dk(MADE_OF_OTHERS, *args, **kwargs)
        name = op._schema.name.partition("::")[2]
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
        places = {place_of(each) for each in tensors if on_gpu(each)}
        if places:
            self.check(op, name, args, tensors, places)
        if (graph := capturing()) and places and not only_describes(op, name):
            result = graph.capture(op, args, kwargs)
        else:
            result = op(*args, **kwargs)
            if graph and "empty" in name:
                graph.buffers.append(result)
            elif (
                graph and not tensors and isinstance(result, Tensor)
            ):  # its device is not yet known
                graph.fill_at_replay(result, lambda: op(*args, **kwargs))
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
            waits, hosts, places = bool(hosts) and args[2:] != (True,), [], set()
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
        if not only_describes(op, name):
            launch(name, launches_in(name, args, tensors))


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
    launch("transfer")
    if not non_blocking:
        wait()
    result = Transfer.apply(source := result, there)
    if graph := capturing():
        graph.steps.append(partial(result.copy_, source))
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
        if place is not None and not like and make.__name__ != "empty":
            launch(make.__name__)
        result = make(*given, **options, **({} if device is None else {"device": "cpu"}))
        if generator is not None and (graph := capturing()):  # a capture draws nothing
            if generator not in graph.generators:
                raise RuntimeError("a generator that is not registered with the graph was used")
            generator.set_state(graph.generators[generator])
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
        mem_get_info=lambda *_: (80 << 30, 80 << 30),
        current_device=current,
        device_count=lambda: 2,
        get_device_name=lambda *_: "pretend",
        get_device_capability=lambda *_: (9, 0),
        CUDAGraph=Graph,
        graph=lambda graph, **_: holding("graph", graph),
        is_current_stream_capturing=lambda: bool(capturing()),
    )
    runtime.why_no_cuda = lambda index=None: "it does not exist" if (index or 0) > 1 else None

    def run_on_the_host(backend, kernel, arguments, threads, stream):
        if backend != "cuda":
            return run(backend, kernel, arguments, threads, stream)
        # The CUDA code's own host side says how many launches it makes.
        run("emulated_cuda", kernel, arguments, 1, ctypes.addressof(count := ctypes.c_int64()))
        launch(kernel, count.value)
        launched_on.add(current())
        step = partial(run, runtime.backend(), kernel, arguments, threads, 0)
        return graph.steps.append(step) if (graph := capturing()) else step()

    def run_under_the_rules(thread):
        with Rules():
            run_thread(thread)

    _core.run, threading.Thread.run = run_on_the_host, run_under_the_rules


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    with Rules():
        return (yield)


install()
