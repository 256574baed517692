"""A recipe, which makes scene i as a pure function of its settings, its seed and i."""

import copy
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from hsiforge import runtime
from hsiforge.core import checks, storage
from hsiforge.core.fields import STANDARD, Field
from hsiforge.core.scene import Scene
from hsiforge.recipe import ranges
from hsiforge.recipe.assembly import assembled, with_noise_fused
from hsiforge.recipe.defaults import with_learned_defaults
from hsiforge.recipe.executor import Execution, Fields
from hsiforge.recipe.settings import is_preset, overridden, plain, quantity_of, read, without_paths
from hsiforge.stages.plan import VARIABILITY, Plan
from hsiforge.stages.sources import Sources
from hsiforge.stages.stage import Stage, is_built_in

MAX_STORED_VALUES = 2**36  # in the cube of a scene that is made in strips, 256 GiB

Device = str | torch.device


class Recipe:
    """The settings from which any number of scenes follow; get one from `Recipe.load`.
    docs/recipes.md explains them, and docs/settings.md lists them.

    Its files are read when it is made, and never again.
    """

    @runtime.isolated
    def __init__(self, settings: Mapping[str, Any], sources: Sources | None = None) -> None:
        self.sources = Sources() if sources is None else sources
        settled = with_learned_defaults(plain(settings), self.sources)
        top, self._tables, self._ranges, steps = assembled(settled)
        self._plan = plan = Plan(
            steps, None if top.size is None else checks.size(top.size), self.sources
        )
        self._steps = with_noise_fused(plan.settle())
        self.seed: int = top.seed
        """The seed of all its scenes."""
        self.size: tuple[int, int] = plan.size
        """H and W, a scene's rows and columns."""
        self.names: tuple[str, ...] = plan.names
        """The name of each of the R materials."""
        self.bands: int = plan.bands
        """B, the number of bands in a cube."""
        self.quantity = quantity_of(self._tables, plan.quantity)
        """What its cubes hold."""
        self.pool = plan.pool
        """The names of the spectra that each scene draws its materials from, if it does."""
        self.sizes = dict(self._steps[-1].sizes)
        """The length of each axis that its stages state."""
        self.varies = VARIABILITY.name in plan.fields
        """Whether the per-pixel endmembers are more than the endmembers times the scale."""
        self.row_multiple = plan.row_multiple
        """Where a strip may begin."""
        self.values = math.prod(self.size) * plan.most_bands
        """How many are in one scene's cube, before or after the sensor's bands, whichever is more."""
        if (
            self.values > MAX_STORED_VALUES
            or math.prod(self.size) * len(self.names) > checks.MAX_VALUES // 2
        ):
            raise ValueError(
                f"a scene of {self.size[0]}×{self.size[1]}×{self.bands} is over the limit of 2^36 "
                "values in its cube or 2^31 in its abundances"
            )
        standard_first = [name for name in STANDARD if name in plan.fields] + list(plan.fields)
        self._fields = {n: plan.fields[n] for n in standard_first if not n.startswith("_")}

    @classmethod
    def load(cls, source: storage.PathLike, **overrides: Any) -> "Recipe":
        """A preset by name, a TOML file, a generator file or an archive, with overrides such as
        `size=64` or `sensor={"snr": 30}`."""
        try:
            if is_preset(source) or not storage.is_folder_or_url(source):
                return cls(overridden(read(source), overrides))
            from hsiforge.store.header import Header

            settings, sources = Header.at(source).recipe()
            stored = cls(settings, Sources(sources))
            if not overrides:
                return stored
            return cls(overridden(settings, overrides), stored.sources.for_changed_settings())
        except ValueError as error:
            raise ValueError(
                str(error) if str(source) in str(error) else f"{source}: {error}"
            ) from None

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting, defaults included, as `Recipe(settings)` takes them."""
        whole = {"size": list(self.size), "seed": self.seed, **copy.deepcopy(self._tables)}
        for name, (low, high) in self._ranges.items():
            holder, key = ranges.place_of(whole, name)
            holder[key] = {"min": low, "max": high}
        return whole

    @property
    def wavelengths(self) -> Tensor | None:
        """[B] in nanometres, if they are known."""
        return None if self._plan.wavelengths is None else self._plan.wavelengths.clone()

    @property
    def fields(self) -> dict[str, Field]:
        """The arrays that it can make, by name. Those `on_request` have to be asked for."""
        return dict(self._fields)

    @property
    def own_stages(self) -> list[type[Stage]]:
        """Those of its stages that are not hsiforge's."""
        return [kind for step in self._steps if not is_built_in(kind := type(step.stage))]

    def scene(self, index: int, device: Device = "cpu", *, fields: Iterable[str] = ()) -> Scene:
        """Makes the scene of that number, which is always the same: a float32 cube [H, W, B] of its
        `quantity`, abundances [H, W, R], endmembers [R, B] and the rest of its truth.

        `fields` names any arrays that are made on request, such as "clean".
        """
        made = self._whole([index], device, self._in_a_scene(fields))
        one = {name: each[0] if isinstance(each, Tensor) else each for name, each in made.items()}
        return self.named(self._scene_of(one))

    def scenes(
        self, indices: Iterable[int] | Tensor, device: Device = "cpu", *, fields: Iterable[str] = ()
    ) -> Scene:
        """Makes N scenes as one batch, with a cube [N, H, W, B]. Each is the same as alone."""
        return self._scene_of(self._whole(indices, device, self._in_a_scene(fields)))

    def arrays(
        self,
        indices: Iterable[int] | Tensor,
        device: Device = "cpu",
        *,
        fields: Iterable[str] | None = None,
    ) -> dict[str, Tensor]:
        """A batch by name: just those `fields`, or else the usual ones and the values that were drawn.

        What they do not depend on is not computed.
        """
        return self._whole(indices, device, self.chosen(fields))

    def strips(
        self, index: int, height: int, device: Device = "cpu", *, fields: Iterable[str] = ()
    ) -> list[Callable[[], Scene]]:
        """A function for each strip of `height` rows of a scene, which makes it as a batch of one.

        They give the same values as `scenes([index])`, in any order and from any thread.
        """
        strips = self._strips(index, height, device, self._in_a_scene(fields))
        return [partial(self._scene_from, make) for make in strips]

    def array_strips(
        self, index: int, height: int, device: Device, fields: Iterable[str]
    ) -> list[Callable[[], dict[str, Tensor]]]:
        """`strips`, as `arrays` gives them."""
        return self._strips(index, height, device, self.chosen(fields))

    def chosen(self, fields: Iterable[str] | None) -> list[str]:
        """Those names of fields and ranges, checked; for None, the usual ones."""
        if fields is None:
            return [
                *(n for n, field in self._fields.items() if not field.on_request),
                *self._ranges,
            ]
        names = list(dict.fromkeys([fields] if isinstance(fields, str) else fields))
        return [checks.one_of("a field", name, self._fields | self._ranges) for name in names]

    def makes_like(self, other: "Recipe") -> bool:
        """Whether the two differ in nothing but where their files lay."""
        return (
            without_paths(self.settings) == without_paths(other.settings)
            and self.sources == other.sources
        )

    def named(self, scene: Scene) -> Scene:
        """One scene, under the names of the spectra that it drew."""
        return scene.named_from(self.pool)

    def __repr__(self) -> str:
        return f"Recipe({self.settings})"

    def _in_a_scene(self, more: Iterable[str]) -> list[str]:
        varies = [VARIABILITY.name] * self.varies
        return list(dict.fromkeys([*self.chosen(None), *self.chosen(more), *varies]))

    def _scene_from(self, make: Callable[[], Fields]) -> Scene:
        return self._scene_of(make())

    def _scene_of(self, made: Fields) -> Scene:
        drawn, variability = (
            {name: made.pop(name) for name in self._ranges},
            made.pop(VARIABILITY.name, None),
        )
        labels = {
            "names": self.names,
            "wavelengths": self.wavelengths,
            "quantity": self.quantity,
        }
        return Scene.of(made, self._fields, **labels, drawn=drawn, variability=variability)

    @runtime.isolated
    def _whole(
        self, indices: Iterable[int] | Tensor, device: Device, names: Sequence[str]
    ) -> Fields:
        if self.values > checks.MAX_VALUES:
            raise ValueError(
                f"a scene of {self.size[0]}×{self.size[1]}×{self.bands} is over the limit of 2^32 "
                "values in memory; write it to an archive, or take it in strips"
            )
        execution, drawn = self._execution(indices, device, names)
        return execution.whole([name for name in names if name not in drawn]) | drawn

    @runtime.isolated
    def _strips(
        self, index: int, height: int, device: Device, names: Sequence[str]
    ) -> list[Callable[[], Fields]]:
        if checks.integer("height", height, 1) % self.row_multiple:
            raise ValueError(f"height must be a multiple of {self.row_multiple}, not {height}")
        execution, drawn = self._execution([index], device, names)
        strips = execution.strips([name for name in names if name not in drawn], height)
        return [partial(_with_drawn, make, drawn) for make in strips]

    def _execution(
        self, indices: Iterable[int] | Tensor, device: Device, names: Sequence[str]
    ) -> tuple[Execution, dict[str, Tensor]]:
        """And the values that were drawn for those of the names that are ranges."""
        indices = indices.tolist() if isinstance(indices, Tensor) else indices
        numbers = [checks.integer("a scene's index", i, 0, checks.MAX_SCENE_INDEX) for i in indices]
        if not numbers:
            raise ValueError("indices must name at least one scene")
        where, drawn = runtime.usable_device(device), ranges.drawn(self._ranges, numbers, self.seed)
        execution = Execution(self._plan, self._steps, self.seed, where, drawn)
        return execution, ranges.as_tensors(drawn, [n for n in self._ranges if n in names], where)


def _with_drawn(make: Callable[[], Fields], drawn: dict[str, Tensor]) -> Fields:
    return make() | drawn
