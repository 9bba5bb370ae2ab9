"""What the parts of the config have in common. A backend's own settings are a kind of `Provider`."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from anya2a._model import ids, persona
from anya2a._model.access import GROUP
from anya2a._model.interfaces import Traits
from anya2a._model.limits import MAX_REPLY, MIB

Seconds = Annotated[float, Meta(gt=0, le=1e9)]
Text = Annotated[str, Meta(min_length=1)]


class Section(Struct, frozen=True, kw_only=True, rename="camel"):
    #: Settings that people look for in this section, and the flags that they are.
    flags: ClassVar[dict[str, str]] = {}
    #: Why it may not be stated with nothing in it, if that would mislead.
    if_empty: ClassVar[str | None] = None

    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"  # Values may be secrets.


class AgentLimits(Section, frozen=True, kw_only=True):
    #: Turns that may be running at once, for all accounts and on all replicas.
    tasks: Annotated[int, Meta(gt=0, le=2**31)] | None = None


def check_accounts_and_groups(key: str, names: Sequence[str]) -> None:
    for name in names:
        own = name.removeprefix(GROUP)
        if not ids.is_owner(own) or own == "*" or (own == name and re.match(r"(?i)groups? *:", name)):
            raise ValueError(f'{key} takes accounts and groups, as in ["ann", "group:hr"], not {name!r}')


class Provider(Section, frozen=True, kw_only=True, tag_field="type"):
    """The keys that every provider has. A kind of provider adds its own, and its `tag` is the config's `type`."""

    traits: ClassVar[Traits] = Traits()
    #: Its callers can run programs on this machine, so a gateway with accounts must be told whose it is.
    runs_programs: ClassVar[bool] = False

    name: str
    deadline: Seconds | None = None
    max_reply: Annotated[int, Meta(gt=0)] = MAX_REPLY
    owner: Text | None = None
    #: Accounts and groups. An empty list lets no account in.
    allow: list[str] | None = None
    limits: AgentLimits = AgentLimits()
    #: Its card needs no credentials.
    public: bool = False
    #: Every account may use it, although it runs programs on this machine.
    shared: bool = False

    def __post_init__(self) -> None:
        if not ids.is_id_part(self.name):
            raise ValueError(f"the name {self.name!r} must be 1 to 128 letters, digits, '_', '.' or '-'")
        if self.name == persona.PROVIDER:
            raise ValueError(f"the name {self.name!r} is kept for the personas that are made at run time")
        if self.owner and self.shared:
            raise ValueError("an agent that has an owner cannot also be shared")
        if self.allow is not None and (self.owner or self.shared):
            raise ValueError("allow says who may use the agent, so it takes neither owner nor shared beside it")
        if (self.owner or "").startswith(GROUP):
            raise ValueError(f'an owner is one account. For a group, write "allow": ["{self.owner}"]')
        check_accounts_and_groups("allow", self.allow or ())

    def definition(self, folder: Path) -> list[object]:
        """Its code, in a config in this folder. Logs hold a digest of this, so it is part of the database format."""
        return [self.__struct_config__.tag, str(folder)]


class Place(Struct, frozen=True, kw_only=True):
    """What a backend is told of where it runs."""

    #: The config's.
    folder: Path
    #: Those of the process, and then those of the config's `.env`.
    variables: Callable[[], Mapping[str, str]]
    #: The process is anya2a's own, so no program that hosts it has an event loop to share.
    own_process: bool = False

    def path(self, stated: str) -> Path:
        """What a path in the config means, whatever the working folder is."""
        return self.folder / Path(stated).expanduser()


class McpSettings(Section, frozen=True, kw_only=True):
    skills: bool = False
    #: Seconds after which a task that is still working is handed back.
    #: OpenCode and Claude Desktop give up on a call after 60 seconds.
    wait: Seconds = 45
    max_message: Annotated[int, Meta(gt=0)] = MIB
    #: Codex shows a model about 12 kB of a result.
    page_size: Annotated[int, Meta(ge=100)] = 10_000
