"""The real peers that `scripts/peers` installs, run as agents and driven as clients."""

import json
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

from tests.support.processes import ROOT, Server, missing, scratch_env
from tests.support.quick import announce_process

SOURCES, INSTALLED = ROOT / "tests" / "peers", ROOT / ".peers"
RPC, REST, GRPC = "JSONRPC", "HTTP+JSON", "GRPC"

#: The environment, the script and its arguments.
AGENTS = {
    "py-1.0": ("sdk-1.0", "sdk-1.0/agent.py", RPC),
    "py-1.0-rest": ("sdk-1.0", "sdk-1.0/agent.py", REST),
    "py-1.0-grpc": ("sdk-1.0", "sdk-1.0/agent.py", GRPC),
    "py-0.3": ("sdk-0.3", "sdk-0.3/agent.py", RPC),
    "py-0.3-rest": ("sdk-0.3", "sdk-0.3/agent.py", REST),
    "py-0.2": ("sdk-0.2", "sdk-0.3/agent.py", RPC),
    "js-1.0": ("js", "agent-1.0.js", RPC),
    "js-1.0-rest": ("js", "agent-1.0.js", REST),
    "js-0.3": ("js", "agent-0.3.js", RPC),
    "js-0.3-rest": ("js", "agent-0.3.js", REST),
    "a2a-min": ("legacy", "legacy/min_agent.py"),
    "fasta2a": ("legacy", "legacy/fast_agent.py"),
    "adk": ("adk", "adk/agent.py"),
}

#: The same, after the version of the protocol in which the client's own objects are written.
CLIENTS = {
    "py-1.0": ("1.0", "sdk-1.0", "sdk-1.0/client.py", RPC),
    "py-1.0-rest": ("1.0", "sdk-1.0", "sdk-1.0/client.py", REST),
    "py-1.0-grpc": ("1.0", "sdk-1.0", "sdk-1.0/client.py", GRPC),
    "py-0.3": ("0.3", "sdk-0.3", "sdk-0.3/client.py", RPC),
    "py-0.3-rest": ("0.3", "sdk-0.3", "sdk-0.3/client.py", REST),
    "py-0.2": ("0.2", "sdk-0.2", "sdk-0.2/client.py"),
    "js-1.0": ("1.0", "js", "client-1.0.js", RPC),
    "js-1.0-rest": ("1.0", "js", "client-1.0.js", REST),
    "js-0.3": ("0.3", "js", "client-0.3.js", RPC),
    "js-0.3-rest": ("0.3", "js", "client-0.3.js", REST),
    "a2a-min": ("0.1", "legacy", "legacy/min_client.py"),
    "fasta2a": ("0.1", "legacy", "legacy/fast_client.py"),
    "a2a-cli": ("0.1", "legacy", "legacy/cli_client.py"),
}

#: Driven like clients, with the operations `sign` and `verify`.
SIGNERS = {
    "py-1.0-signer": ("1.0", "sdk-1.0", "sdk-1.0/signer.py"),
    "py-0.3-signer": ("0.3", "sdk-0.3", "sdk-0.3/signer.py"),
    "js-1.0-signer": ("1.0", "js", "signer-1.0.js"),
}

_ENV = {"PYTHONPATH": str(SOURCES)}


def installed(peer):
    """The peer's folder."""
    announce_process()
    if not (INSTALLED / peer / "installed").exists():
        log = INSTALLED / f"{peer}.log"
        reason = log.read_text().strip()[-300:] if log.exists() else "Run scripts/peers."
        missing(f"the peer {peer} is not installed. {reason}")
    return INSTALLED / peer


def _command(peer, script, *arguments):
    folder = installed(peer)
    if peer != "js":
        return [folder / "bin" / "python", SOURCES / script, *arguments]
    node = shutil.which("node") or missing("Node.js is not installed.")
    return [node, "--preserve-symlinks", "--preserve-symlinks-main", folder / "scripts" / script, *arguments]


def numbers(last):
    """The answer to `count`."""
    return "".join(f"{number} " for number in range(1, last + 1))


class Count:
    """One request to count. The agent waits after each number in `stops` until the test lets it go on."""

    def __init__(self, folder, total, stops):
        self._prefix = Path(folder) / uuid.uuid4().hex
        self.text = f"count {total} {self._prefix.name}"
        for number in stops:
            self._prefix.with_suffix(f".{number}").touch()

    def go_on_from(self, number):
        self._prefix.with_suffix(f".{number}").unlink()


class PeerAgent(Server):
    def __init__(self, name, home, public_url=None):
        self.name = name
        super().__init__(_command(*AGENTS[name]), home, {**_ENV, "PUBLIC_URL": public_url} if public_url else _ENV)

    def count(self, total, stops=()):
        return Count(self.cwd, total, stops)

    def times_heard(self, text):
        return self.output.splitlines().count(f"heard: {text}")


class ClientError(Exception):
    """What a peer's client reported: an error code where it gives one, or else the name of its exception."""

    def __init__(self, reported, detail):
        super().__init__(detail)
        self.reported = reported


class PeerClient:
    """A peer's client in a process of its own. It makes one call at a time."""

    def __init__(self, name, home):
        self.name = name
        self.version, *command = (CLIENTS | SIGNERS)[name]
        self.busy = False
        self._log = Path(tempfile.mkdtemp(dir=home)) / "errors.log"
        with self._log.open("wb") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self._process = subprocess.Popen(
                _command(*command), cwd=home, env=scratch_env(home, **_ENV), encoding="utf-8", **pipes
            )

    def call(self, op, url, params):
        """Begin a call, and return an iterator of its results."""
        assert not self.busy, "an earlier call was not read to its end"
        self.busy = True
        print(json.dumps({"op": op, "url": url, "params": params}), file=self._process.stdin, flush=True)
        return self._results()

    def _results(self):
        while True:
            line = self._process.stdout.readline()
            assert line, f"the client {self.name} exited:\n{self._log.read_text()}"
            said = json.loads(line)
            if "result" not in said:
                break
            yield said["result"]
        self.busy = False
        if "error" in said:
            raise ClientError(said["error"], said["detail"])

    def __enter__(self):
        return self

    def __exit__(self, *exc):
        with self._process:
            self._process.kill()
