"""What the config says of a coding CLI. Reading a config imports only this, and not the agent."""

import socket
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field

from anya2a._model.interfaces import Traits
from anya2a._model.settings import Provider, Seconds

Permissions = Literal["ask", "read-only", "allow"]


class CodingProvider(Provider, frozen=True, kw_only=True):
    traits = Traits(in_order=True, host_bound=True)
    runs_programs = True

    cwd: str = "."
    env: dict[str, str] = {}
    description: str | None = None
    permissions: Permissions = "ask"
    approval_timeout: Seconds = 600
    #: A CLI's process takes 150 to 700 MB.
    concurrency: Annotated[int, Meta(ge=1, le=1000)] = 4
    idle: Annotated[float, Meta(ge=0, le=86400)] = 60
    command: Annotated[list[str], Meta(min_length=1)]

    def definition(self, folder: Path) -> list[object]:
        return ["coding", self.command, str(folder / self.cwd), socket.gethostname()]  # Its conversations stay there.


class ClaudeProvider(CodingProvider, frozen=True, kw_only=True, tag="claude"):
    command: Annotated[list[str], Meta(min_length=1)] = field(default_factory=lambda: ["claude"])


class AcpProvider(CodingProvider, frozen=True, kw_only=True, tag="acp"):
    pass
