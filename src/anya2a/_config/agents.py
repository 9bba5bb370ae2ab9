"""Make agents from providers, and providers from what is typed on a command line."""

import hashlib
import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import msgspec

from anya2a._backends.command import CommandAgent
from anya2a._backends.deferred import DeferredAgent
from anya2a._backends.function import FunctionAgent, load_function
from anya2a._config.files import Config, expand
from anya2a._config.schema import A2AProvider, AnyProvider, CommandProvider, PythonProvider
from anya2a._hub.run import Hosted
from anya2a._model import exact, ids
from anya2a._model.errors import UsageError
from anya2a._model.hosts import is_url
from anya2a._model.interfaces import Agent

P = TypeVar("P", bound=AnyProvider)

#: No one's own module has this name, since the standard library does.
_COMMAND_PREFIX = "cmd:"
#: Function names that say less than their module's.
_GENERIC_NAMES = ("agent", "main", "run")


def host(provider: AnyProvider, config: Config, *, shares_contexts: bool = False) -> Hosted:
    """Nothing is imported, expanded or contacted until the agent is first used."""

    def build() -> Agent:
        try:
            return _backend(_expanded(provider), config.folder, shares_contexts)
        except UsageError as error:
            place = f"{config.source}: {provider.name}: " if config.source else ""
            raise UsageError(place + error.message, unsent=True) from error

    agent = DeferredAgent(build, resumes=isinstance(provider, A2AProvider))
    definition = _definition(provider, config.folder)
    return Hosted(f"{provider.name}/{ids.DEFAULT}", agent, definition, provider.deadline, provider.max_reply)


def host_function(name: str, function: Callable[..., object]) -> Hosted:
    if not ids.is_id_part(name):
        raise UsageError(f"The name {name!r} must be 1 to 128 letters, digits, '_', '.' or '-'.")
    where = f"{getattr(function, '__module__', '')}:{getattr(function, '__qualname__', name)}"
    return Hosted(f"{name}/{ids.DEFAULT}", FunctionAgent(function), _digest(["python", where, str(Path.cwd())]))


def provider_for(what: str, *, allow_http: bool = False) -> AnyProvider:
    """The provider for `[NAME=]WHAT`."""
    named = re.match(r"([^=:/]*)=(.*)", what, re.DOTALL)
    name, what = named.groups() if named else (None, what)
    try:
        if is_url(what):
            return A2AProvider(name=name or url_name(what), base_url=what.strip(), allow_http=allow_http)
        if what.startswith(_COMMAND_PREFIX) and (command := shlex.split(what.removeprefix(_COMMAND_PREFIX))):
            return CommandProvider(name=name or _slug(Path(command[0]).stem), command=command)
        source, _, function = what.rpartition(":")
        if source and function.replace(".", "").isidentifier():
            module = Path(source).stem if source.endswith(".py") else source.rpartition(".")[2]
            return PythonProvider(name=name or _slug(module if function in _GENERIC_NAMES else function), target=what)
    except ValueError as error:
        raise UsageError(f"Cannot serve this: {error}.") from None
    raise UsageError(f"Cannot tell what {what!r} is. Give a URL, module:function, or 'cmd:PROGRAM ARG...'.")


def url_name(url: str) -> str:
    try:
        parts = urlsplit(url.strip())
    except ValueError:
        return "agent"  # The client says what is wrong with it.
    return _slug(parts.netloc.rpartition("@")[2] + parts.path.partition("/.well-known/")[0])


def _slug(text: str) -> str:
    slug = re.sub(r"[^a-zA-Z0-9_.]+", "-", text).strip("-.") or "agent"
    return slug if len(slug) <= 128 else f"{slug[:111]}-{_digest(text)[:16]}"


def _expanded(provider: P) -> P:
    return msgspec.convert(expand(msgspec.to_builtins(provider)), type(provider))


def _backend(provider: AnyProvider, folder: Path, shares_contexts: bool) -> Agent:
    match provider:
        case PythonProvider():
            return FunctionAgent(load_function(provider.target, folder), provider.description)
        case CommandProvider():
            cwd = folder / Path(provider.cwd).expanduser()
            return CommandAgent(provider.name, provider.command, cwd, provider.env, provider.description)
        case A2AProvider():
            from anya2a._backends.remote import RemoteAgent  # aiohttp takes a fifth of a second to import.
            from anya2a._client.options import Options

            options = Options(
                url=provider.base_url,
                headers=provider.headers,
                dialect=provider.dialect,
                timeout=provider.timeout,
                allow_http=provider.allow_http,
                max_reply=provider.max_reply,
            )
            return RemoteAgent(options, shares_contexts=shares_contexts)


def _definition(provider: AnyProvider, folder: Path) -> str:
    """What makes an agent the same agent. Settings that can change without harm to its tasks are left out."""
    match provider:
        case PythonProvider():
            return _digest(["python", provider.target, str(folder)])
        case CommandProvider():
            return _digest(["command", provider.command, str(folder / provider.cwd)])
        case A2AProvider():
            url = provider.base_url.rstrip("/")
            if not provider.headers and not any(mark in url for mark in "?@$"):
                return url  # It holds no secret, and it is all that another command needs to carry a task on.
            public = re.sub(r"//[^/]*@", "//", url.partition("?")[0])
            return _digest(["a2a", public, sorted(map(str.lower, provider.headers)), str(folder) if "$" in url else ""])


def _digest(value: object) -> str:
    return hashlib.sha256(exact.dumps(value)).hexdigest()[:32]
