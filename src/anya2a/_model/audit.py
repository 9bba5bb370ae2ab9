"""A line of the audit trail. It holds ids, and never a message's content or a secret."""

from typing import Literal

from msgspec import Struct

Action = Literal[
    "request",
    "use",
    "send",
    "answer",
    "approve",
    "deny",
    "read",
    "list",
    "cancel",
    "retry",
    "delete",
    "set-webhook",
    "create-persona",
    "change-persona",
    "delete-persona",
    "create-key",
    "revoke-key",
    "read-audit",
    "export",
    "erase",
]


class Act(Struct, frozen=True, array_like=True):
    """A row of `audit`, in the order of its columns."""

    id: str
    at: int
    #: Empty for a caller who did not sign in.
    account: str
    key: str
    address: str
    action: Action
    agent: str = ""
    #: A task's id, or a key's.
    subject: str = ""
    #: The account whose task or key it is.
    owner: str = ""
    #: Why it was refused. Empty if it was allowed.
    refused: str = ""
    #: Like refusals within a minute share a row.
    times: int = 1


class AuditQuery(Struct, frozen=True, kw_only=True):
    """Which lines to read. They come newest first."""

    #: Matches the one who acted, and the one whose task or key it was.
    account: str | None = None
    agent: str | None = None
    subject: str | None = None
    action: Action | None = None
    only_refused: bool = False
    since: int = 0
    #: The id of the last line of the page before.
    before: str = "z"
    limit: int = 100
