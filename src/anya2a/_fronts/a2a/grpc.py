"""A2A 1.0 callers over gRPC. A request's `tenant` names the agent."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from functools import partial
from typing import TypeVar
from urllib.parse import unquote

import grpc
from msgspec import Struct

from anya2a._fronts.a2a.cards import agent_base
from anya2a._fronts.a2a.dispatch import dispatch
from anya2a._fronts.site import Caller, Site
from anya2a._http.responses import for_caller
from anya2a._model.access import STRANGER
from anya2a._model.content import Message
from anya2a._model.errors import Declined
from anya2a._model.trace import TRACE_HEADERS, trace_headers
from anya2a._wire.bindings.grpc import SERVICE
from anya2a._wire.bindings.protobuf import MESSAGES, STATUS_TRAILER, GrpcExchange, brief
from anya2a._wire.call import Call
from anya2a._wire.dialects.fields import Json

T = TypeVar("T")
Context = grpc.aio.ServicerContext[bytes, bytes]

_CODES = {code.value[0]: code for code in grpc.StatusCode}
_NO_AGENT = "There is no such agent. Send the tenant that its card names."


class GrpcFront(Struct, kw_only=True):
    site: Site
    #: The gateway's own on HTTP, for the extended card.
    url: str
    #: `ipv4` or `ipv6`, as the HTTP port has it.
    family: str
    #: Seconds for one message to come in, or to go out.
    timeout: float
    max_depth: int
    #: It is told the name of each call's status.
    count: Callable[[str], None] = lambda status: None

    def handler(self) -> grpc.GenericRpcHandler:
        # On the wire any call is two streams. Served as that, a caller is checked before its message is read.
        methods: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
            name: grpc.stream_stream_rpc_method_handler(partial(self._serve, name)) for name in MESSAGES
        }
        return grpc.method_handlers_generic_handler(SERVICE, methods)

    async def _serve(self, method: str, _requests: object, context: Context) -> None:
        metadata = {name: value for name, value in context.invocation_metadata() or () if isinstance(value, str)}
        TRACE_HEADERS.set(trace_headers([(name.encode(), value.encode()) for name, value in metadata.items()]))
        exchange = GrpcExchange(method, metadata)
        exchange.max_depth = self.max_depth
        status = grpc.StatusCode.CANCELLED
        try:
            with await self._admit(context.peer(), metadata) as caller:
                body = await self._in_time(context.read())
                call = exchange.read(body if isinstance(body, bytes) else b"")
                async with self.site.accounts.while_valid(metadata.get("authorization", "")):
                    await self._answer(caller, exchange, call, context)
            status = grpc.StatusCode.OK
        except (grpc.aio.BaseError, grpc.RpcError):
            return  # The caller has gone, which only detaches it.
        except Exception as failure:
            error = for_caller(failure)
            reply = exchange.error(error)
            context.set_code(status := _CODES[reply.status])
            context.set_details(brief(error))
            context.set_trailing_metadata(((STATUS_TRAILER, reply.body),))
        finally:
            self.count(status.name)

    async def _admit(self, peer: str, metadata: dict[str, str]) -> Caller:
        family, _, address = unquote(peer).rpartition(":")[0].partition(":")
        # gRPC takes 0.0.0.0 and :: alike to mean both families, where the HTTP port has only the one.
        if family != self.family:
            raise Declined("forbidden", f"The gateway takes calls only over {self.family}.")
        caller = await self.site.admit(metadata, address.strip("[]"))
        if caller.view.principal is STRANGER:
            raise await caller.turned_away()
        return caller

    async def _in_time(self, step: Awaitable[T]) -> T:
        try:
            async with asyncio.timeout(self.timeout):
                return await step
        except TimeoutError:
            raise Declined("too slow", f"A message took over {self.timeout:g} seconds to pass.") from None

    async def _answer(self, caller: Caller, exchange: GrpcExchange, call: Call, context: Context) -> None:
        def write(document: Json) -> Awaitable[None]:
            return self._in_time(context.write(exchange.wrap(document)))

        found = await caller.view.find(exchange.tenant or self.site.default or "")
        if len(found) != 1:
            raise Declined("missing", _NO_AGENT)
        base = agent_base(self.url, found[0]).rstrip("/") if exchange.tenant else self.url
        outcome = await dispatch(caller, found[0], base, exchange, call)
        context.set_trailing_metadata([(name.lower(), value) for name, value in outcome.headers.items()])
        if outcome.updates is None:
            await write(outcome.document)
            return
        async with aclosing(outcome.updates) as updates:
            await write(exchange.codec.write_event(outcome.opening.pop()))
            async for event in updates:
                if not isinstance(event, Message):  # On the wire, a message would end the task's stream.
                    await write(exchange.codec.write_event(event))
