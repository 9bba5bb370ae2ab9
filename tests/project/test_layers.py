"""Imports point toward the model, as the table in docs/development.md says."""

import ast
import re

import pytest

from tests.support.processes import ROOT

SOURCE = ROOT / "src" / "anya2a"
MANUAL = (ROOT / "docs/development.md").read_text("utf-8")
#: What each layer may import, besides itself. The rest of the package wires these together, and may import any.
MAY_IMPORT = {
    layer: set(re.findall(r"`(\w+)`", allowed))
    for layer, allowed in re.findall(r"(?m)^\| `(_\w+)` \|.*\|(.*)\|$", MANUAL)
}
WIRING = {"_cli", "_config", "_gateway"}
NO_IO = {"asyncio", "socket", "time", "os", "aiohttp", "starlette", "sqlite3", "uuid", "random"}


def imports(layer):
    paths = list((SOURCE / layer).rglob("*.py")) or [SOURCE / f"{layer}.py"]
    for node in (node for path in paths for node in ast.walk(ast.parse(path.read_text("utf-8")))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def test_every_folder_is_a_layer_or_wiring():
    assert {path.parent.name for path in SOURCE.glob("*/__init__.py")} - MAY_IMPORT.keys() == WIRING


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_a_layer_imports_only_what_it_may(layer):
    ours = {name[1] for name in imports(layer) if name[0] == "anya2a" and name[1:]}  # A bare one is for the version.
    assert ours <= MAY_IMPORT[layer] | {layer}


def test_the_model_and_the_wire_do_no_io():
    assert not {name[0] for layer in ("_model", "_wire") for name in imports(layer)} & NO_IO
