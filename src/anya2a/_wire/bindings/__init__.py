"""JSON-RPC, REST and gRPC: how a codec's JSON travels."""
