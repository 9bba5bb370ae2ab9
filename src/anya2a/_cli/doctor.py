"""`doctor`."""

import asyncio
import logging
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from anya2a._api.connection import Connection, connection_to
from anya2a._backends.remote import RemoteAgent
from anya2a._cli.cards import card_lines
from anya2a._cli.output.text import exit_status, one_line, write, write_json
from anya2a._client.discovery.doctor import Probe, advice, examine, finding, probe_fields, shown_name
from anya2a._model.card import Card, Flaw
from anya2a._model.errors import Error, UsageError
from anya2a._model.task import PAUSED, State
from anya2a._model.terminal import safe
from anya2a._wire.cards.writer import write_card
from anya2a._wiring.connect import Settings, find_agent, open_connection

_SPEAKS = {True: "yes", False: "no", None: "unknown"}


class _Report:
    def __init__(self) -> None:
        self.card: Card | None = None
        self.card_url: str | None = None
        self.probes: tuple[Probe, ...] = ()
        self.findings: list[dict[str, str]] = []
        self.timings: dict[str, float] = {}
        self.sent: dict[str, Any] | None = None
        self.status = 0

    def flaw(self, flaw: Flaw) -> None:
        self.findings.append(finding(flaw))

    def fail(self, problem: str, fix: str, status: int) -> None:
        self.findings.insert(0, {"level": "error", "problem": problem, "fix": fix})
        self.status = status


def run(agent: str, settings: Settings, text: str | None, as_json: bool) -> int:
    for name in ("anya2a.cards", "anya2a.turns"):
        logging.getLogger(name).setLevel(logging.ERROR)  # The report says it.
    report = _Report()
    with redirect_stdout(sys.stderr):
        asyncio.run(_examine(report, agent, settings, text))
    if as_json:
        write_json(_as_object(report))
    else:
        write(safe("\n".join(_lines(report))) + "\n")
    return report.status


async def _examine(report: _Report, agent: str, settings: Settings, text: str | None) -> None:
    backend = await find_agent(agent, settings)
    try:
        if isinstance(backend, RemoteAgent):
            await _examine_remote(report, backend, settings, text)
            return
        report.card = await backend.card()
        if text:
            with tempfile.TemporaryDirectory() as folder:
                scratch: Settings = {**settings, "db": Path(folder) / "doctor.db"}
                await _send(report, open_connection(agent, scratch, logged=True, recover=False), text)
    except UsageError:
        raise
    except Error as error:
        report.fail(error.message, advice(error, report.card), exit_status(error))
    finally:
        await backend.close()


async def _examine_remote(report: _Report, backend: RemoteAgent, settings: Settings, text: str | None) -> None:
    link = backend.remote.link
    found = await examine(link)
    report.card, report.card_url, report.probes = found.card, found.card_url, found.probes
    report.timings["card"] = found.card_seconds
    for flaw in found.flaws:
        report.flaw(flaw)
    if found.fatal:
        raise found.fatal
    if text:
        sent = await _send(report, connection_to(backend.remote, settings.get("deadline")), text)
        for habit in link.habits:
            report.flaw(habit)
        sent["dialect"] = shown_name(await link.best_route())
        if found.card.streaming and not await link.streams():
            report.flaw(
                Flaw("Its card offers streaming, but it refused a stream.", "Set streaming to false, or add it.")
            )


async def _send(report: _Report, connection: Connection, text: str) -> dict[str, Any]:
    async with connection:
        began, stream, pieces = time.perf_counter(), connection.stream(text), 0
        async for event in stream:
            if event.text:
                pieces += 1
                report.timings.setdefault("firstText", time.perf_counter() - began)
        report.timings["turn"] = time.perf_counter() - began
    reply = stream.reply
    report.sent = {"state": reply.state, "text": reply.text, "pieces": pieces}
    if reply.state is not State.COMPLETED and reply.state not in PAUSED:
        report.fail(f"The task is {reply.state}: {reply.reason}", "See the agent's own log.", 1)
    for habit in stream.answer.habits:
        report.flaw(habit)
    return report.sent


def _as_object(report: _Report) -> dict[str, Any]:
    return {
        "ok": report.status == 0,
        "card": report.card and write_card(report.card, "1.0"),
        "cardUrl": report.card_url,
        "dialects": [probe_fields(probe) for probe in report.probes],
        "findings": report.findings,
        "timings": {name: _ms(seconds) for name, seconds in report.timings.items()},
        "sent": report.sent,
    }


def _ms(seconds: float) -> float:
    return round(seconds * 1000, 1)


def _lines(report: _Report) -> list[str]:
    lines = []
    if report.card:
        lines += [f"The card, from {report.card_url}:" if report.card_url else "The card:"]
        lines += [f"  {line}".rstrip() for line in card_lines(report.card)]
    if report.probes:
        lines += ["", "What it really speaks:"]
        for probe in report.probes:
            claim = "claimed" if probe.claimed else ""
            lines += [
                f"  {probe.dialect:<12}{_SPEAKS[probe.speaks]:<9}{claim:<9}{_ms(probe.seconds):>8} ms  {probe.url}"
            ]
        if any(probe.speaks is None for probe in report.probes):
            lines += ["  Where it is unknown, only a message could tell."]
    if sent := report.sent:
        how = f" in {sent['dialect']}" if "dialect" in sent else ""
        lines += ["", f"The message{how}: {sent['state']}, {sent['pieces']} piece(s): {one_line(sent['text'], 200)}"]
    if report.timings:
        names = {"card": "discovery", "firstText": "first text", "turn": "whole turn"}
        lines += ["", "Timings: " + ", ".join(f"{names[key]} {_ms(value)} ms" for key, value in report.timings.items())]
    for each in report.findings:
        lines += ["", f"{each['level']}: {one_line(each['problem'])}", f"  Fix: {one_line(each['fix'])}"]
    if not report.findings:
        lines += ["", "No flaws found."]
    if not report.sent and not report.status:
        lines += ["", "No message was sent. Add --send TEXT to try one."]
    return lines[1:] if not lines[0] else lines
