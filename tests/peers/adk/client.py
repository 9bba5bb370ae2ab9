from asking import run
from google.adk.agents.remote_a2a_agent import RemoteA2aAgent
from google.adk.runners import InMemoryRunner


async def send(url, text):
    agent = RemoteA2aAgent(name="remote", agent_card=f"{url.rstrip('/')}/.well-known/agent-card.json")
    events = await InMemoryRunner(agent).run_debug(text, quiet=True)
    last = [event for event in events if event.content and event.is_final_response()][-1]
    return "".join(part.text or "" for part in last.content.parts if not part.thought)


run(send)
