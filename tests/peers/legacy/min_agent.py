"""An agent on a2a-min, which takes only text. It knows `ask` and `fail`, and shouts anything else back."""

import script
from a2a_min import A2aMinTaskManager, AgentAdapter, AgentInvocationResult
from a2a_min.base.server import A2AServer
from serving import URL, serve


class Shouter(AgentAdapter):
    """Shouts."""

    def __init__(self):
        self.asked_in = set()

    def invoke(self, query, session_id):
        script.hear(query)
        if query == "fail":
            raise ValueError("It broke.")
        if query == "ask":
            self.asked_in.add(session_id)
            return AgentInvocationResult.agent_msg("Which city?").model_copy(update={"requires_input": True})
        return AgentInvocationResult.agent_msg(f"Sunny in {query}." if session_id in self.asked_in else query.upper())


agent = Shouter()
serve(A2AServer(agent_card=agent.get_agent_card(URL), task_manager=A2aMinTaskManager(agent)).app)
