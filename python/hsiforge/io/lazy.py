"""Arrays that stay in their files, and images that are read a window at a time."""

import itertools
import math
import mmap
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import IO, Any, Protocol

import numpy as np

from hsiforge.core.arrays import Values, spans_of
from hsiforge.core.checks import MAX_VALUES

type Window = tuple[slice, slice]  # rows and columns, each with a start and a stop

BLOCK_VALUES = 1 << 20
_MOST_VALUES = 1 << 25  # in a block, however large the file's own are
_MOST_WINDOWS = 1 << 14  # that a sample is drawn from
_MAPPED_BYTES = 1 << 25


class Array(Protocol):
    """NumPy's, h5py's, or one of those below. Slices, one for each axis, read it."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    def __getitem__(self, key: tuple[slice, ...], /) -> Values: ...


class Raw:
    """Numbers that lie in a file as they would in memory."""

    def __init__(
        self,
        file: IO[bytes],
        dtype: Any,
        shape: Sequence[int],
        offset: int = 0,
        strides: Sequence[int] | None = None,
    ) -> None:
        self._file, self._offset = file, offset
        self.dtype, self.shape = np.dtype(dtype), tuple(shape)
        packed = (self.dtype.itemsize * math.prod(shape[n + 1 :]) for n in range(len(shape)))
        self.strides = tuple(strides or packed)
        last = sum(stride * (side - 1) for stride, side in zip(self.strides, shape, strict=True))
        if (size := file.seek(0, 2)) < (needed := offset + last + self.dtype.itemsize):
            raise ValueError(
                f"{file.name} is cut short: it has {size} bytes, its header says {needed}"
            )

    def __getitem__(self, key: tuple[slice, ...]) -> Values:
        mapped = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
        part = np.ndarray(self.shape, self.dtype, mapped, self._offset, self.strides)[key]
        values = np.empty_like(part, self.dtype.newbyteorder("="))
        slowest = int(np.argmax(np.multiply(part.strides, np.greater(part.shape, 1))))
        source, target = (np.moveaxis(each, slowest, 0) for each in (part, values))
        for span in spans_of(max(1, _MAPPED_BYTES // source.strides[0]), len(source)):
            target[span] = source[span]
            mapped.madvise(mmap.MADV_DONTNEED)  # pages that stay mapped count as our memory
        return values


class Reversed:
    """An array with its axes in the other order, as column-major programs mean it."""

    def __init__(self, array: Array) -> None:
        self._array, self.dtype, self.shape = array, array.dtype, array.shape[::-1]
        self.chunks = (chunks := getattr(array, "chunks", None)) and chunks[::-1]
        self.strides = _strides(array)[::-1]

    def __getitem__(self, key: tuple[slice, ...]) -> Values:
        return self._array[(*key, *[slice(None)] * (len(self.shape) - len(key)))[::-1]].T


def check_size(source: object, shape: Sequence[int], most: int = MAX_VALUES) -> None:
    """A small file may declare any size."""
    if math.prod(shape) > most:
        raise ValueError(
            f"{list(shape)} values of {source} are over the limit of 2^{math.log2(most):.4g}"
        )


def whole(array: Array) -> Values:
    check_size("an array", array.shape)
    return array[(slice(None),) * len(array.shape)]


def spooled(pieces: Iterable[Any], stack: ExitStack) -> IO[bytes]:
    """A temporary file, for values that can be unpacked only from their start."""
    file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    file.writelines(pieces)
    file.flush()
    return file


def pieces_of(stream: Any, size: int) -> Iterator[bytes]:
    """At most that many of its bytes."""
    while size > 0 and (piece := stream.read(min(size, 1 << 22))):
        size -= len(piece)
        yield piece


@dataclass(frozen=True)
class Image:
    shape: tuple[int, int, int]  # rows, columns, layers
    dtype: np.dtype[Any]
    read: Callable[[slice, slice], Values]  # a window, whose slices may have steps
    grain: tuple[int, int]  # the rows and columns that the file keeps together

    @classmethod
    def of(cls, array: Array, rows: int = 0, columns: int = 1) -> "Image":
        """Given those two axes. All its others are layers."""
        height, width = array.shape[rows], array.shape[columns]
        layers = math.prod(n for axis, n in enumerate(array.shape) if axis not in (rows, columns))

        def read(*window: slice) -> Values:
            key = [slice(None)] * len(array.shape)
            key[rows], key[columns] = window
            part = np.moveaxis(array[tuple(key)], (rows, columns), (0, 1))
            return part.reshape(*part.shape[:2], layers)

        if chunks := getattr(array, "chunks", None):
            grain = chunks[rows], chunks[columns]
        else:
            strides = _strides(array)
            grain = (1, width) if strides[rows] >= strides[columns] else (height, 1)
        return cls((height, width, layers), array.dtype, read, grain)

    @classmethod
    def of_rows(cls, array: Array, pixels: int, height: int, width: int) -> "Image":
        """From a list of pixels, row after row along that axis."""

        def read(rows: slice, columns: slice) -> Values:
            span = slice(rows.start * width, rows.stop * width)
            part = array[span, slice(None)] if pixels == 0 else array[slice(None), span].T
            return part.reshape(-1, width, part.shape[1])[:: rows.step, columns]

        return cls((height, width, array.shape[1 - pixels]), array.dtype, read, (1, width))

    @property
    def everywhere(self) -> Window:
        return slice(0, self.shape[0]), slice(0, self.shape[1])

    def turned(self) -> "Image":
        """With rows for columns."""
        return Image(
            (self.shape[1], self.shape[0], self.shape[2]),
            self.dtype,
            lambda rows, columns: self.read(columns, rows).swapaxes(0, 1),
            self.grain[::-1],
        )

    def through(self, change: Callable[[Values], Values], layers: int, dtype: Any) -> "Image":
        """Its windows as `change` gives them."""
        return replace(
            self,
            shape=(*self.shape[:2], layers),
            dtype=np.dtype(dtype),
            read=lambda rows, columns: change(self.read(rows, columns)),
        )

    def blocks(
        self, within: Window | None = None, values: int = BLOCK_VALUES
    ) -> list[tuple[Window, Window]]:
        """Windows of about that many values, cut where the file is, and where each lies `within`."""
        (height, width, layers), (rows, columns) = self.shape, self.grain
        columns, pixels = min(columns, width, max(1, _MOST_VALUES // layers)), values // layers
        rows = min(rows, height, max(1, _MOST_VALUES // (columns * layers)))
        columns = min(width, columns * max(1, pixels // (rows * columns)))
        rows *= max(1, pixels // (rows * columns))
        down, across = map(_cut, within or self.everywhere, (rows, columns))
        return [((r[0], c[0]), (r[1], c[1])) for r, c in itertools.product(down, across)]

    def gather(self, within: Window | None = None) -> Values:
        """A window of any size, in little more memory than its own."""
        within = within or self.everywhere
        check_size("an image", (*size_of(within), self.shape[2]))
        values = np.empty((*size_of(within), self.shape[2]), self.dtype.newbyteorder("="))
        for window, place in self.blocks(within):
            values[place] = self.read(*window)
        return values

    def spread(self, pixels: int) -> Iterator[list[Window]]:
        """Rounds of windows from all over it, each with about that many pixels, until none is left."""
        if math.prod(self.shape[:2]) <= pixels:
            yield [self.everywhere]
            return
        values = max(pixels * self.shape[2] // 32, math.prod(self.shape) // _MOST_WINDOWS)
        windows = [window for window, _ in self.blocks(values=values)]
        area = math.prod(size_of(windows[0]))
        count = min(32, max(4, 4 * _MOST_VALUES // (area * self.shape[2])))
        order, thinning = scattered(len(windows)), max(1, area * count // pixels)
        down = min(size_of(windows[0])[0], max(math.isqrt(thinning), thinning // self.shape[1]))
        steps = down, thinning // down
        for span in spans_of(count, len(windows)):
            yield [thinned(windows[number], *steps) for number in sorted(order[span])]

    def pixels_in(self, windows: Iterable[Window]) -> Values:
        return np.concatenate([self.read(*each).reshape(-1, self.shape[2]) for each in windows])


def size_of(window: Window) -> tuple[int, int]:
    rows, columns = (len(range(each.start, each.stop, each.step or 1)) for each in window)
    return rows, columns


def thinned(window: Window, down: int, across: int) -> Window:
    rows, columns = window
    return slice(rows.start, rows.stop, down), slice(columns.start, columns.stop, across)


def scattered(count: int) -> list[int]:
    """An order of that many places, any beginning of which is spread evenly over them."""
    ranks = np.argsort((np.arange(count) * (math.sqrt(5) - 1) / 2 + 0.5) % 1)
    return np.argsort(ranks).tolist()


def _cut(span: slice, length: int) -> list[tuple[slice, slice]]:
    """Its parts between multiples of `length`, and their places in it."""
    step, parts = span.step or 1, []
    for edge in range(span.start // length * length, span.stop, length):
        first, last = (
            len(range(span.start, min(span.stop, end), step)) for end in (edge, edge + length)
        )
        if first < last:
            start = span.start + first * step
            parts.append((slice(start, min(span.stop, edge + length), step), slice(first, last)))
    return parts


def _strides(array: Array) -> tuple[int, ...]:
    """Or any numbers in their order."""
    return getattr(array, "strides", None) or tuple(range(len(array.shape), 0, -1))
