"""The commands that call agents, or look at them."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click

from anya2a._cli.commands import options
from anya2a._model.errors import UsageError

if TYPE_CHECKING:
    from anya2a._wiring.connect import Settings

_agent = click.argument("agent", help="A URL, an AgentCore ARN, or an id from the config.")
_header = click.option("--header", "-H", multiple=True, metavar="'NAME: VALUE'", help="Repeatable.")
_dialect = click.option(
    "--dialect", metavar="D", help="Speak 1.0, 1.0-rest, 1.0-grpc, 0.3, 0.3-rest, 0.2 or 0.1, whatever the card says."
)
_timeout = click.option("--timeout", type=float, metavar="SECONDS", help="The longest silence to wait through.")
_deadline = click.option("--deadline", type=float, metavar="SECONDS", help="The longest that a turn may take.")


@click.command()
@_agent
@click.argument("text", help="The message. - reads it from stdin.")
@options.json
@click.option("--task", metavar="ID", help="Answer this task's question.")
@click.option("--question", metavar="ID", help="With --task: answer only if this question is still the open one.")
@options.context
@click.option("--idempotency-key", metavar="KEY", help="Sends with the same key are one task.")
@click.option("--file", type=options.PATH, multiple=True, metavar="F", help="Attach a file. Repeatable.")
@options.save
@_header
@_dialect
@_timeout
@_deadline
@options.allow_http
@options.config
@options.db
def send(
    agent: str,
    text: str,
    json: bool,
    task: str | None,
    context: str | None,
    file: tuple[Path, ...],
    save: Path | None,
    idempotency_key: str | None,
    question: str | None,
    **flags: Any,
) -> None:
    """Send a message, and print the answer as it comes. Ctrl-C cancels the task."""
    from anya2a._cli import talk

    sys.exit(
        talk.send(agent, _settings(**flags), text, list(file), task, context, json, save, idempotency_key, question)
    )


@click.command()
@click.argument("agent", nargs=-1, help="A URL, an ARN or an id. With --model, any number; none means all configured.")
@click.option("--model", metavar="NAME", help="Talk to this LLM, with the agents as its tools.")
@click.option(
    "--model-url", metavar="URL", help="Its OpenAI-compatible endpoint. [env: OPENAI_BASE_URL, OPENAI_API_KEY]"
)
@click.option("--instructions", metavar="TEXT", help="Its system prompt.")
@options.context
@options.save
@_header
@_dialect
@_timeout
@_deadline
@options.allow_http
@options.config
@options.db
def chat(
    agent: tuple[str, ...],
    model: str | None,
    model_url: str | None,
    instructions: str | None,
    context: str | None,
    save: Path | None,
    **flags: Any,
) -> None:
    """Hold a conversation. Ctrl-C cancels a turn, and Ctrl-D leaves."""
    settings = _settings(**flags)
    if model and context:
        raise UsageError("--context continues a chat with one agent, and cannot go with --model.")
    if model:
        from anya2a._cli import model_chat

        sys.exit(model_chat.run(list(agent), settings, model, model_url, instructions, save))
    if len(agent) != 1 or model_url or instructions:
        raise UsageError("Name one agent to chat with, or a model with --model.")
    from anya2a._cli import talk

    sys.exit(talk.chat(agent[0], settings, context, save))


@click.command()
@click.argument("agent", metavar="AGENT|FILE", help="A URL, an id from the config, or a card's file.")
@click.option("--json", is_flag=True, help="Print the card in the 1.0 shape.")
@_header
@_timeout
@options.allow_http
@options.config
@options.unused_db
def card(agent: str, json: bool, **flags: Any) -> None:
    """Show an agent's card."""
    from anya2a._cli import cards

    cards.show(agent, _settings(**flags), json)


@click.command()
@_agent
@click.option("--send", metavar="TEXT", help="Also send this message, and time it.")
@options.json
@_header
@_dialect
@_timeout
@_deadline
@options.allow_http
@options.config
@options.unused_db
def doctor(agent: str, send: str | None, json: bool, **flags: Any) -> None:
    """Say what an agent really speaks, what is wrong with it, and the fix. It sends no message unless asked to."""
    from anya2a._cli import doctor

    sys.exit(doctor.run(agent, _settings(**flags), send, json))


@click.command()
@options.json
@options.config
@options.unused_db
def agents(json: bool, config: Path | None) -> None:
    """List the configured agents, and whether each gives its card."""
    from anya2a._cli import cards

    cards.list_agents(config, json)


@click.command()
@click.argument("agent", nargs=-1, help="None means all that are configured.")
@click.option("--format", default="openai", metavar="F", help="openai, anthropic or gemini.")
@options.allow_http
@options.config
@options.unused_db
def tools(agent: tuple[str, ...], format: str, allow_http: bool, config: Path | None) -> None:
    """Print each skill as a tool definition for a model's API."""
    from anya2a._cli import tools

    tools.run(list(agent), format, allow_http, config)


def _settings(header: tuple[str, ...], **flags: Any) -> "Settings":
    """The other flags are named as `connect` names its keywords."""
    pairs = [each.partition(":") for each in header]
    if not all(colon for _, colon, _ in pairs):
        raise UsageError("Write a header as --header 'Name: value'.")
    return cast("Settings", {"headers": {name.strip(): value for name, _, value in pairs} or None, **flags})
