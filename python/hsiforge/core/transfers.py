"""How values get from the host to a GPU without a wait: once, for each batch, or for each replay of a
CUDA graph."""

import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from hsiforge.core.memo import Memo

# Each scene's value of each range by its dotted name, and under SCENES the scenes' numbers.
Drawn = Mapping[str, list[Any]]
SCENES = "scenes"
Refill = Callable[[Drawn], Tensor]

_ALIGNMENT = 16  # bytes, the widest that a kernel loads
_LARGEST_KEPT = 1 << 14  # bytes

_sent_lately: Memo[tuple[Any, ...]] = Memo(4 << 20)
_copies: dict[int, dict[torch.device, Tensor]] = {}
_read_by_graphs: list[Tensor] = []
_thread = threading.local()


def resident(tensor: Tensor, device: torch.device) -> Tensor:
    """A constant's copy on a device, which lives as long as it does. Neither may be changed."""
    if tensor.device == device:
        return tensor
    if (copies := _copies.get(id(tensor))) is None:
        copies = _copies.setdefault(id(tensor), {})
        weakref.finalize(tensor, _copies.pop, id(tensor), None).atexit = False
    if device not in copies:
        with torch.inference_mode(False):  # it may later meet autograd
            copies.setdefault(device, tensor.to(device))  # waits, so that any stream may read it
    return copies[device]


def sent(tensor: Tensor, device: torch.device, refill: Refill | None = None) -> Tensor:
    """A small tensor of the host's. If it depends on the scenes, `refill` makes it for others."""
    if device.type == "cpu":
        return tensor
    if (staging := current_staging()) is not None and (
        place := staging.place(tensor, refill)
    ) is not None:
        return place
    pinned = tensor.pin_memory()
    if torch.cuda.is_current_stream_capturing():  # the caller's own graph reads it at each replay
        _read_by_graphs.append(pinned)
    return pinned.to(device, non_blocking=True)


def sent_once(tensor: Tensor, device: torch.device) -> Tensor:
    """`sent`, but values that went lately are not sent again. The result must not be changed."""
    if (
        device.type == "cpu"
        or tensor.nbytes > _LARGEST_KEPT
        or current_staging() is not None
        or torch.cuda.is_current_stream_capturing()
    ):
        return sent(tensor, device)
    # Nothing waits for the copy, so only the stream that made it may read it.
    stream = torch.cuda.current_stream(device).cuda_stream
    key = tensor.numpy().tobytes(), tensor.dtype, tensor.shape, device, stream
    with torch.inference_mode(False):
        (kept,) = _sent_lately.each([key], lambda _: [sent(tensor, device)])
    # One that reached a caller after all, and was changed there, must not spoil later batches.
    return sent(tensor, device) if kept._version else kept


class Staging:
    """All that a graph's kernels need from the host, in one buffer that is sent before each replay.

    Without a buffer, it only finds how large one must be.
    """

    def __init__(self, buffer: Tensor | None = None) -> None:
        self.size = 0
        self._buffer = buffer
        self._parts: list[tuple[int, Tensor, Refill | None]] = []

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """For what this thread sends."""
        _thread.staging = self
        try:
            yield
        finally:
            _thread.staging = None

    def place(self, tensor: Tensor, refill: Refill | None) -> Tensor | None:
        start = self.size
        self.size += tensor.nbytes + -tensor.nbytes % _ALIGNMENT
        if self._buffer is None:
            return None
        if self.size > len(self._buffer):
            raise ValueError("a stage sends more to the device in one batch than in the one before")
        self._parts.append((start, tensor.clone(), refill))
        return _part(self._buffer, start, tensor)

    def send(self, drawn: Drawn) -> None:
        """Constants go again too, since a stage may have changed them in place."""
        assert self._buffer is not None
        # New each time: torch reuses pinned memory only once the copy from it is over.
        host = torch.empty(self.size, dtype=torch.uint8)
        for start, first, refill in self._parts:
            _part(host, start, first).copy_(first if refill is None else refill(drawn))
        self._buffer[: self.size].copy_(host.pin_memory(), non_blocking=True)


def current_staging() -> Staging | None:
    return getattr(_thread, "staging", None)


def _part(buffer: Tensor, start: int, like: Tensor) -> Tensor:
    return buffer[start : start + like.nbytes].view(like.dtype).view(like.shape)
