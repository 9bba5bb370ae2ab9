"""The JSON-RPC binding."""

from collections.abc import Mapping
from typing import Any

from anya2a._model import exact
from anya2a._model.errors import AgentError, Code, Error, agent_error
from anya2a._model.task import StreamEvent, Task
from anya2a._wire.bindings.binding import Dialect, Exchange
from anya2a._wire.call import Call, HttpReply, HttpRequest, Op, Result
from anya2a._wire.dialects.codec import Codec, code_of
from anya2a._wire.dialects.fields import Json
from anya2a._wire.dialects.shortcuts import read_plain, read_plain_send
from anya2a._wire.dialects.v01 import V01, V01FastA2A
from anya2a._wire.dialects.v03 import V03
from anya2a._wire.dialects.v10 import V10, V10FastA2A, read_error_data

# 0.3 comes before 0.1, so it answers the methods that the two share unless something says otherwise.
_CODECS: dict[str, Codec] = {"1.0": V10(), "0.3": V03(), "0.1": V01()}


class RpcDialect(Dialect):
    binding = "JSONRPC"

    def requests(self, call: Call, tenant: str | None) -> list[HttpRequest]:
        method, params = self.codec.method_of(call.op), self.codec.write_params(call)
        if tenant and self.codec.version == "1.0":
            params["tenant"] = tenant
        # Each request has an HTTP exchange to itself, so ids are never matched. fasta2a answers under a new one.
        body = exact.dumps({"jsonrpc": "2.0", "id": "1", "method": method, "params": params})
        return [HttpRequest("POST", "", {}, self.headers(call), body)]

    def read(self, op: Op, data: bytes, codec: Codec) -> Result | StreamEvent | Json:
        streamed = (op is Op.STREAM or op is Op.SUBSCRIBE) and codec.version != "0.1"
        return (streamed and read_plain(data, codec.version)) or super().read(op, data, codec)

    def read_error(self, document: Any, status: int) -> AgentError | None:
        error = document.get("error") if type(document) is dict else None
        if type(error) is dict and type(code := error.get("code")) is int and (status == 200 or code != status):
            data = read_error_data(error.get("data"))
            return agent_error(self.codec.codes_in.get(code, code), str(error.get("message") or code), data)
        if error and status == 200:
            return AgentError(str(error.get("message", error) if type(error) is dict else error))
        return None

    def unwrap(self, document: Any) -> Any:
        return document.get("result", document) if type(document) is dict else document


class RpcExchange(Exchange):
    def __init__(self, headers: Mapping[str, str], query: Mapping[str, str], pinned: str | None) -> None:
        super().__init__(headers, query, pinned)
        self._id: Any = None
        self._op: Op | None = None
        self._params: Any = None
        version = pinned or self.stated or "0.3"
        self.codec = _CODECS.get("0.3" if version == "0.2" else version, _CODECS["1.0"])

    def read_call(self, body: bytes) -> Call:
        plain = read_plain_send(body)
        if plain is None or (op := self.codec.methods.get(plain[1])) is None:
            return super().read_call(body)
        self.check_media_type()
        self._id = plain[0]
        self.check_version()
        self._op = op
        return Call(op, send=plain[2])

    def route(self, body: bytes) -> tuple[Op, Any]:
        request = self.parse(body)
        if type(request) is not dict:
            raise _invalid("send one JSON-RPC request, as an object")
        if isinstance(request.get("id"), dict | list | bool):
            raise _invalid("id must be a string, a number or null")
        self._id, self._params = request.get("id"), request.get("params")
        method = request.get("method")
        if request.get("jsonrpc") != "2.0":
            raise _invalid('jsonrpc must be "2.0"')
        if type(method) is not str or not method:
            raise _invalid("method must be a string")
        self.check_version()
        if self.pinned == "1.0" and not self.stated and self._is_fasta2a(method):
            self.codec = V10FastA2A()
        for codec in (self.codec,) if self.pinned else (self.codec, *_CODECS.values()):
            if method in codec.methods:
                self._use(codec)
                self._op = codec.methods[method]
                # A send's are never read again, and would stay in memory for as long as its stream.
                params, self._params = self._params, None if self._op in (Op.SEND, Op.STREAM) else self._params
                return self._op, params
        raise AgentError(f"Method not found: {method[:100]}", code=Code.METHOD_NOT_FOUND)

    def _is_fasta2a(self, method: str) -> bool:
        """Its parts have no kind, and its get has a null id."""
        match method, self._params:
            case "message/send" | "message/stream", {"message": {"parts": [dict(part), *_]}}:
                return "kind" not in part
        return method == "tasks/get" and self._id is None

    def _use(self, codec: Codec) -> None:
        # fasta2a's client, alone among the known ones, sends a null id.
        self.codec = V01FastA2A() if codec.version == "0.1" and self._id is None else codec.fresh()

    def concerns(self, call: Call, task: Task) -> Call:
        # Get, cancel and resubscribe look the same in 0.1 and 0.3. Only a 0.1 caller names its task.
        if task.named and call.send is None and self.codec.version == "0.3" and not (self.pinned or self.stated):
            self._use(_CODECS["0.1"])
            return self.codec.read_call(call.op, self._params)
        return call

    def refusal(self, error: Error) -> HttpReply:
        # Before 1.0, the Python clients and the 0.3 kit read the answer to a streaming method only as a stream.
        if self._op in (Op.STREAM, Op.SUBSCRIBE) and self.codec.version != "1.0":
            return HttpReply(200, self.error_frame(error), "text/event-stream")
        return self.error(error)

    def wrap(self, result: Any) -> bytes:
        return exact.dumps({"jsonrpc": "2.0", "id": self._id, "result": result})

    def error(self, error: Error) -> HttpReply:
        code = code_of(error)
        body: Json = {"code": int(self.codec.codes_out.get(code, code)), "message": error.plain}
        if (data := self.codec.write_error_data(error)) is not None:
            body["data"] = data
        return HttpReply(200, exact.dumps({"jsonrpc": "2.0", "id": self._id, "error": body}))


def _invalid(why: str) -> AgentError:
    return AgentError(f"Invalid request: {why}", code=Code.INVALID_REQUEST)
