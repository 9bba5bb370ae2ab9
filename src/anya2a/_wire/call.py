"""One protocol operation, free of any dialect, and the HTTP that carries it."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from anya2a._model.content import Message
from anya2a._model.task import Page, Query, Send, Task
from anya2a._model.webhook import Webhook


class Op(Enum):
    SEND = auto()
    STREAM = auto()
    GET = auto()
    LIST = auto()
    CANCEL = auto()
    SUBSCRIBE = auto()
    SET_WEBHOOK = auto()
    GET_WEBHOOK = auto()
    LIST_WEBHOOKS = auto()
    DELETE_WEBHOOK = auto()
    EXTENDED_CARD = auto()


WEBHOOK_OPS = frozenset({Op.SET_WEBHOOK, Op.GET_WEBHOOK, Op.LIST_WEBHOOKS, Op.DELETE_WEBHOOK})


class Call(Struct, frozen=True):
    op: Op
    task_id: str = ""
    send: Send | None = None
    query: Query | None = None
    #: How many of the newest messages the reply keeps. None keeps all.
    history: int | None = None
    #: The webhook to set, alone or with a send. To get or delete one, only its id.
    webhook: Webhook | None = None
    #: How many agents a send has passed through.
    depth: int = 0

    @property
    def streams(self) -> bool:
        return self.op is Op.STREAM or self.op is Op.SUBSCRIBE


Result = Task | Message | Page


def with_message(send: Send, **changes: Any) -> Send:
    """The send, with these fields of its message changed."""
    return replace(send, message=replace(send.message, **changes))


class HttpRequest(Struct, frozen=True):
    method: str
    #: Below the interface's URL, percent-encoded. Empty for JSON-RPC.
    path: str
    query: Mapping[str, str]
    headers: Mapping[str, str]
    body: bytes | None


class HttpReply(Struct, frozen=True):
    status: int
    body: bytes
    media_type: str = "application/json"
