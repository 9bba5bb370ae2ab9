"""One gRPC call on grpcio, made to look like an HTTP+JSON exchange so that the client's rules hold for both.

gRPC says UNAVAILABLE both when it cannot connect and when a connection breaks after a message has left. So the
channel is connected first, and only a failure there, or a status that asks for a retry, counts as unsent.
"""

import asyncio
import re
from collections.abc import Mapping

import grpc
from yarl import URL

from anya2a._client.auth.proxies import proxy_for
from anya2a._client.auth.trust import Trust
from anya2a._client.http.addresses import origin
from anya2a._client.http.response import END_WAIT, Response, Untrusted, silent
from anya2a._model import exact
from anya2a._model.errors import BadReply, Code, Error, Unreachable, UsageError
from anya2a._wire.bindings import protobuf, sse
from anya2a._wire.call import Call
from anya2a._wire.dialects.fields import Malformed, present
from anya2a._wire.dialects.v10 import V10

#: The HTTP status on which the client acts as it should on each gRPC status. Any other is taken as 500.
_STATUSES = {"UNAUTHENTICATED": 401, "PERMISSION_DENIED": 403, "NOT_FOUND": 404, "INVALID_ARGUMENT": 422}
#: Only with `RetryInfo`, since the library itself gives these codes to calls that the agent may have taken.
_RETRY_STATUSES = {"RESOURCE_EXHAUSTED": 429, "UNAVAILABLE": 503}
_BROKEN = ("UNAVAILABLE", "CANCELLED", "DEADLINE_EXCEEDED")
_METADATA = re.compile(r"[a-z0-9_.-]+(?<!-bin):[ -~]*")
_OF_HTTP = ("content-type", "content-length", "accept", "host", "te", "connection")


class GrpcResponse(Response):
    """A unary reply is one JSON document, a stream is SSE, and a failure has REST's status and body."""

    def __init__(self, call: "grpc.aio.UnaryStreamCall[bytes, bytes]", method: str, url: URL, limit: int) -> None:
        super().__init__(url, 200, {}, limit)
        self._call = call
        self._kind = protobuf.MESSAGES[method][1]
        self._streams = Call(V10.methods[method]).streams
        self._reading: asyncio.Task[bytes] | None = None  # It is kept until its bytes are taken, and `close` ends it.
        self._over = False

    async def peek(self, patience: float | None) -> bytes:
        """The next bytes, without taking them. The status is known once the first have come."""
        # Cancelling a read would cancel the call, and it must be possible to read on after a Timeout.
        self._reading = reading = self._reading or asyncio.create_task(self._read(), name="anya2a-grpc-read")
        if not (reading.done() or (await asyncio.wait([reading], timeout=patience))[0]):
            raise silent(self.url, patience)
        if reading.cancelled():
            raise Unreachable(f"The connection to {self.url} was closed.")
        return reading.result()

    async def read_some(self, patience: float | None) -> bytes:
        if self._over and not self._reading:
            return b""
        chunk, self._reading = await self.peek(patience), None
        return chunk

    def close(self, *, nearly_over: bool = False) -> None:
        self._over = True
        if self._reading and not self._reading.cancel() and not self._reading.cancelled():
            self._reading.exception()  # No one is left to be told.
        if nearly_over:
            # Some agents abort their work on a cancel, even one that only just beats the end of the stream.
            asyncio.get_running_loop().call_later(END_WAIT, self._call.cancel)
        else:
            self._call.cancel()

    async def _read(self) -> bytes:
        try:
            data = await self._call.read()
            if not self._streams:
                await self._call.read()  # Its status follows.
        except grpc.aio.AioRpcError as error:
            self._over = True
            body = self._failure(error)
            return sse.error_frame(body) if self._size else body
        self._over = not (self._streams and isinstance(data, bytes))
        if not isinstance(data, bytes):
            return b""
        self._count(len(data) + 1)
        try:
            document = protobuf.decode(self._kind, data)
        except Malformed as error:
            raise BadReply(f"The reply from {self.url} is not valid A2A 1.0: {error}.") from error
        return sse.frame(document) if self._streams else document

    def _failure(self, error: grpc.aio.AioRpcError) -> bytes:
        name, said = error.code().name, error.details() or error.code().name
        trailer = (error.trailing_metadata() or grpc.aio.Metadata()).get(protobuf.STATUS_TRAILER)
        details, wait = protobuf.read_details(trailer if isinstance(trailer, bytes) else b"")
        self.status, self.status_text = _STATUSES.get(name, 500), f"gRPC {name}"
        if wait is not None and name in _RETRY_STATUSES:
            self.status, self.headers = _RETRY_STATUSES[name], {"Retry-After": f"{wait:f}"}
        elif name in _BROKEN and not details:
            raise Unreachable(f"The connection to {self.url} broke, or the agent is unavailable (gRPC {name}).")
        elif name == "RESOURCE_EXHAUSTED" and f"vs. {self._limit})" in said:
            self._count(self._limit + 1)  # The library has refused a message for its size.
        code = Code.METHOD_NOT_FOUND.value if name == "UNIMPLEMENTED" and not details else None
        return exact.dumps({"error": {"message": said, **present(code=code, details=details)}})


class GrpcTransport:
    def __init__(self, connect_seconds: float, max_reply: int, variables: Mapping[str, str]) -> None:
        self._variables = variables
        self._connect_seconds = connect_seconds
        self._max_reply = max_reply
        self._channels: dict[object, grpc.aio.Channel] = {}

    async def close(self) -> None:
        while self._channels:
            await self._channels.popitem()[1].close()

    async def exchange(
        self, url: URL, headers: Mapping[str, str], body: bytes, trust: Trust | None, wait: float | None
    ) -> GrpcResponse:
        metadata = tuple((name.lower(), value) for name, value in headers.items() if name.lower() not in _OF_HTTP)
        if url.query or not all(_METADATA.fullmatch(":".join(pair)) for pair in metadata):
            raise UsageError("Over gRPC, credentials must be ASCII headers. It has no query.", unsent=True)
        try:
            request = protobuf.encode(protobuf.MESSAGES[url.name][0], body)
        except Malformed as error:
            raise UsageError(f"The message cannot be sent: {error}.", unsent=True) from error
        channel = await self._connected(url.origin(), trust)
        # On the wire, a unary reply is a stream of one.
        method: grpc.aio.UnaryStreamMultiCallable[bytes, bytes] = channel.unary_stream(url.path)
        response = GrpcResponse(method(request, metadata=metadata), url.name, url.origin(), self._max_reply)
        try:
            await response.peek(wait)
        except BaseException:
            response.close()
            raise
        return response

    async def _connected(self, url: URL, trust: Trust | None) -> grpc.aio.Channel:
        if (key := (origin(url), trust)) not in self._channels:
            self._channels[key] = self._open(url, trust)
        channel = self._channels[key]
        try:
            async with asyncio.timeout(self._connect_seconds):
                while (state := channel.get_state(try_to_connect=True)) is not grpc.ChannelConnectivity.READY:
                    if state is grpc.ChannelConnectivity.TRANSIENT_FAILURE:
                        raise await _cause(channel, url)
                    await channel.wait_for_state_change(state)
        except TimeoutError:
            raise Unreachable(f"Cannot connect to {url}: no answer.", unsent=True) from None
        return channel

    def _open(self, url: URL, trust: Trust | None) -> grpc.aio.Channel:
        proxy = proxy_for(url, self._variables, "grpc", "https", "http")  # In gRPC's own order.
        options = {
            "grpc.max_receive_message_length": min(self._max_reply, 2**31 - 1),
            "grpc.enable_http_proxy": int(proxy is not None),
            "grpc.http_proxy": proxy or "",
            "grpc.service_config_disable_resolution": 1,  # A DNS record could otherwise turn resending on.
            "grpc.use_local_subchannel_pool": 1,
            # A channel that has failed stays so until it reconnects, which by default may be two minutes later.
            "grpc.initial_reconnect_backoff_ms": 200,
            "grpc.max_reconnect_backoff_ms": 500,
            "grpc.client_idle_timeout_ms": 30_000,
            "grpc.primary_user_agent": "anya2a",
        }
        target = f"dns:///{url.host_subcomponent}:{url.port}"
        if url.scheme != "https":
            return grpc.aio.insecure_channel(target, list(options.items()))
        credentials = grpc.ssl_channel_credentials(*(trust or Trust()).as_pem())
        return grpc.aio.secure_channel(target, credentials, list(options.items()))


async def _cause(channel: grpc.aio.Channel, url: URL) -> Error:
    """A channel tells why it cannot connect only by failing a call. This one names no method that exists."""
    why = "it has only just come back"
    nothing: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary("/anya2a/None")
    try:
        await nothing(b"")
    except grpc.aio.AioRpcError as error:
        why = (error.details() or why).rpartition("last error: ")[2]
    if "CERTIFICATE_VERIFY_FAILED" in why or "Hostname Verification" in why:
        advice = "If a private CA signed it, name that CA in the TLS settings."
        return Untrusted(f"Cannot connect to {url}: its certificate is not trusted. {advice}", unsent=True)
    why = "nothing is listening there" if "Connection refused" in why else why
    return Unreachable(f"Cannot connect to {url} over gRPC: {why}.", unsent=True)
