"""Commands and their flags. Nothing heavy is imported in this folder, so that `--help` is quick."""

import os
import sys

import click

import anya2a
from anya2a._cli.commands import accounts, calling, db, serving, tasks


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # As they are listed below, not by the alphabet.

    def invoke(self, ctx: click.Context) -> object:
        """click's own status for either of these is 1, which would say that the task failed."""
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(130)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(141)


@click.group(
    cls=_Commands,
    commands=[
        serving.demo,
        serving.serve,
        calling.send,
        calling.chat,
        calling.card,
        calling.doctor,
        calling.agents,
        calling.tools,
        serving.mcp,
        serving.install,
        tasks.tasks,
        accounts.keys,
        accounts.personas,
        db.db,
    ],
    epilog="Exit status: 0 done; 1 the task failed or the agent returned an error; 2 bad usage or config;"
    " 3 the agent needs input; 4 unreachable, refused or timed out.",
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(anya2a.__version__, message="anya2a %(version)s", help="Print the version.")
def app() -> None:
    """Connect any caller to any AI agent over A2A."""
