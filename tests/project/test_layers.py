"""Imports point toward the model, and form no circle."""

import ast
import re
from graphlib import TopologicalSorter

import pytest

from tests.support.processes import ROOT

SOURCE = ROOT / "src"
#: What each layer may import, besides itself and `_model`.
MAY_IMPORT = {
    "_model": set(),
    "_wire": set(),
    "_store": set(),
    "_api": set(),
    "_config": set(),
    "_client": {"_wire"},
    "_http": {"_wire"},
    "_hub": {"_store"},
    "_tools": {"_api"},
    "_backends": {"_client", "_api", "_tools"},
    "_accounts": {"_hub"},
    "_monitor": {"_hub"},
    "_fronts": {"_wire", "_hub", "_api", "_tools", "_http", "_accounts"},
    "auth": {"_client"},
}
for layer in ("_wiring", "_serve", "_cli", "testing", "__main__"):
    MAY_IMPORT[layer] = set(MAY_IMPORT)
NO_IO = {"asyncio", "socket", "time", "os", "aiohttp", "starlette", "sqlite3", "uuid", "random"}

PATHS = {
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in SOURCE.rglob("*.py")
}


def imports_of(path):
    """Also those inside functions, and our modules that a string names."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0
            yield from (full if (full := f"{node.module}.{each.name}") in PATHS else node.module for each in node.names)
        elif isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from re.findall(r"\banya2a\._[\w.]+", node.value)


#: The package itself is left out. It loads each public name at its first use, and the others read its version.
IMPORTS = {name: set(imports_of(path)) - {"anya2a"} for name, path in PATHS.items() if name != "anya2a"}


def imported_by(layer):
    return {each for name, imported in IMPORTS.items() if name.split(".")[1] == layer for each in imported}


def test_every_module_is_in_a_layer_and_every_import_of_ours_exists():
    assert {name.split(".")[1] for name in IMPORTS} == MAY_IMPORT.keys()
    assert {each for imported in IMPORTS.values() for each in imported if each.startswith("anya2a.")} <= PATHS.keys()


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_a_layer_imports_only_what_it_may(layer):
    ours = {each for each in imported_by(layer) if each.startswith("anya2a.")}
    assert {each for each in ours if each.split(".")[1] not in {layer, "_model", *MAY_IMPORT[layer]}} == set()


def test_no_modules_import_each_other_in_a_circle():
    assert set(TopologicalSorter(IMPORTS).static_order()) >= IMPORTS.keys()  # It raises on a circle, and names it.


def test_the_model_and_the_wire_do_no_io():
    assert not {each.split(".")[0] for layer in ("_model", "_wire") for each in imported_by(layer)} & NO_IO


def test_every_asyncio_task_has_a_name():
    calls = [node for path in PATHS.values() for node in ast.walk(ast.parse(path.read_text("utf-8")))]
    spawns = [each for each in calls if isinstance(each, ast.Call) and getattr(each.func, "attr", "") == "create_task"]
    assert spawns and [ast.unparse(each) for each in spawns if "name" not in {word.arg for word in each.keywords}] == []
