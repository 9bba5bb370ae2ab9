"""SIGHUP asks a server to reload. It is also how a terminal says that it has closed, which ends the server."""

import logging
import os
import signal
import sys
import time

from anya2a._model.errors import Error
from anya2a._wiring.backends import load_config
from anya2a._wiring.served import Served

logger = logging.getLogger("anya2a.serve")

#: A shell passes the signal on just before its terminal goes, so the terminal is watched for this long.
_CLOSING_SECONDS = 5


class Sighup:
    def __init__(self) -> None:
        self._tied = self._pending = False
        self._watch_until = 0.0
        if sys.platform != "win32":
            under_nohup = signal.signal(signal.SIGHUP, self._heard) == signal.SIG_IGN
            self._tied = not under_nohup and _has_terminal()

    def _heard(self, *_: object) -> None:
        self._pending, self._watch_until = True, time.monotonic() + _CLOSING_SECONDS

    @property
    def terminal_closed(self) -> bool:
        return self._tied and (self._pending or time.monotonic() < self._watch_until) and not _has_terminal()

    def take(self) -> bool:
        """Whether a signal has come since this was last asked."""
        if pending := self._pending:
            self._pending = False
        return pending


def reread(before: Served) -> Served | None:
    """What the config now says. None if that cannot be served."""
    try:
        return Served(before.flags, load_config(before.flags.config), before)
    except Error as error:
        logger.error("The config was not reloaded, and the old one stays in force: %s", error)
    except (Exception, SystemExit):  # As from an agent's module that exits when it is imported.
        logger.exception("The config was not reloaded, and the old one stays in force")
    return None


def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True
