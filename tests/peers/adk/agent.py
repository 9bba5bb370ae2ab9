"""An ADK agent with no model. It shouts back what it is told, or raises on `fail`."""

import script
from google.adk.a2a.utils.agent_to_a2a import to_a2a
from google.adk.agents import BaseAgent
from google.adk.events import Event
from google.genai.types import Content, Part
from serving import PORT, serve


class Shouter(BaseAgent):
    async def _run_async_impl(self, ctx):
        text = ctx.user_content.parts[0].text
        script.hear(text)
        if text == "fail":
            raise ValueError("It broke.")
        content = Content(role="model", parts=[Part(text=text.upper())])
        yield Event(author=self.name, invocation_id=ctx.invocation_id, content=content)


serve(to_a2a(Shouter(name="Shouter", description="Shouts."), host="127.0.0.1", port=PORT))
