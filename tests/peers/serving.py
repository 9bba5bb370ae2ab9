"""A loopback port for a Python agent. It is bound first, since the card must name it."""

import os
import socket

import uvicorn

_listener = socket.create_server(("127.0.0.1", 0))
PORT = _listener.getsockname()[1]
#: What the card should say: the proxy in front of the agent, if there is one.
URL = os.environ.get("PUBLIC_URL", f"http://127.0.0.1:{PORT}/")


def serve(app):
    print(f"listening on http://127.0.0.1:{PORT}", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([_listener])
