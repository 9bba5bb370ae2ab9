"""Connect any caller to any AI agent over the Agent2Agent (A2A) protocol."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from anya2a import auth
    from anya2a._api.connection import Connection
    from anya2a._api.sync import SyncConnection
    from anya2a._client.http.retry import Retry
    from anya2a._model.answer import Event, Reply
    from anya2a._model.card import Capabilities, Card
    from anya2a._model.content import Artifact, DataPart, FilePart, Message, TextPart
    from anya2a._model.errors import (
        AgentError,
        Error,
        OutcomeUnknown,
        Refused,
        StorageError,
        TaskNotCancelable,
        TaskNotFound,
        Timeout,
        Unreachable,
        UsageError,
    )
    from anya2a._model.interfaces import Turn
    from anya2a._model.task import State
    from anya2a._tools.conversation import Conversation
    from anya2a._tools.results import ToolResult
    from anya2a._wiring.connect import connect, connect_sync
    from anya2a._wiring.gateway import create_app
    from anya2a._wiring.toolset import Toolset

__version__ = "0.1.0"

__all__ = [
    "AgentError",
    "Artifact",
    "Capabilities",
    "Card",
    "Connection",
    "Conversation",
    "DataPart",
    "Error",
    "Event",
    "FilePart",
    "Message",
    "OutcomeUnknown",
    "Refused",
    "Reply",
    "Retry",
    "State",
    "StorageError",
    "SyncConnection",
    "TaskNotCancelable",
    "TaskNotFound",
    "TextPart",
    "Timeout",
    "ToolResult",
    "Toolset",
    "Turn",
    "Unreachable",
    "UsageError",
    "auth",
    "connect",
    "connect_sync",
    "create_app",
]

# Lightest first, so that finding a name loads nothing heavier than what it needs.
_HOMES = (
    "_model.errors",
    "_model.content",
    "_model.card",
    "_model.task",
    "_model.answer",
    "_model.interfaces",
    "_wiring.connect",
    "_tools.results",
    "_wiring.toolset",
    "_tools.conversation",
    "_wiring.gateway",
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Names load on first use, so that a program pays only for the parts that it uses."""
        if name in ("auth", "testing"):
            return import_module(f"{__name__}.{name}")
        for home in _HOMES if name in __all__ else ():
            if hasattr(module := import_module(f"{__name__}.{home}"), name):
                return globals().setdefault(name, getattr(module, name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
