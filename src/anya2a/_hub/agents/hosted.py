"""An agent that a hub runs, and which stored tasks are that agent's.

An agent is known by its id and its project, so it stays the same when its address or credentials change. Another
project's agent of the same id is the same one only if it is defined alike, as on a replica in another folder.
"""

from msgspec import Struct

from anya2a._model.hosts import is_url
from anya2a._model.interfaces import Agent
from anya2a._model.limits import MAX_REPLY


class Hosted(Struct, frozen=True):
    id: str
    agent: Agent
    #: Its address or its code. It holds no secret.
    definition: str
    #: Where it is configured.
    project: str
    #: Seconds that a turn may take.
    deadline: float | None = None
    max_reply: int = MAX_REPLY

    def portable_definition(self, shared_log: bool) -> str | None:
        """The definition, if it shows that another project's task is this agent's.

        Unrelated projects share the default log. Two of them may keep different tokens under the same variable's name.
        """
        names_credentials = self.agent.resumes and not is_url(self.definition)
        return None if shared_log and names_credentials else self.definition

    def owns(self, project: str, definition: str, shared_log: bool) -> bool:
        """Whether a task of this id, with this project and definition, is the agent's. Format 1 stored no project."""
        return project == self.project or definition == self.portable_definition(shared_log and bool(project))
