"""`accounts` and `audit`."""

import sys
from typing import TYPE_CHECKING, get_args

import click

from anya2a._cli.commands import options
from anya2a._cli.commands.hub import pass_hub
from anya2a._cli.commands.keys import owner_name
from anya2a._cli.output.text import mute, warn, write, write_list
from anya2a._model.errors import UsageError

if TYPE_CHECKING:
    from anya2a._hub.hub import Hub

_account = click.argument("name", type=owner_name, help="The account.")


@click.group()
def accounts() -> None:
    """Export or erase all that is stored for an account."""


@accounts.command()
@_account
@pass_hub(agents=False)
async def export(hub: "Hub", name: str) -> None:
    """Print all that is stored for an account, as one JSON object."""
    from anya2a._hub.accounts import note
    from anya2a._store.accounts import export

    await note(hub, "export", name)
    for piece in export(hub.log.database.location, name):
        write(piece.decode())


@accounts.command()
@_account
@click.option("--yes", is_flag=True, help="Do not ask first.")
@pass_hub()
async def erase(hub: "Hub", name: str, yes: bool) -> None:
    """Stop an account's tasks, and remove its tasks, conversations, personas and keys for good."""
    import asyncio

    from anya2a._hub.accounts import erase
    from anya2a._store.accounts import purge

    if not yes and not sys.stdin.isatty():
        raise UsageError("Erasing an account cannot be undone. To go ahead with no terminal to ask on, add --yes.")
    if not yes and not click.confirm(f"Erase all that is stored for {name!r}, for good?", err=True):
        raise UsageError("Nothing was erased.")
    mute("turns")
    removed = await erase(hub, name)
    await asyncio.to_thread(purge, hub.log.database.location)
    if any(removed.values()):
        write(
            f"Erased {name}. " + ", ".join(f"{what}: {count}" for what, count in removed.items()).capitalize() + ".\n"
        )
    else:
        warn(f"Nothing was stored for {name!r}. Names are matched in their exact letter case.")


@click.command()
@click.option("--account", metavar="NAME", help="Only what this account did, or what was done to its tasks and keys.")
@click.option("--agent", metavar="AGENT", help="Only this agent's.")
@click.option("--task", metavar="ID", help="Only this task's.")
@click.option("--action", metavar="A", help="Only this action, such as send, approve, read or create-key.")
@click.option("--refused", is_flag=True, help="Only refusals.")
@click.option("--since", metavar="TIME", help="Only the last while, as in 90m or 7d.")
@click.option("--limit", type=click.IntRange(1, 1_000_000), default=100, metavar="N", help="How many.")
@options.json
@pass_hub(agents=False)
async def audit(
    hub: "Hub",
    account: str | None,
    agent: str | None,
    task: str | None,
    action: str | None,
    refused: bool,
    since: str | None,
    limit: int,
    json: bool,
) -> None:
    """Show who did what, with which key, and what was refused. The newest comes first."""
    from typing import cast

    from anya2a._config.server import seconds_of
    from anya2a._fronts.api.tasks import act_as_object
    from anya2a._model import ids
    from anya2a._model.access import DATABASE_USER
    from anya2a._model.audit import Action, AuditQuery

    if action and action.lower() not in get_args(Action):
        raise UsageError(f"There is no action {action!r}. Choose from: {', '.join(get_args(Action))}.")
    try:
        first = hub.log.now() - round(seconds_of(since, "--since", needs_unit=True) * 1000) if since else 0
    except ValueError as error:
        raise UsageError(f"{error}.") from None
    query = AuditQuery(
        account=account,
        agent=agent and ids.whole(agent),
        subject=task,
        action=cast(Action, action.lower()) if action else None,
        only_refused=refused,
        since=first,
        limit=limit,
    )
    entries = list(map(act_as_object, await hub.as_(DATABASE_USER).audit_trail(query)))
    for entry in () if json else entries:
        times = f" ({entry['times']} times)" if entry["times"] > 1 else ""
        entry["outcome"] = f"refused: {entry['reason']}{times}" if entry["reason"] else "allowed"
        entry["task"] = entry["task"] or (entry["ofKey"] and f"key {entry['ofKey']}")
    columns = ("time", "account", "key", "address", "action", "agent", "task", "owner", "outcome")
    write_list(entries, columns, as_json=json, if_none="Nothing is recorded.", cut=True)
