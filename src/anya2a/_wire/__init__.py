"""Bytes to the model and back, with no I/O.

A codec (`v01`, `v03`, `v10`) knows one dialect's JSON shapes. A binding (`jsonrpc`, `rest`, `grpc`)
puts those shapes into HTTP requests and replies, for a client and for a server. Reading is tolerant and
mostly shared; writing is exact.
"""
