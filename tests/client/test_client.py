"""`connect` against agents that answer oddly, slowly or over connections that break."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest
from aiohttp import web

import anya2a
from anya2a._client.http import retry
from tests.support.scripts import CUT, Script, chunk, message, status, task
from tests.support.shapes import DIALECTS
from tests.support.site import frame, open_stream, result, rpc_error
from tests.support.standin import StandIn, counted


@pytest.fixture(params=["direct", "logged"])
def connect(request, tmp_path):
    """The handle behaves the same with a log and without."""
    db = {"db": tmp_path / "runs.db"} if request.param == "logged" else {}
    return lambda url, **settings: anya2a.connect(url, **db, **settings)


async def streamed(connect, script, **settings):
    with script:
        async with connect(script.url, **settings) as agent:
            stream = agent.stream("go")
            text = "".join([event.text async for event in stream])
        assert len(script.sent) == 1
    return text, stream.reply


async def hang(request):
    await asyncio.Future()


def silent_after(*events):
    async def handler(request):
        stream = await open_stream(request)
        await stream.write(b"".join(frame(result(event)) for event in events))
        await asyncio.Future()

    return handler


async def labelled_text(request):
    return web.Response(text=f"data: {COMPLETED.decode()}\n\n")


COMPLETED = json.dumps(task("completed", "12345")).encode()
ANSWERS = {
    "only in the status": dict(send=[task("completed", say="12345")]),
    "in an artifact and the status": dict(send=[task("completed", "12345", say="12345")]),
    "only in the history": dict(send=[task("completed", history=[message("go", "user"), message("12345")])]),
    "with no task around it": dict(send=[{"artifacts": task("completed", "12345")["artifacts"]}]),
    "after polling": dict(
        send=[task()], get=[task("working", "1"), 503, task("working", "1", "23"), task("completed", "12345")]
    ),
    "as deltas, then whole": dict(
        stream=[[task(), chunk("12"), chunk("345"), chunk("12345", False), status("completed", "12345")]]
    ),
    "appended to nothing": dict(stream=[[chunk("12345"), status("completed")]]),
    "between comments": dict(stream=[[task(), b": keep-alive\n\n", chunk("12345"), b"data:\n\n", status("completed")]]),
    "as deltas, then whole under another id": dict(
        stream=[[task(), chunk("12"), chunk("345"), chunk("12345", False, id="b"), status("completed")]]
    ),
    "over several data lines": dict(stream=[[b'data: {"result":\r\ndata: %b}\r\n\r\n' % COMPLETED]]),
    "as JSON that is labelled a stream": dict(stream=[[b'{"result": %b}' % COMPLETED]]),
    "as a stream that is labelled text": dict(stream=[labelled_text]),
    "in a closing task": dict(stream=[[task(), chunk("12"), task("completed", "12", "345")]]),
    "as a stream of messages": dict(stream=[[message("12"), message("345")]]),
    "in a message after the task": dict(stream=[[task(), message("12345")]], get=[task()]),
    "in a reply that is no stream": dict(stream=[task("completed", "12345")]),
    "past a pause that is not final": dict(
        stream=[[task(), status("input-required", final=False), chunk("12345"), status("completed")]]
    ),
    "after a clean but early end": dict(
        stream=[[task(), chunk("12")]], get=[task("working", "12"), task("completed", "12345")]
    ),
    "after a cut in mid-event": dict(
        stream=[[task(), chunk("12"), b'data: {"resu', CUT]], get=[task("completed", "12345")]
    ),
    "from a subscription with a snapshot": dict(
        stream=[[task(), chunk("1"), chunk("2"), CUT]],
        subscribe=[
            [task("working", "1", "2", "3"), chunk("4"), CUT],
            [task("working", "1234"), chunk("5"), status("completed")],
        ],
        get=[task("working", "1234")] * 2 + [task("completed", "12345")],
    ),
    "despite a subscription that skips": dict(
        stream=[[task(), chunk("1"), chunk("2"), CUT]],
        subscribe=[[chunk("5"), status("completed")]],
        get=[task("completed", *"12345")],
    ),
    "despite a store that lags": dict(
        stream=[[task(), chunk("123"), CUT]],
        subscribe=[[task("working", "1"), chunk("23"), chunk("45"), status("completed")]],
        get=[task("working", "1"), task("completed", "12345")],
    ),
    "despite a subscription that denies the task": dict(
        stream=[[task(), chunk("12"), CUT]], subscribe=[-32001], get=[task("completed", "12345")]
    ),
}


@pytest.mark.parametrize("how", ANSWERS)
async def test_the_answer_arrives_whole_and_once(connect, how):
    text, reply = await streamed(connect, Script(**ANSWERS[how]))
    assert (text, reply.text, reply.state) == ("12345", "12345", "completed")


async def test_a_snapshot_that_disagrees_replaces_the_artifact(connect):
    _, reply = await streamed(connect, Script(stream=[[task(), chunk("draft"), CUT]], get=[task("completed", "final")]))
    assert (reply.text, [artifact.text for artifact in reply.artifacts]) == ("final", ["final"])


async def test_a_long_line_arrives_whole_unless_it_is_over_the_limit(connect):
    events = [task(), chunk("x\u2028" * 100_000), status("completed")]
    assert (await streamed(connect, Script(stream=[events])))[0] == "x\u2028" * 100_000
    with pytest.raises(anya2a.AgentError, match="over the limit of 100,000 bytes"):
        await streamed(connect, Script(stream=[events]), max_reply=100_000)


@pytest.mark.parametrize("state", ["failed", "rejected", "canceled"])
async def test_a_task_that_ends_badly_is_no_empty_success(connect, state):
    _, reply = await streamed(connect, Script(send=[task(state, say="quota spent")]))
    assert (reply.state, reply.reason, reply.text, bool(reply.task_id)) == (state, "quota spent", "quota spent", True)


async def test_files_and_data_in_a_message_reach_the_caller(connect):
    file = {"kind": "file", "file": {"bytes": "aGk=", "mimeType": "audio/mpeg"}}
    _, reply = await streamed(connect, Script(send=[message(file)]))
    assert reply.artifacts[0].parts == (anya2a.FilePart(b"hi", media_type="audio/mpeg"),)
    _, reply = await streamed(connect, Script(send=[message({"kind": "data", "data": {"temp": 21}})]))
    assert (reply.text, reply.artifacts[0].parts[0].data) == ('{"temp":21}', {"temp": 21})


async def test_an_error_in_mid_stream_keeps_its_code(connect):
    with pytest.raises(anya2a.AgentError, match="too spicy") as error:
        await streamed(connect, Script(stream=[[task(), frame(rpc_error(-32602, "too spicy"))]]))
    assert (error.value.code, bool(error.value.task_id)) == (-32602, True)


async def test_a_message_is_sent_again_only_when_it_cannot_have_been_accepted(connect):
    async def busy(request):
        return web.Response(status=429, headers={"Retry-After": "0"})

    async def drop(request):
        request.raw.transport.abort()
        return 200

    with Script(send=[503, busy, message("in")]) as script:
        async with connect(script.url) as agent:
            assert (await agent.ask("go")).text == "in"
    for failure in (500, 502, 504, drop):
        with Script(send=[failure, message("twice")]) as script:
            async with connect(script.url) as agent:
                with pytest.raises(anya2a.Error):
                    await agent.ask("go")
            assert len(script.sent) == 1


async def test_a_slow_but_live_task_is_not_cut_off(connect):
    async def slow(request):
        await asyncio.sleep(0.8)
        return result(message("at last"))

    assert (await streamed(connect, Script(send=[slow]), timeout=0.3))[0] == "at last"
    quiet = Script(stream=[silent_after(task())], get=[task(), task(), task("completed", "at last")])
    assert (await streamed(connect, quiet, timeout=0.3))[0] == "at last"


async def test_a_stream_of_only_heartbeats_does_not_hide_that_the_task_has_ended(connect):
    async def beating(request):
        stream = await open_stream(request)
        await stream.write(frame(result(task())))
        while True:
            await stream.write(b": ping\n\n")
            await asyncio.sleep(0.02)

    _, reply = await streamed(connect, Script(stream=[beating], get=[-32601, task("canceled")]), timeout=0.3)
    assert reply.state == "canceled"


@pytest.mark.parametrize(("ending", "subscribes"), [(b"\n\n", True), (b"\r\n\r\n", False)])
async def test_an_old_agent_is_subscribed_to_unless_it_streams_like_the_python_sdk(connect, ending, subscribes):
    script = Script(stream=[[frame(result(task())).strip() + ending, CUT]], get=[task("completed", "done")])
    assert (await streamed(connect, script))[0] == "done"
    assert bool(script.calls("tasks/resubscribe")) is subscribes


async def test_the_retry_policy_sets_the_attempts_and_can_opt_in_to_more(connect):
    for replies, policy, attempts in (
        ([503], anya2a.Retry(count=0), 1),
        ([503], anya2a.Retry(count=5, first_delay=0.001), 6),
        ([502], anya2a.Retry(count=2, first_delay=0, resend=True), 3),
    ):
        with Script(send=replies) as script:
            async with connect(script.url, retry=policy) as agent:
                with pytest.raises(anya2a.Unreachable):
                    await agent.ask("go")
            assert len({sent["messageId"] for sent in script.sent}) == 1
            assert len(script.sent) == attempts


def test_retry_delays_double_up_to_the_longest_and_obey_the_server():
    steady = anya2a.Retry(first_delay=0.5, longest_delay=3, jitter=0)
    assert [retry.delay(steady, count) for count in (0, 1, 2, 3, 9999)] == [0.5, 1, 2, 3, 3]
    spread = {retry.delay(anya2a.Retry(first_delay=1, jitter=0.5), 0) for _ in range(50)}
    assert 1 <= min(spread) < max(spread) <= 1.5
    assert [retry.retry_after(text) for text in ("7", "soon", None)] == [7, 0, 0]
    assert 25 < retry.retry_after(formatdate(time.time() + 30, usegmt=True)) <= 30


@pytest.mark.parametrize("settings", [{"timeout": 0.3}, {"deadline": 0.5}])
async def test_a_timeout_or_deadline_reports_the_task(connect, settings):
    with pytest.raises(anya2a.Timeout) as error:
        await streamed(connect, Script(stream=[silent_after(task())], get=[hang], cancel=[-32002]), **settings)
    assert error.value.task_id in str(error.value)


async def test_a_follow_up_names_both_ids_and_is_not_answered_by_the_old_question(connect):
    asked = task("input-required", "So far. ", say="Which currency?")
    with Script(send=[asked], get=[asked] * 4 + [task("completed", "So far. ", "Done.")]) as script:
        async with connect(script.url) as agent:
            reply = await agent.ask("convert")
            assert (reply.question, reply.text) == ("Which currency?", "So far. ")
            reply = await agent.ask("CAD", task=reply.task_id)
        assert (reply.state, reply.text, reply.question) == ("completed", "Done.", None)
        assert (script.sent[1]["taskId"], script.sent[1]["contextId"]) == ("t", "c")


async def test_a_follow_up_works_with_an_agent_that_has_no_get(connect):
    with Script(send=[task("auth-required"), task("completed", "in")]) as script:
        async with connect(script.url) as agent:
            reply = await agent.ask("go")
            assert (reply.state, reply.question) == ("auth-required", "The agent needs you to authenticate.")
            assert (await agent.ask("token", task=reply.task_id)).text == "in"
        assert script.sent[1]["contextId"] == "c"


async def test_a_finished_tasks_id_starts_nothing_and_its_context_goes_on(connect):
    with StandIn("1.0") as standin:
        async with connect(standin.url) as agent:
            first = await agent.ask("one")
            with pytest.raises(anya2a.AgentError, match=f'ended as completed.*context="{first.context_id}"'):
                await agent.ask("two", task=first.task_id)
            second = await agent.ask("three", context=first.context_id)
        assert (second.text, second.context_id, len(standin.received)) == ("three", first.context_id, 2)
        assert len({each.context for each in standin.tasks.values()}) == 1


async def test_a_cancel_that_changes_nothing_is_not_reported_as_one():
    with Script(cancel=[task()]) as script:
        async with anya2a.connect(script.url) as agent:
            assert (await agent.cancel("t")).state == "working"


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_watch_get_and_cancel(connect, dialect):
    with StandIn(dialect) as standin:
        async with connect(standin.url) as agent:
            streams = [agent.stream("hold") for _ in range(2)]
            for stream in streams:
                async for event in stream:
                    if event.text:
                        break
                await stream.aclose()
            one, two = (stream.reply.task_id for stream in streams)
            assert (await agent.cancel(one)).state == "canceled"
            assert (await agent.get(two)).text == "first "
            standin.release()
            assert "".join([event.text async for event in agent.watch(two)]) == "first second"


async def test_paths_bytes_and_dicts_are_parts(connect, tmp_path):
    (tmp_path / "note.txt").write_text("hi")
    with StandIn("1.0") as standin:
        async with connect(standin.url) as agent:
            await agent.ask("see", tmp_path / "note.txt", {"n": 9007199254740993})
            for bad in (tmp_path / "missing", {"a": object()}, 5):
                with pytest.raises(anya2a.UsageError):
                    await agent.ask(bad)
        [(parts, _, _)] = standin.received
    assert parts == [("text", "see"), ("bytes", b"hi", "note.txt", "text/plain"), ("data", {"n": 9007199254740993})]


async def test_the_log_serves_history_and_lists_while_the_agent_is_offline(tmp_path):
    with StandIn("0.3") as standin:
        async with anya2a.connect(standin.url, db=tmp_path / "runs.db") as agent:
            await agent.ask("red", task=(await agent.ask("ask", context="mine")).task_id)
        assert standin.received[0][2] == "mine"
    async with anya2a.connect(standin.url, db=tmp_path / "runs.db") as agent:
        said = [message.text for message in await agent.history("mine")]
        assert said == ["ask", "Let me see. \nWhich one?", "red", "You chose red."]
        assert [reply.state for reply in await agent.list(context="mine")] == ["completed"]


def test_the_blocking_twin_serves_many_threads():
    with StandIn("1.0") as standin, anya2a.connect_sync(standin.url) as agent:
        with ThreadPoolExecutor(8) as pool:
            assert [reply.text for reply in pool.map(agent.ask, map(str, range(16)))] == list(map(str, range(16)))
        stream = agent.stream("count 600")
        assert "".join(event.text for event in stream) == stream.reply.text == counted(600)
        assert list(stream) == []
        with pytest.raises(anya2a.AgentError, match="not like that"):
            list(agent.stream("refuse -32602"))
    with pytest.raises(anya2a.UsageError, match="closed"):
        agent.ask("late")


@pytest.mark.parametrize(
    "settings",
    [{"timeout": 0}, {"deadline": -1}, {"dialect": "2.0"}, {"headers": {"A": "b\r\nC: d"}}, {"headers": {"A B": "c"}}],
)
async def test_bad_settings_are_usage_errors(connect, settings):
    with pytest.raises(anya2a.UsageError):
        async with connect("http://127.0.0.1:1", **settings):
            pass
