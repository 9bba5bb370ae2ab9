"""Put one server's entry into JSON or TOML text. Everything outside that entry stays as it was written."""

import json
import re
import tomllib
from collections.abc import Iterator, Sequence
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

_TOKEN = re.compile(r"[^\s:,]")
_value_at = json.JSONDecoder().raw_decode


class CannotEdit(Exception):
    """Its text is the cause, as a clause."""


def edit(suffix: str, text: str, keys: tuple[str, str], entry: dict[str, Any]) -> str:
    """The text with the entry at `keys`. Keys that the user added to the entry are kept."""
    is_toml = suffix == ".toml"
    if not is_toml and not text.strip():
        text = "{}\n"
    try:
        settings = tomllib.loads(text) if is_toml else json.loads(text)
    except (ValueError, RecursionError) as error:
        fault = "is not valid TOML" if is_toml else "is not valid JSON, or has comments or trailing commas"
        raise CannotEdit(f"it {fault} ({error})") from error
    old = _entry_in(settings, keys, "a table" if is_toml else "an object")
    if "env_vars" in entry and isinstance(named := old.get("env_vars"), list):
        entry = {**entry, "env_vars": named + [name for name in entry["env_vars"] if name not in named]}
    if old | entry == old:
        return text
    if is_toml:
        return _edit_toml(text, keys, entry)
    indent = re.search(r'(?m)^[ \t]+(?=")', text)
    return _splice(text, text.index("{"), keys, old | entry, indent[0] if indent else "  ")


def _entry_in(settings: Any, keys: Sequence[str], kind: str) -> dict[str, Any]:
    if not isinstance(settings, dict):
        raise CannotEdit(f"its top level is not {kind}")
    for depth, key in enumerate(keys, 1):
        settings = settings.get(key, {})
        if not isinstance(settings, dict):
            raise CannotEdit(f"{'.'.join(keys[:depth])} is not {kind}")
    if settings.keys() & {"url", "httpUrl"}:
        raise CannotEdit(f"{'.'.join(keys)} is already a server with a URL")
    return settings


def _edit_toml(text: str, keys: tuple[str, str], entry: dict[str, Any]) -> str:
    table, name = keys
    # Floats stay text, so that nan equals itself.
    expected = tomllib.loads(text, parse_float=str)
    expected.setdefault(table, {}).setdefault(name, {}).update(entry)
    try:
        document = tomlkit.parse(text)
        servers = document.get(table, {})
        if name in servers:
            servers[name].update(entry)
            text = document.as_string()
        elif isinstance(servers, InlineTable):
            servers[name] = entry
            text = document.as_string()
        else:
            # A table may be declared anywhere, and at the end it parts no comment from its subject.
            gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
            text += gap + tomlkit.dumps({table: {name: entry}})
        if tomllib.loads(text, parse_float=str) == expected:
            return text
    except (TOMLKitError, ValueError) as error:
        raise CannotEdit(f"its layout cannot be kept ({error})") from error
    raise CannotEdit("its layout cannot be kept")


def _splice(text: str, brace: int, keys: Sequence[str], value: Any, indent: str, depth: int = 1) -> str:
    """Set `keys` in the object that opens at `brace`. Writing the parsed document out would reformat all of it."""
    members = list(_members(text, brace))
    # Of a repeated key, the last one counts.
    span = {key: (start, end) for key, start, end in members}.get(keys[0])
    if span and keys[1:]:
        return _splice(text, span[0], keys[1:], value, indent, depth + 1)
    for key in reversed(keys[1:]):
        value = {key: value}
    margin = "\n" + indent * depth
    written = json.dumps(value, indent=indent, ensure_ascii=False).replace("\n", margin)
    if span:
        return text[: span[0]] + written + text[span[1] :]
    member = f'{margin}"{keys[0]}": {written}'
    if members:
        end = members[-1][2]
        return f"{text[:end]},{member}{text[end:]}"
    return f"{text[: brace + 1]}{member}\n{indent * (depth - 1)}{text[brace + 1 :].lstrip()}"


def _members(text: str, brace: int) -> Iterator[tuple[str, int, int]]:
    """Each key of an object in valid JSON, and where its value starts and ends."""
    end = brace + 1
    while text[start := _next_token(text, end)] != "}":
        key, end = _value_at(text, start)
        start = _next_token(text, end)
        _, end = _value_at(text, start)
        yield key, start, end


def _next_token(text: str, position: int) -> int:
    return next(_TOKEN.finditer(text, position)).start()
