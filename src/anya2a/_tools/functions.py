"""A user's Python function as a tool, described by its signature and docstring."""

import asyncio
import inspect
import re
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

import msgspec

from anya2a._model.errors import UsageError

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")  # OpenAI's rule.


class Function:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self.name: str = getattr(function, "__name__", "")
        if not _NAME.fullmatch(self.name):
            raise UsageError(f"{function!r} cannot be a tool: it needs a name of at most 64 ASCII characters.")
        try:
            fields = [_field(parameter) for parameter in inspect.signature(function, eval_str=True).parameters.values()]
            self._arguments = msgspec.defstruct("_Arguments", fields, kw_only=True, forbid_unknown_fields=True)
            _, schemas = msgspec.json.schema_components([self._arguments])
        except (TypeError, ValueError, NameError) as error:
            raise UsageError(f"{self.name} cannot be a tool: {error}") from error
        parameters = schemas.pop("_Arguments") | ({"$defs": schemas} if schemas else {})
        del parameters["title"]
        _give_arrays_items(parameters)
        described = {"name": self.name, "description": inspect.getdoc(function) or "", "parameters": parameters}
        self.definition = {"type": "function", "function": described}

    async def call(self, arguments: dict[str, Any]) -> tuple[str, bool]:
        """What to tell the model, and whether that is an error."""
        try:
            checked = msgspec.structs.asdict(msgspec.convert(arguments, self._arguments))
        except msgspec.ValidationError as error:
            return f"The arguments are not valid: {error}", True
        try:
            value = await invoke(self._function, **checked)
            return value if isinstance(value, str) else msgspec.json.encode(value, enc_hook=str).decode(), False
        except Exception as error:
            return f"{type(error).__name__}: {error}", True


async def invoke(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    """Call a plain or async function. A plain one runs in a thread, since it may block."""
    bound = partial(function, *args, **keywords)
    value = bound() if inspect.iscoroutinefunction(function) else await asyncio.to_thread(bound)
    return await value if inspect.isawaitable(value) else value


def _give_arrays_items(schema: Any) -> None:
    """OpenAI refuses an array with no schema for its items, which is how a bare list or a tuple is described."""
    if not isinstance(schema, dict):
        return
    if schema.get("type") == "array":
        schema["items"] = schema.get("items") or {}
    named = [each for key in ("properties", "$defs") for each in schema.get(key, {}).values()]
    listed = [each for key in ("anyOf", "prefixItems") for each in schema.get(key, ())]
    for each in (*named, *listed, schema.get("items"), schema.get("additionalProperties")):
        _give_arrays_items(each)


def _field(parameter: inspect.Parameter) -> tuple[str, Any, Any]:
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise TypeError(f"its parameter {parameter.name} cannot be given by name.")
    default = msgspec.NODEFAULT if parameter.default is parameter.empty else parameter.default
    if isinstance(default, list | dict | set):  # msgspec takes no mutable default.
        default = msgspec.field(default_factory=partial(copy, default))
    return parameter.name, Any if parameter.annotation is parameter.empty else parameter.annotation, default
