"""JSON whose numbers leave as they came, however large or precise."""

from typing import Any

import msgspec

from anya2a._model.limits import MAX_DEPTH


class TooDeep(ValueError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"JSON is nested deeper than the limit of {limit} levels")


class _Spelled(float):
    """A float that remembers its spelling, where Python would write it another way."""

    text: str


def read_float(text: str) -> float:
    value = float(text)
    if repr(value) == text:
        return value
    spelled = _Spelled(text)
    spelled.text = text
    return spelled


def _write_other(value: object) -> object:
    if isinstance(value, _Spelled):
        return msgspec.Raw(value.text)
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


_decode = msgspec.json.Decoder(float_hook=read_float).decode
dumps = msgspec.json.Encoder(enc_hook=_write_other).encode


def loads(raw: bytes, max_depth: int = MAX_DEPTH) -> Any:
    """Parse JSON. Raises ValueError, or TooDeep past `max_depth` levels."""
    try:
        value = _decode(raw.removeprefix(b"\xef\xbb\xbf"))
    except RecursionError:
        raise TooDeep(max_depth) from None
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from error
    # Counting brackets is far cheaper than walking, and clears nearly every document.
    if raw.count(b"{") + raw.count(b"[") > max_depth and _deeper_than(value, max_depth):
        raise TooDeep(max_depth)
    return value


def _deeper_than(value: Any, limit: int) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limit):
        if not level:
            break
        level = [
            child
            for node in level
            for child in (node.values() if type(node) is dict else node)
            if type(child) is dict or type(child) is list
        ]
    return bool(level)
