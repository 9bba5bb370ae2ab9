"""What to say of one turn: each sentence of its answer once, a word on what cannot be said, and its question."""

from anya2a._fronts.voice.sentences import CODE, DATA, Sentences, plain
from anya2a._model.answer import Reply, reply_of
from anya2a._model.content import Artifact, DataPart, FilePart
from anya2a._model.task import Status, Task

#: Carries the request to listen when the question has been said already.
LISTENING = "I am listening."

#: A longer file name is unlikely to be words.
_LONGEST_NAME = 40


class Script:
    def __init__(self, lang: str) -> None:
        self._lang = lang
        self._sentences = Sentences(lang)
        self._said: set[str] = set()
        self._rewritten = False
        self._paused = False
        self._files: set[tuple[str, str]] = set()  # By artifact and name, since one may come in several parts.
        self._has_data = False

    @property
    def has_spoken(self) -> bool:
        return bool(self._said)

    def write(self, text: str) -> None:
        self._paused = False
        self._sentences.add(text)

    def start_over(self) -> None:
        """The agent is rewriting its answer. What was said cannot be taken back, but it is not said again."""
        self._sentences, self._rewritten = Sentences(self._lang), True

    def attach(self, artifact: Artifact) -> None:
        parts = artifact.parts
        self._files |= {(artifact.id, part.filename or part.url or "") for part in parts if isinstance(part, FilePart)}
        self._has_data |= any(isinstance(part, DataPart) for part in parts)

    def pause(self) -> None:
        self._paused = True
        self._sentences.pause()

    def take(self) -> list[str]:
        """The sentences that are ready. A last one that asks something waits to learn if the turn ends on it."""
        whole = self._sentences.whole
        count = len(whole) - (not self._paused and bool(whole) and whole[-1].endswith(("?", "？", "؟")))
        ready, whole[:count] = whole[:count], []
        return self._new(ready, repeats=not self._rewritten)

    def finish(self, reply: Reply) -> list[str]:
        """The rest of a turn that has ended well. A question comes last."""
        self._sentences.finish()
        answer, asked = self._sentences.whole, Sentences(self._lang)
        unworded = reply_of(Task("", "", Status(reply.state))).question
        if reply.question and not (reply.question == unworded and (answer or self._said)):
            asked.add(reply.question)
            asked.finish()
        question = asked.whole or (answer[-1:] if reply.question else [])
        last = set(question)
        lines = self._new([each for each in answer if each not in last], repeats=not self._rewritten)
        lines += self._new([*self._mention_of_files(), *[DATA] * self._has_data], repeats=False)
        return lines + (self._new(question, repeats=False) or [LISTENING]) if reply.question else lines

    def _new(self, sentences: list[str], *, repeats: bool) -> list[str]:
        """`repeats` lets through a sentence that the answer itself has twice."""
        new = []
        for sentence in sentences:
            if sentence not in self._said or (repeats and sentence not in (CODE, DATA)):
                self._said.add(sentence)
                new.append(sentence)
        return new

    def _mention_of_files(self) -> list[str]:
        files = [name for _, name in self._files]
        if len(files) != 1:
            return [f"The answer includes {len(files)} files."] if files else []
        name = "" if "://" in files[0] else files[0].rpartition("/")[2].replace("_", " ")
        name = plain(name) if len(name) <= _LONGEST_NAME else ""
        return [f"The answer includes a file, {name}." if name else "The answer includes a file."]
