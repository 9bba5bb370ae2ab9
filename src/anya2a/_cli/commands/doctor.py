"""`doctor`."""

import sys
import time
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Unpack

import click

import anya2a
from anya2a._cli.commands import options
from anya2a._cli.output.text import FAILED, exit_status, mute, write_json, write_lines

if TYPE_CHECKING:
    from anya2a._cli.output.report import Report
    from anya2a._wiring.connect import Settings


@click.command()
@options.agent
@click.option("--send", metavar="TEXT", help="Also send this message, and time it.")
@options.json
@options.connection
@options.config_only
def doctor(agent: str, send: str | None, json: bool, **settings: Unpack["Settings"]) -> None:
    """Say what an agent really speaks, what is wrong with it, and the fix. It sends no message unless asked to."""
    import asyncio

    from anya2a._cli.output.report import Report

    mute("cards", "turns", "replicas")
    with redirect_stdout(sys.stderr):
        asyncio.run(_examine(report := Report(), agent, settings, send))
    if json:
        write_json(report.as_object())
    else:
        write_lines(report.lines())
    sys.exit(report.status)


async def _examine(report: "Report", agent: str, settings: "Settings", text: str | None) -> None:
    import tempfile

    from anya2a._api.connection import connection_to
    from anya2a._backends.remote import RemoteAgent
    from anya2a._backends.replicas import ReplicatedAgent
    from anya2a._client.discovery.doctor import advice, confirmed, examine, shown_name
    from anya2a._model.card import Flaw
    from anya2a._wiring.connect import find_agent, open_connection

    backend = whole = await find_agent(agent, settings)
    try:
        if isinstance(whole, ReplicatedAgent):
            await whole.probe()
            backend, report.replicas = whole.preferred(), whole.health()
            fix = "Start it, or take it out of baseUrl."
            report.flaws += [Flaw(f"A replica is down: {each.why}", fix) for each in report.replicas if not each.up]
        if not isinstance(backend, RemoteAgent):
            report.card = await backend.card()
            if text:
                with tempfile.TemporaryDirectory() as folder:
                    scratch: Settings = {**settings, "db": f"{folder}/doctor.db"}
                    await _send(report, open_connection(agent, scratch, logged=True, recover=False), text)
            return
        found = await examine(link := backend.remote)
        report.card, report.card_url, report.probes = found.card, found.card_url, found.probes
        report.timings["card"] = found.card_seconds
        report.flaws += found.flaws
        if found.fatal:
            raise found.fatal
        if text:
            await _send(report, connection_to(backend.remote, settings.get("deadline")), text)
            report.flaws += link.habits
            route = await link.best_route()
            report.sent["dialect"], report.probes = shown_name(route), confirmed(report.probes, route)
            if found.card.streaming and not await link.streams():
                fix = "Set streaming to false, or add it."
                report.flaws.append(Flaw("Its card offers streaming, but it refused a stream.", fix))
    except anya2a.UsageError:
        raise
    except anya2a.Error as error:
        report.fail(error.message, advice(error, report.card), exit_status(error))
    finally:
        await whole.close()


async def _send(report: "Report", connection: "anya2a.Connection", text: str) -> None:
    from anya2a._cli.output.display import status_of

    async with connection:
        began, stream, pieces = time.perf_counter(), connection.stream(text), 0
        async for event in stream:
            if event.text:
                pieces += 1
                report.timings.setdefault("firstText", time.perf_counter() - began)
        report.timings["turn"] = time.perf_counter() - began
    reply = stream.reply
    report.sent = {"state": reply.state, "text": reply.text, "pieces": pieces}
    if status_of(reply) == FAILED:
        report.fail(f"The task is {reply.state}: {reply.reason}", "See the agent's own error output.", FAILED)
    report.flaws += stream.answer.habits
