"""The text of tests/data/surface.txt: all that anya2a offers, read from the code."""

import inspect
import json
import re
import tomllib
import typing
from enum import Enum

import msgspec

import anya2a
import anya2a.testing
from anya2a._api.connection import Stream
from anya2a._api.sync import SyncStream
from anya2a._fronts.a2a import http as a2a
from anya2a._fronts.mcp.catalog import FIXED
from anya2a._model.card import Extension, Flaw, Interface, SecurityScheme, Skill
from anya2a._model.persona import Persona
from anya2a._monitor import metrics
from anya2a._tools.conversation import Step
from anya2a._wire.bindings import rest
from anya2a._wire.bindings.table import DIALECTS
from anya2a._wiring import voice
from anya2a._wiring.backends import SCHEMA
from anya2a._wiring.connect import Settings
from tests.support.processes import ROOT

#: Programs are handed these, though they cannot import them.
RETURNED = [Extension, Flaw, Interface, SecurityScheme, Skill, Step, Stream, SyncStream]
#: Programs never construct these.
NOT_CONSTRUCTED = {"Auth", "Connection", "Stream", "SyncConnection", "SyncStream", "Turn"}
#: Members that lack an underscore only because other layers use them. The manual does not offer them.
INTERNAL = {
    "Auth": {"forget", "goes_last", "label", "refused_with", "sign", "tls"},
    "Card": {"hidden_skills"},
    "Connection": {"deadline", "is_open", "label", "target", "tasks"},
    "Stream": {"answer"},
    "Toolset": {"fill"},
    "Error": {"plain", "unsent"},
    "Timeout": {"plain"},
    "Turn": {
        "bind_thread",
        "call_child",
        "conversation",
        "count_until",
        "emit",
        "end",
        "is_over",
    },
}
PROTOCOLS = {"__enter__": "with", "__aenter__": "async with", "__iter__": "for", "__aiter__": "async for"}


def _call(name, function):
    """Its signature without annotations, which each Python prints in its own way."""
    parameters = []
    for each in inspect.signature(function).parameters.values():
        if typing.get_args(each.annotation) == (Settings,):
            each = each.replace(name="SETTINGS")
        if each.name != "self":
            parameters.append(each.replace(annotation=each.empty))
    awaited = inspect.iscoroutinefunction(inspect.unwrap(function) if "Turn." in function.__qualname__ else function)
    return f"{'async ' * awaited}{name}{inspect.Signature(parameters)}"


def _fields(struct):
    for field in msgspec.structs.fields(struct):
        default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
        yield field.name if field.required else f"{field.name} = {default!r}"


def _members(cls):
    """Those that it has from no exported base."""
    bases = [base for base in cls.__mro__[1:] if base.__module__.startswith("anya2a")]
    own = [cls, *(base for base in bases if base.__name__ not in anya2a.__all__)]
    is_struct = issubclass(cls, msgspec.Struct)
    names = set()
    for base in own:
        names |= {*vars(base), *inspect.get_annotations(base)}
        names |= set(re.findall(r"self\.(\w+)(?::[^=\n]+)? = ", inspect.getsource(base)))
    if is_struct:
        yield from _fields(cls)
    elif "__init__" in names and cls.__name__ not in NOT_CONSTRUCTED and not issubclass(cls, Exception):
        yield _call(cls.__name__, cls.__init__)
    yield from (word for name, word in PROTOCOLS.items() if name in names)
    for name in sorted(names - set(cls.__struct_fields__ if is_struct else ())):
        if not name.startswith("_"):
            yield _call(name, member) if inspect.isfunction(member := getattr(cls, name, None)) else name


def _described(name, value):
    if inspect.isfunction(value):
        yield _call(name, value)
    elif inspect.isclass(value):
        base = f"({value.__base__.__name__})" if issubclass(value, Exception) else ""
        yield f"class {name}{base}"
        members = [f"{each.name} = {each.value!r}" for each in value] if issubclass(value, Enum) else _members(value)
        hidden = INTERNAL.get(value.__name__, ())
        yield from (f"    {each}" for each in members if re.match(r"(?:async )?(\w+)", each)[1] not in hidden)


def _python():
    for module in (anya2a, anya2a.auth, anya2a.testing):
        for name in module.__all__:
            yield from _described(f"{module.__name__}.{name}", getattr(module, name))
    yield "SETTINGS"
    yield from (f"    {name}" for name in Settings.__annotations__)
    for cls in RETURNED:
        yield from _described(cls.__name__, cls)


def _commands():
    """From docs/cli.md, which tests/project/test_docs.py holds to `--help`."""
    for command, text in re.findall(r"(?ms)^## (.*?)$(.*?)^```$", (ROOT / "docs/cli.md").read_text("utf-8")):
        usage = re.search(r"\[OPTIONS\](.*)", text)[1] if command != "anya2a" else ""
        yield " ".join([command, *re.findall(r"[A-Z][A-Z|]*", usage)])
        flags = re.findall(r"(?m)^  ((?:-\w, )?--[\w-]+)", text)
        yield from (f"    {flag}" for flag in sorted(flags) if "--help" not in flag)


def _structs_in(kind, path):
    """The objects that a value of this type may hold, each with its path."""
    if isinstance(kind, msgspec.inspect.StructType):
        yield path, kind
    elif isinstance(kind, msgspec.inspect.UnionType):
        for each in kind.types:
            yield from _structs_in(each, path)
    elif isinstance(kind, msgspec.inspect.ListType):
        yield from _structs_in(kind.item_type, f"{path}[]")
    elif isinstance(kind, msgspec.inspect.DictType):
        yield from _structs_in(kind.value_type, f"{path}.NAME")


def _keys(struct, path, seen):
    """An object's keys, choices and defaults. Then those of the objects in it, each where it is first met."""
    yield f"{path} with {struct.tag_field} {struct.tag}" if struct.tag else path
    for field in struct.fields:
        choices = f" {'|'.join(field.type.values)}" if isinstance(field.type, msgspec.inspect.LiteralType) else ""
        default = f" = {json.dumps(field.default)}" if isinstance(field.default, str | int | float) else ""
        yield f"    {field.encode_name}{choices}{' (required)' if field.required else default}"
    for field in struct.fields:
        for where, inner in _structs_in(field.type, f"{path}.{field.encode_name}"):
            if inner.cls not in seen:
                seen.add(inner.cls)
                yield from _keys(inner, where, seen)


def _settings():
    for name, struct in (("config", SCHEMA), ("persona", Persona), ("hivemind", voice._Keys)):
        yield from _keys(msgspec.inspect.type_info(struct), name, set())


def _variables():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "src").rglob("*.py"))
    return sorted(set(re.findall(r"\bANYA2A_\w+", source)))


def _routes():
    app = anya2a.create_app({"agent": lambda turn: None}, config={}, db="unopened.db")
    for route in sorted([*app.app.open_routes.routes, *app.app.account_routes.routes], key=lambda route: route.path):
        if not route.path.startswith("/console/"):
            yield " ".join([route.path, *sorted(route.methods)])
    yield from (f"BASE{path} GET" for path in a2a._CARD_PATHS)
    yield from (f"BASE{path} POST" for path in a2a._RPC_PATHS)
    yield from (f"BASE/rest{path} {' '.join(sorted(verbs))}" for _, path, verbs in rest._ROUTES)


def _mcp_tools():
    for name, (_, arguments) in FIXED.items():
        yield f"{name}({', '.join(key if each.required else f'{key}=' for key, each in arguments.items())})"


def _package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    yield from (f"anya2a[{extra}]" for extra in project["optional-dependencies"])
    yield from (f"{group}: {name}" for group, names in project["entry-points"].items() for name in names)


def listing():
    sections = {
        "Python": _python(),
        "Commands": _commands(),
        "Settings": _settings(),
        "Variables": _variables(),
        "Routes": _routes(),
        "Dialects": DIALECTS,
        "MCP tools": _mcp_tools(),
        "Metrics": [family.name for family in metrics.Metrics().collect()],
        "Package": _package(),
    }
    return "\n".join(f"# {title}\n\n" + "".join(f"{line}\n" for line in lines) for title, lines in sections.items())


if __name__ == "__main__":
    print(listing(), end="")
