"""Give A2A agents to a Pydantic AI agent as its tools.

    pip install anya2a 'pydantic-ai-slim[openai]'
    python pydantic_ai_agent.py MODEL PROMPT AGENT...

MODEL is Pydantic AI's name for one, such as openai-chat:NAME, which reads OPENAI_API_KEY and OPENAI_BASE_URL.
"""

import asyncio
import sys

from pydantic_ai import Agent, RunContext, Tool

import anya2a


def as_tool(toolset: anya2a.Toolset, name: str, description: str, parameters: dict) -> Tool:
    async def call(run: RunContext, /, **arguments: object) -> str:
        result = await toolset.call(name, arguments, conversation=run.conversation_id)
        return result.text

    return Tool.from_schema(call, name, description, parameters, takes_ctx=True)


async def main(model: str, prompt: str, *agents: str) -> None:
    async with anya2a.Toolset(*agents) as toolset:
        tools = [as_tool(toolset, **definition["function"]) for definition in toolset.definitions("openai")]
        result = await Agent(model, tools=tools).run(prompt)
        print(result.output)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
