"""Turns a recipe's tables into its stages, in order."""

from collections.abc import Iterator, Mapping, Sequence
from importlib import metadata
from typing import Any, NamedTuple, cast

from pydantic import ValidationError

from hsiforge.core import checks
from hsiforge.recipe import ranges
from hsiforge.recipe.ranges import Range
from hsiforge.stages.endmembers.learned import Learned
from hsiforge.stages.lighting.angles import ANGLES
from hsiforge.stages.mixing.linear import Linear
from hsiforge.stages.order import ORDER, After
from hsiforge.stages.plan import LIT, VARIABILITY, Step
from hsiforge.stages.sensor.correlation import BandCorrelation
from hsiforge.stages.sensor.noise import Noise, RenderedNoise
from hsiforge.stages.stage import KNOWN, USUAL_KINDS, Stage
from hsiforge.stages.tables import Table, setting, unknown_key

ENTRY_POINTS = "hsiforge.stages"
_ALWAYS = ("abundances", "endmembers", "mixing", "geometry", "sensor")
_LISTED = [entry for entry in ORDER if isinstance(entry, type)]
_BUILT_IN_TABLES = list(
    dict.fromkeys([*USUAL_KINDS, *(stage.table for stage in _LISTED if stage.table)])
)


class Top(Table):
    size: int | list[int] | None = None
    seed: int = setting(0, ge=0, le=checks.MAX_SEED)


class Assembly(NamedTuple):
    top: Top
    tables: dict[str, Any]  # every setting, with the defaults and each range at its low end
    ranges: dict[str, Range]  # by dotted name, typed as their settings are
    steps: list[Step]


def assembled(given: Mapping[str, Any]) -> Assembly:
    names = ranges.names_in(given)
    for name in names:
        if name.partition(".")[0] in Top.model_fields:
            raise ValueError(_cannot_range(name))
    top, stages = _checked(ranges.filled(given, lambda _, each: each.low))
    ends = [_dumped(stages)] * 2
    if names:
        ends[1] = _dumped(_checked(ranges.filled(given, lambda _, each: each.high))[1])
    typed = {
        name: Range(*(holder[key] for holder, key in (ranges.place_of(end, name) for end in ends)))
        for name in names
    }
    steps = [Step(stage, _own_ranges(stage, typed)) for stage in stages]
    return Assembly(top, ends[0], typed, [step for step in steps if step.stage.wanted()])


def with_noise_fused(steps: Sequence[Step]) -> list[Step]:
    """The one rule by which two stages become one. Where white or learned noise is all that happens
    to a learned linear scene, the render adds it. Then nothing reads the mixing's own cube, and it is not made.

    It is judged on the recipe and not on a scene's draws, so that all scenes go one way.
    """
    shaping = {"cube", "abundances", "scale", VARIABILITY.name}
    changing = [s for s in steps if s.writes.keys() & shaping or type(s.stage) is BandCorrelation]
    kinds = [type(step.stage) for step in changing]
    if Learned not in kinds or kinds[(at := kinds.index(Learned)) : at + 3] != [
        Learned,
        Linear,
        Noise,
    ]:
        return list(steps)
    step = changing[at + 2]
    noise = cast(Noise, step.stage)
    if noise.per_band or noise.photon_fraction or "photon_fraction" in step.ranges:
        return list(steps)
    reads = {*RenderedNoise.reads, *step.reads} - {"cube"}
    fused = Step(RenderedNoise.of(noise), step.ranges, reads, step.writes, step.sizes, {"cube"})
    return [fused if each is step else each for each in steps]


def _checked(given: Mapping[str, Any]) -> tuple[Top, list[Stage]]:
    top = _validated(Top, {key: given[key] for key in given if key in Top.model_fields}, [])
    tables: dict[str, Any] = {name: {} for name in _ALWAYS} | {
        k: v for k, v in given.items() if k not in Top.model_fields
    }
    stages = _in_order({name: _stages_of(name, table) for name, table in tables.items()})
    if any({*ANGLES, LIT.name}.intersection(stage.reads) for stage in stages):
        return top, stages
    if tables["geometry"] not in ({}, {"kind": "constant"}):
        raise ValueError(
            "geometry acts only when mixing.kind is 'intimate' or 'areal', or with a [shading] table"
        )
    return top, [stage for stage in stages if stage.table != "geometry"]


def _stages_of(name: str, table: Any) -> list[Stage]:
    """The chosen kind, and those that share its table, each with its own keys."""
    if not isinstance(table, dict):
        if name not in _BUILT_IN_TABLES:
            _chosen(name, None)  # an unknown name is the more useful complaint
        raise ValueError(f"{name} is {table!r}, but must be a table of settings")
    classes = [stage for stage in _LISTED if stage.table == name]
    if name in USUAL_KINDS or not classes:
        classes.insert(0, _chosen(name, table.get("kind", USUAL_KINDS.get(name))))
    known = [key for stage in classes for key in stage.model_fields]
    for key in table:
        if key not in known and not (key == "kind" and classes[0].kind):
            raise ValueError(f"{name}: {unknown_key(key, known)}")
    return [
        _validated(stage, {key: table[key] for key in table if key in stage.model_fields}, [name])
        for stage in classes
    ]


def _chosen(table: str, kind: object) -> type[Stage]:
    """Only among the stages that the user has imported or installed: a name is never itself imported."""
    if not isinstance(kind, str | None):
        raise ValueError(f"{table}.kind must be a name, not {kind!r}")
    if (table, kind) not in KNOWN:
        for entry in metadata.entry_points(group=ENTRY_POINTS):
            if entry.name in (table, f"{table}.{kind}"):
                entry.load()
    if (table, kind) in KNOWN:
        return KNOWN[table, kind]
    hint = "a stage of your own must be imported first (--import)"
    if kinds := sorted(repr(each) for name, each in KNOWN if name == table and each):
        raise ValueError(f"{table}.kind must be one of {', '.join(kinds)}, not {kind!r}; {hint}")
    if (table, None) in KNOWN:
        return KNOWN[table, None]
    tables = dict.fromkeys([*Top.model_fields, *_BUILT_IN_TABLES, *(name for name, _ in KNOWN)])
    problem = unknown_key(table, tables)
    raise ValueError(f"{problem} If not, {hint}" if problem.endswith("?") else f"{problem}; {hint}")


def _in_order(tables: Mapping[str, list[Stage]]) -> list[Stage]:
    """Users' stages in one place run in the order of their names, whatever that of the tables."""
    own = {name: tables[name][0] for name in sorted(tables) if name not in _BUILT_IN_TABLES}

    def following(place: str) -> Iterator[Stage]:
        for name in [name for name, stage in own.items() if stage.after == place]:
            yield own.pop(name)
            yield from following(name)

    stages: list[Stage] = []
    for entry in ORDER:
        if isinstance(entry, After):
            stages += following(entry.place)
        elif isinstance(entry, str):
            stages += tables.get(entry, [])[:1]
        elif entry.table:
            stages += [stage for stage in tables.get(entry.table, []) if type(stage) is entry]
        else:
            stages.append(entry())
    for name, stage in own.items():
        places = ", ".join(entry.place for entry in ORDER if isinstance(entry, After))
        raise ValueError(
            f"{name} runs after {stage.after!r}, which is not {places} or an earlier stage of your own"
        )
    return stages


def _dumped(stages: Sequence[Stage]) -> dict[str, Any]:
    tables: dict[str, Any] = {}
    for stage in stages:
        if stage.table:
            table = tables.setdefault(stage.table, {"kind": stage.kind} if stage.kind else {})
            table |= stage.model_dump(mode="json", exclude_none=True)
    return tables


def _own_ranges(stage: Stage, all_ranges: Mapping[str, Range]) -> dict[str, Range]:
    own = {}
    for name, each in all_ranges.items():
        table, key, *_ = name.split(".")
        if table == stage.table and key in type(stage).model_fields:
            if key in stage.fixed:
                raise ValueError(_cannot_range(name))
            own[name.partition(".")[2]] = each
    return own


def _cannot_range(name: str) -> str:
    return f"{name} must be the same in every scene, so it cannot be a range"


def _validated[Checked: Table](table: type[Checked], settings: Any, names: list[str]) -> Checked:
    try:
        return table.model_validate(settings)
    except ValidationError as error:
        # Of a union's complaints, one about the value says more than those about its type.
        fault = min(error.errors(), key=lambda each: each["type"].endswith("_type"))
    step: Any
    for step in fault["loc"]:  # these include the names of types, which users never wrote
        if (isinstance(settings, dict) and step in settings) or (
            isinstance(settings, list) and isinstance(step, int)
        ):
            settings, names = settings[step], [*names, str(step)]
    name = ".".join(names)
    if fault["type"] == "missing":
        raise ValueError(f"{name}.{fault['loc'][-1]} is missing")
    if fault["type"] == "value_error":
        raise ValueError(f"{name}: {fault['ctx']['error']}")
    raise ValueError(f"{name} is {fault['input']!r}: {fault['msg'][0].lower()}{fault['msg'][1:]}")
