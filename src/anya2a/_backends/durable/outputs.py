"""What a durable function says and saves outside its steps. A replay says none of it twice.

A digest of each output is committed with it, and a replay skips one output for each stored digest, in any order.
"""

from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from anya2a._backends.durable.replay import Replay
from anya2a._backends.durable.values import digest_of
from anya2a._model import exact
from anya2a._model.steps import SAID, Entry

_DIGEST_LENGTH = 16

#: It runs on the hub's loop, and must call its argument in the same breath as it adds to the turn.
Output = Callable[[Callable[[], None]], Awaitable[None]]


class Outputs:
    def __init__(self, replay: Replay, stored: list[Entry]) -> None:
        self.replay = replay
        said = "".join([exact.loads(entry.body or b'""') for entry in stored if entry.key == SAID])
        self._said = Counter(said[at : at + _DIGEST_LENGTH] for at in range(0, len(said), _DIGEST_LENGTH))
        #: Outputs that are not stored, though later steps are. They are new, or are old ones in other words.
        self._doubtful: list[tuple[str, Output]] = []
        self._first_reads = {entry.key: entry.body for entry in stored if entry.kind == "note"}
        self._views: dict[str, dict[str, Any]] = {}

    async def say(self, what: object, output: Output) -> None:
        await self.replay.in_order(self._say(digest_of(what), output))

    async def say_doubtful(self) -> None:
        """Once the replay is no longer behind. As many as are stored and were not repeated count as reworded."""
        if self._doubtful and not self.replay.is_behind:
            new, self._doubtful = self._doubtful[self._said.total() :], []
            for digest, output in new:
                await self._send(digest, output)

    def read(self, name: str, live: Mapping[str, Any]) -> dict[str, Any]:
        """Saved values as the first run first read them, with what the function has saved since."""
        if (key := self._key(name)) not in self._views:
            if (body := self._first_reads.get(key)) is None:
                body = exact.dumps(live)
                self.replay.store(Entry(key, "note", "", "done", self.replay.log.now(), body))
            self._views[key] = exact.loads(body)
        return self._views[key]

    def update(self, name: str, values: Mapping[str, Any]) -> None:
        if (key := self._key(name)) in self._views:
            self._views[key] = {**self._views[key], **values}

    def _key(self, name: str) -> str:
        return f"{name}.{self.replay.pauses}"

    async def _say(self, digest: str, output: Output) -> None:
        if self._said[digest]:
            self._said[digest] -= 1
        elif self.replay.is_behind:
            if not self.replay.branches.alone:  # With one branch, the earlier run surely went past this place.
                self._doubtful.append((digest, output))
        else:
            await self.say_doubtful()
            await self._send(digest, output)

    async def _send(self, digest: str, output: Output) -> None:
        async def send() -> None:
            await output(lambda: self.replay.log.note_said(digest))

        await self.replay.link.on_hub(send())
