"""How many coding agents a message has passed through.

A CLI that we run has the count in its environment. So has the bridge that it starts, whose messages carry it on.
"""

import os

from msgspec.structs import replace

from anya2a._model.content import OWN_KEY, Message
from anya2a._wire.call import Call

VARIABLE = "ANYA2A_DEPTH"


def depth_of(message: Message) -> int:
    match message.metadata:
        case {"anya2a": {"depth": int(stated)}}:
            return max(stated, _own())
    return _own()


def with_depth(call: Call) -> Call:
    if call.send is None or not _own():
        return call
    message = call.send.message
    metadata = message.metadata or {}
    ours = metadata[OWN_KEY] if isinstance(metadata.get(OWN_KEY), dict) else {}
    message = replace(message, metadata={**metadata, OWN_KEY: {**ours, "depth": depth_of(message)}})
    return replace(call, send=replace(call.send, message=message))


def _own() -> int:
    stated = os.environ.get(VARIABLE, "")
    return int(stated) if stated.isdecimal() else 0
