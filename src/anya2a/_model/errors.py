"""Errors, split where callers act differently.

    Error
    ├── UsageError             a mistake on this side: an argument, the config
    ├── Declined               the gateway refuses a request, outside any dialect
    ├── StorageError           the log could not be read or written
    ├── Unreachable            no answer from the agent
    │   ├── Refused            it turned us away: credentials, rate
    │   │   └── NoCallersToken there is no token to exchange for the agent's
    │   └── OutcomeUnknown     it may have taken the message, and acted on it
    ├── Timeout                `timeout` or `deadline` ended the call
    └── AgentError             it answered with a protocol error
        ├── TaskNotFound
        ├── TaskNotCancelable
        ├── QuestionClosed     the task takes no answer, or none to that question
        │   └── TaskEnded      and its conversation can go on without it
        └── BadReply           its answer was not A2A

A task that fails is not an error: it is a task in the state `failed`.
"""

from enum import IntEnum
from typing import Any, ClassVar, Literal

#: All that a caller is told of an exception in an agent's code.
FAILED = "The agent failed with an error. The details went to the stderr of the process that runs it."

Reason = Literal["invalid", "no token", "forbidden", "missing", "too slow", "conflict", "too large", "busy", "down"]


class Code(IntEnum):
    """The protocol's errors, under their 1.0 numbers."""

    TASK_NOT_FOUND = -32001
    TASK_NOT_CANCELABLE = -32002
    PUSH_NOTIFICATION_NOT_SUPPORTED = -32003
    UNSUPPORTED_OPERATION = -32004
    CONTENT_TYPE_NOT_SUPPORTED = -32005
    INVALID_AGENT_RESPONSE = -32006
    EXTENDED_AGENT_CARD_NOT_CONFIGURED = -32007
    EXTENSION_SUPPORT_REQUIRED = -32008
    VERSION_NOT_SUPPORTED = -32009
    INVALID_REQUEST = -32600
    METHOD_NOT_FOUND = -32601
    INVALID_PARAMS = -32602
    INTERNAL_ERROR = -32603
    PARSE_ERROR = -32700


class Quoted(str):
    """An agent's own words, as an argument of a log line. They may repeat a message, so JSON logs leave them out."""


class Error(Exception):
    """Base of every error that anya2a raises."""

    _plain: ClassVar[str | None] = None

    def __init__(self, message: str, *, task_id: str | None = None, unsent: bool = False) -> None:
        super().__init__(message)
        self.message = message
        #: The task that the call was about, when one is known.
        self.task_id = task_id
        #: The client's own note that the agent certainly did not take the message. The hub never reads it, since an
        #: error that has passed through an agent's code may be about another message. See `Undelivered`.
        self.unsent = unsent

    def __str__(self) -> str:
        return f"{self.message} (task {self.task_id})" if self.task_id else self.message

    @property
    def plain(self) -> str:
        """What a caller of the gateway is told. It names no address and no path."""
        return self._plain or self.message


class UsageError(Error):
    """An argument or a setting is wrong."""

    _plain = "The agent is not set up correctly."


class Declined(Error):
    """The gateway will not serve a request, whatever its dialect. Each front has its own status for each reason."""

    def __init__(self, reason: Reason, message: str, *, retry_after: int | None = None) -> None:
        super().__init__(message)
        self.reason = reason
        self.retry_after = retry_after


class StorageError(Error):
    """The log could not be read or written."""

    _plain = "The gateway could not use its task log."


class Unreachable(Error):
    """The agent did not answer."""

    _plain = "The agent could not be reached."


class Refused(Unreachable):
    """The agent turned the call away, for its credentials or its rate."""

    _plain = "The agent refused the gateway's call."


class NoCallersToken(Refused):
    """The agent is called with a token made from its caller's own, and none of that caller's is at hand."""

    _plain = "The agent acts as its caller, so it needs a JWT of the caller's that has not expired. It got no message."


class OutcomeUnknown(Unreachable):
    """The agent may have taken the message and acted on it, so sending it again may do the work twice."""

    _plain = "Outcome unknown: the agent may have acted on the message, but its answer did not arrive."


class Timeout(Error):
    """`timeout` or `deadline` ended the call. The task may still be running."""

    @property
    def plain(self) -> str:
        return f"The agent timed out. {'It got no message.' if self.unsent else 'Outcome unknown: it may have acted.'}"


class AgentError(Error):
    """The agent answered with a protocol error. `code` is its JSON-RPC number in A2A 1.0."""

    def __init__(
        self, message: str, *, code: int = Code.INTERNAL_ERROR, data: Any = None, task_id: str | None = None
    ) -> None:
        super().__init__(message, task_id=task_id)
        self.code = int(code)
        self.data = data


class TaskNotFound(AgentError):
    """No such task, or it is another caller's."""

    # fasta2a 0.2's client accepts this error only with exactly this text.
    def __init__(self, message: str = "Task not found", *, task_id: str | None = None) -> None:
        super().__init__(message, code=Code.TASK_NOT_FOUND, task_id=task_id)


class TaskNotCancelable(AgentError):
    """The task has already ended, or its agent would not stop."""

    def __init__(self, message: str, *, task_id: str | None = None) -> None:
        super().__init__(message, code=Code.TASK_NOT_CANCELABLE, task_id=task_id)


class QuestionClosed(AgentError):
    """A message names a task that is not waiting for it. Nothing was started."""

    def __init__(self, why: str, task_id: str) -> None:
        super().__init__(why, code=Code.UNSUPPORTED_OPERATION, task_id=task_id)


class TaskEnded(QuestionClosed):
    """Each front has its own names for a task and a context. `message` has Python's, and `plain` has A2A's."""

    def __init__(self, task_id: str, state: str, context_id: str) -> None:
        self.state, self.context_id = str(state), context_id
        super().__init__(self.advising(f'leave out task= and give context="{context_id}"'), task_id)

    @property
    def plain(self) -> str:
        return self.advising(f"leave out taskId and set contextId to {self.context_id}")

    def advising(self, how: str) -> str:
        ended = f"The task has already ended as {self.state}, so nothing was started."
        return f"{ended} To go on with its conversation, {how}."


class Undelivered(Exception):
    """A backend raises this when the turn's own message certainly did not reach its agent."""

    def __init__(self, error: Error) -> None:
        super().__init__(error)
        self.error = error


class TurnOver(Error):
    """An agent went on after its turn was stopped."""

    def __init__(self) -> None:
        super().__init__("The turn is over, and can report nothing more.")


class Failure(Exception):
    """A backend raises this to fail its task with these words. What caused it is kept for the operator."""


class Mismatch(Failure):
    """The code at hand does not reach the steps that the task has stored. Another process's code may."""

    def __init__(self, why: str) -> None:
        super().__init__(f"The task cannot go on, because its agent's code has changed. {why} Nothing new was run.")
        self.why = why


class BadReply(AgentError):
    """The agent's answer was not A2A, or was past a limit."""

    _plain = "The agent's reply was not valid A2A, or was too large."

    def __init__(self, message: str) -> None:
        super().__init__(message, code=Code.INVALID_AGENT_RESPONSE)


def agent_error(code: int, message: str, data: Any = None) -> AgentError:
    """The most specific error for a code that an agent sent."""
    if code == Code.TASK_NOT_FOUND:
        error: AgentError = TaskNotFound(message)
    elif code == Code.TASK_NOT_CANCELABLE:
        error = TaskNotCancelable(message)
    else:
        error = AgentError(message, code=code)
    error.data = data
    return error


def is_cut_off_once(error: BaseException) -> bool:
    """As opposed to the unknown outcome of some call that the function made."""
    return isinstance(error, OutcomeUnknown) and "step" in vars(error)
