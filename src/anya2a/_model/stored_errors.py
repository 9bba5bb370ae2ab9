"""An exception as JSON, and back.

No constructor of the user's is called, since it may take other arguments than the exception keeps. The exception is
made as its built-in base would be, and given those of its fields that are plain values. A field that is an object, such
as an HTTP response, gets a stand-in with that object's plain fields. Nothing is imported.
"""

import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from types import SimpleNamespace
from typing import Any

import msgspec

from anya2a._model import exact
from anya2a._model.content import Value

#: Characters. The end of a traceback says most.
_TRACEBACK = 16_000
_TEXT = 64_000
#: Characters at the end of a traceback by which it is known within another, which may have lost its start.
_TAIL = 2000
_MADE_HERE = "__anya2a_rebuilt__"
#: What is not JSON, but can be written as JSON under its class's name.
SCALARS = {kind.__name__: kind for kind in (bytes, date, datetime, time, timedelta, Decimal)}


class _Stored(Value, frozen=True):
    #: The module and name of its class, and of each base.
    classes: list[tuple[str, str]]
    text: str
    #: None if they are not plain JSON.
    args: list[Any] | None = None
    fields: dict[str, Any] = {}
    scalars: dict[str, tuple[str, Any]] = {}
    objects: dict[str, dict[str, Any]] = {}
    members: list["_Stored"] = []
    traceback: str = ""


def cause_of(error: BaseException) -> str:
    return str(exact.mended("".join(traceback.format_exception(error))[-_TRACEBACK:]))


def write_error(error: BaseException) -> bytes:
    return exact.dumps(msgspec.structs.replace(_stored(error), traceback=cause_of(error)))


def read_error(body: bytes) -> BaseException:
    stored = msgspec.json.decode(body, type=_Stored)
    error = _rebuilt(stored)
    vars(error)["__notes__"] = [f"It was raised in a step:\n{stored.traceback.rstrip()}"]
    return error


def summary_of(body: bytes) -> str:
    stored = msgspec.json.decode(body, type=_Stored)
    return f"{stored.classes[0][1].rpartition('.')[2]}: {stored.text}".removesuffix(": ")


def led_to(body: bytes, cause: str) -> bool:
    """Whether a task failed with this error of a step or one raised from it, and not with a fault in handling it."""
    own = _unindented(msgspec.json.decode(body, type=_Stored).traceback)[-_TAIL:]
    _, found, later = _unindented(cause).rpartition(own)  # `read_error` makes it a note, which the cause shows.
    return bool(found) and "During handling of the above exception" not in later


def _unindented(trace: str) -> str:
    """The members of an exception group have a margin."""
    return "\n".join(line.lstrip(" |") for line in trace.rstrip().splitlines())


def _stored(error: BaseException) -> _Stored:
    classes = [(each.__module__, each.__qualname__) for each in type(error).__mro__ if issubclass(each, BaseException)]
    if isinstance(error, BaseExceptionGroup):
        return _Stored(classes, error.message, members=list(map(_stored, error.exceptions)))
    args = list(OSError.__reduce__(error)[1] if isinstance(error, OSError) else error.args)  # With its file's name.
    stored = _Stored(classes, _text_of(error)[:_TEXT], args if _is_plain(args) else None, {}, {}, {})
    for name, value in vars(error).items():
        if _is_plain(value):
            stored.fields[name] = value
        elif type(value) in SCALARS.values():
            stored.scalars[name] = type(value).__name__, value[:_TEXT] if isinstance(value, bytes) else value
        else:
            own = getattr(value, "__dict__", {}).items()
            stored.objects[name] = {key: each for key, each in own if not key.startswith("_") and _is_plain(each)}
    return stored


def _text_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""


def _not_stored(_: object, name: str) -> Any:
    raise AttributeError(f"{name} is not among what is stored of a step's error. Catch the error inside the step.")


class _StoredObject(SimpleNamespace):
    __getattr__ = _not_stored


def _is_plain(value: object) -> bool:
    try:
        return len(body := exact.dumps(value)) <= _TEXT and bool(exact.loads(body) == exact.mended(value))
    except (TypeError, ValueError, RecursionError):
        return False


def _rebuilt(stored: _Stored) -> BaseException:
    """As the first of its classes that is loaded and can be made."""
    for position, names in enumerate(stored.classes):
        if (kind := _class_named(*names)) is None:
            continue
        args = [stored.text] if stored.args is None or position else stored.args
        if stored.members:
            args = [stored.text, list(map(_rebuilt, stored.members))]
        with suppress(Exception):
            error = _made(kind, args, stored, initialised=True)
            if not hasattr(error, "no such field") and (stored.members or str(error)[:_TEXT] == stored.text):
                return error
        with suppress(Exception):  # Its methods need what was left out. The same `except` clauses catch a subclass.
            own = {"__module__": kind.__module__, "__str__": lambda _: stored.text, "__getattr__": _not_stored}
            subclass = type(kind.__name__, (kind,), {**own, "__repr__": BaseException.__repr__, _MADE_HERE: True})
            return _made(subclass, args, stored, initialised=False)
    return Exception(stored.text)


def _made(kind: type[BaseException], args: list[Any], stored: _Stored, *, initialised: bool) -> BaseException:
    base: Any = next(each for each in kind.__mro__ if each.__module__ == "builtins")
    error: BaseException = base.__new__(kind, *args)
    (base if initialised else BaseException).__init__(error, *args)
    vars(error).update(stored.fields)
    vars(error).update({name: msgspec.convert(value, SCALARS[tag]) for name, (tag, value) in stored.scalars.items()})
    vars(error).update({name: _StoredObject(**fields) for name, fields in stored.objects.items()})
    return error


def _class_named(module: str, name: str) -> type[BaseException] | None:
    found: object = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    if isinstance(found, type) and issubclass(found, BaseException):
        return found
    # A class in a function is defined anew at each run, and a script's module has another name when it is imported.
    alike = [each for each in _subclasses(BaseException) if each.__qualname__ == name and _MADE_HERE not in vars(each)]
    same = [each for each in alike if each.__module__ == module]
    return next(reversed(same or [each for each in alike if "__main__" in (module, each.__module__)]), None)


def _subclasses(base: type[BaseException]) -> Iterator[type[BaseException]]:
    for each in type.__subclasses__(base):
        yield each
        yield from _subclasses(each)
