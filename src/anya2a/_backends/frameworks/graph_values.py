"""A graph's values as pieces that are each stored once, however many checkpoints, writes and subgraphs hold them.

A piece is known by its digest. A list is its last item and the list before that, so a conversation that has grown by
one message costs that message. There is no pickle, and reading imports nothing.
"""

import base64
import copy
import dataclasses
import enum
import hashlib
import sys
from functools import lru_cache
from typing import Any

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Send
from pydantic import BaseModel

from anya2a._model import exact

_WRITER = JsonPlusSerializer(allowed_msgpack_modules=None)
#: Bytes. A piece is only ever taken for another of the same conversation.
_DIGEST_SIZE = 12


class Values:
    def __init__(self) -> None:
        self.pieces: dict[str, list[Any]] = {}

    def write(self, value: Any, new: dict[str, list[Any]]) -> str:
        """The value's digest. `new` gets those of its pieces that are not yet known."""
        if type(value) is list and value and not isinstance(value[0], int | float):
            digest = ""
            for item in value:
                digest = self._add(["list", digest, self.write(item, new)], new)
            return digest
        if type(value) is dict and _has_lists(value):
            return self._add(["dict", [[key, self.write(each, new)] for key, each in value.items()]], new)
        if type(value) is Send and value.arg is not None:
            bare = copy.copy(value)
            bare.arg = None
            return self._add(["send", self.write(bare, new), self.write(value.arg, new)], new)
        kind, written = _WRITER.dumps_typed(value)
        return self._add(["whole", kind, base64.b64encode(written).decode()], new)

    def read(self, digest: str) -> Any:
        match self.pieces[digest]:
            case ["whole", kind, written]:
                return _reader(len(sys.modules)).loads_typed((kind, base64.b64decode(written)))
            case ["dict", pairs]:
                return {key: self.read(each) for key, each in pairs}
            case ["send", bare, argument]:
                send = self.read(bare)
                send.arg = self.read(argument)
                return send
        items = []
        while digest:
            _, digest, item = self.pieces[digest]
            items.append(self.read(item))
        return items[::-1]

    def _add(self, piece: list[Any], new: dict[str, list[Any]]) -> str:
        digest = base64.b64encode(hashlib.blake2b(exact.dumps(piece), digest_size=_DIGEST_SIZE).digest()).decode()
        if digest not in self.pieces:
            new[digest] = piece
        return digest


def _has_lists(value: dict[Any, Any]) -> bool:
    """Only such a dict is worth taking apart."""
    return all(type(key) is str for key in value) and any(
        type(each) in (list, Send) or (type(each) is dict and _has_lists(each)) for each in value.values()
    )


@lru_cache(1)
def _reader(modules_loaded: int) -> JsonPlusSerializer:
    """By default LangGraph calls whatever a stored value names. This one rebuilds only loaded classes of data."""
    classes, pending = set[type](), [object]
    while pending:
        found = set(type.__subclasses__(pending.pop())) - classes
        classes |= found
        pending += found
    return JsonPlusSerializer(allowed_msgpack_modules=[each for each in classes if _holds_data(each)])


def _holds_data(kind: type) -> bool:
    bases = type.mro(kind)
    return dataclasses.is_dataclass(kind) or BaseModel in bases or enum.Enum in bases or tuple in bases
