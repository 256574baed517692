"""What the API reference promises of every public name. tests/typed.py has what a checker sees."""

import importlib
import re
from types import ModuleType

import pytest

import hsiforge as hf
from tools import api_pages

MODULES = [module for _, listed in api_pages.PAGES.values() for module in listed]
ARRAY = re.compile(r"\b(Array|Tensor|Values|Floats)\b")
SHAPE = re.compile(r"\[(\.\.\.|[\w*]+[,\]])")
# Within a collection Any may stand for a setting's value or a table's cell.
ANY = re.compile(r"(^|\| )Any\b|\bAny \||tuple\[Any, Any")
USERS_OWN = {"survey", "surveyed"}  # whatever a stage of theirs hands to itself


def faults(each):
    text = each.docstring.value if each.docstring else ""
    if not text:
        yield "has no docstring"
    gives = str(each.returns if each.is_function else getattr(each, "annotation", ""))
    if ARRAY.search(gives) and "[str," not in gives and not SHAPE.search(text):
        yield "gives an array, and its docstring no shape"
    if ANY.search(gives) and each.name not in USERS_OWN:
        yield f"gives {gives}"
    decorators = [str(one.value) for one in each.decorators] if each.is_function else []
    if each.is_function and gives == "Array" and not any("in_kind" in one for one in decorators):
        yield "needs @answers_in_kind"
    for given in getattr(each, "parameters", ()) if not each.is_attribute else ():
        is_free = "variadic" in given.kind.value or given.name in USERS_OWN
        if ANY.search(str(given.annotation)) and not is_free:
            yield f"takes {given.name}: {given.annotation}"


@pytest.mark.parametrize("module", MODULES)
def test_public_names_are_documented_and_typed(module):
    found = [
        f"{each.path} {fault}"
        for name, definition in api_pages.public().items()
        if name.rpartition(".")[0] == module
        for each in [definition, *api_pages.members(definition)]
        for fault in faults(each)
    ]
    assert not found, "\n".join(found)


def test_the_reference_has_every_name_that_is_exported():
    for name in set(hf.__all__) - {"ops"}:  # whose names are torch's, in torch.ops.hsiforge
        if isinstance(getattr(hf, name), ModuleType):
            assert f"hsiforge.{name}" in MODULES
    for module in MODULES:
        loaded = importlib.import_module(module)
        names = {n for n in loaded.__all__ if not isinstance(getattr(loaded, n), ModuleType)}
        assert names - {"__version__"} == api_pages.exported(module).keys()


def test_only_members_that_exist_are_listed_as_internal():
    classes = {each.name: each for each in api_pages.public().values()}
    for name, hidden in api_pages.INTERNAL.items():
        assert set(hidden.split()) <= classes[name].all_members.keys(), name
