"""Gateways on either kind of database, and the files through which a test steers `agents/effects.py`."""

import shutil
import threading
import uuid
from concurrent.futures import Future
from pathlib import Path

from tests.support.accounts import AUTH, SECRET, token_of
from tests.support.caller import Caller, bearer
from tests.support.configs import configure
from tests.support.processes import ANYA2A, ROOT, Server, eventually, missing, run_cli
from tests.support.quick import announce_process
from tests.support.shapes import SETTLED

STORES = ("sqlite", "postgres")
#: The running tasks that `with_accounts` allows each account.
TASK_LIMIT = 5


def new_database(request, store, home):
    return home / "log.db" if store == "sqlite" else request.getfixturevalue("cluster").database()


def function(target, file="effects", **keys):
    return {"type": "python", "name": target, "target": f"{ROOT}/tests/agents/{file}.py:{target}", **keys}


def persona(model, name="persona", **keys):
    return {"type": "persona", "name": name, "model": {"baseUrl": model.base_url, "name": "m"}, **keys}


def program(name):
    announce_process()
    return shutil.which(name) or missing(name)


class Deployed(Server):
    """`anya2a serve` on a file, a URL or, with None, the default database. It restarts on the same port."""

    def __init__(self, home, db, *arguments, prefix=(), env=None, cwd=None, port=0):
        self.db = db
        command = [*prefix, *ANYA2A, "serve", *arguments, *(["--db", db] if db else []), "--port", port]
        super().__init__(command, home, {"JWT_SECRET": SECRET, **(env or {})}, cwd)
        self.command[-1] = self.url.rstrip("/").rpartition(":")[2]

    def base(self, name):
        return f"{self.url}api/a2a/{name}/"

    def caller(self, name, token=None, headers=None, dialect="1.0"):
        return Caller(self.base(name), dialect, token, headers)

    def cli(self, *arguments):
        """What a command prints, run with this gateway's settings and database."""
        done = run_cli(self.cwd, *arguments, *(["--db", self.db] if self.db else []), env=self.env)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def replica(self):
        return Deployed(self.cwd, self.db)


def with_accounts(home, db, *providers, tasks=TASK_LIMIT, env=None, port=0, **server):
    """Tests share such a gateway by each taking a `new_account`."""
    limits = {"tasks": tasks, "requestsPerSecond": 1e6}
    configure(home, *providers, auth=AUTH, limits=limits, webhookHosts=["127.0.0.1"], **server)
    return Deployed(home, db, env=env, port=port)


def new_account():
    return token_of(uuid.uuid4().hex)


class Job:
    """Its text goes in a message. The agent then notes what it does in one file, and waits for another."""

    def __init__(self, folder):
        self._path = Path(folder) / uuid.uuid4().hex
        self._path.touch()

    def __str__(self):
        return str(self._path)

    @property
    def notes(self):
        return self._path.read_text().splitlines()

    def wait_for(self, count):
        eventually(lambda: len(self.notes) >= count, what=f"note {count} of the agent")

    def release(self):
        self._path.with_suffix(".gate").touch()
        return self


def settled(caller, task_id, states=SETTLED):
    return eventually(lambda: (task := caller.get(task_id)).state in states and task, what="the end of the turn")


def holding(caller, text="hold"):
    """The id of a new task that has written its first piece."""
    task_id = caller.send(text, wait=False).id
    eventually(lambda: caller.get(task_id).text == "first ", what="the first piece")
    return task_id


def in_background(call, *arguments, **keywords):
    """A future. Unlike an executor's thread, this one holds nothing up when the call hangs."""
    future = Future()

    def run():
        try:
            future.set_result(call(*arguments, **keywords))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


async def over_mcp(gateway, token, tool, **arguments):
    """The text of one call's result, at the gateway's `/mcp`."""
    import httpx2
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    async with (
        httpx2.AsyncClient(headers=bearer(token)) as http,
        Client(streamable_http_client(f"{gateway.url}mcp", http_client=http)) as client,
    ):
        return (await client.call_tool(tool, arguments)).content[0].text
