"""What an unmixing method finds."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, Self


class _Pair(NamedTuple):
    endmembers: Any  # [R, B]
    abundances: Any  # [..., R]


class Unmixing(_Pair):
    """Unpacks as (endmembers, abundances). What a method does not give is None.

    `pixel_endmembers` may be given as a function, which is called when they are first asked for.
    """

    scale: Any = None
    """[..., R]: ELMM's factor on each endmember."""
    members: Any = None
    """[..., R]: the library's row that MESMA took for each class, or -1."""
    shade: Any = None
    """[...]: the fraction of shade in MESMA's model."""
    _own: Any = None

    def __new__(
        cls,
        endmembers: Any,
        abundances: Any,
        pixel_endmembers: Any | Callable[[], Any] = None,
        *,
        scale: Any = None,
        members: Any = None,
        shade: Any = None,
    ) -> Self:
        self = super().__new__(cls, endmembers, abundances)
        self._own, self.scale, self.members, self.shade = pixel_endmembers, scale, members, shade
        return self

    @cached_property
    def pixel_endmembers(self) -> Any:
        """[..., R, B]: each pixel's own, which the abundances mix into the method's fit."""
        return self._own() if callable(self._own) else self._own
