"""The entry point: signals, log lines and exit statuses."""

import os
import signal
import sys

import anya2a
from anya2a._cli.commands import app


def main() -> None:
    from anya2a._cli.output.text import exit_status, warn
    from anya2a._config.environment import Environment
    from anya2a._monitor.logs import set_up_logs

    Environment.export_first_file()
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # Or it prints each failure that we go on to report.
    set_up_logs()
    # Leave through the `with` blocks, which hand over leases and end child processes.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As it is under nohup.
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    try:
        _check_arguments()
        app(prog_name="anya2a", windows_expand_args=False)  # A message is not a pattern of file names.
    except anya2a.Error as error:
        warn(f"anya2a: {error}")
        sys.exit(exit_status(error))


def _check_arguments() -> None:
    try:
        "".join(sys.argv).encode()
    except UnicodeEncodeError:
        raise anya2a.UsageError("An argument is not valid UTF-8 text.") from None
