"""A2A 1.0 callers over gRPC. A request's `tenant` names the agent."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from contextlib import aclosing
from functools import partial
from typing import TypeVar
from urllib.parse import unquote

import grpc
from msgspec import Struct

from anya2a._accounts.accounts import Accounts, sign_in_first
from anya2a._accounts.quotas import Caller
from anya2a._fronts.a2a import dispatch as operations
from anya2a._fronts.a2a.cards import Cards, active_extensions, agent_base
from anya2a._fronts.site import Site
from anya2a._hub.view import View
from anya2a._model.access import STRANGER, Principal
from anya2a._model.content import Message
from anya2a._model.errors import Problem
from anya2a._model.fold import trim_history
from anya2a._model.origin import depth_in
from anya2a._model.task import Task
from anya2a._model.trace import TRACE_HEADERS
from anya2a._wire.bindings.grpc import SERVICE
from anya2a._wire.bindings.protobuf import MESSAGES, STATUS_TRAILER, GrpcExchange, brief
from anya2a._wire.call import WEBHOOK_OPS, Call, Op
from anya2a._wire.dialects.fields import Json

T = TypeVar("T")
Context = grpc.aio.ServicerContext[bytes, bytes]

_CODES = {code.value[0]: code for code in grpc.StatusCode}
_NO_AGENT = "There is no such agent. Send the tenant that its card names."


class GrpcFront(Struct):
    site: Site
    cards: Cards
    accounts: Accounts
    #: The gateway's own on HTTP, for the extended card.
    url: str
    #: `ipv4` or `ipv6`, as the HTTP port has it.
    family: str
    #: Seconds for one message to come in, or to go out.
    timeout: float
    read_trace: Callable[[Iterable[tuple[bytes, bytes]]], dict[str, str] | None]

    def handler(self) -> grpc.GenericRpcHandler:
        # On the wire any call is two streams. Served as that, a caller is checked before its message is read.
        methods: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
            name: grpc.stream_stream_rpc_method_handler(partial(self._serve, name)) for name in MESSAGES
        }
        return grpc.method_handlers_generic_handler(SERVICE, methods)

    async def _serve(self, method: str, _requests: object, context: Context) -> None:
        metadata = {name: value for name, value in context.invocation_metadata() or () if isinstance(value, str)}
        TRACE_HEADERS.set(self.read_trace([(name.encode(), value.encode()) for name, value in metadata.items()]))
        exchange = GrpcExchange(method, metadata)
        exchange.max_depth = self.site.max_depth
        try:
            principal, caller = await self._admit(context.peer(), metadata)
            body = await self._in_time(context.read())
            call = exchange.read(body if isinstance(body, bytes) else b"")
            view = (await self.site.hub()).as_(principal, depth_in(metadata))
            async with (
                self.accounts.while_valid(metadata.get("authorization", "")),
                aclosing(self._answers(view, caller, exchange, call, context)) as answers,
            ):
                async for answer in answers:
                    await self._in_time(context.write(exchange.wrap(answer)))
                    del answer  # A stream may stay open for days.
        except (grpc.aio.BaseError, grpc.RpcError):
            return  # The caller has gone, which only detaches it.
        except Exception as failure:
            error = operations.for_caller(failure)
            reply = exchange.error(error)
            context.set_code(_CODES[reply.status])
            context.set_details(brief(error))
            context.set_trailing_metadata(((STATUS_TRAILER, reply.body),))

    async def _admit(self, peer: str, metadata: dict[str, str]) -> tuple[Principal, Caller]:
        family, _, address = unquote(peer).rpartition(":")[0].partition(":")
        # gRPC takes 0.0.0.0 and :: alike to mean both families, where the HTTP port has only the one.
        if family != self.family:
            raise Problem(403, f"The gateway takes calls only over {self.family}.")
        principal, caller = await self.accounts.admit(metadata.get("authorization", ""), address.strip("[]"))
        if principal is STRANGER:
            raise sign_in_first()
        return principal, caller

    async def _in_time(self, step: Awaitable[T]) -> T:
        try:
            async with asyncio.timeout(self.timeout):
                return await step
        except TimeoutError:
            raise Problem(408, f"A message took over {self.timeout:g} seconds to pass.") from None

    async def _answers(
        self, view: View, caller: Caller, exchange: GrpcExchange, call: Call, context: Context
    ) -> AsyncGenerator[Json]:
        codec = exchange.codec
        found = await view.find(exchange.tenant or self.site.default or "")
        if len(found) != 1:
            raise Problem(404, _NO_AGENT)
        [agent_id] = found
        tasks = view.tasks(agent_id, outside=True)
        operations.check_webhook(call, self.site.webhook_rules)
        if call.send and call.send.extensions:
            headers = exchange.activated(await active_extensions(view, agent_id, call.send.extensions))
            context.set_trailing_metadata([(name.lower(), value) for name, value in headers.items()])
        if call.op is Op.EXTENDED_CARD:
            base = agent_base(self.url, agent_id) if exchange.tenant else self.url
            yield await self.cards.extended(view, agent_id, base.rstrip("/"), codec.version)
        elif call.op in WEBHOOK_OPS:
            yield await operations.manage_webhook(tasks, call, codec)
        elif not call.streams:
            result = await operations.answer(tasks, call)
            yield codec.write_result(call, trim_history(result, call.history) if isinstance(result, Task) else result)
        else:
            with caller.stream():
                task, events = await operations.open_stream(tasks, call, codec)
                async with aclosing(events):
                    if call.send is None:
                        operations.check_unfinished(task)
                    yield codec.write_event(trim_history(task, call.history))
                    del task
                    async for event in events:
                        if not isinstance(event, Message):  # On the wire, a message would end the task's stream.
                            yield codec.write_event(event)
