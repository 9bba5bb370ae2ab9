"""Imports point toward the model, and the public surface is what it is meant to be."""

import ast

import anya2a
from tests.support.processes import ROOT

SOURCE = ROOT / "src" / "anya2a"
MAY_IMPORT = {
    "_model": set(),
    "_connection.py": {"_model"},
    "_wire": {"_model"},
    "_store": {"_model"},
    "_client": {"_model", "_wire"},
    "_hub": {"_model", "_store"},
    "_tools": {"_model", "_connection"},
    "_backends": {"_model", "_client", "_tools", "_connection"},
    "_fronts": {"_model", "_wire", "_store", "_hub", "_tools", "_connection"},
}
NO_IO = {"asyncio", "socket", "time", "os", "aiohttp", "starlette", "sqlite3", "uuid", "random"}


def imports(layer):
    paths = [SOURCE / layer] if layer.endswith(".py") else list((SOURCE / layer).rglob("*.py"))
    assert paths
    for node in (node for path in paths for node in ast.walk(ast.parse(path.read_text("utf-8")))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def test_each_layer_imports_only_what_it_may():
    for layer, allowed in MAY_IMPORT.items():
        assert {".".join(name[1:2]) for name in imports(layer) if name[0] == "anya2a"} <= allowed | {layer}, layer


def test_the_model_and_the_wire_do_no_io():
    assert not {name[0] for layer in ("_model", "_wire") for name in imports(layer)} & NO_IO


def test_every_public_name_loads_and_is_documented():
    manual = "".join(path.read_text("utf-8") for path in (ROOT / "docs").glob("*.md"))
    for name in anya2a.__all__:
        assert getattr(anya2a, name).__name__.removeprefix("anya2a.") == name
        assert name in manual
    for module in (anya2a.auth, anya2a.testing):
        assert all(hasattr(module, name) and name in manual for name in module.__all__)
