"""Calls to one agent, on whichever route works."""

import asyncio
import copy
import time
import uuid
from collections.abc import Iterator
from typing import TypeVar

from msgspec.structs import replace

from anya2a._client.discovery import Discovery, discover
from anya2a._client.http import Http
from anya2a._client.options import Options
from anya2a._client.route import Replies, Route
from anya2a._model.errors import AgentError, BadReply, Code, Error
from anya2a._model.task import Send, Task
from anya2a._wire.call import Call, Op
from anya2a._wire.dialects import dialect_named

T = TypeVar("T")

#: Seconds after which the card is fetched again. Calls go on with the old one meanwhile.
_CARD_SECONDS = 300

#: Errors that turn a message away at the door, leaving its task as it was.
_TURNED_AWAY = frozenset(
    {
        Code.TASK_NOT_FOUND,
        Code.INVALID_REQUEST,
        Code.INVALID_PARAMS,
        Code.CONTENT_TYPE_NOT_SUPPORTED,
        Code.EXTENSION_SUPPORT_REQUIRED,
    }
)


class Link:
    def __init__(self, options: Options) -> None:
        if options.dialect:
            dialect_named(options.dialect)
        self.options = options
        self._http = Http(options)
        self._found: Discovery | None = None
        self._found_at = 0.0
        self._finding: asyncio.Task[Discovery] | None = None
        self._route: Route | None = None  # The one that the agent last took a message on.
        self._refuses_streams = False

    async def close(self) -> None:
        if self._finding:
            self._finding.cancel()
            await asyncio.wait([self._finding])
        await self._http.close()

    async def found(self) -> Discovery:
        """The card and routes. Callers that come at once share one discovery."""
        if self._found is not None:
            if time.monotonic() - self._found_at > _CARD_SECONDS:
                self._find()
            return self._found
        try:
            return await asyncio.shield(self._find())
        except Error as error:
            # Each caller gets an error of its own, since each will put its task's id on it.
            own = copy.copy(error)
            own.unsent = True
            raise own from error

    def _find(self) -> asyncio.Task[Discovery]:
        if self._finding is None:
            self._finding = asyncio.create_task(discover(self._http, self.options), name="anya2a-discovery")
            self._finding.add_done_callback(self._discovered)
        return self._finding

    def _discovered(self, done: asyncio.Task[Discovery]) -> None:
        self._finding, self._found_at = None, time.monotonic()
        if not done.cancelled() and done.exception() is None:
            if self._found != done.result():
                self._route, self._refuses_streams = None, False
            self._found = done.result()

    async def best_route(self) -> Route:
        found = await self.found()
        return self._route or found.routes[0]

    async def open(self, call: Call, wait: float | None) -> Replies:
        """Make a call, and return its replies once the first has come. `wait` bounds the silence before that.

        If the agent says that it does not know the request, it has not acted on it, so the next way is tried.
        """
        found = await self.found()
        refusals: list[AgentError] = []
        for route in self._routes(call, found):
            for way in self._ways(call, route, found):
                try:
                    # A plain send may be silent for as long as the work takes.
                    silence = None if way.op is Op.SEND else wait
                    replies = await route.open(self._http, way, self.options.patience, silence)
                except AgentError as error:
                    if not _not_understood(error, route, way):
                        error.unsent = error.code in _TURNED_AWAY
                        raise
                    refusals.append(error)
                    continue
                # Get and cancel are alike in several dialects, so only a send proves a route.
                if call.send:
                    self._route = route
                    self._refuses_streams |= way.op is not call.op
                return replies
        refusals[0].unsent = True
        raise refusals[0]

    def _routes(self, call: Call, found: Discovery) -> Iterator[Route]:
        proven = self._route
        if proven:
            yield proven
        if call.send or not proven:
            yield from (route for route in found.routes if route != proven)

    def _ways(self, call: Call, route: Route, found: Discovery) -> list[Call]:
        if call.send and route.dialect.codec.client_names_tasks:
            call = replace(call, send=named(call.send))
        if call.op is not Op.STREAM or call.send is None:
            return [call]
        streamed = replace(call, send=replace(call.send, wait=True))
        plain = replace(call, op=Op.SEND)
        return [streamed, plain] if found.card.streaming and not self._refuses_streams else [plain]

    async def resubscribes(self) -> bool:
        # Only 1.0 promises an opening snapshot. Worse, a2a-sdk 0.3.26 stores each chunk again for each subscriber.
        promised = (await self.best_route()).dialect.codec.version == "1.0"
        return promised and (await self.found()).card.streaming and not self._refuses_streams

    async def call(self, call: Call, expected: type[T]) -> T:
        """A call that has one reply."""
        result = (await self.open(call, self.options.patience)).only()
        if not isinstance(result, expected):
            raise BadReply(f"The agent answered with a {type(result).__name__}, not a {expected.__name__}.")
        return result

    async def get(self, task_id: str) -> Task:
        return await self.call(Call(Op.GET, task_id), Task)


def named(request: Send) -> Send:
    """The request with the task and context ids that a 0.1 client must choose."""
    message = request.message
    if message.task_id:
        return request
    message = replace(message, context_id=message.context_id or str(uuid.uuid4()))
    return replace(request, message=message, task_name=request.task_name or str(uuid.uuid4()))


def _not_understood(error: AgentError, route: Route, call: Call) -> bool:
    if error.code == Code.UNSUPPORTED_OPERATION:
        return call.op is Op.STREAM and "stream" in error.message.lower()
    if error.code == Code.INVALID_REQUEST:
        return not route.claimed  # How a2a-min answers a method that it does not know.
    return error.code in (Code.METHOD_NOT_FOUND, Code.VERSION_NOT_SUPPORTED)
