"""Check settings against the schema, and say what to change when they do not fit."""

import difflib
import re
from collections.abc import Collection
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from anya2a._model.errors import UsageError

T = TypeVar("T")


def validate(value: Any, schema: type[T], source: str) -> T:
    try:
        return msgspec.convert(_respelled(value, inspect.type_info(schema), ""), schema, strict=False)
    except (msgspec.ValidationError, UsageError) as error:
        raise UsageError(f"{source}: {placed(error).rstrip('.')}.") from None


def placed(error: Exception, within: str = "") -> str:
    problem, _, inner = str(error).partition(" - at `$")
    place = (within + inner[:-1]).removeprefix(".")
    return f"{place}: {problem}" if place else problem


def squashed(word: str) -> str:
    """What is the same in all the spellings of a key."""
    return re.sub(r"[\s_-]", "", word).lower()


def _choose(word: Any, choices: Collection[str], what: str, place: str) -> str:
    """The choice that a word means, in whatever case it was typed."""
    by_plain = {squashed(choice): choice for choice in choices}
    if isinstance(word, str) and squashed(word) in by_plain:
        return by_plain[squashed(word)]
    nearest = difflib.get_close_matches(squashed(str(word)), by_plain, 1) if word is not None else []
    advice = f"Did you mean {by_plain[nearest[0]]!r}? " if nearest else ""
    problem = f"unknown {what} {word!r}" if word is not None else f"{what} is missing"
    raise UsageError(f"{place + ': ' if place else ''}{problem}. {advice}Choose from: {', '.join(choices)}")


def _entry(value: Any, kind: inspect.Type, place: str) -> Any:
    """One value of a mapping. It is checked here, since msgspec would not say under which key a fault is."""
    value = _respelled(value, kind, place)
    wanted = kind.cls if isinstance(kind, inspect.StructType) else str if isinstance(kind, inspect.StrType) else Any
    try:
        msgspec.convert(value, wanted, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(placed(error, place)) from None
    return value


def _respelled(value: Any, kind: inspect.Type, place: str) -> Any:
    """The value with its keys and tags as the schema spells them, and without nulls or comment keys."""
    kinds = kind.types if isinstance(kind, inspect.UnionType) else (kind,)
    for each in kinds:
        if isinstance(each, inspect.ListType) and isinstance(value, list):
            return [_respelled(item, each.item_type, f"{place}[{index}]") for index, item in enumerate(value)]
        if isinstance(each, inspect.DictType) and type(value) is dict:
            return {key: _entry(item, each.value_type, f"{place}.{key}") for key, item in value.items()}
        if isinstance(each, inspect.LiteralType) and isinstance(value, str):
            return _choose(value, [str(choice) for choice in each.values], "value", place)
    structs = [each for each in kinds if isinstance(each, inspect.StructType)]
    if not structs or not isinstance(value, dict):
        return value
    struct, out = structs[0], {}
    entries = {key: item for key, item in value.items() if item is not None and not key.startswith(("$", "//"))}
    if field := struct.tag_field:
        by_tag = {str(each.tag): each for each in structs}
        stated = next((key for key in entries if squashed(key) == field), field)
        out[field] = _choose(entries.pop(stated, None), by_tag, field, place)
        struct = by_tag[out[field]]
    fields = {each.encode_name: each.type for each in struct.fields}
    at = f"{place}: " if place else ""
    if not entries and (why := getattr(struct.cls, "if_empty", None)):
        raise UsageError(at + why)
    for key, item in entries.items():
        if flag := getattr(struct.cls, "flags", {}).get(squashed(key)):
            raise UsageError(f"{at}{key!r} is not set in the config. Use `anya2a serve {flag}`")
        name = _choose(key, fields, "key", place)
        if name in out:
            raise UsageError(f"{at}{name} is given twice")
        out[name] = _respelled(item, fields[name], f"{place}.{name}" if place else name)
    return out
