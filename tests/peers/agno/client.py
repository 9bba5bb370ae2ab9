from agno.client.a2a import A2AClient
from asking import run


def client(url):
    """Its default is the routes that only Agno serves."""
    return A2AClient(url, protocol="rest" if "/a2a/agents/" in url else "json-rpc")


async def send(url, text):
    return (await client(url).send_message(text)).content


async def stream(url, text):
    return "".join([event.content or "" async for event in client(url).stream_message(text) if event.is_content])


run(send, stream)
