"""Results as Markdown."""

import platform
import re
import sqlite3
import subprocess
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from statistics import median

import psutil

from benchmarks.processes import PEER_PYTHON
from benchmarks.rounds import Result

_STACK = ("starlette", "uvicorn", "uvloop", "httptools")


def table(results: Mapping[str, Result]) -> str:
    rows = [["measure", "contender", "µs, median", "min to max", "first row ÷ this", "target"], ["---"] * 6]
    for name, result in results.items():
        for index, (contender, seconds) in enumerate(result.samples.items()):
            micros = [each * 1e6 for each in seconds]
            title = "" if index else f"{name}, per {result.per}"
            spread = f"{min(micros):,.0f} to {max(micros):,.0f}"
            rows.append([title, contender, f"{median(micros):,.0f}", spread, *_verdict(result, contender)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _verdict(result: Result, contender: str) -> tuple[str, str]:
    if contender == result.subject:
        return "", ""
    ratios = result.ratios(contender)
    outcome = "met" if median(ratios) <= result.target else "**missed**"
    verdict = f"at most {result.target:g}: {outcome}" if contender == result.baseline else ""
    return f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})", verdict


def setting(rounds: int) -> str:
    ours = ", ".join(f"{name} {version(name)}" for name in ("anya2a", "aiohttp", "msgspec", "mcp", *_STACK))
    return (
        f"- CPU time of the process under test, or elapsed time for the handshake, over {rounds} interleaved rounds.\n"
        f"- {_processor()}, {psutil.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB,"
        f" {platform.system()} {platform.release()}, Python {platform.python_version()},"
        f" SQLite {sqlite3.sqlite_version}.\n"
        f"- {ours}.\n"
        f"- {_peer_versions('a2a-sdk', 'httpx', 'protobuf', *_STACK)}."
    )


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    model = info.exists() and re.search(r"model name\s*: (.+)", info.read_text())
    return model[1] if model else platform.machine()


def _peer_versions(*names: str) -> str:
    code = f"from importlib.metadata import version; print(*(n + ' ' + version(n) for n in {names}), sep=', ')"
    return subprocess.check_output([PEER_PYTHON, "-c", code], text=True).strip()
