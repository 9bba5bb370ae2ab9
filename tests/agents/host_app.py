"""A program that mounts the gateway, on the config of its working folder and the database in its argument."""

import asyncio
import socket
import sys
from contextlib import asynccontextmanager

import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount

import anya2a

gateway = anya2a.create_app(db=sys.argv[1])
listener = socket.create_server(("127.0.0.1", 0))


@asynccontextmanager
async def lifespan(app):
    own = asyncio.create_task(asyncio.Event().wait(), name="the host's own")
    async with gateway:
        print(f"listening on http://127.0.0.1:{listener.getsockname()[1]}")
        yield
    own.cancel()


app = Starlette(routes=[Mount("/agents", gateway)], lifespan=lifespan)
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
