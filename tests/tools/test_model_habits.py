"""The ways in which OpenAI-compatible endpoints depart from OpenAI, on a scripted model."""

import json

import pytest

import anya2a
from tests.support.configs import configure
from tests.support.model import ScriptedModel, call, delta, ending, failure, results


def add(a: int, b: int = 1) -> int:
    return a + b


def double(a: int) -> int:
    return 2 * a


def talk_to(model, tools=(add, double)):
    return anya2a.Conversation("m", base_url=model.base_url, api_key="", tools=tools)


def whole(name="add", arguments='{"a":1}', **fields):
    return {"type": "function", "function": {"name": name, "arguments": arguments}, **fields}


def thought(text=None, **fields):
    return {"type": "reasoning.text", "format": "claude-v1", "index": 0, **({"text": text} if text else {}), **fields}


def sealed(id):
    return {"type": "reasoning.encrypted", "index": 0, "id": id, "data": "AAAA"}


def thinking(text):
    return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}


SIGNED = {"google": {"thought_signature": "c2ln"}}
ATTACHED = {
    "DeepSeek": (
        [
            {"reasoning_content": ""},
            {"reasoning_content": "ha"},
            {"reasoning_content": "ha"},
            {"reasoning_content": None},
        ],
        {"reasoning_content": "haha"},
    ),
    "DeepSeek, with no thought": ([{"reasoning_content": ""}], {"reasoning_content": ""}),
    "Gemini": ([{"extra_content": SIGNED}], {"extra_content": SIGNED}),
    "OpenRouter and Claude": (
        [
            {"reasoning_details": [each]}
            for each in (thought("Let"), thought(" me"), thought(signature="s"), thought("2"))
        ],
        {"reasoning_details": [thought("Let me", signature="s"), thought("2")]},
    ),
    "OpenRouter and Gemini": (
        [{"reasoning_details": [each]} for each in (thought("Hm"), sealed("a"), sealed("b"))],
        {"reasoning_details": [thought("Hm"), sealed("a"), sealed("b")]},
    ),
    "unknown": (
        [{"state": "ab", "channel": "analysis", "seen": None}, {"state": "cd", "channel": "analysis"}],
        {"state": "abcd", "channel": "analysis"},
    ),
}


@pytest.mark.parametrize(("pieces", "attached"), ATTACHED.values(), ids=ATTACHED)
async def test_what_a_model_attached_goes_back_to_it_in_every_later_request(pieces, attached):
    made = whole(id="one", extra_content=SIGNED)
    said = [delta(**piece) for piece in pieces]
    with ScriptedModel([*said, delta(tool_calls=[made])], [*said, "Two."], "Bye.") as model:
        async with talk_to(model) as chat:
            assert [await chat.ask("Add"), await chat.ask("Thanks")] == ["Two.", "Bye."]
    calling = {"role": "assistant", "content": None, "tool_calls": [made], **attached}
    assert model.requests[1]["messages"][1] == calling
    assert model.requests[2]["messages"][1::2] == [calling, {"role": "assistant", "content": "Two.", **attached}]


async def test_mistrals_chunks_give_their_text_and_go_back_whole():
    pieces = [[thinking("One")], [thinking(" more."), {"type": "text", "text": "Tw"}], "o."]
    with ScriptedModel([delta(content=piece) for piece in pieces], "Bye.") as model:
        async with talk_to(model) as chat:
            assert [await chat.ask("Add"), await chat.ask("Thanks")] == ["Two.", "Bye."]
    assert model.requests[1]["messages"][1]["content"] == [thinking("One more."), {"type": "text", "text": "Two."}]


async def test_a_field_that_the_endpoint_will_not_take_back_is_left_out_from_then_on():
    refusal = failure(400, "'messages.1' : property 'reasoning_content' is unsupported")
    with ScriptedModel([delta(reasoning_content="Hm", reasoning="Hm"), "One."], refusal, "Two.", "Three.") as model:
        async with talk_to(model) as chat:
            assert [await chat.ask(text) for text in "abc"] == ["One.", "Two.", "Three."]
    kept = {"role": "assistant", "content": "One.", "reasoning": "Hm"}
    assert [request["messages"][1] for request in model.requests[2:]] == [kept, kept]
    assert chat.messages[1] == kept | {"reasoning_content": "Hm"}


async def test_a_refusal_that_leaving_a_field_out_does_not_cure_changes_nothing():
    refusals = [failure(400, "The reasoning_content must be passed back.") for _ in range(2)]
    with ScriptedModel([delta(reasoning_content="Hm"), "One."], *refusals, "Two.") as model:
        async with talk_to(model) as chat:
            await chat.ask("a")
            with pytest.raises(anya2a.Error, match="must be passed back"):
                await chat.ask("b")
            await chat.ask("b")
    assert model.requests[-1]["messages"][1]["reasoning_content"] == "Hm"


async def test_a_conversation_with_mistral_outlives_a_turn_that_failed_after_a_call():
    def strict(messages):
        roles = " ".join(message["role"] for message in messages)
        return failure(400, "Unexpected role 'user' after role 'tool'") if "tool user" in roles else "Fine."

    with ScriptedModel(call("add", a=1), failure(500, "Oops"), strict, strict) as model:
        async with talk_to(model) as chat:
            with pytest.raises(anya2a.Error, match="Oops"):
                await chat.ask("Add")
            assert await chat.ask("Again") == "Fine."


@pytest.mark.parametrize(
    ("whole_text", "answer"),
    [
        ("<think>1 < 2</think>\n\nTwo <think>s.", "Two <think>s."),
        ("\n<think></think>Two.", "Two."),
        ("<think>Hm", ""),
        (" <thing> is a tag", " <thing> is a tag"),
        ("<", "<"),
    ],
)
@pytest.mark.parametrize("split", [list, lambda text: [text]], ids=["by character", "at once"])
async def test_reasoning_in_tags_is_not_the_answer_and_goes_back_as_it_came(whole_text, answer, split):
    with ScriptedModel([delta(content=piece) for piece in split(whole_text)]) as model:
        async with talk_to(model) as chat:
            assert (await chat.ask("Add"), chat.messages[1]["content"]) == (answer, whole_text)


async def test_an_empty_answer_does_not_spoil_the_conversation():
    with ScriptedModel([ending("stop")], "Two.") as model:
        async with talk_to(model) as chat:
            assert [await chat.ask("Add"), await chat.ask("Well?")] == ["", "Two."]


async def test_geminis_call_has_no_index_ends_in_stop_and_is_signed_in_a_piece_of_its_own():
    pieces = [whole(id="x", arguments='{"a"'), {"function": {"arguments": ":1}"}}, {"extra_content": SIGNED}]
    with ScriptedModel([*(delta(tool_calls=[each]) for each in pieces), ending("stop")], "Two.") as model:
        async with talk_to(model) as chat:
            assert await chat.ask("Add") == "Two."
    assert model.requests[1]["messages"][1]["tool_calls"] == [whole(id="x", extra_content=SIGNED)]


CALLS = {
    "one id for two": ([whole(index=0, id="x"), whole(index=1, id="x", arguments='{"a":5}')], ["2", "6"]),
    "one id and index": ([whole(index=0, id="x"), whole("double", '{"a":5}', index=0, id="x")], ["2", "10"]),
    "no id or index": ([whole(id=""), whole(id="", arguments='{"a":5}')], ["2", "6"]),
    "repeated whole": ([whole(index=0, id="x"), whole(index=0, id="x")], ["2"]),
    "named in each piece": ([whole(index=0, id="x", arguments=piece) for piece in ('{"a"', ":1}", "")], ["2"]),
    "an object": ([whole(index=0, id="x", arguments={"a": 1})], ["2"]),
}


@pytest.mark.parametrize(("pieces", "told"), CALLS.values(), ids=CALLS)
async def test_each_call_is_made_once(pieces, told):
    with ScriptedModel([delta(tool_calls=[piece]) for piece in pieces], lambda m: json.dumps(results(m))) as model:
        async with talk_to(model) as chat:
            assert json.loads(await chat.ask("Add")) == told


@pytest.mark.parametrize("reason", ["length", "content_filter", "model_length", "insufficient_system_resource", None])
async def test_an_answer_that_was_cut_off_says_so_and_can_be_continued(reason):
    with ScriptedModel(["It is", delta(tool_calls=[whole(id="x")]), ending(reason)], "42.") as model:
        async with talk_to(model) as chat:
            with pytest.raises(anya2a.Error, match=f"cut off.*{reason or 'ended early'}"):
                await chat.ask("Well?")
            assert await chat.ask("Go on") == "42."
    assert [message["content"] for message in model.requests[1]["messages"]] == ["Well?", "It is", "Go on"]


@pytest.mark.parametrize("reason", ["stop", "eos", "end_turn", "STOP"])
async def test_an_endpoints_own_word_for_a_good_end(reason):
    with ScriptedModel(["42.", ending(reason)]) as model:
        async with talk_to(model) as chat:
            assert await chat.ask("Well?") == "42."


async def test_a_personas_answer_that_was_cut_off_is_kept_and_is_not_complete(tmp_path):
    with ScriptedModel(["It is", ending("length")]) as model:
        configure(tmp_path, {"type": "persona", "name": "p", "model": {"baseUrl": model.base_url, "name": "m"}})
        async with anya2a.connect("p") as agent:
            reply = await agent.ask("Well?")
    assert (reply.state, reply.text, reply.reason) == ("failed", "It is", "The answer was cut off before its end.")


async def test_every_array_in_a_schema_has_items():
    def count(plain: list, pair: tuple[int, list], deep: dict[str, list[set]], maybe: list | None = None) -> int:
        return len(plain)

    with ScriptedModel(call("count", plain=[1, "a"], pair=[1, []], deep={}), lambda m: results(m)[0]) as model:
        async with talk_to(model, [count]) as chat:
            assert await chat.ask("Count") == "2"


async def test_too_many_tools_are_named_as_the_cause():
    tools = [lambda: None for _ in range(129)]
    for number, tool in enumerate(tools):
        tool.__name__ = f"tool_{number}"
    with ScriptedModel("Fine.") as model:
        async with talk_to(model, tools) as chat:
            with pytest.raises(anya2a.UsageError, match=r"129 tools\. OpenAI takes 128 at most"):
                await chat.ask("Hi")
        async with talk_to(model, tools[:128]) as chat:
            assert await chat.ask("Hi") == "Fine."
