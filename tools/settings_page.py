"""Writes docs/settings.md from the stages' declarations. A test fails if the two differ."""

import inspect
import json
from pathlib import Path

import griffe

from hsiforge.stages.order import ORDER
from hsiforge.stages.stage import KNOWN, USUAL_KINDS, is_built_in
from hsiforge.stages.tables import Table

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/settings.md"
SOURCE = griffe.load("hsiforge", search_paths=[ROOT / "python"], allow_inspection=False)
START = """\
# Recipe settings

<!-- Made by tools/settings_page.py from the stages' declarations; edit those. -->

Every table of a [recipe](recipes.md), in the order in which they act. A table that has several
kinds chooses one with `kind = "..."`. Any number may be [a range](recipes.md#ranges), unless it is
marked *fixed*. An empty default means that the setting is off, or that its meaning gives the rule.

At the top of a recipe, `size` is one number or `[rows, columns]`, 256 by default; `seed` is 0 by
default; and `preset` names [a preset](recipes.md#presets) to start from."""
TYPES = {
    "number": "a number",
    "integer": "an integer",
    "string": "text",
    "boolean": "`true` or `false`",
}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def stages_by_table():
    tables = {}
    for entry in ORDER:
        if isinstance(entry, str):
            kinds = [s for (table, _), s in KNOWN.items() if table == entry and is_built_in(s)]
            tables[entry] = sorted(kinds, key=lambda s: (s.kind != USUAL_KINDS[entry], s.kind))
        elif isinstance(entry, type) and entry.table:
            tables.setdefault(entry.table, []).append(entry)
    return tables


def meaning(stage, name):
    """The docstring under the setting, in the nearest class that has one."""
    for base in stage.__mro__:
        if issubclass(base, Table) and name in inspect.get_annotations(base):
            path = f"{base.__module__.partition('.')[2]}.{base.__name__}.{name}"
            if docstring := SOURCE[path].docstring:
                return " ".join(docstring.value.split())
    raise ValueError(f"{stage.__name__}.{name} needs a docstring under it")


def figure(number):
    return f"{int(number):,}" if number == int(number) and number < 1e9 else f"{number:g}"


def values(schema, definitions):
    """In words, from a JSON schema."""
    schema = schema.get("allOf", [schema])[0]  # pydantic before 2.9 wraps a reference so
    if "$ref" in schema:
        keys = definitions[schema["$ref"].rpartition("/")[2]]["properties"]
        return f"`{{ {', '.join(key for key in keys if key != 'kind')} }}`"
    if "anyOf" in schema:
        choices = [values(one, definitions) for one in schema["anyOf"] if one != {"type": "null"}]
        lists = {f"a list, each {each}": "a list of those" for each in choices}
        return ", or ".join(lists.get(each, each) for each in choices)
    if choices := schema.get("enum", [schema["const"]] if "const" in schema else None):
        names = [each for each in choices if isinstance(each, str)]  # "1981" may be written bare
        return ", ".join(f"`{json.dumps(each)}`" for each in names or choices)
    if schema.get("type") == "array":
        return (
            f"a list, each {values(schema['items'], definitions)}" if schema["items"] else "a list"
        )
    kind = TYPES.get(schema.get("type"), "a table")
    if "minimum" in schema and "maximum" in schema:
        return f"{kind} from {figure(schema['minimum'])} to {figure(schema['maximum'])}"
    bounds = [f"{sign} {figure(schema[key])}" for key, sign in BOUNDS.items() if key in schema]
    return f"{kind} {' and '.join(bounds)}".strip()


def rows(stage):
    schema = stage.model_json_schema()
    for name, field in stage.model_fields.items():
        default = schema["properties"][name].get("default")
        shown = "" if default is None else f"`{json.dumps(default)}`"
        if isinstance(default, dict):  # too wide for one cell of code
            shown = ", ".join(str(each) for each in default.values() if isinstance(each, float))
        allowed = values(schema["properties"][name], schema.get("$defs", {}))
        if name in stage.fixed and ("number" in allowed or "integer" in allowed):
            allowed += "; *fixed*"
        cells = f"`{name}`", "required" if field.is_required() else shown, allowed
        yield f"| {' | '.join(cells)} | {meaning(stage, name)} |"


def kinds_table(kinds):
    lines = ["| `kind` | Gives |", "|---|---|"]
    for stage in kinds:
        if not stage.__doc__:
            raise ValueError(f"{stage.__name__} needs a docstring")
        summary = " ".join(inspect.cleandoc(stage.__doc__).partition("\n\n")[0].split())
        lines.append(f"| `{stage.kind}` | {summary} |")
    return "\n".join(lines)


def section(table, stages):
    """Each setting once, under the kinds that have it."""
    kinds, owners, groups = [stage for stage in stages if stage.kind], {}, {}
    for stage in stages:
        for row in rows(stage):
            owners.setdefault(row, []).extend([stage] if stage.kind else kinds)
    for row, having in owners.items():
        groups.setdefault(tuple(having), []).append(row)
    yield f"## `[{table}]`"
    yield f"[Recipes](recipes.md#{table}) explains this table."
    if kinds:
        yield kinds_table(kinds)
    for having, listed in sorted(groups.items(), key=lambda group: len(group[0])):
        if kinds:
            named = ", ".join(f"`{stage.kind}`" for stage in having)
            yield f"### With {'any kind' if len(having) == len(kinds) else named}"
        yield "\n".join(["| Setting | Default | Values | Meaning |", "|---|---|---|---|", *listed])


def page():
    parts = (part for table in stages_by_table().items() for part in section(*table))
    return "\n\n".join([START, *parts]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
