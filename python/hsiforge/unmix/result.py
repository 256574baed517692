"""What an unmixing method finds."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Concatenate, Generic, NamedTuple, Self, TypeVar, cast, overload

import numpy.typing as npt
from torch import Tensor

from hsiforge.core.arrays import Array, Values

Kind = TypeVar("Kind", bound=Array, covariant=True)  # inference would make it invariant


class _Pair(NamedTuple, Generic[Kind]):  # noqa: UP046
    endmembers: Kind
    """[R, B], in the cube's unit."""
    abundances: Kind
    """[..., R]."""


class Unmixing(_Pair[Kind]):
    """What a method finds, as NumPy arrays or tensors like those that it was given. It unpacks as
    (endmembers, abundances). What a method does not give is None.

    `pixel_endmembers` may be given as a function, which is called when they are first asked for.
    """

    scale: Kind | None = None
    """[..., R]: ELMM's factor on each endmember."""
    members: Kind | None = None
    """[..., R]: the library's row that MESMA took for each class, or -1."""
    shade: Kind | None = None
    """[...]: the fraction of shade in MESMA's model."""
    _own: Kind | Callable[[], Kind] | None = None

    def __new__(
        cls,
        endmembers: Kind,
        abundances: Kind,
        pixel_endmembers: Kind | Callable[[], Kind] | None = None,
        *,
        scale: Kind | None = None,
        members: Kind | None = None,
        shade: Kind | None = None,
    ) -> Self:
        self = tuple.__new__(cls, (endmembers, abundances))
        self._own, self.scale, self.members, self.shade = pixel_endmembers, scale, members, shade
        return self

    @cached_property
    def pixel_endmembers(self) -> Kind | None:
        """[..., R, B]: each pixel's own, which the abundances mix into the method's fit."""
        return self._own() if callable(self._own) else self._own


class UnmixesInKind[Method: Callable[..., Unmixing[Array]]]:
    """The overloads of `AnswersInKind`, for a method that gives an Unmixing."""

    @overload
    def __call__[**Rest](
        self: "UnmixesInKind[Callable[Concatenate[Any, Rest], Unmixing[Array]]]",
        first: Tensor,
        /,
        *args: Rest.args,
        **kwargs: Rest.kwargs,
    ) -> Unmixing[Tensor]: ...

    @overload
    def __call__[**Rest](  # type: ignore[overload-overlap]
        self: "UnmixesInKind[Callable[Concatenate[Any, Tensor, Rest], Unmixing[Array]]]",
        first: npt.ArrayLike,
        second: Tensor,
        /,
        *args: Rest.args,
        **kwargs: Rest.kwargs,
    ) -> Unmixing[Tensor]: ...

    @overload
    def __call__[**Rest](
        self: "UnmixesInKind[Callable[Concatenate[Any, Rest], Unmixing[Array]]]",
        first: npt.ArrayLike,
        /,
        *args: Rest.args,
        **kwargs: Rest.kwargs,
    ) -> Unmixing[Values]: ...

    @overload
    def __call__[**Rest](
        self: "UnmixesInKind[Callable[Rest, Unmixing[Array]]]",
        /,
        *args: Rest.args,
        **kwargs: Rest.kwargs,
    ) -> Unmixing[Array]: ...

    def __call__(self, /, *args: Any, **kwargs: Any) -> Unmixing[Array]:
        raise TypeError("only type checkers use this class")


def unmixes_in_kind[Given: Callable[..., Unmixing[Array]]](method: Given) -> UnmixesInKind[Given]:
    return cast(UnmixesInKind[Given], method)
