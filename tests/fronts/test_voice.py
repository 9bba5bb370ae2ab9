"""What a satellite hears, from the plugin's settings to an agent on a socket. It needs no HiveMind package."""

import asyncio
import json
import threading
from contextlib import aclosing

import pytest

import anya2a
from anya2a._fronts.voice.script import LISTENING
from anya2a._fronts.voice.sentences import CODE, DATA
from anya2a._fronts.voice.voice import APOLOGIES, EMPTY, FAILED, UNHEARD, Speech, Utterance
from anya2a._model.content import Artifact, FilePart, TextPart
from anya2a._model.errors import AgentError, Refused, Timeout, Unreachable, UsageError
from anya2a._model.task import ArtifactUpdate
from anya2a._wiring.voice import voice_for
from anya2a.testing import ScriptedAgent, question
from tests.support.processes import eventually, free_port, run_cli
from tests.support.site import Site, rpc_error
from tests.support.standin import StandIn

both_ways = pytest.mark.parametrize("streaming", [False, True], ids=["blocking", "streaming"])


def voice(ovos=None, **block):
    return aclosing(voice_for(block, ovos))


class Listener:
    """One utterance, and what comes back."""

    def __init__(self, speaker, text, satellite="kitchen", session="session"):
        self._said = asyncio.Queue()
        self.done = asyncio.create_task(speaker.answer(Utterance(text, "en-GB", satellite, session), self._said.put))

    async def next(self):
        return await asyncio.wait_for(self._said.get(), 60)

    async def rest(self):
        """A sentence that asks to be listened after is a `Speech`, and any other is its text."""
        said = []
        while speech := await self.next():
            said.append(speech if speech.listen else speech.text)
        await self.done
        assert self._said.empty()
        return said


async def hear(speaker, text, **who):
    return await Listener(speaker, text, **who).rest()


async def until(event):
    while not event.is_set():
        await asyncio.sleep(0.01)


@both_ways
@pytest.mark.parametrize("dialect", ["0.1", "0.2", "0.3", "0.3-rest", "1.0", "1.0-rest"])
async def test_the_session_language_and_header_reach_any_dialect(dialect, streaming):
    with StandIn(dialect) as agent:
        async with voice(agent_url=agent.url, auth_header="Token abc", streaming=streaming) as speaker:
            assert await hear(speaker, "**One.** Two") == ["One.", "Two"]
            assert await hear(speaker, "ask") == ["Let me see.", Speech("Which one?", listen=True)]
            assert await hear(speaker, "red") == ["You chose red."]
            assert await hear(speaker, "Three.") == ["Three."]
    assert [context for _, _, context in agent.received] == ["session"] * 4
    assert len(agent.tasks) == 3
    sends = [request for request in agent.seen if b"en-GB" in request.body]
    assert [agent._route(request)[0] for request in sends] == ["stream" if streaming else "send"] * 4
    assert {request.headers["Authorization"] for request in agent.seen} == {"Token abc"}


async def test_an_agent_that_insists_on_its_own_context_keeps_the_conversation():
    class Insistent(StandIn):
        async def handle(self, request):
            if request.json and request.json["params"].get("message", {}).get("contextId") == "session":
                return rpc_error(-32602, "Unknown context")
            return await super().handle(request)

    with Insistent("1.0") as agent:
        async with voice(agent_url=agent.url) as speaker:
            assert [await hear(speaker, text) for text in ("one", "two")] == [["one"], ["two"]]
    assert len({task.context for task in agent.tasks.values()}) == 1


@pytest.mark.parametrize("first", ["It is warm. And", "It is warm."])
async def test_a_slow_answer_starts_early_and_holds_up_only_its_own_session(first):
    go_on = threading.Event()

    async def slow(turn):
        await turn.write(first)
        await until(go_on)
        await turn.write("It is warm. And dry.".removeprefix(first))

    with ScriptedAgent(slow, "Quick.", "Last.") as agent:
        async with voice(agent_url=agent.url, streaming=True) as speaker:
            kitchen = Listener(speaker, "weather")
            assert await kitchen.next() == Speech("It is warm.")
            queued = Listener(speaker, "queued")
            assert await hear(speaker, "other", satellite="hall") == ["Quick."]
            go_on.set()
            assert (await kitchen.rest(), await queued.rest()) == (["And dry."], ["Last."])


async def test_a_question_is_answered_only_by_the_satellite_that_heard_it():
    with ScriptedAgent(question("Which?"), "Fine.") as agent:
        async with voice(agent_url=agent.url) as speaker:
            for satellite in ("kitchen", "hall", "kitchen"):
                await hear(speaker, "words", satellite=satellite)
    asked, other, answer = (message.task_id for message in agent.received)
    assert asked == answer != other


async def test_a_question_stands_when_its_answer_could_not_be_sent():
    with StandIn("1.0") as agent:
        async with voice(agent_url=agent.url) as speaker:
            await hear(speaker, "ask")
            agent.handler = lambda request: asyncio.sleep(0, 403)
            assert await hear(speaker, "red") == [APOLOGIES[Refused]]
            agent.handler = agent.handle
            assert await hear(speaker, "blue") == ["You chose blue."]


async def test_an_agent_that_stays_alive_for_its_answer_gets_it(tmp_path):
    (tmp_path / "careful.py").write_text("async def agent(turn):\n    return (await turn.ask('May I?')).text.upper()\n")
    providers = [{"type": "python", "name": "careful", "target": "careful:agent"}]
    (tmp_path / "agents.json").write_text(json.dumps({"providers": providers}))
    async with voice(agent="careful", streaming=True) as speaker:
        assert await hear(speaker, "go") == [Speech("May I?", True)]
        assert await hear(speaker, "yes") == ["YES"]


def acts(*content, state="completed", note=()):
    async def step(turn):
        await turn.write(*content)
        await turn.status(state, *note)

    return step


REPORT = FilePart(b"%PDF", filename="sales_report.pdf")
REPLIES = {
    "repeated in the status": (acts("Done. Bye.", note=["Done. Bye."]), ["Done.", "Bye."]),
    "repeated on purpose": (acts("Knock. Knock."), ["Knock.", "Knock."]),
    "file": (acts("Here.", REPORT), ["Here.", "The answer includes a file, sales report.pdf."]),
    "files": (acts(REPORT, FilePart(url="https://example.com/a")), ["The answer includes 2 files."]),
    "nameless files": (acts(b"one", b"two"), ["The answer includes 2 files."]),
    "data alone": (acts({"a": "One. Two."}, {"b": 2}), [DATA]),
    "data beside text": (acts("Found.", {"a": 1}), ["Found.", DATA]),
    "code twice": (acts("```\na\n```\nOr:\n```\nb\n```"), [CODE, "Or:"]),
    "question twice": (
        acts("Hi. Which city? ", state="input-required", note=["Which city?"]),
        ["Hi.", Speech("Which city?", True)],
    ),
    "question in the answer": (acts("Which city?", state="input-required"), [Speech("Which city?", True)]),
    "question after a file": (
        acts(b"x", state="input-required", note=["**Look.** Send it?"]),
        ["The answer includes a file.", "Look.", Speech("Send it?", True)],
    ),
    "question with no words": (acts("", state="input-required"), [Speech("The agent needs more input.", True)]),
    "nothing to say": (acts(" --- "), [EMPTY]),
    "failure after a fragment": (acts("The answer is", state="failed", note=["KeyError: 'x'"]), [FAILED]),
}


@both_ways
async def test_each_kind_of_reply_is_said_once(streaming):
    with ScriptedAgent(*(step for step, _ in REPLIES.values())) as agent:
        async with voice(agent_url=agent.url, streaming=streaming) as speaker:
            heard = {name: await hear(speaker, "go", session=name) for name in REPLIES}
    assert heard == {name: said for name, (_, said) in REPLIES.items()}


async def test_what_was_said_is_not_said_again_in_a_rewrite_or_a_question():
    go_on = threading.Event()

    async def step(turn):
        await turn.emit(ArtifactUpdate(Artifact("a", (TextPart("Name a city. Dra"),))))
        await until(go_on)
        await turn.emit(ArtifactUpdate(Artifact("a", (TextPart("Name a city. Any will do."),))))
        await turn.status("input-required", "Name a city.")

    with ScriptedAgent(step) as agent:
        async with voice(agent_url=agent.url, streaming=True) as speaker:
            kitchen = Listener(speaker, "go")
            assert await kitchen.next() == Speech("Name a city.")
            go_on.set()
            assert await kitchen.rest() == ["Any will do.", Speech(LISTENING, True)]


async def test_a_reply_of_20_000_chunks():
    with StandIn("1.0") as agent:
        async with voice(agent_url=agent.url, streaming=True) as speaker:
            said = await hear(speaker, "count 20000")
    assert " ".join(said).split() == [str(number) for number in range(20_000)]


@both_ways
async def test_each_error_is_one_sentence_and_the_details_are_logged(streaming, caplog):
    with StandIn("0.3") as agent:
        async with voice(agent_url=agent.url, streaming=streaming) as speaker:
            assert await hear(speaker, "count 0") == [EMPTY]
            assert await hear(speaker, "refuse -32603") == [APOLOGIES[AgentError]]
            assert await hear(speaker, "fail") == await hear(speaker, "reject") == [FAILED]
            assert await hear(speaker, " ") == [UNHEARD]
    assert all(detail in caplog.text for detail in ("empty reply", "not like that", "quota spent"))


async def test_an_agent_that_is_down_or_is_no_agent(caplog):
    port = free_port()
    async with voice(agent_url=f"http://127.0.0.1:{port}") as speaker:
        assert await hear(speaker, "hello") == [APOLOGIES[Unreachable]]
        with Site(lambda request: asyncio.sleep(0, 401), port):
            assert await hear(speaker, "hello") == [APOLOGIES[Refused]]
    assert f"127.0.0.1:{port}" in caplog.text


async def test_the_timeout_bounds_an_answer_that_never_falls_silent_and_cancels_its_task():
    with StandIn("1.0") as agent:
        async with voice(agent_url=agent.url, streaming=True, timeout=3) as speaker:
            endless, queued = Listener(speaker, "count 100000 0.1"), Listener(speaker, "too late")
            assert await endless.rest() == await queued.rest() == [APOLOGIES[Timeout]]
        [task] = agent.tasks.values()
        assert eventually(lambda: task.status["state"] == "canceled")


async def test_tasks_are_in_the_log_and_a_log_that_cannot_be_opened_is_spoken_of(tmp_path, monkeypatch):
    monkeypatch.setenv("ANYA2A_DB", str(db := tmp_path / "voice.db"))
    db.mkdir()
    with StandIn("1.0") as agent:
        async with voice(agent_url=agent.url) as speaker:
            await speaker.open()
            assert await hear(speaker, "hello") == [APOLOGIES[UsageError]]
            db.rmdir()
            assert await hear(speaker, "hello") == ["hello"]
    assert run_cli(tmp_path, "tasks", "list", "--db", db).stdout.count("completed") == 1


@pytest.mark.process
async def test_agent_names_one_in_the_config_and_wins_over_a_url_from_ovos(tmp_path):
    with StandIn("1.0") as agent:
        providers = [
            {"type": "a2a", "name": "remote", "baseUrl": agent.url},
            {"type": "command", "name": "shout", "command": ["tr", "a-z", "A-Z"]},
        ]
        (tmp_path / "agents.json").write_text(json.dumps({"providers": providers}))
        ovos = {"agent_url": "http://127.0.0.1:1", "auth_header": "Bearer not-for-these"}
        async with voice(ovos, agent="shout") as local, voice(ovos, agent="remote") as remote:
            assert await hear(local, "one. two.") == ["ONE.", "TWO."]
            assert await hear(remote, "three") == ["three"]
        async with anya2a.connect("remote") as same:
            assert [reply.text for reply in await same.list(context="session")] == ["three"]
    assert not agent.calls("SendStreamingMessage")
    assert not any("Authorization" in request.headers for request in agent.seen)


async def test_keys_fall_back_to_ovos_one_by_one_in_any_letter_case(caplog):
    with StandIn("1.0") as agent:
        ovos = {"Agent-URL": agent.url, "auth_header": "Bearer ovos", "streaming": True, "timeout": "soon"}
        async with voice(ovos, agent_url="", auth_header=None, Streaming=False, timeout="30", colour=1) as speaker:
            assert await hear(speaker, "hello") == ["hello"]
    assert [request.headers["Authorization"] for request in agent.calls("SendMessage")] == ["Bearer ovos"]
    assert "'colour' is ignored" in caplog.text


@pytest.mark.parametrize(
    ("block", "complaint"),
    [
        ({}, "agent_url is missing"),
        ("http://127.0.0.1:1", "must be an object"),
        ({"agent_url": "localhost:9999"}, "agent_url: An agent's address must be a URL"),
        ({"agent_url": 9999}, "agent_url: Expected `str`"),
        ({"agent_url": "http://127.0.0.1:1", "timeout": 0}, "timeout: Expected"),
        ({"agent_url": "http://127.0.0.1:1", "streaming": "maybe"}, "streaming: Expected `bool`"),
        ({"agent_url": "http://127.0.0.1:1", "auth_header": "a\nb"}, "one line of text"),
        ({"agent": "nobody"}, "There is no agent 'nobody'"),
    ],
)
async def test_bad_settings_are_explained_at_the_start_and_apologised_for(block, complaint, caplog):
    async with aclosing(voice_for(block, None)) as speaker:
        await speaker.open()
        assert complaint in caplog.text
        assert await hear(speaker, "hello") == [APOLOGIES[UsageError]]
    assert "Traceback" not in caplog.text


@pytest.mark.parametrize(("host", "warned"), [("localhost", False), ("agent.invalid", True)])
async def test_plain_http_is_allowed_with_a_warning_off_this_machine(host, warned, caplog):
    async with voice(agent_url=f"http://{host}:9999") as speaker:
        await speaker.open()  # It sends nothing, and would log a refusal.
    assert ["plain http" in message for message in caplog.messages] == [True] * warned
