"""Sending a chat request's message into the conversation that it belongs to, or into a new one."""

from collections.abc import Sequence
from contextlib import suppress

from anya2a._api.connection import Stream, connection_to
from anya2a._fronts.chat import links
from anya2a._fronts.chat.history import Said, as_answer, format_1_digest, with_transcript
from anya2a._hub.admission import Chat, LinkTaken
from anya2a._hub.view import View
from anya2a._model import exact
from anya2a._model.content import Part, TextPart
from anya2a._model.errors import Declined, QuestionClosed, TaskNotFound
from anya2a._model.idempotency import digest
from anya2a._model.stored import ChatLink


class Exchange:
    """One request and its reply."""

    def __init__(self, view: View, agent_id: str, said: list[Said], sender: Sequence[object], key: str | None) -> None:
        """`sender` is whatever the app says of the person and the chat."""
        self._view, self._agent_id, self._said, self._sender, self._key = view, agent_id, said, sender, key
        self._system = [each for each in said if each.is_system]
        self._turns = [each for each in said if not each.is_system]
        self._prompt = links.prompt_mark(self._system)
        self._heard = links.hearing(self._prompt, self._turns)
        self._fingerprint = digest(sender, self._heard)
        self.task_id = ""

    async def send(self) -> Stream:
        found, since = await self._find()
        is_retold = sum(each.role == "user" for each in since) > 1  # As after an error, which says to send another.
        try:
            if len(found) == 1:
                with suppress(LinkTaken, TaskNotFound):
                    return await self._go_on(found[0], since)
            elif answered := [link for link in found if link.taken and link.question]:
                # The link refuses it, unless its key shows it to be a repeat.
                return await self._begin(self._turns[-1].parts, Chat(self._fingerprint, answered[0]), self._key)
        except (LinkTaken, QuestionClosed) as refusal:
            if not is_retold:
                why = "That question may have been answered already"
                if isinstance(refusal, QuestionClosed):
                    state = (await self._view.tasks().record(refusal.task_id or "")).state
                    why = f"That question is closed, and its task is {state}"
                raise Declined("conflict", f"{why}, so nothing was started. Send a new message.") from None
        parts = with_transcript([*self._system, *self._turns[:-1]], self._turns[-1])
        return await self._begin(parts, Chat(self._fingerprint), self._key)

    async def replied(self, text: str, question: str | None) -> None:
        reply = Said("assistant", (TextPart(text),) if text else ())
        marks = links.marks_for([*self._turns, reply], self._prompt, links.hearing(self._heard, [reply]))
        link = ChatLink(self._digest(reply), self.task_id, question or "", marks=exact.dumps(marks).decode())
        await self._view.add_chat_link(link)

    async def _find(self) -> tuple[list[ChatLink], list[Said]]:
        """The links that the history may end in, and the messages since. An empty reply may stand for an error."""
        turns = self._turns
        ends = [number + 1 for number, each in enumerate(turns) if number and each.role == "assistant"]
        for end in dict.fromkeys(ends[-1:] + [end for end in ends if turns[end - 1].parts][-1:]):
            shown = links.marks_for(turns[:end], self._prompt, links.hearing(self._prompt, turns[:end]))
            stored = await self._view.chat_links(self._digest(turns[end - 1]), shown.lines[-1])
            if found := links.choose(stored, shown, one_person=any(self._sender)):
                return found, turns[end:]
        old = format_1_digest(self._view.principal.id, self._agent_id, self._said[:-1])
        return (await self._view.chat_links(old))[:1] if ends else [], turns[-1:]

    async def _go_on(self, link: ChatLink, since: list[Said]) -> Stream:
        context = (await self._view.tasks().record(link.task_id)).context_id
        before, key, fingerprint = links.marks_of(link), self._key, self._fingerprint
        if link.question:
            since, prompt = [as_answer(since[-1])], before.prompt or self._prompt
            if key is None:  # The same answer to the same question is a repeat, whether or not its client says so.
                fingerprint = links.hearing("", [since[0].as_typed()])
                key = f"chat {link.task_id} {link.question} {fingerprint}"
        else:
            prompt = self._prompt
            since = since if before.prompt in ("", prompt) else [*self._system, *since]
        stream = await self._begin(with_transcript(since[:-1], since[-1]), Chat(fingerprint, link), key, context)
        self._prompt, self._heard = prompt, links.hearing(before.heard or link.digest, since)
        return stream

    async def _begin(self, parts: Sequence[Part], chat: Chat, key: str | None, context: str | None = None) -> Stream:
        task, question = (chat.link.task_id, chat.link.question) if chat.link and chat.link.question else (None, None)
        agent = connection_to(self._view.tasks(self._agent_id, outside=True, chat=chat))
        stream = agent.stream(*parts, task=task, context=context, question=question, idempotency_key=key)
        self.task_id = (await anext(stream)).task_id or ""
        return stream

    def _digest(self, reply: Said) -> str:
        return digest(self._view.principal.id, self._agent_id, self._sender, links.reply_mark(reply))
