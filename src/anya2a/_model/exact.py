"""JSON whose numbers leave as they came, however large or precise.

Half a surrogate pair, which JavaScript makes when it cuts an emoji, is not text that UTF-8 can hold. It is read and
written as U+FFFD. It is looked for only once msgspec has refused it.
"""

import re
from typing import Any

import msgspec

from anya2a._model.limits import MAX_DEPTH

#: A whole pair or an escaped backslash, which are kept, or else a half: escaped, or encoded as if it were a character.
_HALVES = re.compile(
    rb"(\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\ud[89a-f][0-9a-f]{2}|\xed[\xa0-\xbf][\x80-\xbf]", re.I
)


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
    if hasattr(value, "model_dump"):  # A Pydantic model.
        return value.model_dump(mode="json", by_alias=True)
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


_decode = msgspec.json.Decoder(float_hook=read_float).decode
_encode = msgspec.json.Encoder(enc_hook=_write_other).encode


def mended(value: Any) -> Any:
    """A JSON value in whose text the halves of a pair are joined, and a half that is alone is replaced."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {mended(key): mended(item) for key, item in value.items()}
    return [mended(item) for item in value] if isinstance(value, list | tuple) else value


def dumps(value: Any) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return _encode(mended(msgspec.to_builtins(value, builtin_types=[_Spelled, msgspec.Raw])))


def loads(raw: bytes, max_depth: int = MAX_DEPTH) -> Any:
    """Parse JSON. Raises ValueError, or TooDeep past `max_depth` levels."""
    try:
        value = _decode(raw.removeprefix(b"\xef\xbb\xbf"))
    except RecursionError:
        raise TooDeep(max_depth) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        if (whole := _HALVES.sub(lambda found: found[1] or b"\\ufffd", raw)) == raw:
            raise ValueError(str(error)) from error
        return loads(whole, max_depth)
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
