"""The agent frameworks' own servers and clients."""

import json
import subprocess

from tests.support.peers import SOURCES, installed
from tests.support.processes import Server, scratch_env

#: The peer, its script with any arguments, and the path that a user would give for its agent.
SERVERS = {
    "adk": ("adk", "model_agent.py", ""),
    "adk-stream": ("adk", "model_agent.py stream", ""),
    "strands": ("strands", "agent.py", ""),
    "strands-artifacts": ("strands", "agent.py artifacts", ""),
    "agno": ("agno", "agent.py", "a2a/agents/sums"),
    "agent-framework": ("agent-framework", "agent.py", ""),
    "agent-framework-stream": ("agent-framework", "agent.py stream", ""),
    "fasta2a": ("fasta2a", "agent.py", ""),
    "mastra": ("mastra", "agent.js", "api/.well-known/sums/agent-card.json"),
}

_ENV = {
    "PYTHONPATH": str(SOURCES),
    "AGNO_TELEMETRY": "false",
    "MASTRA_TELEMETRY_DISABLED": "1",
    "MASTRA_OFFLINE": "1",
    "OTEL_SDK_DISABLED": "true",
    "DO_NOT_TRACK": "1",
}


def _command(peer, script, *arguments):
    folder = installed(peer)
    if peer != "mastra":
        return [folder / "bin" / "python", SOURCES / peer / script, *arguments]
    flags = ["--preserve-symlinks", "--preserve-symlinks-main"]
    return [folder / "node" / "bin" / "node", *flags, folder / "scripts" / script, *arguments]


class FrameworkServer(Server):
    def __init__(self, name, home, model):
        self.name = name
        self.peer, script, path = SERVERS[name]
        super().__init__(_command(self.peer, *script.split()), home, {**_ENV, "MODEL_URL": model.base_url})
        self.url += path


def ask_with_own_client(peer, home, text, *urls):
    """For each URL, what each of the client's ways to ask reads from it."""
    command = _command(peer, "client.js" if peer == "mastra" else "client.py", text, *urls)
    done = subprocess.run(command, capture_output=True, text=True, cwd=home, env=scratch_env(home, **_ENV), timeout=180)
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout.splitlines()[-1])
