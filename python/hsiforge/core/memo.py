"""Keeps what a setting's value costs to prepare. A range takes few values, so they come again."""

import threading
from collections.abc import Callable, Hashable, Iterable, Sequence

from torch import Tensor


class Memo[Key: Hashable]:
    """Tensors by key. The oldest go once they are over `most_bytes`."""

    def __init__(self, most_bytes: int) -> None:
        self._most, self._bytes = most_bytes, 0
        self._kept: dict[Key, Tensor] = {}
        self._lock = threading.Lock()

    def each(
        self, keys: Sequence[Key], make: Callable[[list[Key]], Iterable[Tensor]]
    ) -> list[Tensor]:
        """`make` gives the tensors of the keys that are not kept. They must not be changed."""
        found = {key: kept for key in keys if (kept := self._kept.get(key)) is not None}
        if missing := list(dict.fromkeys(key for key in keys if key not in found)):
            for key, value in zip(missing, make(missing), strict=True):
                found[key] = value
                self._keep(key, value)
        return [found[key] for key in keys]

    def _keep(self, key: Key, value: Tensor) -> None:
        # Never waits, since a worker may have been forked while another thread was in here.
        if value.nbytes > self._most or not self._lock.acquire(blocking=False):
            return
        try:
            if self._kept.setdefault(key, value) is value:
                self._bytes += _cost(value)
            while self._bytes > self._most:
                self._bytes -= _cost(self._kept.pop(next(iter(self._kept))))
        finally:
            self._lock.release()


def _cost(value: Tensor) -> int:
    return max(value.nbytes, 512)  # the least that a GPU's allocator gives
