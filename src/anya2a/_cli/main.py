"""The entry point: the list of commands, signals, log lines and exit statuses."""

import gc
import os
import signal
import sys

import click

import anya2a
from anya2a._cli.commands import accounts, cards, chat, db, doctor, install, keys, mcp, personas, send, serve, tasks
from anya2a._cli.output.text import INTERRUPTED, check_utf8, warn_of
from anya2a._config.environment import Environment
from anya2a._monitor.logs import set_up_logs

#: What a shell reports of a program that SIGPIPE ended.
_BROKEN_PIPE = 141


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # As they are listed below, not by the alphabet.

    def invoke(self, ctx: click.Context) -> object:
        """click's own status for either of these is 1, which would say that the task failed."""
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(_BROKEN_PIPE)


_FOR_AGENTS = (send.send, chat.chat, cards.card, doctor.doctor, cards.agents, cards.tools, mcp.mcp, install.install)
_FOR_THE_LOG = (tasks.tasks, keys.keys, accounts.accounts, accounts.audit, personas.personas, db.db)


@click.group(
    cls=_Commands,
    commands=[serve.demo, serve.serve, *_FOR_AGENTS, *_FOR_THE_LOG],
    epilog="Exit status: 0 done; 1 the task failed or the agent returned an error; 2 bad usage or config;"
    " 3 the agent needs input; 4 unreachable, refused or timed out.",
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(anya2a.__version__, message="anya2a %(version)s", help="Print the version.")
def app() -> None:
    """Connect any caller to any AI agent over A2A."""


def main() -> None:
    gc.set_threshold(20_000)  # Imports make many objects and no garbage, and collecting takes a tenth of a start.
    Environment.export_first_file()
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # Or it prints each failure that we go on to report.
    set_up_logs()
    # Leave through the `with` blocks, which hand over leases and end child processes.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As it is under nohup.
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    try:
        check_utf8(sys.argv, "An argument")
        app(prog_name="anya2a", windows_expand_args=False)  # A message is not a pattern of file names.
    except anya2a.Error as error:
        sys.exit(warn_of(error))
