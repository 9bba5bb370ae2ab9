from asking import run
from strands.agent.a2a_agent import A2AAgent


async def stream(url, text):
    return str(await A2AAgent(url).invoke_async(text))


run(stream)
