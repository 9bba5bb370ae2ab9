"""Calls to one agent, on whichever route works.

A call moves on to the next route only when the agent has said that it does not know the request. So trying routes
never makes an agent act twice.
"""

import asyncio
import logging
import os
import time
import uuid
from collections.abc import Iterator
from typing import TypeVar

from msgspec.structs import replace

from anya2a._client.auth.caller import for_every_caller
from anya2a._client.calls.route import HttpFailure, Replies, Route
from anya2a._client.discovery.cards import checked_card
from anya2a._client.discovery.routes import Discovery, discover
from anya2a._client.http.addresses import shown
from anya2a._client.http.session import Http
from anya2a._client.options import Options
from anya2a._model import exact, origin
from anya2a._model.card import Card, Flaw, filter_skills
from anya2a._model.errors import AgentError, BadReply, Code, Error
from anya2a._model.filters import unmatched
from anya2a._model.idempotency import KEYS_EXTENSION
from anya2a._model.limits import MAX_CARD
from anya2a._model.questions import with_question
from anya2a._model.task import Send, Task
from anya2a._wire.bindings.table import dialect_named
from anya2a._wire.call import Call, Op, with_message
from anya2a._wire.cards.writer import OLD_EXTENDED_CARD

logger = logging.getLogger("anya2a.cards")
#: Commands that show cards mute the other one.
filter_logger = logging.getLogger("anya2a.filters")

T = TypeVar("T")

#: Seconds between the renewals that calls set off, for cards that may not be cached at all.
_BETWEEN_RENEWALS = 1.0
_RENEWAL_WAIT = 3.0  # Seconds. Someone is waiting to see the card, and the stale one will nearly always do.

#: Errors with which an agent declines a message, leaving its task as it was.
_DECLINED = {
    Code.TASK_NOT_FOUND,
    Code.INVALID_REQUEST,
    Code.INVALID_PARAMS,
    Code.CONTENT_TYPE_NOT_SUPPORTED,
    Code.EXTENSION_SUPPORT_REQUIRED,
}


class Link:
    def __init__(self, options: Options) -> None:
        if options.dialect:
            dialect_named(options.dialect)
        self.options = options
        self.http = Http(options)
        #: What had to be read around in the agent's replies.
        self.habits: dict[Flaw, None] = {}
        self._found: Discovery | None = None
        self._found_at = self._fresh_until = 0.0
        self._finding: asyncio.Task[Discovery] | None = None
        self._route: Route | None = None  # The one that the agent last took a message on.
        self._refuses_streams = self._streams_without_cr = False
        self._filter_reported = False

    async def aclose(self) -> None:
        await self.http.close()

    async def found(self) -> Discovery:
        """The card and routes, for a call. One that has gone stale is used while it is renewed."""
        if self._found is None:
            try:
                return await asyncio.shield(self._find())
            except Error as error:
                # Each caller gets an error of its own, since each will put its task's id on it.
                own = type(error).__new__(type(error), *error.args)
                vars(own).update(vars(error), unsent=True)
                raise own from None
        if time.monotonic() > self._fresh_until and time.monotonic() > self._found_at + _BETWEEN_RENEWALS:
            self._find()
        return self._found

    async def card(self) -> Card:
        """The card, renewed first if it has gone stale. If that fails or is slow, the stale one."""
        if self._found is not None and time.monotonic() > self._fresh_until:
            await asyncio.wait([self._find()], timeout=_RENEWAL_WAIT)
        return filter_skills((await self.found()).card, self.options.allow_skills, self.options.block_skills)

    async def extended_card(self) -> Card:
        """The public card, if the agent claims no other or will not give it."""
        public, options = await self.card(), self.options
        if not public.extended_card:
            return public
        try:
            with for_every_caller():
                card = checked_card(await self._fetch_extended(), options.trusted_keys, "The extended card")
        except Error as error:
            logger.warning("No extended card from %s: %s", shown(self.http.url), error)
            return public
        return filter_skills(options.platform.card(card), options.allow_skills, options.block_skills)

    async def _fetch_extended(self) -> bytes:
        route = await self.best_route()
        if route.dialect.name == "0.2":  # It has no method for this.
            path = route.url.raw_path.rpartition("/")[0] + OLD_EXTENDED_CARD
            response = await self.http.get(route.url.with_path(path, encoded=True))
            if response.status == 200:
                return await response.read_all(self.options.patience, MAX_CARD)
            response.close()
        return exact.dumps(await self.call(Call(Op.EXTENDED_CARD), dict))

    def _find(self) -> asyncio.Task[Discovery]:
        """Callers that come at once share one discovery."""
        if self._finding is None:
            with for_every_caller():
                self._finding = asyncio.create_task(discover(self.http, self._found), name="anya2a-discovery")
            self._finding.add_done_callback(self._discovered)
            self.http.tasks.add(self._finding)
        return self._finding

    def _discovered(self, done: asyncio.Task[Discovery]) -> None:
        self._finding, self._found_at = None, time.monotonic()
        if not done.cancelled() and done.exception() is None:
            found = done.result()
            if self.options.platform.holds_connections(found.card):
                self.http.transport.hold_connections()
            if self._found is None or (self._found.card, self._found.routes) != (found.card, found.routes):
                self._route, self._refuses_streams = None, False
            self._found, self._fresh_until = found, self._found_at + found.fetched.life
            self._check_filter(found.card)

    def _check_filter(self, card: Card) -> None:
        named = self.options.allow_skills or self.options.block_skills
        if not self._filter_reported and (problem := unmatched("skill", named, [each.id for each in card.skills])):
            self._filter_reported = True
            which = "allowed" if self.options.allow_skills else "blocked"
            filter_logger.warning("The %s skills of %s: %s", which, shown(self.http.url), problem)

    async def best_route(self) -> Route:
        found = await self.found()
        return self._route or found.routes[0]

    async def open(self, call: Call, wait: float | None) -> Replies:
        """Make a call, and return its replies once the first has come. `wait` bounds the silence before that."""
        found, call = await self.found(), self.options.platform.call(_outgoing(call))
        refusals: list[AgentError] = []
        for route in self._routes(call, found):
            for way in self._ways(call, route, found):
                try:
                    # A plain send may be silent for as long as the work takes.
                    silence = None if way.op is Op.SEND else wait
                    replies = await route.open(self.http, way, silence)
                except AgentError as error:
                    if not _not_understood(error, route, way):
                        error.unsent |= error.code in _DECLINED
                        raise
                    refusals.append(error)
                    continue
                # Get and cancel are alike in several dialects, so only a send proves a route.
                if call.send:
                    self._route = route
                    self._refuses_streams |= way.op is not call.op
                    self._streams_without_cr = replies.streamed and not replies.parser.has_cr
                return replies
        refusals[0].unsent = True
        if call.send:
            self._fresh_until = 0  # The agent may have moved, and its card would say where to.
        place = None if self.http.endpoint or self.options.platform.binding else found.fetched.place
        if place and isinstance(refusals[0], HttpFailure):
            refusals[0].advise(f"The card at {shown(place)} gave that address. If it is wrong, set the endpoint.")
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
        plain = replace(streamed if self.options.platform.sends_wait else call, op=Op.SEND)
        return [streamed, plain] if found.card.streaming and not self._refuses_streams else [plain]

    async def streams(self) -> bool:
        return (await self.found()).card.streaming and not self._refuses_streams

    async def honours_keys(self) -> bool:
        return any(each.uri == KEYS_EXTENSION for each in (await self.found()).card.extensions)

    async def resubscribes(self) -> bool:
        """Whether a subscription is safe to try.

        a2a-sdk 0.3.26 stores each chunk again for each subscriber, which spoils its task for good. Its streams end
        their lines in CRLF, so before 1.0 only an agent that has been seen to stream without that is subscribed to.
        """
        is_current = (await self.best_route()).dialect.codec.version == "1.0"
        return await self.streams() and (is_current or self._streams_without_cr)

    async def call(self, call: Call, expected: type[T]) -> T:
        """A call that has one reply."""
        replies = await self.open(call, self.options.patience)
        replies.close()
        if not isinstance(result := replies.ahead, expected):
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


def _outgoing(call: Call) -> Call:
    """A send with what A2A has no field for: its depth, and the question that it answers."""
    if (send := call.send) is None:
        return call
    if send.question:
        send = with_message(send, metadata=with_question(send.message.metadata, send.question))
    return replace(call, send=send, depth=origin.depth_here(os.environ))


def _not_understood(error: AgentError, route: Route, call: Call) -> bool:
    if error.code == Code.UNSUPPORTED_OPERATION:
        return call.op is Op.STREAM and "stream" in error.message.lower()
    if error.code == Code.INVALID_REQUEST:
        # How a2a-min and the early Python SDK answer a method that they do not know.
        return not route.claimed or error.message == "Request payload validation error"
    return error.code in (Code.METHOD_NOT_FOUND, Code.VERSION_NOT_SUPPORTED)
