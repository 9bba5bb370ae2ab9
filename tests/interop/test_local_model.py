"""A conversation with a real, small model that llama.cpp serves. It makes no tool calls."""

import pytest

import anya2a
from tests.support.model import local_model

pytestmark = pytest.mark.heavy


@pytest.fixture
def base_url(tmp_path):
    with local_model(tmp_path) as server:
        yield f"{server.url}v1"


async def test_text_streaming_and_history(base_url):
    options = {"temperature": 0, "max_tokens": 12}
    async with anya2a.Conversation("smol", base_url=base_url, api_key="dummy", options=options) as chat:
        steps = [step async for step in chat.stream("What is the capital of France?")]
        assert [step.text for step in steps] == ["The", " capital", " of", " France", " is", " Paris", "."]
        assert await chat.ask("And of Italy?") == "The capital of Italy is Rome."
    assert [message["role"] for message in chat.messages] == ["user", "assistant", "user", "assistant"]
