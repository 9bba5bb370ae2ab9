"""A task's events as rows with their times, and any one of them in a dialect."""

from typing import Any

from msgspec import Struct

from anya2a._fronts.console.drawing import indented, note_of
from anya2a._hub.events import snapshots
from anya2a._hub.tasks import as_update
from anya2a._hub.view import View
from anya2a._model.content import DataPart, Message, Part, TextPart
from anya2a._model.stored import Record
from anya2a._model.task import ArtifactUpdate, LogEvent, Send, StatusUpdate
from anya2a._wire.call import Call, Op
from anya2a._wire.dialects.codec import Codec

#: What one request reads, at most.
_ROWS, _READS = 200, 40
#: Characters of an event that its row shows: about two lines.
_GIST = 300


class Row(Struct):
    """One event, or a run of chunks of one text."""

    first: int
    last: int
    #: When the first and the last were committed.
    at: int
    until: int
    #: "user", "agent", "text", "artifact", or a state.
    kind: str
    gist: str
    #: The artifact, where the row is of its text.
    artifact: str | None


async def rows_after(view: View, record: Record, cursor: int) -> list[Row]:
    rows: list[Row] = []
    for _ in range(_READS):
        if not (batches := await view.batches(record, cursor)):
            break
        for at, event in ((batch.at, event) for batch in batches for event in batch.events):
            cursor += 1
            kind, gist, artifact = _described(event)
            row = Row(first=cursor, last=cursor, at=at, until=at, kind=kind, gist=gist, artifact=artifact)
            if rows and row.artifact is not None and (run := rows[-1]).artifact == row.artifact:
                run.last, run.until, run.gist = cursor, at, (run.gist + row.gist)[:_GIST]
            elif len(rows) < _ROWS:
                rows.append(row)
            else:
                return rows
    return rows


def _described(event: LogEvent) -> tuple[str, str, str | None]:
    if isinstance(event, StatusUpdate):
        return event.status.state, note_of(event)[:_GIST], None
    if isinstance(event, ArtifactUpdate):
        if all(type(part) is TextPart for part in event.artifact.parts):
            return "text", event.artifact.text[:_GIST], event.artifact.id
        return "artifact", gist_of(event.artifact.parts), None
    message = event.message if isinstance(event, Send) else event
    return message.role, gist_of(message.parts), None


def gist_of(parts: tuple[Part, ...]) -> str:
    def brief(part: Part) -> str:
        if isinstance(part, DataPart):
            return Message((part,)).text
        return part.text if isinstance(part, TextPart) else f"[{part.filename or part.media_type or 'file'}]"

    return " ".join(brief(part)[:_GIST] for part in parts[:10])[:_GIST]


async def event_json(view: View, record: Record, number: int, codec: Codec) -> str:
    """A send as its parameters, and an update as a stream carries it, both without the JSON-RPC envelope."""
    event, codec = await view.event(record, number), codec.fresh()
    update = as_update(event, snapshots.blank(record.id, record.context_id), number)
    written: Any
    if isinstance(event, Send):
        written = codec.write_send(event)
    elif isinstance(update, Message):
        written = codec.write_message(update)
    else:
        if codec.client_names_tasks:  # Such a dialect also numbers artifacts, by those that came before.
            codec.follows(await view.task_at(record, number))
        [written] = codec.write_frames(Call(Op.SUBSCRIBE), update)
    return indented(written)
