"""Typed, tolerant access to the fields of a JSON object. `null` counts as absent."""

import base64
import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec

from anya2a._model.limits import MAX_ID

Json = dict[str, Any]

#: Where `read_object` gathers the fields that it does not know.
UNKNOWN = "\0unknown"

_SNAKE = re.compile(r"_([a-z])")
_INTEGER = re.compile(r"-?[0-9]{1,18}")
_URL_SAFE = str.maketrans("-_", "+/", " \r\n")


class Malformed(ValueError):
    """JSON that is not the shape the protocol asks for."""


def camel(key: str) -> str:
    return _SNAKE.sub(lambda match: match[1].upper(), key) if "_" in key else key


def read_object(value: Any, what: str, known: frozenset[str]) -> Json:
    """The object with its known keys in camelCase, and the others under `UNKNOWN`."""
    if type(value) is not dict:
        raise Malformed(f"{what} is required" if value is None else f"{what} must be an object")
    if known.issuperset(value):
        return value
    fields: Json = {}
    for key, item in value.items():
        name = camel(key)
        if name in known:
            fields.setdefault(name, item)
        elif item is not None:
            fields.setdefault(UNKNOWN, {})[key] = item
    return fields


def read_string(fields: Json, key: str) -> str | None:
    """The string, or None when it is absent or empty."""
    value = fields.get(key)
    if value is None or type(value) is str:
        return value or None
    raise Malformed(f"{key} must be a string")


def read_id(fields: Json, key: str) -> str | None:
    """An id from a caller."""
    value = read_string(fields, key)
    if value and (len(value.encode(errors="replace")) > MAX_ID or "\0" in value):
        raise Malformed(f"{key} must be at most {MAX_ID:,} bytes, none of them NUL")
    return value


def read_list(fields: Json, key: str) -> list[Any]:
    value = fields.get(key)
    if value is None or type(value) is list:
        return value or []
    raise Malformed(f"{key} must be an array")


def read_strings(fields: Json, key: str) -> tuple[str, ...]:
    if key not in fields:
        return ()
    values = read_list(fields, key)
    if not all(type(value) is str for value in values):
        raise Malformed(f"{key} must be an array of strings")
    return tuple(values)


def read_flag(fields: Json, key: str) -> bool | None:
    value = fields.get(key)
    if value is None or type(value) is bool:
        return value
    if type(value) is str and value.lower() in ("true", "false"):
        return value.lower() == "true"
    raise Malformed(f"{key} must be true or false")


def read_count(fields: Json, key: str) -> int | None:
    """A whole number that is not negative. Proto JSON may write it as a string or as `1.0`."""
    value = fields.get(key)
    if value is None:
        return None
    if (type(value) is str and _INTEGER.fullmatch(value)) or (isinstance(value, float) and value.is_integer()):
        value = int(value)
    if type(value) is not int or value < 0:
        raise Malformed(f"{key} must be a whole number, 0 or more")
    return value


def read_bytes(value: Any) -> bytes:
    """Base64 in either alphabet, with or without padding."""
    if type(value) is not str:
        raise Malformed("a file's bytes must be a base64 string")
    with suppress(msgspec.ValidationError):
        return msgspec.convert(value, bytes)  # Several times faster, for the standard spelling.
    text = value.translate(_URL_SAFE).rstrip("=")
    try:
        return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError as error:
        raise Malformed("a file's bytes are not valid base64") from error


def read_time(value: Any) -> datetime | None:
    """An ISO 8601 time in UTC, or None if it is not one. Both 0.1 servers leave the zone out."""
    if type(value) is not str:
        return None
    try:
        time = datetime.fromisoformat(value)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None


def write_time(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def present(**fields: Any) -> Json:
    """The fields that have a value."""
    return {key: value for key, value in fields.items() if value}
