"""The gRPC binding, as a client sees it. It needs no extra package, which `protobuf` beside it does.

A call is written as 1.0's JSON and its reply is read as REST's. The transport turns each to and from protobuf.
"""

from anya2a._model import exact
from anya2a._wire.bindings.rest import RestDialect
from anya2a._wire.call import Call, HttpRequest
from anya2a._wire.dialects.fields import present

#: In a card it names the binding. As a request's method, it tells the transport to use it.
GRPC = "GRPC"
SERVICE = "lf.a2a.v1.A2AService"
NEEDS_EXTRA = "gRPC needs packages that are not installed. Run: pip install 'anya2a[grpc]'"


class GrpcDialect(RestDialect):
    binding = GRPC

    def requests(self, call: Call, tenant: str | None) -> list[HttpRequest]:
        body = exact.dumps(self.codec.write_params(call) | present(tenant=tenant))
        return [HttpRequest(GRPC, f"/{SERVICE}/{self.codec.method_of(call.op)}", {}, self.headers(call), body)]
