"""Who a call is from, and which agents that caller may use. `allows` is the only place that decides it."""

from typing import Literal

from anya2a._model.content import Value

#: The account of whatever is done without signing in.
LOCAL = "local"


class Principal(Value, frozen=True):
    """The log stores this struct as JSON with each task, so its field names are part of the database format."""

    #: The account. Its tasks are private to it.
    id: str
    groups: tuple[str, ...] = ()
    #: How it is known: by a key or token, as any caller of a gateway that has no auth, as a user of this machine who
    #: holds the config and the database anyway, or not at all.
    by: Literal["token", "open-gateway", "machine", "nothing"] = "token"


ANONYMOUS = Principal(LOCAL, by="open-gateway")
MACHINE_USER = Principal(LOCAL, by="machine")
STRANGER = Principal("", by="nothing")


class Access(Value, frozen=True):
    """Who may use a provider's agents."""

    #: None for every account.
    owner: str | None = None
    #: Anyone may read the card.
    public: bool = False


def allows(principal: Principal, access: Access) -> bool:
    if principal.by in ("machine", "nothing"):
        return principal.by == "machine"
    return access.owner in (None, principal.id)
