"""Lines on stderr. JSON ones are often shipped elsewhere, so they leave out all text that could repeat a message."""

import json
import logging
import sys
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

from anya2a._model.errors import AgentError, Quoted
from anya2a._model.terminal import safe

#: The fields that name the turn in hand.
TURN: ContextVar[dict[str, str] | None] = ContextVar("turn", default=None)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        if isinstance(record.args, tuple):
            args = tuple("[left out]" if isinstance(each, Quoted | AgentError) else each for each in record.args)
            record = logging.makeLogRecord({**vars(record), "args": args})
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
            **(TURN.get() or {}),
            **getattr(record, "anya2a", {}),
        }
        if record.exc_info and record.exc_info[0]:
            frames = traceback.walk_tb(record.exc_info[2])
            line["error"] = record.exc_info[0].__name__
            line["stack"] = [f"{frame.f_code.co_filename}:{at} {frame.f_code.co_name}" for frame, at in frames]
        return json.dumps(line)


class _Handler(logging.Handler):
    """It finds stderr anew for each line. A live display replaces stderr, and draws over what goes around it."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            sys.stderr.write(f"{self.format(record)}\n")
            sys.stderr.flush()
        except Exception:
            self.handleError(record)


class _PlainFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return safe(f"{record.levelname.lower()}: {super().format(record)}")


def set_up_logs(*, as_json: bool = False) -> None:
    handler, ours = _Handler(), logging.getLogger("anya2a")
    handler.setFormatter(JsonFormatter() if as_json else _PlainFormatter())
    ours.handlers, ours.propagate = [handler], False
    ours.getChild("serve").setLevel(logging.INFO)
    if as_json:
        ours.getChild("turns").setLevel(logging.INFO)
        logging.getLogger().addHandler(handler)
        logging.captureWarnings(True)
