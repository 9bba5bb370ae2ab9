"""The machine and the versions that a run used, as Markdown."""

import platform
import re
import sqlite3
import subprocess
from pathlib import Path

import psutil

from benchmarks.contenders import NGINX_PROGRAM
from benchmarks.processes import LITELLM_PYTHON, OUR_PYTHON, PEER_PYTHON, TEMPORAL_PROGRAM, WORKFLOW_PYTHON
from benchmarks.rounds import Plan

_STACK = ("starlette", "uvicorn", "uvloop", "httptools")


def describe(plan: Plan) -> str:
    lines = [
        f"Rounds: {plan.rounds}, or {plan.long_rounds} for the long measures. Scale: {plan.scale:g}",
        f"{_processor()}, {psutil.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB,"
        f" {platform.system()} {platform.release()}, Python {platform.python_version()},"
        f" SQLite {sqlite3.sqlite_version}",
        _versions(OUR_PYTHON, "anya2a", "aiohttp", "msgspec", "mcp", *_STACK),
        _versions(PEER_PYTHON, "a2a-sdk", "httpx", "protobuf", "sqlalchemy", *_STACK),
        _versions(LITELLM_PYTHON, "litellm", "a2a-sdk", *_STACK),
        _versions(WORKFLOW_PYTHON, "dbos", "langgraph", "langgraph-checkpoint-sqlite", "temporalio"),
    ]
    if Path(TEMPORAL_PROGRAM).exists():
        banner = subprocess.check_output([TEMPORAL_PROGRAM, "--version"], text=True)
        lines.append(f"Temporal server {re.search(r'Server ([0-9.]+)', banner)[1]}")
    if NGINX_PROGRAM:
        banner = subprocess.check_output([NGINX_PROGRAM, "-v"], stderr=subprocess.STDOUT, text=True)
        lines.append(f"nginx {banner.strip().partition('/')[2]}")
    return "\n".join(f"- {line}." for line in lines)


def _processor() -> str:
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return model[1] if model else platform.machine()


def _versions(python: str, *names: str) -> str:
    code = f"from importlib.metadata import version; print(*(n + ' ' + version(n) for n in {names}), sep=', ')"
    return subprocess.check_output([python, "-c", code], text=True).strip()
