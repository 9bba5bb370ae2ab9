import httpx
from a2a.client import A2ACardResolver
from agent_framework_a2a import A2AAgent
from asking import run


async def agent(url):
    async with httpx.AsyncClient() as http:
        return A2AAgent(agent_card=await A2ACardResolver(http, url).get_agent_card())


async def send(url, text):
    return (await (await agent(url)).run(text)).text


async def stream(url, text):
    return (await (await agent(url)).run(text, stream=True).get_final_response()).text


run(send, stream)
