"""The points at which a platform may depart from plain A2A. This class departs at none."""

from collections.abc import Mapping

from msgspec.structs import replace

from anya2a._model.card import Card
from anya2a._model.content import DataPart, FilePart, TextPart, data_as_text
from anya2a._model.errors import AgentError, Code, Error
from anya2a._model.task import StreamEvent
from anya2a._wire.call import Call, with_message


class Platform:
    #: What to add to the agent's URL to get its card, best first. None means the well-known paths.
    card_paths: tuple[str, ...] | None = None
    #: The one binding that it serves. Setting it also means that the URL is called whatever the card says.
    binding: str | None = None
    #: Its tasks cannot be polled for reliably, so a plain send always waits.
    sends_wait = False
    #: A get may miss a task that exists.
    gets_miss = False
    streams = True
    #: Its name, if it reads only text. Data then goes as JSON, and a file is refused rather than ignored.
    text_only: str | None = None
    asks_questions = True
    cancels = True
    #: Its questions are requests for approval, which only this process can answer.
    approvals = False

    def holds_connections(self, card: Card) -> bool:
        """Whether the agent drops its work when we close a connection, even an idle one."""
        return False

    def card(self, card: Card) -> Card:
        return card if self.streams else replace(card, streaming=False)

    def call(self, call: Call) -> Call:
        if not self.text_only or call.send is None:
            return call
        message = call.send.message
        if any(isinstance(part, FilePart) for part in message.parts):
            problem = f"{self.text_only} takes text and data, not files."
            error = AgentError(problem, code=Code.CONTENT_TYPE_NOT_SUPPORTED)
            error.unsent = True
            raise error
        parts = tuple(TextPart(data_as_text([part])) if isinstance(part, DataPart) else part for part in message.parts)
        return replace(call, send=with_message(call.send, parts=parts))

    def headers(self, call: Call | None) -> Mapping[str, str]:
        """Headers for a call, or with None for the card."""
        return {}

    def event(self, call: Call, event: StreamEvent) -> StreamEvent:
        return event

    def closed(self, call: Call) -> None:
        """No more of the call's replies will be read."""

    def retries(self, status: int, body: bytes, is_read: bool) -> bool:
        """Whether a failed request is safe and worth repeating, besides the usual cases."""
        return False

    def refusal(self, path: str, status: int, said: str) -> Error | None:
        """The error for a status that is the platform's own word, besides the usual cases."""
        return None

    def failure(self, status: int, error: AgentError) -> Error:
        return error

    def note(self, task_id: str | None, context_id: str | None) -> str | None:
        """What another process would need, besides these ids, to carry on with them."""
        return None

    def recall(self, task_id: str | None, context_id: str | None, note: str) -> None:
        """Take back what `note` gave."""
