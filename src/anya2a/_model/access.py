"""Who a call is from, and what that caller may do. `allows` is the only place that decides it."""

from collections.abc import Collection
from typing import Literal

from anya2a._model.content import Value

#: The account of whatever is done without signing in.
LOCAL = "local"
#: What marks a group in a list of accounts and groups.
GROUP = "group:"
#: How the `key` of a principal that signed in with a JWT begins. A space and its issuer follow, if that is known.
JWT = "jwt"


class Principal(Value, frozen=True):
    """The log stores this struct as JSON with each task, so its field names are part of the database format."""

    #: The account. Its tasks are private to it.
    id: str
    groups: tuple[str, ...] = ()
    #: How it is known: by a key or token, as any caller of a gateway that has no auth, as a user of this machine who
    #: holds the config anyway, as such a user's command on the database itself, or not at all.
    by: Literal["token", "open-gateway", "machine", "database", "nothing"] = "token"
    #: Its API key's id, or its token's issuer. It is no secret.
    key: str = ""


ANONYMOUS = Principal(LOCAL, by="open-gateway")
MACHINE_USER = Principal(LOCAL, by="machine")
DATABASE_USER = Principal(LOCAL, by="database")
STRANGER = Principal("", by="nothing")


class Access(Value, frozen=True):
    """Who may use a provider's agents."""

    #: Accounts and groups. None for every account.
    allow: frozenset[str] | None = None
    #: Anyone may read the card.
    public: bool = False


def only(*names: str) -> Access:
    return Access(frozenset(names))


def came_by_gateway(principal: Principal) -> bool:
    return principal.by in ("token", "open-gateway")


def allows(principal: Principal, access: Access) -> bool:
    if principal.by in ("machine", "database", "nothing"):
        return principal.by != "nothing"
    return access.allow is None or _is_among(principal, access.allow)


def is_operator(principal: Principal, operators: Collection[str]) -> bool:
    """It may see and cancel every task. A program that runs as `local`, such as an MCP bridge, is none."""
    return principal.by == "database" or (principal.by == "token" and _is_among(principal, operators))


def _is_among(principal: Principal, names: Collection[str]) -> bool:
    """An account is no group, whatever its issuer has named it."""
    by_name = principal.id in names and not principal.id.startswith(GROUP)
    return by_name or any(GROUP + group in names for group in principal.groups)
