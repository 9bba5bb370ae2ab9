"""Agents that put their answer in odd places, frame it wrongly or publish a wrong address, read on every front."""

import asyncio
import json
import random
import re
import threading
import uuid
from contextlib import aclosing

import pytest
from aiohttp import web

import anya2a
from anya2a._fronts.voice.voice import EMPTY, Utterance
from anya2a._model.answer import NO_ANSWER
from anya2a._wiring.voice import voice_for
from tests.support import readers
from tests.support.caller import Caller, fetch
from tests.support.databases import sql
from tests.support.fronts import mcp_call, over_mcp
from tests.support.processes import Gateway, eventually, run_cli
from tests.support.scripts import CARD_PATH, Script, card, chunk, message, status, task
from tests.support.site import Site, result, rpc_error

ANSWER = "Six times seven is 42."
TOKENS = ("Six", " times", " seven", " is", " 4", "2", ".")
THOUGHT = {"kind": "text", "text": "I should multiply. ", "metadata": {"adk_thought": True}}
CALL = {"kind": "data", "data": {"name": "multiply"}, "metadata": {"adk_type": "function_call"}}
DONE, HOLD = status("completed"), object()


def working(content, id=None, role="agent"):
    return {
        **status("working"),
        "status": {"state": "working", "message": message(content, role, id or uuid.uuid4().hex)},
    }


def agno(text, category="content"):
    return {**message(text, id="m"), "metadata": {"agno_content_category": category}}


def artifact(*parts, id="a"):
    parts = [{"kind": "text", "text": part} if isinstance(part, str) else part for part in parts]
    return {**chunk("", False), "artifact": {"artifactId": id, "parts": parts}}


def bare(text):
    return {key: value for key, value in chunk(text).items() if key != "append"}


def so_far(tokens):
    return ["".join(tokens[:count]) for count in range(1, len(tokens) + 1)]


#: The Content-Type, and how an event is written.
FRAMINGS = {
    "sse": ("text/event-stream", "data: {}\n\n"),
    "json lines": ("application/x-ndjson", "{}\n"),
    "json lines called json": ("application/json", "{}\n"),
    "json lines called events": ("text/event-stream", "{}\r\n"),
    "no blank lines": ("text/event-stream", "data: {}\n"),
    "data twice": ("text/event-stream", "data: data: {}\n\n"),
}


class Player(Site):
    """Streams the events that it was last given. At `HOLD` it waits for `release`."""

    def play(self, *events, framing="sse", stored=None):
        self.events, self.framing, self.stored, self._gate = events, framing, stored, threading.Event()

    def release(self):
        self._gate.set()

    async def handle(self, request):
        if request.method == "GET":
            return card(skills=[{"id": "sums", "name": "Sums"}]) if request.path == CARD_PATH else 404
        if request.rpc == "message/send":
            return rpc_error(-32601)
        if request.rpc != "message/stream":
            return result(self.stored) if self.stored and request.rpc == "tasks/get" else rpc_error(-32001)
        label, form = FRAMINGS[self.framing]
        stream = web.StreamResponse(headers={"Content-Type": label})
        await stream.prepare(request.raw)
        for event in self.events:
            while event is HOLD and not self._gate.is_set():
                await asyncio.sleep(0.01)
            if event is not HOLD:
                await stream.write(form.format(json.dumps(result(event))).encode())
        return stream


@pytest.fixture(scope="module")
def agent():
    with Player() as agent:
        yield agent


@pytest.fixture(scope="module")
def gateway(agent, tmp_path_factory):
    home = tmp_path_factory.mktemp("gateway")
    config = {"providers": [{"type": "a2a", "name": "sums", "baseUrl": agent.url}], "mcp": {"wait": 1}}
    (home / "agents.json").write_text(json.dumps(config))
    with Gateway(home) as gateway:
        yield gateway


def voice(url, gateway, name, text, begun):
    async def listen():
        said = []

        async def say(speech):
            said.extend([speech.text] if speech else [])

        async with aclosing(voice_for({"agent_url": url, "streaming": True}, None)) as speaker:
            await speaker.answer(Utterance(text, "en-GB", "kitchen", None), say)
        return " ".join(said)

    return asyncio.run(listen())


WHOLE = (readers.python, readers.python_relayed, readers.a2a, readers.chat_whole, readers.mcp)
STREAMED = (readers.python_printed, readers.chat_streamed, voice)
EVERY = (*WHOLE, *STREAMED, readers.cli)


@pytest.fixture
def heard(agent, gateway):
    """The different texts that these fronts give."""
    return lambda fronts=EVERY: {read(agent.url, gateway, "sums", "go", agent.release).strip() for read in fronts}


@pytest.mark.parametrize("events", [[artifact(THOUGHT, ANSWER)], [artifact(THOUGHT, id="r"), artifact(ANSWER)]])
def test_reasoning_stays_in_the_task_and_out_of_the_answer(agent, gateway, heard, events):
    agent.play(task(), *events, DONE)
    assert heard() == {ANSWER}
    with anya2a.connect_sync(gateway.base("sums")) as relayed:
        assert relayed.ask("go").artifacts[0].parts[0] == anya2a.TextPart(THOUGHT["text"], metadata=THOUGHT["metadata"])


@pytest.mark.parametrize("dialect", ["0.1", "0.3", "0.3-rest", "1.0"])
@pytest.mark.parametrize("events", [[*map(agno, TOKENS)], [working(ANSWER)], [*map(working, TOKENS), artifact(ANSWER)]])
def test_an_a2a_caller_finds_the_whole_answer_once_in_the_artifacts(agent, gateway, events, dialect):
    agent.play(status("working"), *events, DONE)
    caller = Caller(gateway.base("sums"), dialect)
    assert {caller.send("go", streaming=streaming).text for streaming in (False, True)} == {ANSWER}


def test_a_rewritten_answer_is_not_said_twice(agent, heard):
    agent.play(task(), *map(chunk, ("Let me check. ", "It is ", "42.")), chunk("It is 42.", False), DONE)
    assert heard(WHOLE) == {"It is 42."}
    assert heard((*STREAMED, readers.cli)) == {"Let me check. It is 42."}


@pytest.mark.parametrize("token", [agno, working])
@pytest.mark.parametrize("front", [readers.python, readers.a2a, readers.chat_streamed, readers.mcp, readers.cli])
def test_tokens_are_given_before_the_turn_ends(agent, heard, token, front):
    agent.play(status("working"), *map(token, TOKENS[:2]), HOLD, *map(token, TOKENS[2:]), DONE)
    assert heard([front]) == {ANSWER}


@pytest.mark.parametrize(
    "events",
    [
        [working("Which"), working(" one?"), status("input-required", "Which one?")],
        [working("Which"), working(" one?"), status("input-required")],
        [working("Which one?"), status("input-required")],
    ],
)
def test_a_question_that_was_streamed_is_put_once(agent, gateway, heard, tmp_path, events):
    agent.play(task(), *events)
    assert heard([readers.chat_whole, readers.chat_streamed, voice]) == {"Which one?"}
    assert run_cli(tmp_path, "send", agent.url, "go").stdout == "Which one?\n"
    result = mcp_call(gateway, None, "send_message", {"agent_id": "sums", "message": "go"})
    assert result["content"][0]["text"].startswith("The agent asks: Which one?\n[input-required]")


def test_a_pipe_is_not_shown_the_first_tokens_as_progress(agent, tmp_path):
    agent.play(task(), *map(working, ("Searching...", "Par", "is", " is", " big")), DONE)
    done = run_cli(tmp_path, "send", agent.url, "go")
    assert (done.stdout, re.findall(r"\[working\] (.*)", done.stderr)) == ("Paris is big\n", ["Searching..."])
    agent.play(task(), working("50%"), artifact("42"), DONE)
    assert run_cli(tmp_path, "send", agent.url, "go").stderr.endswith("[working] 50%\n")


def test_a_gateway_that_is_killed_among_the_tokens_gives_each_once(agent, tmp_path):
    tokens = [working(token) for token in TOKENS]
    history = [message("go", "user"), *(each["status"]["message"] for each in tokens)]
    agent.play(task(), *tokens[:3], HOLD, stored=task("completed", history=history))
    with Gateway(tmp_path, agent.url) as gateway:
        caller = Caller(gateway.url, "1.0")
        begun = caller.send("go", wait=False).id
        eventually(lambda: caller.get(begun).text == "Six times seven")
        gateway.kill()
        sql(gateway.db, "UPDATE leases SET expires = 0")  # As it would in 10 seconds.
        gateway.start()
        eventually(lambda: caller.get(begun).state == "completed")
        assert caller.get(begun).text == ANSWER


def test_of_snapshots_the_last_is_the_answer(agent, heard):
    agent.play(task(), *(working(text, "m") for text in ("The ", "The ans", "The answer is 42.")), DONE)
    assert heard() == {"The answer is 42."}


def test_a_last_chunk_that_lacks_append_does_not_replace_the_rest(agent, heard):
    agent.play(task(), chunk("Six", False), chunk(" times seven"), {**bare(" is 42."), "lastChunk": True}, DONE)
    assert heard((*WHOLE, *STREAMED)) == {ANSWER}


@pytest.mark.parametrize("tokens", ["It| costs| |1|0|0|0| euros", "Par|is| is| sun|ny"])
def test_chunks_that_all_lack_append_are_joined(agent, heard, tokens):
    agent.play(task(), *map(bare, tokens.split("|")), DONE)
    assert heard((*WHOLE, *STREAMED)) == {tokens.replace("|", "")}


def test_a_stated_replacement_is_never_joined(agent, gateway, heard):
    agent.play(task(), chunk("Count: 9", False), chunk(" 10 items", False), DONE)
    assert heard(WHOLE) == {"10 items"}
    for dialect in ("0.1", "0.3", "0.3-rest", "1.0-rest"):
        with anya2a.connect_sync(gateway.base("sums"), dialect=dialect) as relayed:
            assert [each.text for each in relayed.ask("go").artifacts] == [" 10 items"]


def test_whole_messages_are_not_glued_together(agent, heard):
    agent.play(task(), working("Searching..."), working("The answer is 42."), DONE)
    assert heard() == {"The answer is 42."}


@pytest.mark.parametrize(
    ("late", "stored"), [([chunk(ANSWER)], None), ([], task("completed", ANSWER)), ([], task("completed", say=ANSWER))]
)
def test_an_answer_that_follows_the_closing_status_is_found(agent, heard, late, stored):
    agent.play(task(), working("Working on it"), DONE, *late, stored=stored)
    assert heard((*WHOLE, *STREAMED)) == {ANSWER}


def test_an_empty_success_says_so(agent, gateway, heard, tmp_path):
    agent.play(status("working"), DONE)
    assert heard([readers.chat_whole, readers.chat_streamed, voice]) == {NO_ANSWER, EMPTY}
    assert over_mcp(gateway, "sums", None, "go").startswith(NO_ANSWER)
    done = run_cli(tmp_path, "send", agent.url, "go")
    assert (done.returncode, done.stdout, NO_ANSWER in done.stderr) == (0, "", True)


@pytest.mark.parametrize("framing", FRAMINGS)
def test_a_stream_is_read_as_it_comes_however_it_is_framed(agent, heard, framing):
    agent.play(task(), *map(chunk, TOKENS[:2]), HOLD, *map(chunk, TOKENS[2:]), DONE, framing=framing)
    assert heard([readers.python]) == {ANSWER}


@pytest.mark.parametrize(
    ("label", "body"),
    [
        ("text/event-stream", "<h1>Sign in</h1>"),
        ("text/html", "<h1>Sign in</h1>"),
        ("text/event-stream", 'data: {"Sign in": 1}'),
    ],
)
async def test_a_malformed_reply_is_quoted_with_its_address_and_is_no_network_fault(label, body):
    async def page(request):
        return web.Response(text=body, content_type=label)

    with Script(stream=[page]) as script:
        async with anya2a.connect(script.url) as agent:
            with pytest.raises(anya2a.AgentError, match=f"{script.url} sent .*Sign in.*{label}"):
                await agent.ask("go")


def test_an_http_error_names_the_address_and_its_card_to_the_user_and_not_to_callers(tmp_path):
    async def proxy(request):
        return card(url="/one/one/a2a") if request.path == f"/one{CARD_PATH}" else 404

    with Site(proxy) as site:
        told = run_cli(tmp_path, "send", f"{site.url}one", "go").stderr
        assert f"{site.url}one/one/a2a answered HTTP 404. The card at {site.url}one{CARD_PATH} gave that" in told
        with Gateway(tmp_path, f"one={site.url}one") as gateway:
            with pytest.raises(anya2a.AgentError) as error, anya2a.connect_sync(gateway.base("one")) as relayed:
                relayed.ask("go")
            assert error.value.message == "The agent answered HTTP 404."


@pytest.mark.parametrize(("key", "warned"), [("human_review", False), ("push_notifications", True)])
async def test_only_the_protocols_own_keys_bring_a_warning_of_snake_case(key, warned):
    with Script(card(capabilities={key: True}, registry_tags=[])) as script:
        async with anya2a.connect(script.url) as agent:
            assert any("snake_case" in flaw.problem for flaw in (await agent.card()).flaws) is warned


def test_the_1_0_route_serves_the_mixed_dialect_of_fasta2as_client(agent, gateway):
    agent.play(task("completed", ANSWER))
    base = f"{gateway.base('sums')}1.0"
    [skill] = fetch(f"{base}{CARD_PATH}").json["skills"]
    assert skill["inputModes"] == skill["outputModes"] == ["text/plain"]
    params = {"message": {"role": "user", "messageId": "m", "parts": [{"text": "hi"}]}}
    request = {"jsonrpc": "2.0", "id": "1", "method": "message/send", "params": params}
    sent = fetch(f"{base}/jsonrpc/", "POST", request).json["result"]["task"]
    assert (sent["status"]["state"], sent["artifacts"][0]["parts"]) == ("completed", [{"text": ANSWER}])
    assert fetch(f"{base}/jsonrpc/", "POST", request, {"A2A-Version": "1.0"}).json["error"]["code"] == -32601


async def test_a_task_of_0_3_rest_with_no_state_is_rejected_at_once():
    async def rest(request):
        if request.path == CARD_PATH:
            return card(preferredTransport="HTTP+JSON", capabilities={})
        return {"task": {"id": "t", "status": {"message": {"role": "ROLE_AGENT", "content": [{"text": "Not mine."}]}}}}

    with Site(rest) as site:
        async with anya2a.connect(site.url) as agent:
            reply = await agent.ask("go")
    assert (reply.state, reply.reason, len(site.seen)) == ("rejected", "Not mine.", 2)


def test_an_unsupported_part_is_http_400_and_a_body_that_is_not_json_415(tmp_path):
    with Script(send=[-32005]) as script, Gateway(tmp_path, script.url) as gateway:
        caller = Caller(gateway.url, "1.0-rest")
        url, verb, body, headers = caller.request("send", caller.params(["go"]))
        statuses = [fetch(url, verb, body, headers | extra).status for extra in ({}, {"Content-Type": "text/plain"})]
    assert statuses == [400, 415]


def test_the_doctor_names_each_habit_with_its_fix(agent, tmp_path):
    events = [
        working("go", role="user"),
        *map(working, ("Hm.", " Six", " times")),
        DONE,
        artifact(THOUGHT, "Six times"),
    ]
    agent.play(task(), *events, framing="json lines")
    findings = json.loads(run_cli(tmp_path, "doctor", agent.url, "--send", "go", "--json").stdout)["findings"]
    for words in (
        "repeats the user",
        "as statuses",
        "reasoning",
        "replaces text",
        "said that it was done",
        "well-formed",
    ):
        assert [bool(each["fix"]) for each in findings if words in each["problem"]] == [True]


def test_the_artifacts_of_an_agent_that_follows_the_specification_are_relayed_as_they_are(agent, gateway):
    progress = [working("Looking it up"), working({"kind": "data", "data": {"percent": 50}}), working("Nearly there.")]
    sent = [artifact({"kind": "data", "data": {"n": 42}}, id="d"), chunk("Six", False), chunk(" times")]
    agent.play(task(), *progress, *sent, DONE)
    got = [each for each in Caller(gateway.base("sums"), "0.3").stream("go") if each["is"] == "artifact"]
    expected = [("d", False, [("data", {"n": 42})]), ("a", False, [("text", "Six")]), ("a", True, [("text", " times")])]
    assert [(each["key"], each["append"], each["parts"]) for each in got] == expected


def mix(dice):
    """An answer, and one way to stream it."""
    words = dice.choices(
        ["six", "times", "seven", "is", "42", "naïve", "ha", "ha", "it's", "so,"], k=dice.randint(3, 9)
    )
    text = f"Well {' '.join(words)}."
    first, *rest = re.findall(r" ?[^ ]+", text)
    cuts = [(word[:cut], word[cut:]) for word in rest for cut in [dice.randint(2, 9)]]
    tokens = [first, *(piece for pair in cuts for piece in pair if piece)]
    chunks = [chunk(token, bool(number)) for number, token in enumerate(tokens)]
    body = dice.choice(
        [
            chunks,
            [*map(bare, tokens)],
            [chunk(each, False) for each in so_far(tokens)],
            [chunk(token, id=str(number)) for number, token in enumerate(tokens)],
            [chunk(each, False, id=str(number)) for number, each in enumerate(so_far(tokens))],
            [*map(agno, tokens)],
            [*map(working, tokens)],
            [*map(working, tokens), working(text)],
            [working(each, "m") for each in so_far(tokens)],
            [working(text)],
        ]
    )
    for noise in dice.sample(
        [working(THOUGHT), agno("Hm, ", "reasoning"), artifact(THOUGHT, id="r"), status("working")], 2
    ):
        body.insert(dice.randint(0, len(body)), noise)
    echo, opener = working("go", role=dice.choice(["user", "agent"])), dice.choice(["Searching...", "Working on it"])
    before = [each for each in (echo, working(opener), working(CALL)) if dice.random() < 0.5]
    again = [artifact(THOUGHT, text, id="whole")]
    closing = dice.choice([DONE, *(status("completed", each) for each in (text, "Done.", "Response generated."))])
    ending = [*dice.choice([[], [working("Finalizing...")], again]), closing]
    return text, [dice.choice([task(), status("working")]), *before, *body, *ending]


@pytest.mark.parametrize("seed", range(40))
def test_any_mix_of_habits_gives_one_text_on_every_front(agent, heard, seed):
    dice = random.Random(seed)
    text, events = mix(dice)
    agent.play(*events, framing=dice.choice(list(FRAMINGS)))
    fronts = {*WHOLE, *STREAMED, *[readers.cli] * (seed < 3)}  # A command is slow to start.
    if len({each["artifact"]["artifactId"] for each in events if "artifact" in each} - {"r"}) > 1:
        fronts.remove(readers.a2a)  # It is given the agent's own artifacts, however they are cut or repeated.
    assert heard(fronts) == {text}
