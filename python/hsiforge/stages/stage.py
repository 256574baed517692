"""A step of a recipe, and the table of all that are known."""

import inspect
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from hsiforge.core.fields import NAME, Field
from hsiforge.stages.tables import Table

if TYPE_CHECKING:
    from hsiforge.stages.batch import Batch
    from hsiforge.stages.plan import Plan

Outputs = Mapping[str, Any]
"""What a stage's `run` gives: a tensor or a NumPy array for each field, by name."""

# The tables that choose one of several kinds, each with its usual one.
USUAL_KINDS = {
    "abundances": "automaton",
    "endmembers": "learned",
    "mixing": "linear",
    "geometry": "constant",
    "variability": "scaling",
}
KNOWN: dict[tuple[str, str | None], type["Stage"]] = {}
LISTED_TABLES: set[str] = set()  # of the built-in stages that have no kinds


class Stage(Table):
    """A step of a recipe. Its annotated attributes are its settings, and `run` does the work.

    Defining a subclass with a `table` or a `kind` makes it known to recipes. docs/stages.md has the rest.
    """

    table: ClassVar[str] = ""
    """The recipe's table that holds its settings."""
    kind: ClassVar[str | None] = None
    """Its name in a table that chooses among several, such as "abundances"."""
    after: ClassVar[str] = "mixing"
    """Where a new table's stage runs."""
    reads: ClassVar[Sequence[str]] = ()
    """The names of the fields that it needs."""
    writes: ClassVar[Sequence[str | Field]] = ()
    """Names of fields that exist, and declarations of new ones."""
    fixed: ClassVar[Sequence[str]] = ()
    """The settings that cannot be ranges, because they fix a shape or `setup` uses them."""
    batched: ClassVar[bool] = False
    """Whether `run` reads its settings through `batch.each`, and so serves scenes that drew different
    values at once. Otherwise it runs once for each value."""
    stream: ClassVar[int | None] = None
    """Of a built-in stage's random numbers. Any other's follows from its table and kind."""
    halo: ClassVar[int | None] = None
    """How many rows away a pixel still counts. With None it always gets whole scenes."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name, annotation in inspect.get_annotations(cls).items():
            if name in Stage.__class_vars__ and "ClassVar" not in str(annotation):
                raise TypeError(
                    f"{cls.__name__}.{name} cannot be a setting; leave out its annotation"
                )
        if "kind" in vars(cls) or "table" in vars(cls):
            register(cls)

    @classmethod
    def label(cls) -> str:
        """Its name in messages: the table, and any kind."""
        return f"{cls.table}.{cls.kind}" if cls.kind else cls.table or cls.__name__

    def wanted(self) -> bool:
        """Whether its settings ask for anything."""
        return True

    def reach(self) -> int | None:
        """The halo, for a stage whose settings decide it."""
        return self.halo

    def setup(self, plan: "Plan") -> None:
        """Once for each recipe: reads files, checks, and says what it changes. Ranges are at their low
        end. It may keep what it finds in attributes that begin with _."""

    def survey(self, batch: "Batch") -> Any:
        """What `run` needs to know of whole scenes, such as a mean over `batch.strips()`. It comes
        back as `batch.surveyed`."""
        return None

    def run(self, batch: "Batch") -> Outputs:
        """The fields that it writes, for the batch's rows. Of its inputs, it may change only the cube
        in place."""
        raise NotImplementedError(f"{type(self).__name__} has no run method")


def is_built_in(stage: type[Stage]) -> bool:
    return stage.__module__.startswith("hsiforge.")


def register(stage: type[Stage]) -> None:
    table, kind = stage.table, stage.kind
    if kind is None and (is_built_in(stage) or table in USUAL_KINDS):
        LISTED_TABLES.update({table} - USUAL_KINDS.keys())
        return  # a base class, or one that stages/order.py lists
    if not NAME.fullmatch(table) or table in ("size", "seed", "preset"):
        raise TypeError(f"{stage.__name__}.table must be a name in lower case, not {table!r}")
    if table in LISTED_TABLES and not is_built_in(stage):
        raise TypeError(f"the table {table} is taken by hsiforge's own stages")
    # The same class again is a notebook's cell being run again.
    taken = KNOWN.get((table, kind))
    if taken is not None and (is_built_in(taken) or taken.__name__ != stage.__name__):
        raise TypeError(f"{stage.label()} is taken by {taken.__module__}.{taken.__name__}")
    KNOWN[table, kind] = stage
