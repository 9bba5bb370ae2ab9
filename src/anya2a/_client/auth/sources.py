"""Where a secret comes from: a value, a variable, a function or a command."""

import asyncio
import inspect
import logging
import os
import re
import shutil
import time
import weakref
from abc import ABC, abstractmethod
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from anya2a._client.auth.base import Outgoing
from anya2a._model.errors import Error, Refused, UsageError

logger = logging.getLogger("anya2a")

TokenFunction = Callable[[], str | Awaitable[str | None] | None]

#: Seconds that a token is used for when its issuer does not say, unless an agent refuses it sooner. `az` and `gcloud`
#: hand out cached tokens, but none with less than five minutes to live.
UNSTATED_LIFE = 300.0
_COMMAND_SECONDS = 60  # A command may have to start a runtime and then sign in over the network.


class Source(ABC):
    label: str

    @abstractmethod
    async def get(self, request: Outgoing) -> str | None:
        """The secret, or None to go without."""

    def forget(self, refused: Outgoing) -> None:  # noqa: B027
        """Drop a cached secret, if it is the one that was refused."""


class Value(Source):
    label = "value"

    def __init__(self, value: str) -> None:
        self._value = value.strip()

    async def get(self, request: Outgoing) -> str | None:
        return self._value or None


class Variable(Source):
    """Read at each request, so that it can be set or changed later."""

    def __init__(self, name: str, *, warns: bool = True) -> None:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):  # Not quoted, since it may be the secret itself.
            raise UsageError("env and envVar take the name of a variable, such as AGENT_TOKEN, and not its value.")
        self.label = f"${name}"
        self._name = name
        self._warns = warns

    async def get(self, request: Outgoing) -> str | None:
        value = request.variables.get(self._name, "").strip()
        if not value and self._warns:
            self._warns = False
            logger.warning("The variable %s is not set, so %s is called without it.", self._name, request.url.origin())
        return value or None


class Function(Source):
    """Called for each request. It does its own caching, as the cloud SDKs' credentials do."""

    label = "function"

    def __init__(self, function: TokenFunction) -> None:
        self._function = function

    async def get(self, request: Outgoing) -> str | None:
        try:
            is_async = inspect.iscoroutinefunction(self._function)
            token = self._function() if is_async else await asyncio.to_thread(self._function)
            token = await token if inspect.isawaitable(token) else token
        except Exception as error:
            raise Refused(f"The function that gives the token raised {type(error).__name__}.", unsent=True) from error
        if token is not None and not isinstance(token, str):
            raise UsageError(f"The function that gives the token returned a {type(token).__name__}.", unsent=True)
        return token.strip() if token else None


class Expiring(Source):
    """A token that is fetched once for all who need it, and again shortly before it runs out."""

    def __init__(self) -> None:
        self._token: str | None = None
        self._renew_at = self._expires_at = 0.0
        # Each blocking connection has an event loop of its own.
        self._fetching = weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Task[str]]()

    @abstractmethod
    async def fetch(self, request: Outgoing) -> tuple[str, float]:
        """A new token, and the seconds that it lasts."""

    async def get(self, request: Outgoing) -> str | None:
        # The wall clock, since a monotonic one stops while a laptop sleeps and the token's life does not.
        if self._token and time.time() < self._renew_at:
            return self._token
        loop = asyncio.get_running_loop()
        if not (fetching := self._fetching.get(loop)):
            fetching = self._fetching[loop] = loop.create_task(self._renew(request), name="anya2a-token")
            fetching.add_done_callback(self._fetched)
            request.tasks.add(fetching)
        await asyncio.wait([fetching])
        try:
            # It is cancelled when the connection that began it closes, and that may be another than ours.
            return await self.get(request) if fetching.cancelled() else fetching.result()
        except Error as error:
            if self._token and time.time() < self._expires_at:
                return self._token  # Renewing early failed, and there is time to try again.
            raise type(error)(error.message, unsent=True) from None

    def forget(self, refused: Outgoing) -> None:
        if self._token in refused.secrets:  # Otherwise another call has already renewed it.
            self._token = None

    async def _renew(self, request: Outgoing) -> str:
        began = time.time()
        token, seconds = await self.fetch(request)
        self._token, self._expires_at = token, began + seconds
        self._renew_at = self._expires_at - min(60, seconds / 4)
        return token

    def _fetched(self, done: asyncio.Task[str]) -> None:
        del self._fetching[done.get_loop()]
        if not done.cancelled():
            done.exception()  # Its waiters may all have gone.


class Command(Expiring):
    def __init__(self, command: Sequence[str]) -> None:
        if isinstance(command, str) or not command:
            raise UsageError('command must be a list of words, such as ["gcloud", "auth", "print-access-token"].')
        super().__init__()
        self._command = list(command)
        self.label = f"command {os.path.basename(command[0])}"

    async def fetch(self, request: Outgoing) -> tuple[str, float]:
        program, *arguments = self._command
        path = shutil.which(program) or program  # On Windows `az` and `gcloud` are .cmd files, which only this finds.
        try:
            process = await asyncio.create_subprocess_exec(
                path, *arguments, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, env=request.variables
            )
        except OSError as error:
            raise Refused(f"Cannot run {program} to get a token: {error.strerror}.") from None
        try:
            stdout, stderr = await asyncio.wait_for(process.communicate(), _COMMAND_SECONDS)
        except TimeoutError:
            raise Refused(f"{program} gave no token in {_COMMAND_SECONDS} seconds.") from None
        finally:
            with suppress(ProcessLookupError):
                process.kill()
        words = stdout.decode("utf-8-sig", "replace").split()
        if process.returncode:
            advice = " ".join(stderr.decode(errors="replace").split())[-300:]
            raise Refused(f"{program} gave no token, and exited with status {process.returncode}. {advice}".strip())
        if len(words) != 1:
            raise Refused(f"{program} must print the token and nothing else. It printed {len(words)} words.")
        return words[0].strip('"'), UNSTATED_LIFE


def source_of(
    value: str | TokenFunction | None, env: str | None, command: Sequence[str] | None = None, *, what: str = "token"
) -> Source:
    if [value, env, command].count(None) != 2:
        raise UsageError(f"Give exactly one source for the {what}: its value, a variable or a command.")
    if env is not None:
        return Variable(env)
    if command is not None:
        return Command(command)
    if callable(value):
        return Function(value)
    if not isinstance(value, str):
        raise UsageError(f"The {what} must be text, or a function that returns it.")
    return Value(value)
