"""The commands that offer agents to others."""

from pathlib import Path

import click

from anya2a._cli.commands import options

_PORT = click.IntRange(0, 65535)


@click.command()
@click.option("--once", is_flag=True, help="Exit after the tour.")
@click.option("--port", type=_PORT, metavar="N", help="By default 3008, if it is free.")
@options.unused_config
@click.option("--db", metavar="PATH", help="Keep the demo's tasks in this file.")
def demo(once: bool, port: int | None, db: str | None) -> None:
    """Run the gateway on sample agents, and call them across dialects."""
    from anya2a._cli.demo import tour as demo

    demo.run(once, port, db)


@click.command()
@click.argument(
    "what",
    nargs=-1,
    metavar="[[NAME=]WHAT]...",
    help="A URL, module:function, 'cmd:PROGRAM ARG...', claude, gemini, opencode or codex. None means the config.",
)
@click.option("--host", default="127.0.0.1", metavar="H", help="The address to listen on.")
@click.option("--port", type=_PORT, default=3008, metavar="N", help="0 picks a free one.")
@click.option("--insecure", is_flag=True, help="Let other machines in, with no authentication.")
@click.option("--workers", type=click.IntRange(1, 256), default=1, metavar="N", help="Processes that share the port.")
@click.option("--json-logs", is_flag=True, help="Log JSON lines, with one for the end of each turn.")
@options.allow_http
@options.config
@options.db
def serve(
    what: tuple[str, ...],
    host: str,
    port: int,
    insecure: bool,
    workers: int,
    json_logs: bool,
    allow_http: bool,
    config: Path | None,
    db: str | None,
) -> None:
    """Serve agents to callers of every A2A dialect."""
    from anya2a._serve import run
    from anya2a._wiring.served import Flags

    flags = Flags(
        what=list(what) or None,
        bind=host,
        insecure=insecure,
        allow_http=allow_http,
        config=config,
        db=db,
        json_logs=json_logs,
    )
    run.serve(flags, port, workers)


@click.command()
@click.option("--skills", is_flag=True, help="Also offer one tool per skill.")
@click.option("--wait", type=float, metavar="SECONDS", help="When to hand back a task still working. [default: 45]")
@options.config
@options.db
def mcp(skills: bool, wait: float | None, config: Path | None, db: str | None) -> None:
    """Offer the configured agents to an MCP client, over stdio."""
    from anya2a._cli import mcp

    mcp.run({"skills": skills or None, "wait": wait}, config, db)


@click.command()
@click.argument("client", help="claude, claude-desktop, gemini, opencode, codex, cursor or vscode.")
@click.option("--scope", default="user", metavar="user|project", help="Whose settings to change.")
@click.option("--agent", metavar="ID|URL", help="For gemini: add this agent of the gateway, not the bridge.")
@click.option("--print", "print_only", is_flag=True, help="Print the entry, and change nothing.")
@click.option("--skills", is_flag=True, help="Have the bridge also offer one tool per skill.")
@options.config
@options.db
def install(
    client: str, scope: str, agent: str | None, print_only: bool, skills: bool, config: Path | None, db: str | None
) -> None:
    """Register the MCP bridge in a client's settings."""
    from anya2a._cli import install

    install.run(client, scope, agent, print_only, skills, config, db)
