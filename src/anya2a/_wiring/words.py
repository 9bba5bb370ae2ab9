"""Providers from what is typed on a command line, or given to `connect`."""

import hashlib
import re
import shlex
from pathlib import Path
from urllib.parse import urlsplit

from anya2a._backends.coding.clis import ACP_CLIS
from anya2a._backends.coding.settings import AcpProvider, ClaudeProvider
from anya2a._backends.command import CommandProvider
from anya2a._backends.function.agent import PythonProvider
from anya2a._backends.function.targets import name_of
from anya2a._config.schema import A2AProvider, AgentCoreProvider, AnyRemote
from anya2a._model.errors import UsageError
from anya2a._model.hosts import is_url
from anya2a._model.settings import Provider

#: No one's own module has this name, since the standard library does.
_COMMAND_PREFIX = "cmd:"


def remote_at(address: str, name: str | None = None) -> AnyRemote | None:
    """The provider for a URL or an AgentCore ARN. None for anything else."""
    address = address.strip()
    if is_url(address):
        return A2AProvider(name=name or _url_name(address), base_url=address)
    if address.startswith("arn:"):
        return AgentCoreProvider(name=name or _slug(address.rpartition("/")[2]), arn=address)
    return None


def function_at(what: str) -> dict[str, str] | None:
    """The provider for `[NAME=]module:function`. Only a command line may name code so, since a name may be a user's."""
    provider = provider_for(what) if ":" in what and not remote_at(what) else None
    if not isinstance(provider, PythonProvider):
        return None
    return {"type": "python", "name": provider.name, "target": provider.target}


def provider_for(what: str) -> Provider:
    """The provider for `[NAME=]WHAT`."""
    named = re.match(r"([^=:/]*)=(.*)", what, re.DOTALL)
    name, what = named.groups() if named else (None, what)
    try:
        if what == "claude":
            return ClaudeProvider(name=name or what)
        if what in ACP_CLIS:
            return AcpProvider(name=name or what, command=list(ACP_CLIS[what].command))
        if remote := remote_at(what, name):
            return remote
        if what.startswith(_COMMAND_PREFIX) and (command := shlex.split(what.removeprefix(_COMMAND_PREFIX))):
            return CommandProvider(name=name or _slug(Path(command[0]).stem), command=command)
        source, _, function = what.rpartition(":")
        if source and function.replace(".", "").isidentifier():
            return PythonProvider(name=name or _slug(name_of(what)), target=what)
    except ValueError as error:
        raise UsageError(f"Cannot serve this: {error}.") from None
    choices = f"a URL, module:function, 'cmd:PROGRAM ARG...', or one of claude, {', '.join(ACP_CLIS)}"
    raise UsageError(f"Cannot tell what {what!r} is. Give {choices}.")


def _url_name(url: str) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:
        return "agent"  # The client says what is wrong with it.
    return _slug(parts.netloc.rpartition("@")[2] + parts.path.partition("/.well-known/")[0])


def _slug(text: str) -> str:
    slug = re.sub(r"[^a-zA-Z0-9_.]+", "-", text).strip("-.") or "agent"
    return slug if len(slug) <= 128 else f"{slug[:111]}-{hashlib.sha256(slug.encode()).hexdigest()[:16]}"
