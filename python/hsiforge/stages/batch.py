"""What a stage works on: some rows of some scenes."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor

from hsiforge.core.arrays import Values, on_device
from hsiforge.core.fields import PIXEL_ENDMEMBERS
from hsiforge.core.pixel_endmembers import PixelEndmembers, Shared
from hsiforge.core.transfers import Drawn, resident, sent
from hsiforge.ops import draw
from hsiforge.stages.plan import VARIABILITY, Step


class PerScene:
    """Stands for a ranged setting in a stage that is `batched`. It is no number, so that it cannot be
    taken for one."""

    def __init__(self, name: str, values: list[Any], bounds: tuple[Any, Any] | None = None) -> None:
        """A graph is replayed for other values, so it gives the `bounds` of them all."""
        self.name, self._values, self._bounds = name, values, bounds

    @property
    def values(self) -> list[Any]:
        if self._bounds is not None:
            raise ValueError(
                f"{self.name} cannot be a range in a graph: its values change the work that is done"
            )
        return self._values

    @property
    def ends(self) -> tuple[Any, Any]:
        return self._bounds or (min(self._values), max(self._values))

    def __repr__(self) -> str:
        return f"<a value of {self.name} for each scene; read it through batch.each>"

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError(f"{self.name} differs from scene to scene; read it through batch.each")

    __bool__ = __float__ = __index__ = __eq__ = __ne__ = _refuse


@dataclass
class Batch:
    """`batch[name]` is a field [N, rows, ...] that the stage reads."""

    scenes: Tensor
    """Their numbers [N], on the device to make them on."""
    seed: int
    """The recipe's."""
    size: tuple[int, int]
    """Of the whole scenes."""
    rows: range
    """Those at hand, the halo included."""
    step: Step
    inputs: Mapping[str, Any]
    wanted: Collection[str]
    """Which of the fields that it writes are needed. It may leave out the others."""
    surveyed: Any = None
    """What the stage's `survey` gave."""
    parts: Callable[[], Iterator["Batch"]] | None = None
    _draws: int = field(default=0, init=False)

    @property
    def device(self) -> torch.device:
        """Where the fields are made."""
        return self.scenes.device

    @property
    def shape(self) -> tuple[int, int, int]:
        """Of a map: scenes, rows and columns."""
        return len(self), len(self.rows), self.size[1]

    @property
    def span(self) -> slice:
        """`rows`, to cut a whole map with."""
        return slice(self.rows.start, self.rows.stop)

    @property
    def materials(self) -> int:
        """R."""
        return self.step.sizes["material"]

    @property
    def bands(self) -> int:
        """B, once this stage has run."""
        return self.step.sizes["band"]

    def __len__(self) -> int:
        return self.scenes.shape[0]

    def __contains__(self, name: str) -> bool:
        return name in self.inputs

    def __getitem__(self, name: str) -> Tensor:
        if name == PIXEL_ENDMEMBERS and name in self.step.stage.reads:
            return self.pixel_endmembers().whole()
        if name not in self.inputs:
            hint = (
                "in survey, take it from batch.strips()"
                if name in self.step.reads
                else "list it in reads"
            )
            raise LookupError(f"{self.step.stage.label()} has no field {name!r} at hand; {hint}")
        return self.inputs[name]

    def get(self, name: str) -> Any:
        return self.inputs.get(name)

    def pixel_endmembers(self) -> PixelEndmembers:
        """For a stage whose `setup` called `plan.read_pixel_endmembers`."""
        return self.get(VARIABILITY.name) or Shared(
            self["endmembers"], self.get("scale"), self.shape[1:]
        )

    def strips(self) -> Iterator["Batch"]:
        """In `survey`: batches that hold the inputs, and together cover the scenes once."""
        assert self.parts is not None
        return self.parts()

    def numbers[Number: (int, float)](self, setting: Number) -> list[Number]:
        """A setting's value in each scene."""
        return setting.values if isinstance(setting, PerScene) else [setting] * len(self)

    def each(self, setting: float, axes: int = 0) -> Tensor:
        """A setting as float32 [N], followed by that many axes of length 1."""
        if is_ranged(setting):
            return self.table(float, setting).view(-1, *[1] * axes)
        return torch.full(
            (len(self), *[1] * axes), setting, dtype=torch.float32, device=self.device
        )

    def each_of(self, setting: float | Sequence[float], count: int) -> Tensor:
        """[N, count], or [1, count] if no scene has its own, from a list or one number for all."""
        if not isinstance(setting, Sequence):
            return self.each(setting, 1).expand(-1, count)
        return self.table(lambda *own: own, *setting)

    def table(
        self, function: Callable[..., Any], *settings: Any, dtype: torch.dtype = torch.float32
    ) -> Tensor:
        """[N, ...] of `function(*values)` for each scene's values of the settings, or [1, ...] if no
        scene has its own. It runs on the host, and gives a number or a row of them. The table must
        not be changed."""
        ranged = {each.name: each._values for each in settings if isinstance(each, PerScene)}
        if not ranged:
            return on_device([function(*settings)], dtype, self.device)

        def rows(drawn: Drawn) -> Tensor:
            columns = (drawn[s.name] if isinstance(s, PerScene) else repeat(s) for s in settings)
            return torch.from_numpy(np.array(list(map(function, *columns)))).to(dtype)

        return sent(rows(ranged), self.device, rows)

    def ends[Number: (int, float)](self, setting: Number) -> tuple[Number, Number]:
        """The least and the most that a setting can be in this batch, to size the work by."""
        return setting.ends if isinstance(setting, PerScene) else (setting, setting)

    def constant(self, tensor: Tensor) -> Tensor:
        """A tensor [...] that the stage keeps, on the batch's device. It is sent once, and must never be
        changed."""
        return resident(tensor, self.device)

    def settings(self, *settings: Any) -> list[tuple[Any, ...]]:
        """The values of several in each scene, or just one tuple if no scene has its own."""
        if not is_ranged(*settings):
            return [settings]
        return list(zip(*map(self.numbers, settings), strict=True))

    def tensor(self, values: Sequence[Any] | Values, dtype: torch.dtype = torch.float32) -> Tensor:
        """The values as a new tensor [...] on the batch's device."""
        return sent(torch.from_numpy(np.array(values)).to(dtype), self.device)

    def uniform(self, *shape: int) -> Tensor:
        """[N, *shape] in (0, 1), the same in every strip. Each call gives new numbers."""
        return draw.uniform(self.scenes, *self.key(), *shape)

    def normal(self, *shape: int) -> Tensor:
        """[N, *shape]: as `uniform`, but standard normal."""
        return draw.normal(self.scenes, *self.key(), *shape)

    def uniform_map(self, *shape: int) -> Tensor:
        """[N, rows, W, *shape] in (0, 1); a pixel's are the same however the scene is cut."""
        return self._map(draw.uniform, shape)

    def normal_map(self, *shape: int) -> Tensor:
        """[N, rows, W, *shape]: as `uniform_map`, but standard normal."""
        return self._map(draw.normal, shape)

    def key(self) -> tuple[int, int]:
        """The seed and the stream of the stage's next draw."""
        stage, self._draws = self.step.stage, self._draws + 1
        if stage.stream is not None and self._draws == 1 and self.parts is None:
            return self.seed, stage.stream
        name = f"{stage.label()} {'run' if self.parts is None else 'survey'} {self._draws}"
        return draw.named_seed(self.seed, name), stage.stream or draw.Stream.OWN

    def corners(self, stream: int, whole: Sequence[int]) -> Tensor:
        """[N, 2]: the row and column at which each scene's random crop of a larger map begins."""
        room = on_device(np.subtract(whole[:2], self.size) + 1, torch.int64, self.device)
        return draw.below(draw.uniform(self.scenes, self.seed, stream, 2), room)

    def crops(self, image: Tensor, corners: Tensor) -> Tensor:
        """[N, H, W, ...] from a map that the stage keeps."""
        height, width = self.size
        if self.device.type == "cpu":  # where slices are many times as quick as indices
            return torch.stack([image[y : y + height, x : x + width] for y, x in corners.tolist()])
        windows = self.constant(image).unfold(0, height, 1).unfold(1, width, 1)
        return windows.movedim((-2, -1), (2, 3))[corners[:, 0], corners[:, 1]].contiguous()

    def _map(self, make: Callable[..., Tensor], shape: Sequence[int]) -> Tensor:
        first = self.rows.start * self.size[1] * math.prod(shape)
        return make(self.scenes, *self.key(), *self.shape[1:], *shape, first=first)


def is_ranged(*settings: object) -> bool:
    """Whether the scenes of the batch at hand have their own values of any."""
    return any(isinstance(each, PerScene) for each in settings)
