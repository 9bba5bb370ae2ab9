"""A step's name, arguments and result, as the log knows them. There is no pickle."""

import hashlib
import inspect
import math
import typing
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path, PurePath
from types import FunctionType, SimpleNamespace
from typing import Any
from uuid import UUID
from weakref import WeakKeyDictionary

import msgspec

from anya2a._model import exact
from anya2a._model.errors import UsageError
from anya2a._model.limits import MAX_RESULT
from anya2a._model.stored_errors import SCALARS

#: A result with no annotation is plain JSON, unless it is one of these. So `turn.step(uuid.uuid4)` gives a UUID.
_SCALARS = {**SCALARS, "UUID": UUID}
_read_tagged = msgspec.json.Decoder(tuple[str, msgspec.Raw]).decode
#: Weak, so that a closure and all that it holds go with their turn.
_hints = WeakKeyDictionary[FunctionType, Any]()
_UNSTORABLE = (TypeError, ValueError, RecursionError, OverflowError, msgspec.MsgspecError)


def _as_json(value: Any) -> Any:
    if hasattr(value, "model_dump"):  # A Pydantic model.
        return value.model_dump(mode="json", by_alias=True, round_trip=True)
    for kind in (float, int, str):
        if isinstance(value, kind):
            return kind(value)
    if isinstance(value, PurePath):
        return str(value)
    raise TypeError(f"a {type(value).__name__} is not JSON")


def _from_json(kind: Any, value: Any) -> Any:
    if hasattr(kind, "model_validate_json"):
        return kind.model_validate_json(msgspec.json.encode(value))
    if kind is Path:
        return Path(value)
    if kind is object:
        return value
    raise TypeError(f"a {getattr(kind, '__name__', kind)} cannot be made from JSON")


def _as_identity(value: Any) -> Any:
    """What is not a value, such as a client or the turn, counts by its class alone."""
    if hasattr(value, "model_dump") and not isinstance(value, type):
        return value.model_dump()  # Its sets are still sets, and so get sorted.
    return _as_json(value) if isinstance(value, float | int | str | PurePath) else type(value).__qualname__


_write_result = msgspec.json.Encoder(enc_hook=_as_json).encode
_write_identity = msgspec.json.Encoder(enc_hook=_as_identity, order="deterministic").encode


def digest_of(value: object) -> str:
    """The same in every process for equal values, whatever the order of their dicts and sets."""
    try:
        written = _write_identity(value)
    except _UNSTORABLE:
        written = _write_identity(_comparable(value))
    return hashlib.blake2b(written, digest_size=8).hexdigest()


def _comparable(value: object) -> object:
    """For what msgspec refuses: keys that are not text, sets of mixed types, and half a surrogate pair."""
    if isinstance(value, dict):
        return sorted(digest_of(pair) for pair in value.items())
    if isinstance(value, set | frozenset):
        return sorted(map(digest_of, value))
    if isinstance(value, list | tuple):
        return list(map(digest_of, value))
    if isinstance(value, str):
        return exact.mended(value)
    if hasattr(value, "model_dump"):
        return digest_of(value.model_dump())
    fields = getattr(value, "__struct_fields__", None) or getattr(value, "__dataclass_fields__", ())
    return [type(value).__qualname__, *(digest_of(getattr(value, name)) for name in fields)]


def name_of(function: Callable[..., Any]) -> str:
    """Without its module or its class, so that moving a function changes nothing."""
    if isinstance(function, partial):
        return name_of(function.func)
    return getattr(function, "__name__", None) or type(function).__name__


class Results:
    """Writes a function's results, and reads them back by its return annotation."""

    def __init__(self, function: Callable[..., Any], name: str, *, unlimited: bool = False) -> None:
        self._name, self._unlimited = name, unlimited
        try:
            self._hint = _known_hint(function) if isinstance(function, FunctionType) else _return_hint(function)
            self._read = _reader(self._hint)
        except (NameError, *_UNSTORABLE) as error:
            advice = "Have it return one class, with optional fields if need be."
            raise UsageError(
                f"The step {name} has a return annotation that cannot be stored. {advice} {error}"
            ) from None

    def write(self, value: object) -> bytes:
        """Raises UsageError for a result that would not be read back."""
        tag = type(value).__name__ if self._hint is Any and type(value) in _SCALARS.values() else ""
        try:
            try:
                written = _write_result(value)
            except UnicodeEncodeError:
                written = _write_result(exact.mended(value))
            if len(written) > MAX_RESULT and not self._unlimited:
                raise ValueError(f"it has {len(written):,} bytes, and the limit is {MAX_RESULT:,}")
            body = b'["%b",%b]' % (tag.encode(), written)
            if b"null" in written:
                _count_bytes(value)
            if (decoded := self.read(body)) != value and _count_bytes(value) > _count_bytes(decoded):
                raise ValueError("it holds bytes, so its function needs a return annotation that says where")
        except _UNSTORABLE as error:
            raise UsageError(f"The result of the step {self._name} cannot be stored: {error}.") from None
        return body

    def read(self, body: bytes) -> Any:
        tag, written = _read_tagged(body)
        return (_reader(_SCALARS[tag]) if tag and self._hint is Any else self._read)(written)


def _known_hint(function: FunctionType) -> Any:
    try:
        return _hints[function]
    except KeyError:
        return _hints.setdefault(function, _return_hint(function))


def _return_hint(function: Any) -> Any:
    while isinstance(function, partial):
        function = function.func
    if isinstance(function, type):
        return function
    function = inspect.unwrap(function if inspect.isroutine(function) else type(function).__call__)
    hint = getattr(function, "__annotations__", {}).get("return", Any)
    if isinstance(hint, str):  # Only this one is evaluated, since the others may name what only a type checker has.
        only_return: Any = SimpleNamespace(__annotations__={"return": hint})
        return typing.get_type_hints(only_return, function.__globals__, include_extras=True)["return"]
    return None if hint is typing.NoReturn else hint


@lru_cache(1024)
def _reader(hint: Any) -> Callable[[Any], Any]:
    return msgspec.json.Decoder(hint, dec_hook=_from_json).decode


def _count_bytes(value: object) -> int:
    """A tuple may come back as a list. Bytes might come back as text, and what this raises for as something false."""

    def plain(each: Any) -> Any:
        if hasattr(each, "get_secret_value"):
            raise ValueError("it holds a secret, which would come back masked. Use the secret inside the step")
        return each.model_dump() if hasattr(each, "model_dump") else float(each) if isinstance(each, float) else None

    pending, count = [msgspec.to_builtins(value, builtin_types=[bytes], enc_hook=plain)], 0
    while pending:
        each = pending.pop()
        if isinstance(each, float) and not math.isfinite(each):
            raise ValueError(f"JSON has no {each}")
        count += isinstance(each, bytes)
        pending += each.values() if isinstance(each, dict) else each if isinstance(each, list | tuple) else ()
    return count
