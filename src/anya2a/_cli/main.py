"""Commands, flags and exit statuses. Nothing heavy is imported here, so that `--help` is quick."""

import logging
import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import anya2a
from anya2a._cli.account_commands import keys_app, personas_app
from anya2a._cli.db_commands import db_app
from anya2a._cli.options import Config, Db, Json

if TYPE_CHECKING:
    from anya2a._connect import Settings

app = typer.Typer(
    help="Connect any caller to any AI agent over A2A.",
    epilog="Exit status: 0 done; 1 the task failed or the agent returned an error; 2 bad usage or config;"
    " 3 the agent needs input; 4 unreachable, refused or timed out.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
tasks_app = typer.Typer(help="List, read, follow and cancel the tasks in the log.", no_args_is_help=True)
app.add_typer(tasks_app, name="tasks")
app.add_typer(keys_app, name="keys")
app.add_typer(personas_app, name="personas")
app.add_typer(db_app, name="db")

Agent = Annotated[str, typer.Argument(metavar="AGENT", help="A URL, an AgentCore ARN, or an id from the config.")]
TaskId = Annotated[str, typer.Argument(metavar="ID", help="The task's id.")]
Header = Annotated[list[str] | None, typer.Option("--header", "-H", metavar="'NAME: VALUE'", help="Repeatable.")]
Dialect = Annotated[
    str | None,
    typer.Option(metavar="D", help="Speak 1.0, 1.0-rest, 0.3, 0.3-rest, 0.2 or 0.1, whatever the card says."),
]
AllowHttp = Annotated[bool, typer.Option("--allow-http", help="Allow http:// to another machine.")]
Timeout = Annotated[float | None, typer.Option(metavar="SECONDS", help="The longest silence to wait through.")]
Deadline = Annotated[float | None, typer.Option(metavar="SECONDS", help="The longest that a turn may take.")]
Context = Annotated[str | None, typer.Option(metavar="ID", help="The conversation.")]
Save = Annotated[Path | None, typer.Option(metavar="DIR", help="Save the files in the answer into this folder.")]


def _version(wanted: bool) -> None:
    if wanted:
        print(f"anya2a {anya2a.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def demo(
    once: Annotated[bool, typer.Option("--once", help="Exit after the tour.")] = False,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="N", help="[default: 3008, if it is free]")
    ] = None,
    config: Annotated[Path | None, typer.Option(hidden=True)] = None,
    db: Annotated[str | None, typer.Option(metavar="PATH", help="Keep the demo's tasks in this file.")] = None,
) -> None:
    """Run the gateway on sample agents, and call them across dialects."""
    from anya2a._cli import demo

    demo.run(once, port, db)


@app.command()
def serve(
    what: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[[NAME=]WHAT]...",
            help="A URL, module:function, 'cmd:PROGRAM ARG...', claude, gemini, opencode or codex."
            " None means the config.",
        ),
    ] = None,
    host: Annotated[str, typer.Option(metavar="H", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 picks a free one.")] = 3008,
    insecure: Annotated[
        bool, typer.Option("--insecure", help="Let other machines in, with no authentication.")
    ] = False,
    workers: Annotated[int, typer.Option(min=1, max=256, metavar="N", help="Processes that share the port.")] = 1,
    json_logs: Annotated[
        bool, typer.Option("--json-logs", help="Log JSON lines, with one for the end of each turn.")
    ] = False,
    allow_http: AllowHttp = False,
    config: Config = None,
    db: Db = None,
) -> None:
    """Serve agents to callers of every A2A dialect."""
    from anya2a._cli import serve

    serve.run(what or [], host, port, insecure, allow_http, config, db, workers, json_logs)


@app.command()
def send(
    agent: Agent,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The message. - reads it from stdin.")],
    json: Json = False,
    task: Annotated[str | None, typer.Option(metavar="ID", help="Answer this task's question.")] = None,
    context: Context = None,
    file: Annotated[list[Path] | None, typer.Option(metavar="F", help="Attach a file. Repeatable.")] = None,
    save: Save = None,
    header: Header = None,
    dialect: Dialect = None,
    timeout: Timeout = None,
    deadline: Deadline = None,
    allow_http: AllowHttp = False,
    config: Config = None,
    db: Db = None,
) -> None:
    """Send a message, and print the answer as it comes. Ctrl-C cancels the task."""
    from anya2a._cli import talk

    settings = _settings(header, dialect, timeout, deadline, allow_http, config, db)
    raise typer.Exit(talk.send(agent, settings, text, file or [], task, context, json, save))


@app.command()
def chat(
    agent: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="AGENT", help="A URL, an ARN or an id. With --model, any number; none means all configured."
        ),
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Talk to this LLM, with the agents as its tools.")
    ] = None,
    model_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Its OpenAI-compatible endpoint. [env: OPENAI_BASE_URL, OPENAI_API_KEY]"),
    ] = None,
    instructions: Annotated[str | None, typer.Option(metavar="TEXT", help="Its system prompt.")] = None,
    context: Context = None,
    save: Save = None,
    header: Header = None,
    dialect: Dialect = None,
    timeout: Timeout = None,
    deadline: Deadline = None,
    allow_http: AllowHttp = False,
    config: Config = None,
    db: Db = None,
) -> None:
    """Hold a conversation. Ctrl-C cancels a turn, and Ctrl-D leaves."""
    settings = _settings(header, dialect, timeout, deadline, allow_http, config, db)
    if model and context:
        raise anya2a.UsageError("--context continues a chat with one agent, and cannot go with --model.")
    if model:
        from anya2a._cli import model_chat

        raise typer.Exit(model_chat.run(agent or [], settings, model, model_url, instructions, save))
    if len(agent or ()) != 1 or model_url or instructions:
        raise anya2a.UsageError("Name one agent to chat with, or a model with --model.")
    from anya2a._cli import talk

    raise typer.Exit(talk.chat((agent or [])[0], settings, context, save))


@app.command()
def card(
    agent: Annotated[str, typer.Argument(metavar="AGENT|FILE", help="A URL, an id from the config, or a card's file.")],
    json: Annotated[bool, typer.Option("--json", help="Print the card in the 1.0 shape.")] = False,
    header: Header = None,
    timeout: Timeout = None,
    allow_http: AllowHttp = False,
    config: Config = None,
    db: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Show an agent's card."""
    from anya2a._cli import cards

    cards.show(agent, _settings(header, None, timeout, None, allow_http, config, db), json)


@app.command()
def doctor(
    agent: Agent,
    send: Annotated[str | None, typer.Option(metavar="TEXT", help="Also send this message, and time it.")] = None,
    json: Json = False,
    header: Header = None,
    dialect: Dialect = None,
    timeout: Timeout = None,
    deadline: Deadline = None,
    allow_http: AllowHttp = False,
    config: Config = None,
    db: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Say what an agent really speaks, what is wrong with it, and the fix. It sends no message unless asked to."""
    from anya2a._cli import doctor

    raise typer.Exit(
        doctor.run(agent, _settings(header, dialect, timeout, deadline, allow_http, config, db), send, json)
    )


@app.command()
def agents(
    json: Json = False, config: Config = None, db: Annotated[str | None, typer.Option(hidden=True)] = None
) -> None:
    """List the configured agents, and whether each gives its card."""
    from anya2a._cli import cards

    cards.list_agents(config, json)


@app.command()
def tools(
    agent: Annotated[
        list[str] | None, typer.Argument(metavar="AGENT", help="None means all that are configured.")
    ] = None,
    format: Annotated[str, typer.Option(metavar="F", help="openai, anthropic or gemini.")] = "openai",
    allow_http: AllowHttp = False,
    config: Config = None,
    db: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Print each skill as a tool definition for a model's API."""
    from anya2a._cli import tools

    tools.run(agent or [], format, allow_http, config)


@app.command()
def mcp(
    skills: Annotated[bool, typer.Option("--skills", help="Also offer one tool per skill.")] = False,
    wait: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="When to hand back a task that is still working. [default: 45]"),
    ] = None,
    config: Config = None,
    db: Db = None,
) -> None:
    """Offer the configured agents to an MCP client, over stdio."""
    from anya2a._cli import mcp

    mcp.run({"skills": skills or None, "wait": wait}, config, db)


@app.command()
def install(
    client: Annotated[
        str, typer.Argument(metavar="CLIENT", help="claude, claude-desktop, gemini, opencode, codex, cursor or vscode.")
    ],
    scope: Annotated[str, typer.Option(metavar="user|project", help="Whose settings to change.")] = "user",
    agent: Annotated[
        str | None,
        typer.Option("--agent", metavar="ID|URL", help="For gemini: add this agent of the gateway, not the bridge."),
    ] = None,
    print_only: Annotated[bool, typer.Option("--print", help="Print the entry, and change nothing.")] = False,
    skills: Annotated[bool, typer.Option("--skills", help="Have the bridge also offer one tool per skill.")] = False,
    config: Config = None,
    db: Db = None,
) -> None:
    """Register the MCP bridge in a client's settings."""
    from anya2a._cli import install

    install.run(client, scope, agent, print_only, skills, config, db)


@tasks_app.command("list")
def list_tasks(
    agent: Annotated[str | None, typer.Option("--agent", metavar="AGENT", help="Only this agent's.")] = None,
    context: Context = None,
    state: Annotated[str | None, typer.Option(metavar="S", help="Only tasks in this state.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000, metavar="N", help="How many.")] = 20,
    json: Json = False,
    config: Config = None,
    db: Db = None,
) -> None:
    """List tasks, newest first."""
    from anya2a._cli import tasks

    tasks.list_tasks(agent, context, state, limit, json, config, db)


@tasks_app.command()
def get(task: TaskId, json: Json = False, save: Save = None, config: Config = None, db: Db = None) -> None:
    """Print a task as it stands."""
    from anya2a._cli import tasks

    tasks.get(task, json, save, config, db)


@tasks_app.command()
def watch(task: TaskId, json: Json = False, save: Save = None, config: Config = None, db: Db = None) -> None:
    """Print a task's answer from its beginning, and follow it to its end. Ctrl-C only stops watching."""
    from anya2a._cli import tasks

    raise typer.Exit(tasks.watch(task, json, save, config, db))


@tasks_app.command()
def cancel(task: TaskId, json: Json = False, config: Config = None, db: Db = None) -> None:
    """Cancel a task, whichever process is running it."""
    from anya2a._cli import tasks

    tasks.cancel(task, json, config, db)


def _settings(
    headers: list[str] | None,
    dialect: str | None,
    timeout: float | None,
    deadline: float | None,
    allow_http: bool,
    config: Path | None,
    db: str | None,
) -> "Settings":
    pairs = [header.partition(":") for header in headers or ()]
    if not all(colon for _, colon, _ in pairs):
        raise anya2a.UsageError("Write a header as --header 'Name: value'.")
    return {
        "headers": {name.strip(): value for name, _, value in pairs} or None,
        "dialect": dialect,
        "timeout": timeout,
        "deadline": deadline,
        "allow_http": allow_http,
        "config": config,
        "db": db,
    }


def main() -> None:
    from anya2a._cli.text import LogFormatter, exit_status, warn

    handler = logging.StreamHandler()
    handler.setFormatter(LogFormatter())
    logging.getLogger("anya2a").addHandler(handler)
    logging.getLogger("anya2a").propagate = False
    # Leave through the `with` blocks, which hand over leases and end child processes.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As it is under nohup.
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    try:
        _check_arguments()
        app(prog_name="anya2a")
    except anya2a.Error as error:
        warn(f"anya2a: {error}")
        sys.exit(exit_status(error))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + 13)


def _check_arguments() -> None:
    try:
        "".join(sys.argv).encode()
    except UnicodeEncodeError:
        raise anya2a.UsageError("An argument is not valid UTF-8 text.") from None
