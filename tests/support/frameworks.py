"""The same agent in each framework. A framework is imported when its agent is made."""

from tests.support.site import frame

#: No tracing, and no check for updates.
QUIET = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "DO_NOT_TRACK": "1",
}


def langgraph(model, *tools, guarded=(), toolset=None):
    """`guarded` tools need approval."""
    from langchain.agents import create_agent
    from langchain.agents.middleware import HumanInTheLoopMiddleware

    approval = [HumanInTheLoopMiddleware({each.__name__: True for each in guarded})] if guarded else []
    others = toolset.langchain_tools() if toolset else []
    return create_agent(chat_model(model), [*tools, *guarded, *others], middleware=approval)


def chat_model(model):
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model="m", base_url=model.base_url, api_key="none", max_retries=0)


def openai_agents(model, *tools, guarded=(), toolset=None, name="Shop assistant", **options):
    from agents import Agent, OpenAIChatCompletionsModel, function_tool
    from openai import AsyncOpenAI

    own = [*map(function_tool, tools), *(function_tool(each, needs_approval=True) for each in guarded)]
    client = AsyncOpenAI(base_url=model.base_url, api_key="none", max_retries=0)
    others = toolset.openai_agents_tools() if toolset else []
    return Agent(name=name, model=OpenAIChatCompletionsModel("m", client), tools=[*own, *others], **options)


def pydantic_ai(model, *tools, guarded=(), toolset=None, **options):
    from pydantic_ai import Agent, Tool
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    own = [*tools, *(Tool(each, requires_approval=True) for each in guarded)]
    provider = OpenAIProvider(base_url=model.base_url, api_key="none")
    others = toolset.pydantic_ai_tools() if toolset else []
    return Agent(OpenAIChatModel("m", provider=provider), tools=[*own, *others], **options)


MAKERS = [langgraph, openai_agents, pydantic_ai]


def tokens(read, written):
    """In a scripted response: its usage."""
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    return frame(
        {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [], "usage": usage}
    )


def texts(request):
    """The role and the text of each message that a model was sent."""
    contents = ((each["role"], each.get("content") or "") for each in request["messages"])
    return [(role, text if isinstance(text, str) else "".join(p["text"] for p in text)) for role, text in contents]


async def stored_bytes(process, task_id):
    record = await process.record(task_id)
    return sum(len(entry.body or b"") for entry in await process.hub.log.steps.of_turn(task_id, record.turn))
