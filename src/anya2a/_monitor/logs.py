"""The log as JSON lines. It is often shipped elsewhere, so it leaves out all text that could repeat a message."""

import json
import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

from anya2a._model.errors import AgentError, Quoted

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
