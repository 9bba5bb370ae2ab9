"""Amazon Bedrock AgentCore Runtime.

Each session is a separate machine with its own tasks, so everything about a conversation must carry the session
header of its first message. The session is worked out from the context id, which we choose for that reason, and
is remembered for tasks and for any context id that the agent prefers.
"""

import re
import uuid
from collections.abc import Mapping
from urllib.parse import quote

from msgspec.structs import replace

from anya2a._client.platforms.base import Platform
from anya2a._client.recent import Recent
from anya2a._model.content import Message
from anya2a._model.errors import AgentError, Error, Refused, Unreachable, UsageError
from anya2a._model.task import StreamEvent, Task
from anya2a._wire.call import Call, with_message
from anya2a._wire.cards.writer import WELL_KNOWN

SESSION_HEADER = "X-Amzn-Bedrock-AgentCore-Runtime-Session-Id"

_ARN = re.compile(r"arn:(aws[a-z-]*):bedrock-agentcore:([a-z0-9-]+):[0-9]{12}:runtime/([A-Za-z0-9_-]+)")
_NO_SUCH_RUNTIME = (-32051, -32501)
_REMEMBERED_IDS = 100_000  # Some tens of MiB. A hub keeps the sessions of older ids in its log.


def locate(arn: str, base_url: str | None, qualifier: str | None) -> tuple[str, str]:
    """A runtime's URL and its region."""
    match = _ARN.fullmatch(arn.strip())
    if match is None:
        raise UsageError("An AgentCore ARN looks like arn:aws:bedrock-agentcore:REGION:ACCOUNT:runtime/ID.")
    partition, region, _ = match.groups()
    host = base_url or f"https://bedrock-agentcore.{region}.amazonaws.com{'.cn' if partition == 'aws-cn' else ''}"
    query = f"?qualifier={quote(qualifier, safe='')}" if qualifier else ""
    return f"{host.rstrip('/')}/runtimes/{quote(match[0], safe='')}/invocations{query}", region


class AgentCore(Platform):
    card_paths = WELL_KNOWN
    binding = "JSONRPC"

    def __init__(self) -> None:
        self._sessions = Recent[str](_REMEMBERED_IDS)
        self._spare = str(uuid.uuid4())  # For the card, and for tasks that we know nothing of.

    def call(self, call: Call) -> Call:
        if call.send is None or call.send.message.context_id or call.send.message.task_id:
            return call
        return replace(call, send=with_message(call.send, context_id=str(uuid.uuid4())))

    def headers(self, call: Call | None) -> Mapping[str, str]:
        return {SESSION_HEADER: self._session(call) if call else self._spare}

    def event(self, call: Call, event: StreamEvent) -> StreamEvent:
        if call.send is None:
            return event
        if not event.context_id and isinstance(event, Task | Message):
            event = replace(event, context_id=call.send.message.context_id or "")
        task_id = event.id if isinstance(event, Task) else event.task_id
        if task_id not in self._sessions:
            self.recall(task_id, event.context_id, self._session(call))
        return event

    def retries(self, status: int, body: bytes, is_read: bool) -> bool:
        return status in (409, 424, 500) if is_read else status == 409 and b"Session operation in progress" in body

    def refusal(self, path: str, status: int, said: str) -> Error | None:
        # A 404 from the container comes as a 424 that quotes it, and means only that the card is not there.
        if not path.endswith(WELL_KNOWN) or status not in (400, 402, 409, 424, 500) or "(404)" in said:
            return None
        kind = Refused if status in (400, 402) else Unreachable
        return kind(f"AgentCore gave no card for the runtime (HTTP {status}). {said}".strip(), unsent=True)

    def failure(self, status: int, error: AgentError) -> Error:
        if error.code in _NO_SUCH_RUNTIME:
            return Unreachable(f"AgentCore has no such runtime. Check the ARN. It said: {error.message}", unsent=True)
        error.unsent = status in (400, 402, 409)
        return error

    def note(self, task_id: str | None, context_id: str | None) -> str | None:
        return self._sessions.get(task_id or "") or self._sessions.get(context_id or "")

    def recall(self, task_id: str | None, context_id: str | None, note: str) -> None:
        for key in filter(None, (task_id, context_id)):
            self._sessions[key] = note

    def _session(self, call: Call) -> str:
        message = call.send.message if call.send else None
        task_id, context_id = (message.task_id, message.context_id) if message else (call.task_id, None)
        # A hyphenated UUID has 36 characters. The header needs 33 to 256, which a context id may not have.
        derived = str(uuid.uuid5(uuid.NAMESPACE_URL, context_id)) if context_id else self._spare
        return self.note(task_id, context_id) or derived
