"""`Conversation` and `chat --model`, against a scripted model."""

import asyncio
import json
import os
import pty
import re
import select
import signal
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import pytest
from aiohttp import web

import anya2a
from anya2a._tools.model import KeyRefused
from tests.support.hubs import SCRIPTED
from tests.support.model import CUT, HANG, ScriptedModel, call, failure, results
from tests.support.processes import ANYA2A, eventually, free_port, run_cli, scratch_env
from tests.support.standin import StandIn

KEY = "dummy-key"
ENV = {"OPENAI_API_KEY": KEY}
CUT_SHORT = "The turn was interrupted before this call returned. It may or may not have taken effect."


class Named(StandIn):
    def __init__(self, name, dialect="1.0"):
        self.name = name
        super().__init__(dialect)

    def card(self):
        return super().card() | {"name": self.name}


def talk_to(model, **settings):
    return anya2a.Conversation("m", base_url=model.base_url, api_key=KEY, **settings)


def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


def repeat_results(messages):
    return " | ".join(text.splitlines()[0] for text in results(messages))


async def test_text_streams_and_the_history_is_sent_again():
    with ScriptedModel("Hello there.", "Again.") as model:
        async with talk_to(model, instructions="Be brief.", options={"temperature": 0}) as chat:
            steps = [(step.kind, step.text) async for step in chat.stream("Hi")]
            assert steps == [("text", "Hello "), ("text", "there.")]
            assert await chat.ask("More") == "Again."
        with pytest.raises(anya2a.UsageError, match="closed"):
            await chat.ask("Late")
    assert chat.messages == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "Hello there."},
        {"role": "user", "content": "More"},
        {"role": "assistant", "content": "Again."},
    ]
    assert model.requests[1] == {"model": "m", "messages": chat.messages[:4], "stream": True, "temperature": 0}
    assert model.seen[0].headers["Authorization"] == f"Bearer {KEY}"


async def test_two_agents_work_at_the_same_time():
    both = [call("a2a__north__ask", query="hold"), call("a2a__south__ask", query="hold")]
    with Named("north") as north, Named("south", "0.3") as south, ScriptedModel(both, repeat_results) as model:
        async with anya2a.Toolset(north.url, south.url) as toolset, talk_to(model, toolset=toolset) as chat:
            asking = asyncio.create_task(chat.ask("Go"))
            await asyncio.to_thread(eventually, lambda: north.received and south.received)
            north.release()
            south.release()
            assert await asking == "first second | first second"
            assert model.requests[0]["tools"] == toolset.definitions("openai")


async def test_an_agents_question_goes_to_the_user_and_the_answer_comes_back():
    def answer(messages):
        task_id = re.search(r"their-[\w-]{36}", messages[2]["content"])[0]
        return call("a2a__shop__ask", query=messages[-1]["content"], task_id=task_id)

    script = call("a2a__shop__ask", query="ask"), "Which one?", answer, "Done.", call("a2a__shop__ask", query="hi"), "."
    with Named("shop") as shop, ScriptedModel(*script) as model:
        async with anya2a.Toolset(shop.url) as toolset, talk_to(model, toolset=toolset) as chat:
            assert [step.reply.question async for step in chat.stream("Buy one") if step.reply] == ["Which one?"]
            assert [step.reply.text async for step in chat.stream("red") if step.reply] == ["You chose red."]
            await chat.ask("Greet it")
    first = next(iter(shop.tasks.values()))
    assert shop.received == [
        ([("text", "ask")], None, None),
        ([("text", "red")], first.id, first.context),
        ([("text", "hi")], None, first.context),
    ]


async def test_functions_are_described_checked_and_called():
    @dataclass
    class Place:
        city: str

    async def weather(place: Place, units: Literal["C", "F"] = "C", days: list[int] = [0]):  # noqa: B006
        return {"city": place.city, "units": units, "days": days}

    calls = ["Wait.", call("add", a=2), call("weather", place={"city": "Oslo"})]
    with ScriptedModel(calls, "Done.", calls, "Done.") as model:
        async with talk_to(model, tools=[add, weather]) as chat:
            assert [(step.kind, step.name, step.call_id, step.text) async for step in chat.stream("Go")] == [
                ("text", "", "", "Wait."),
                ("call", "add", "call_1", '{"a": 2}'),
                ("call", "weather", "call_2", '{"place": {"city": "Oslo"}}'),
                ("result", "add", "call_1", "3"),
                ("result", "weather", "call_2", '{"city":"Oslo","units":"C","days":[0]}'),
                ("text", "", "", "Done."),
            ]
            assert await chat.ask("Again") == "Done."
    first, second = (tool["function"] for tool in model.requests[0]["tools"])
    assert first == {
        "name": "add",
        "description": "Add two numbers.",
        "parameters": {
            "type": "object",
            "properties": {"a": {"type": "integer"}, "b": {"type": "integer", "default": 1}},
            "required": ["a"],
            "additionalProperties": False,
        },
    }
    assert second["parameters"]["properties"]["place"] == {"$ref": "#/$defs/Place"}
    assert second["parameters"]["$defs"]["Place"]["properties"] == {"city": {"type": "string"}}


async def test_plain_functions_run_in_threads_at_the_same_time():
    barrier = threading.Barrier(2, timeout=30)

    def meet():
        barrier.wait()
        return "met"

    with ScriptedModel([call("meet", ""), call("meet")], repeat_results) as model:
        async with talk_to(model, tools=[meet]) as chat:
            assert await chat.ask("Go") == "met | met"


@pytest.mark.parametrize(
    ("made", "told"),
    [
        (call("subtract"), "There is no tool 'subtract', or it is not allowed. The tools are: add, broken."),
        (call("add", '{"a": '), 'The arguments must be one JSON object, and these are not: {"a": '),
        (call("add", "[1]"), "The arguments must be one JSON object, and these are not: [1]"),
        (call("add", a="x"), "The arguments are not valid: Expected `int`, got `str` - at `$.a`"),
        (call("add"), "The arguments are not valid: Object missing required field `a`"),
        (call("add", a=1, c=2), "The arguments are not valid: Object contains unknown field `c`"),
        (call("broken"), "ValueError: no stock"),
    ],
)
async def test_a_bad_call_goes_back_to_the_model(made, told):
    def broken():
        raise ValueError("no stock")

    with ScriptedModel(made, "Sorry.") as model:
        async with talk_to(model, tools=[add, broken]) as chat:
            assert [step.text async for step in chat.stream("Go") if step.is_error] == [told]
    assert results(model.requests[1]["messages"]) == [told]


@pytest.mark.parametrize("is_async", [False, True])
async def test_only_approved_calls_are_made(is_async):
    asked = []

    def approve(name, arguments):
        asked.append((name, arguments))
        return name == "add"

    async def approve_later(name, arguments):
        return approve(name, arguments)

    calls = [call("a2a__shop__ask", query="buy"), call("add", a=1)]
    with Named("shop") as shop, ScriptedModel(calls, repeat_results) as model:
        settings = {"tools": [add], "approve": approve_later if is_async else approve}
        async with anya2a.Toolset(shop.url) as toolset, talk_to(model, toolset=toolset, **settings) as chat:
            assert await chat.ask("Go") == "The user refused this call. | 2"
    assert asked == [("a2a__shop__ask", {"query": "buy"}), ("add", {"a": 1})]
    assert shop.received == []


async def test_the_request_after_the_last_round_forbids_tools():
    with ScriptedModel(call("add", a=1), call("add", a=2), ["Enough.", call("add", a=3)]) as model:
        async with talk_to(model, tools=[add], max_rounds=2) as chat:
            assert await chat.ask("Go") == "Enough."
    assert [request.get("tool_choice") for request in model.requests] == [None, None, "none"]
    assert chat.messages[-1] == {"role": "assistant", "content": "Enough."}


async def test_a_canceled_turn_keeps_the_results_that_it_had():
    started, stopped = asyncio.Event(), asyncio.Event()

    async def quick():
        return "done"

    async def slow():
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    with ScriptedModel([call("quick"), call("slow")], "Fine.") as model:
        async with talk_to(model, tools=[quick, slow]) as chat:
            asking = asyncio.create_task(chat.ask("Go"))
            await started.wait()
            asking.cancel()
            with pytest.raises(asyncio.CancelledError):
                await asking
            assert stopped.is_set()
            assert results(chat.messages) == ["done", CUT_SHORT]
            assert await chat.ask("Next") == "Fine."


async def test_a_stream_that_was_left_does_not_disturb_later_turns():
    with ScriptedModel("Never kept.", call("add", a=1), "Fine.") as model:
        async with talk_to(model, tools=[add]) as chat:
            in_text, in_calls = chat.stream("One"), chat.stream("Two")
            assert [(await anext(in_text)).kind, (await anext(in_calls)).kind] == ["text", "call"]
            assert await chat.ask("Three") == "Fine."
            for left in (in_text, in_calls):
                with pytest.raises(anya2a.UsageError, match="one turn at a time"):
                    [step async for step in left]
    assert [message["content"] for message in chat.messages] == ["Two", None, CUT_SHORT, "Three", "Fine."]


NOT_A_STREAM = "did not answer with a stream of chat completions. Check its URL."


@pytest.mark.parametrize(
    ("response", "kind", "message"),
    [
        (lambda _: failure(401, f"Wrong key {KEY[:7]}"), KeyRefused, "answered HTTP 401. Check its key."),
        (lambda _: failure(429, f"{KEY} is spent"), anya2a.Refused, "answered HTTP 429: *** is spent"),
        (lambda _: failure(404, "No such model"), anya2a.Error, "answered HTTP 404: No such model"),
        (lambda _: failure(503, "Loading"), anya2a.Unreachable, "answered HTTP 503: Loading"),
        (lambda _: web.Response(text="<html>"), anya2a.Error, NOT_A_STREAM),
        (["Half", b"data: {\n\n"], anya2a.Error, NOT_A_STREAM),
        (["Half", b'data: {"error": {"message": "Overloaded"}}\n\n'], anya2a.Error, "failed: Overloaded"),
        (["Half", CUT], anya2a.Unreachable, "could not be reached, or the connection broke."),
    ],
)
async def test_a_failure_is_translated_and_leaves_no_trace_in_the_history(response, kind, message):
    with ScriptedModel(response, "Fine.") as model:
        async with talk_to(model) as chat:
            with pytest.raises(anya2a.Error) as caught:
                await chat.ask("Hi")
            assert chat.messages == []
            assert await chat.ask("Hi") == "Fine."
    assert (type(caught.value), str(caught.value)) == (kind, f"The model m at 127.0.0.1:{model.port} {message}")
    assert KEY not in "".join(traceback.format_exception(caught.value))


async def test_an_endpoints_own_options_go_in_the_body():
    with ScriptedModel("Fine.") as model:
        options = {"top_k": 3, "seed": 1, "timeout": 30, "extra_body": {"min_p": 0.5}}
        async with talk_to(model, options=options) as chat:
            await chat.ask("Hi")
    sent = {key: value for key, value in model.requests[0].items() if key != "messages"}
    assert sent == {"model": "m", "stream": True, "top_k": 3, "seed": 1, "min_p": 0.5}


@pytest.mark.parametrize(("headers", "sent"), [({"X-Team": "a"}, None), ({"authorization": "Own x"}, "Own x")])
async def test_with_no_key_none_is_sent(monkeypatch, headers, sent):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with ScriptedModel("Fine.") as model:
        options = {"extra_headers": headers}
        async with anya2a.Conversation("m", base_url=model.base_url, api_key="", options=options) as chat:
            await chat.ask("Hi")
    assert model.seen[0].headers.get("Authorization") == sent
    assert all(model.seen[0].headers[name] == value for name, value in headers.items())


async def test_a_silent_model_times_out():
    with ScriptedModel(HANG, HANG, HANG) as model:
        async with talk_to(model, options={"timeout": 0.2}) as chat:
            with pytest.raises(anya2a.Timeout):
                await chat.ask("Hi")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_rounds": 0}, "max_rounds must be 1 or more"),
        ({"options": {"stream": False}}, "options cannot set stream"),
        ({"options": {"extra_body": {"model": "x"}}}, "options cannot set model"),
        ({"options": {"extra_headers": "a: b"}}, "extra_headers must be an object"),
        ({"options": {"timeout": "5s"}}, "timeout must be a number"),
        ({"base_url": "127.0.0.1:8080"}, "Write the model's URL as in"),
        ({"api_key": "dummy\nkey"}, "cannot be sent in a header"),
        ({"tools": [lambda: 1]}, "it needs a name"),
        ({"tools": [run_cli]}, "its parameter arguments cannot be given by name"),
        ({"tools": [add, add]}, "Two tools are named add"),
    ],
)
async def test_misuse(settings, message):
    with ScriptedModel() as model, pytest.raises(anya2a.UsageError, match=message):
        async with anya2a.Conversation("m", **{"base_url": model.base_url, "api_key": KEY} | settings) as chat:
            await chat.ask("Hi")


def test_without_the_extra_the_error_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    with pytest.raises(anya2a.UsageError, match=r"anya2a\[openai\]"):
        anya2a.Conversation("m", base_url="http://127.0.0.1:1/v1", api_key=KEY)


def test_chat_in_a_pipe(tmp_path):
    (tmp_path / "agents.json").write_text(
        json.dumps({"providers": [{"type": "python", "name": "scripted", "target": SCRIPTED}]})
    )
    tool = "a2a__scripted__scripted"
    with ScriptedModel(["Asking.", call(tool, query="file a.txt")], "**Saved** it.", "Bye.") as model:
        flags = "--model", "m", "--model-url", model.base_url, "--instructions", "Be brief.", "--save", "out"
        done = run_cli(tmp_path, "chat", *flags, stdin=b"Fetch it\n\nThanks\n", env=ENV)
    assert (done.returncode, done.stdout) == (0, "Asking.\n**Saved** it.\nBye.\n")
    [result] = results(model.requests[1]["messages"])
    assert done.stderr.splitlines() == [
        f'[call] {tool}: {{"query": "file a.txt"}}',
        f"[result] {tool}: {' '.join(result.split())}",
        "Saved out/a.txt",
    ]
    assert (tmp_path / "out/a.txt").read_bytes() == b"content"
    assert model.requests[0]["messages"][0] == {"role": "system", "content": "Be brief."}


def test_chat_says_when_the_model_is_not_there(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    with Named("shop") as shop:
        env = ENV | {"OPENAI_BASE_URL": f"http://{address}/v1"}
        done = run_cli(tmp_path, "chat", shop.url, "--model", "m", stdin=b"Hi\n", env=env)
    assert (done.returncode, done.stdout) == (4, "")
    assert done.stderr == f"anya2a: The model m at {address} could not be reached, or the connection broke.\n"


def test_chat_on_a_terminal_renders_markdown_and_outlives_ctrl_c(tmp_path):
    ours, theirs = pty.openpty()
    screen = bytearray()

    def prompts_after(text):
        with suppress(OSError):
            while select.select([ours], [], [], 0)[0] and (data := os.read(ours, 65536)):
                screen.extend(data)
        return text in screen and b"> " in screen.rpartition(text)[2]

    with Named("shop") as shop, ScriptedModel(call("a2a__shop__ask", query="hold"), "**bold**") as model:
        command = [*ANYA2A, "chat", shop.url, "--model", "m", "--model-url", model.base_url]
        env = scratch_env(tmp_path, TERM="xterm", COLUMNS="80", LINES="24", **ENV)
        process = subprocess.Popen(command, cwd=tmp_path, env=env, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        try:
            eventually(lambda: prompts_after(b"Ctrl-D leaves."))
            os.write(ours, b"One\n")
            eventually(lambda: shop.received)
            process.send_signal(signal.SIGINT)
            eventually(lambda: prompts_after(b"The turn was interrupted."))
            os.write(ours, b"Two\n")
            eventually(lambda: prompts_after(b"\x1b[1mbold\x1b[0m"))
            os.write(ours, b"\x04")
            assert process.wait(30) == 0
        finally:
            process.kill()
            process.wait()
            os.close(ours)
    assert [message["content"] for message in model.requests[1]["messages"]] == ["One", None, CUT_SHORT, "Two"]


async def test_a_model_on_another_machine_needs_https_unless_http_is_allowed(tmp_path):
    """Nothing is said in any of these, so no connection is made."""
    url = "http://model.example/v1"
    with pytest.raises(anya2a.UsageError, match="allow_http=True"):
        anya2a.Conversation("m", base_url=url, api_key=KEY)
    async with anya2a.Conversation("m", base_url=url, api_key=KEY, allow_http=True) as chat:
        assert chat.messages == []
    refused, allowed = (
        run_cli(tmp_path, "chat", "--model", "m", "--model-url", url, *flags) for flags in ([], ["--allow-http"])
    )
    assert (refused.returncode, "--allow-http" in refused.stderr, allowed.returncode) == (2, True, 0)
