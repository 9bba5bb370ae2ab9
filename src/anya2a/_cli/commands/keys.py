"""The commands of `keys`."""

from typing import TYPE_CHECKING

import click

from anya2a._cli.commands import options
from anya2a._cli.commands.hub import pass_hub
from anya2a._cli.output.text import warn, write, write_list
from anya2a._model.errors import UsageError

if TYPE_CHECKING:
    from anya2a._config.files import Config
    from anya2a._hub.hub import Hub


def owner_name(given: str) -> str:
    from anya2a._model.ids import is_owner

    if not is_owner(given):
        raise UsageError("An owner's name is 1 to 255 printable characters, with no space at either end.")
    return given


def _group_name(given: str) -> str:
    from anya2a._model.access import GROUP
    from anya2a._model.ids import is_owner

    if not is_owner(name := given.removeprefix(GROUP)):
        raise UsageError("A group's name is 1 to 255 printable characters, with no space at either end.")
    if "," in name:
        raise UsageError("Give each group its own --group, with no comma.")
    return name


def _milliseconds(lasts: str) -> int:
    from anya2a._config.server import seconds_of

    try:
        return round(seconds_of(lasts, "--expires", needs_unit=True) * 1000)
    except ValueError as error:
        raise UsageError(f"{error}.") from None


@click.group()
def keys() -> None:
    """Make, list and revoke the gateway's API keys."""


@keys.command()
@click.argument("owner", type=owner_name, help="The account. A JWT's `sub` names the same one.")
@click.option("--expires", type=_milliseconds, metavar="TIME", help="How long it lasts, as in 12h or 90d.")
@click.option("--group", type=_group_name, multiple=True, metavar="NAME", help="A group that it is in. Repeatable.")
@pass_hub(adds=True)
@click.pass_obj
async def create(config: "Config", hub: "Hub", owner: str, expires: int | None, group: tuple[str, ...]) -> None:
    """Print a new key. It cannot be shown again."""
    from anya2a._hub.accounts import create_key

    write(await create_key(hub, owner, None if expires is None else hub.log.now() + expires, sorted({*group})) + "\n")
    if not config.document.server.auth.api_keys:
        warn('warning: the gateway takes keys only if its config has "server": {"auth": {"apiKeys": true}}.')


@keys.command("list")
@options.json
@pass_hub()
async def list_keys(hub: "Hub", json: bool) -> None:
    """List the keys' ids, owners and groups."""
    from anya2a._hub.events.stamps import as_time
    from anya2a._wire.dialects.fields import write_time

    entries = []
    for key in await hub.log.keys.all():
        state, groups = key.state(hub.log.now()), key.groups if json else ", ".join(key.groups)
        times = {"created": key.created, "expires": key.expires}
        shown = {name: at and write_time(as_time(at)) for name, at in times.items()}
        entries.append({"id": key.id, "owner": key.owner, "state": state, **shown, "groups": groups})
    columns = ("id", "owner", "state", "created", "expires", "groups")
    write_list(entries, columns, as_json=json, if_none="No keys.", cut=True)


@keys.command()
@click.argument("key", metavar="ID", help="The key's id, or the key.")
@pass_hub()
async def revoke(hub: "Hub", key: str) -> None:
    """Revoke a key. Running gateways refuse it within a second."""
    from anya2a._hub.accounts import revoke_key

    if not await revoke_key(hub, key.strip()):
        raise UsageError("There is no such key. `anya2a keys list` shows their ids.")
