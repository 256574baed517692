"""What a stage works on: some rows of some scenes."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeVar

import torch
from torch import Tensor

from hsiforge.core.arrays import Values, on_device
from hsiforge.core.fields import PIXEL_ENDMEMBERS
from hsiforge.core.pixel_endmembers import PixelEndmembers, Shared
from hsiforge.ops import draw
from hsiforge.stages.plan import VARIABILITY, Step

Number = TypeVar("Number", int, float)


class PerScene:
    """Stands for a ranged setting in a stage that is `batched`. It is no number, so that it cannot be
    taken for one."""

    def __init__(self, name: str, values: list[Any]) -> None:
        self.name, self.values = name, values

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
    size: tuple[int, int]
    """Of the whole scenes."""
    rows: range
    """Those at hand, the halo included."""
    step: Step
    inputs: Mapping[str, Any]
    wanted: Collection[str]
    """Which of the fields that it writes are needed. It may leave out the others."""
    surveyed: Any = None
    parts: Callable[[], Iterator["Batch"]] | None = None
    _draws: int = field(default=0, init=False)

    @property
    def device(self) -> torch.device:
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
        return self.step.sizes["material"]

    @property
    def bands(self) -> int:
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

    def numbers(self, setting: Number) -> list[Number]:
        """A setting's value in each scene."""
        return setting.values if isinstance(setting, PerScene) else [setting] * len(self)

    def each(self, setting: float, axes: int = 0) -> Tensor:
        """A setting as float32 [N], followed by that many axes of length 1."""
        if is_ranged(setting):
            return self.tensor(self.numbers(setting)).view(-1, *[1] * axes)
        return torch.full(
            (len(self), *[1] * axes), setting, dtype=torch.float32, device=self.device
        )

    def each_of(self, setting: float | Sequence[float], count: int) -> Tensor:
        """[N, count], or [1, count] if no scene has its own, from a list or one number for all."""
        if not isinstance(setting, Sequence):
            return self.each(setting, 1).expand(-1, count)
        return self.tensor(self.settings(*setting))

    def settings(self, *settings: Any) -> list[tuple[Any, ...]]:
        """The values of several in each scene, or just one tuple if no scene has its own."""
        if not is_ranged(*settings):
            return [settings]
        return list(zip(*map(self.numbers, settings), strict=True))

    def tensor(self, values: Sequence[Any] | Values, dtype: torch.dtype = torch.float32) -> Tensor:
        """On the batch's device."""
        return on_device(values, dtype, self.device)

    def uniform(self, *shape: int) -> Tensor:
        """[N, *shape] in (0, 1), the same in every strip. Each call gives new numbers."""
        return draw.uniform(self.scenes, *self.key(), *shape)

    def normal(self, *shape: int) -> Tensor:
        """As `uniform`, but standard normal."""
        return draw.normal(self.scenes, *self.key(), *shape)

    def uniform_map(self, *shape: int) -> Tensor:
        """[N, rows, W, *shape] in (0, 1); a pixel's are the same however the scene is cut."""
        return self._map(draw.uniform, shape)

    def normal_map(self, *shape: int) -> Tensor:
        """As `uniform_map`, but standard normal."""
        return self._map(draw.normal, shape)

    def key(self) -> tuple[int, int]:
        """The seed and the stream of the stage's next draw."""
        stage, self._draws = self.step.stage, self._draws + 1
        if stage.stream is not None and self._draws == 1 and self.parts is None:
            return self.seed, stage.stream
        name = f"{stage.label()} {'run' if self.parts is None else 'survey'} {self._draws}"
        return draw.named_seed(self.seed, name), stage.stream or draw.Stream.OWN

    def corners(self, stream: int, whole: Sequence[int]) -> list[list[int]]:
        """Where each scene's random crop of a larger map begins."""
        room = torch.tensor([whole[0] - self.size[0] + 1, whole[1] - self.size[1] + 1])
        return draw.below(draw.uniform(self.scenes, self.seed, stream, 2).cpu(), room).tolist()

    def crops(self, image: Tensor, corners: list[list[int]]) -> Tensor:
        height, width = self.size
        parts = [image[y : y + height, x : x + width] for y, x in corners]
        return torch.stack(parts).to(self.device)

    def _map(self, make: Callable[..., Tensor], shape: Sequence[int]) -> Tensor:
        first = self.rows.start * self.size[1] * math.prod(shape)
        return make(self.scenes, *self.key(), *self.shape[1:], *shape, first=first)


def is_ranged(*settings: object) -> bool:
    """Whether the scenes of the batch at hand have their own values of any."""
    return any(isinstance(each, PerScene) for each in settings)
