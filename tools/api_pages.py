"""Which names are public, and the pages of the site that show their docstrings."""

import functools
import json
import re
from pathlib import Path

import griffe

ROOT = Path(__file__).parents[1]
# Each page shows these modules' `__all__`. A name that two have goes with the later one.
PAGES = {
    "scenes": ("Scenes and kernels", ["hsiforge"]),
    "recipes": ("Recipes and streams", ["hsiforge.recipe", "hsiforge.dataset"]),
    "archives": ("Archives", ["hsiforge.archive"]),
    "files": ("Files and libraries", ["hsiforge.io", "hsiforge.library"]),
    "generators": ("Generators", ["hsiforge.gan"]),
    "maps": ("Maps and sensors", ["hsiforge.abundance", "hsiforge.terrain", "hsiforge.sensor"]),
    "hapke": ("Hapke", ["hsiforge.hapke"]),
    "unmixing": ("Unmixing", ["hsiforge.unmix"]),
    "scores": ("Scores and studies", ["hsiforge.metrics", "hsiforge.studies"]),
    "plots": ("Plots", ["hsiforge.plot"]),
    "stages": ("Stages", ["hsiforge.stages"]),
    "runtime": ("Runtime", ["hsiforge.runtime"]),
}
LEGEND = """`hf` is `hsiforge`. `ArrayLike` is a tensor or anything that NumPy takes. `Array` and `Kind`
are a tensor if one was given, and else a NumPy array; `Values` is a NumPy array.
[Conventions](../conventions.md) explains the shapes."""
# Members that other layers of hsiforge use, and that programs should not.
INTERNAL = {
    "Archive": "arrays attributes check_current check_description chosen flags header is_made_by "
    "options packs place",
    "Batch": "corners crops get inputs key parts pixel_endmembers step",
    "Evaluation": "add comparison",
    "Field": "has_rows has_spectra stored",
    "Generator": "layout learned_layout learned_noise noise rendered scale spectra",
    "Plan": "on_sensor_bands ranges read_pixel_endmembers settle writer",
    "Recipe": "chosen named sources",
    "Scene": "named_from of",
    "SceneFile": "chosen cube format scale stated survey truth",
    "Stage": "model_config",
}


@functools.cache
def package():
    return griffe.load("hsiforge", search_paths=[ROOT / "python"], allow_inspection=False)


def exported(path):
    """A module's public functions, classes and constants, by name."""
    module = package()[path.partition(".")[2]] if "." in path else package()
    found = {}
    for name in module.exports:
        each = module.members[name]
        # `gan.realism` is a function, from a module of the same name.
        if each.is_module and each.is_alias is False and name in each.members:
            each = each.members[name]
        if not each.is_module and not name.startswith("_"):
            found[name] = each.final_target if each.is_alias else each
    return found


def members(definition):
    """A class's public methods and attributes, in the order of its source."""
    hidden = INTERNAL.get(definition.name, "").split()
    found = [
        each
        for name, each in (definition.all_members if definition.is_class else {}).items()
        if not name.startswith("_") and name not in hidden
    ]
    return sorted(found, key=lambda each: each.lineno or 0)


def public():
    """Each public definition, under the name that a program gives it."""
    modules = [module for _, listed in PAGES.values() for module in listed]
    homes = {each.path: (module, each) for module in modules for each in exported(module).values()}
    return {f"{module}.{each.name}": each for module, each in homes.values()}


def page(name):
    title, modules = PAGES[name]
    lines, at_top = [f"# {title}", LEGEND], exported("hsiforge")
    own = [pair for pair in public().items() if pair[0].rpartition(".")[0] in modules]
    # What `hf.` offers comes first, and then functions before the classes of their results.
    for key, each in sorted(own, key=lambda p: (p[1].name not in at_top, p[1].is_class)):
        heading = f"hf.{each.name}" if each.name in at_top else key.replace("hsiforge", "hf")
        lines.append(directive(each, heading, 2))
        if rows := [attribute_row(one) for one in members(each) if one.is_attribute]:
            lines.append("\n".join(["| Attribute | Type | Holds |", "|---|---|---|", *rows]))
        for method in (one for one in members(each) if one.is_function):
            lines.append(directive(method, f"{each.name}.{method.name}", 3))
    return "\n\n".join(lines)


def directive(each, heading, level):
    """For mkdocstrings, which then shows the signature and the docstring."""
    options = {"heading": heading, "toc_label": each.name, "heading_level": level, "members": False}
    return f"::: {each.path}\n    options: {json.dumps(options)}"


def attribute_row(each):
    kind = f"`{each.annotation}`" if each.annotation else ""
    text = " ".join(as_markdown(each.docstring.value).split()) if each.docstring else ""
    return f"| `{each.name}` | {kind} | {text} |"


def as_markdown(docstring):
    """With shapes as code, and links to the pages that it names."""
    parts = re.split(r"(`[^`]*`)", docstring)
    for at in range(0, len(parts), 2):
        shaped = re.sub(r"\[[^\[\]]*\]", lambda shape: f"`{shape[0]}`", parts[at])
        parts[at] = re.sub(r"docs/([\w-]+\.md)", r"[\1](../\1)", shaped)
    return "".join(parts)


class Markdown(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = as_markdown(obj.docstring.value)
