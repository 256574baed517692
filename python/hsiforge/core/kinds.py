"""Tells type checkers that a function answers NumPy arrays with one, and tensors with one."""

from collections.abc import Callable
from typing import Any, Concatenate, cast, overload

import numpy.typing as npt
from torch import Tensor

from hsiforge.core.arrays import Array, Values


class AnswersInKind[Function: Callable[..., Array]]:
    """The overloads, written once. The first two arguments decide, where they go by position."""

    @overload
    def __call__[**Rest](
        self: "AnswersInKind[Callable[Concatenate[Any, Rest], Array]]",
        first: Tensor,
        /,
        *args: Rest.args,
        **kwargs: Rest.kwargs,
    ) -> Tensor: ...

    @overload
    def __call__[**Rest](  # type: ignore[overload-overlap]
        self: "AnswersInKind[Callable[Concatenate[Any, Tensor, Rest], Array]]",
        first: npt.ArrayLike,
        second: Tensor,
        /,
        *args: Rest.args,
        **kwargs: Rest.kwargs,
    ) -> Tensor: ...

    @overload
    def __call__[**Rest](
        self: "AnswersInKind[Callable[Concatenate[Any, Rest], Array]]",
        first: npt.ArrayLike,
        /,
        *args: Rest.args,
        **kwargs: Rest.kwargs,
    ) -> Values: ...

    @overload
    def __call__[**Rest](
        self: "AnswersInKind[Callable[Rest, Array]]", /, *args: Rest.args, **kwargs: Rest.kwargs
    ) -> Array: ...

    def __call__(self, /, *args: Any, **kwargs: Any) -> Array:
        raise TypeError("only type checkers use this class")


def answers_in_kind[Given: Callable[..., Array]](function: Given) -> AnswersInKind[Given]:
    """Gives the function itself, with overloads for NumPy and torch in the eyes of a type checker."""
    return cast(AnswersInKind[Given], function)
