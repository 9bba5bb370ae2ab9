"""A2A callers of every dialect, over HTTP and gRPC."""
