"""An agent that a hub runs, and which stored tasks are that agent's.

An agent is known by its id and its project, so it stays the same when its address or credentials change. Another
project's agent of the same id is the same one only if it is defined alike, as on a replica in another folder.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property

from anya2a._hub.agents.slots import Slots
from anya2a._model.errors import Error, Undelivered, UsageError
from anya2a._model.hosts import is_url
from anya2a._model.interfaces import Agent, BackendTurn, Traits
from anya2a._model.limits import MAX_REPLY


@dataclass(kw_only=True, eq=False)
class Hosted:
    id: str
    #: Called when the agent is first used, and at each use until it works. It raises UsageError if it cannot.
    build: Callable[[], Agent]
    traits: Traits
    #: Its address or its code. It holds no secret.
    definition: str
    #: Where it is configured.
    project: str
    #: A function's target, such as `app:trip`.
    code: str = ""
    #: Seconds that a turn may take.
    deadline: float | None = None
    max_reply: int = MAX_REPLY
    #: Turns that may be running at once, on all replicas.
    most_running: int | None = None
    #: More than one account may be able to use it.
    is_shared: bool = True
    _agent: Agent | None = field(default=None, init=False)

    def agent(self) -> Agent:
        self._agent = self._agent or self.build()
        return self._agent

    def is_durable(self) -> bool:
        try:
            return self.traits.has_steps and self.agent().durable
        except UsageError:
            return False

    @cached_property
    def slots(self) -> Slots | None:
        return Slots(self.traits.concurrency, share=self.is_shared) if self.traits.concurrency else None

    def run(self, turn: BackendTurn) -> Awaitable[None]:
        try:
            return self.agent().run(turn)
        except Error as error:
            raise Undelivered(error) from error

    async def close(self) -> None:
        if self._agent:
            await self._agent.close()

    def portable_definition(self, shared_log: bool) -> str | None:
        """The definition, if it shows that another project's task is this agent's.

        Unrelated projects share the default log. Two of them may keep different tokens under the same variable's name.
        """
        names_credentials = self.traits.resumes and not is_url(self.definition)
        return None if shared_log and names_credentials else self.definition

    def owns(self, project: str, definition: str, shared_log: bool) -> bool:
        """Whether a task of this id, with this project and definition, is the agent's. Format 1 stored no project."""
        return project == self.project or definition == self.portable_definition(shared_log and bool(project))
