"""Starting the agent and the relays. Each relay is one process, serves A2A 1.0 JSON-RPC, and keeps no access log."""

import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from string import Template
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from benchmarks.processes import LITELLM_PYTHON, OUR_PYTHON, PATIENCE, PEER_PYTHON, Child, free_port, running
from benchmarks.programs.script import card
from benchmarks.results import OURS

#: Targets are set against the SDK and LiteLLM with their own defaults.
SDK = "a2a-sdk"
TUNED, LEGACY, SDK_SQLITE = f"{SDK}, tuned", f"{SDK}, tuned, legacy handler", f"{SDK} on SQLite"
LITELLM, LITELLM_TUNED, NGINX = "LiteLLM", "LiteLLM, tuned", "nginx"
#: It serves blocking sends alone, so only the measure of those has it.
FLOOR = "bare relay with a log"

# The SDK traces by default, once one of its dependencies has brought in OpenTelemetry.
UNTRACED = ("env", "OTEL_INSTRUMENTATION_A2A_SDK_ENABLED=false")
NGINX_PROGRAM = shutil.which("nginx", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))


class Server(NamedTuple):
    child: Child
    url: str


Start = Callable[[str], AbstractContextManager[Server]]


def program(python: str, name: str, *options: str) -> tuple[str, ...]:
    return (python, "-m", f"benchmarks.programs.{name}", *options)


@contextmanager
def agent(name: str = "upstream") -> Iterator[str]:
    with running(*program(OUR_PYTHON, name)) as child:
        yield child.address()


@contextmanager
def _serving(port: int, *command: str, path: str = "", **options: Any) -> Iterator[Server]:
    with running(*command, heard=False, **options) as child:
        child.await_port(port)
        yield Server(child, f"http://127.0.0.1:{port}/{path}")


def gateway(
    upstream: str | None,
    *,
    db: str = "log.db",
    env: Mapping[str, str] | None = None,
    home: str | None = None,
    allow: list[str] | None = None,
    **config: Any,
) -> AbstractContextManager[Server]:
    """`anya2a serve`, with its defaults but for the sections in `config`."""
    port = free_port()
    provider = {"type": "a2a", "name": "bench", "baseUrl": upstream, "timeout": PATIENCE, "allow": allow}
    providers = [provider] if upstream else []
    files = {"agents.json": json.dumps({"providers": providers, **config})}
    command = (OUR_PYTHON, "-m", "anya2a", "serve", "--port", str(port), "--db", db)
    return _serving(port, *command, files=files, env=env, home=home)


def _sdk(prefix: tuple[str, ...], options: str, upstream: str) -> AbstractContextManager[Server]:
    port = free_port()
    return _serving(port, *prefix, *program(PEER_PYTHON, "sdk_relay", upstream, f"--port={port}", *options.split()))


def _litellm(upstream: str, *, tuned: bool = False) -> AbstractContextManager[Server]:
    """With no database, callbacks or key to check, as the others check none."""
    port = free_port()
    card_params = {**card(upstream), "url": upstream, "protocolVersion": "1.0"}
    config = {
        "agents": [{"agent_name": "bench", "agent_card_params": card_params}],
        "general_settings": {"dangerously_permit_weak_or_unset_master_key": True, "disable_spend_logs": tuned},
        "litellm_settings": {"telemetry": False},
    }
    logging = {"version": 1, "disable_existing_loggers": False, "loggers": {"uvicorn.access": {"propagate": False}}}
    env = {
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        # The defaults would allow 500 streams from one agent.
        "AIOHTTP_CONNECTOR_LIMIT": "100000",
        "AIOHTTP_CONNECTOR_LIMIT_PER_HOST": "100000",
        **({"LITELLM_LOG": "ERROR", "LITELLM_MODE": "PRODUCTION"} if tuned else {}),
    }
    options = f"--config config.yaml --log_config log.json --host 127.0.0.1 --port {port} --telemetry False"
    command = (*(UNTRACED if tuned else ()), str(Path(LITELLM_PYTHON).with_name("litellm")), *options.split())
    files = {"config.yaml": json.dumps(config), "log.json": json.dumps(logging)}
    return _serving(port, *command, path="a2a/bench", files=files, env=env)


def _nginx(upstream: str) -> AbstractContextManager[Server]:
    port = free_port()
    template = Template(Path(__file__).with_name("nginx.conf").read_text())
    files = {"nginx.conf": template.substitute(port=port, upstream=urlsplit(upstream).netloc)}
    return _serving(port, NGINX_PROGRAM, "-p", ".", "-c", "nginx.conf", "-e", "stderr", files=files)


def floor(upstream: str) -> AbstractContextManager[Server]:
    port = free_port()
    return _serving(port, *program(OUR_PYTHON, "bare_relay", upstream, str(port)))


_RELAYS: dict[str, Start] = {
    OURS: gateway,
    LITELLM: _litellm,
    LITELLM_TUNED: partial(_litellm, tuned=True),
    SDK: partial(_sdk, (), ""),
    TUNED: partial(_sdk, UNTRACED, "--tuned"),
    LEGACY: partial(_sdk, UNTRACED, "--tuned --legacy"),
    SDK_SQLITE: partial(_sdk, (), "--sqlite"),
    NGINX: _nginx,
}


def relays(*left_out: str) -> tuple[dict[str, Start], dict[str, str]]:
    """How to start each relay in front of an agent, and why any cannot be started."""
    absent = {} if NGINX_PROGRAM else {NGINX: "it is not installed"}
    return {name: start for name, start in _RELAYS.items() if name not in (*left_out, *absent)}, absent


@contextmanager
def lineup(*left_out: str) -> Iterator[tuple[str, dict[str, Server], dict[str, str]]]:
    """The agent's URL, the relays running in front of it, and why any are absent."""
    starts, absent = relays(*left_out)
    with agent() as upstream, ExitStack() as stack:
        yield upstream, {name: stack.enter_context(start(upstream)) for name, start in starts.items()}, absent
