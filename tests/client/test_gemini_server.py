"""Gemini CLI's A2A server, as a script. tests/interop/test_coding_clis.py has the real one."""

import pytest

import anya2a
from tests.support.site import Site, result, stream_of

IDS = {"taskId": "t", "contextId": "c"}
TASK = {"kind": "task", "id": "t", "contextId": "c", "metadata": {"__persistedState": {}}}
CALL = {"callId": "call-1", "name": "run_shell_command", "args": {"command": "touch a"}}


def event(kind, said=None, state="working", final=False):
    part = {"kind": "text", "text": said} if isinstance(said, str) else {"kind": "data", "data": said}
    message = {"message": {"kind": "message", "role": "agent", "messageId": "m", "parts": [part]}} if said else {}
    update = {"kind": "status-update", "status": {"state": state, **message}, "final": final, **IDS}
    return {**update, "metadata": {"coderAgent": {"kind": kind}}}


OVER = event("state-change", state="input-required", final=True)


def server(*turns):
    """It answers each message with the next of `turns`. One that does not end is cut off."""
    remaining = list(turns)

    async def handle(request):
        if request.method == "GET":
            card = {"name": "Gemini SDLC Agent", "url": site.url, "protocolVersion": "0.3.0"}
            return {**card, "capabilities": {"streaming": True}}
        if request.rpc != "message/stream":
            return result({**TASK, "status": {"state": "input-required"}})
        events = remaining.pop(0)
        return await stream_of(request, *events, cut=events[-1] is not OVER)

    site = Site(handle)
    return site


def sent(site):
    return [request.json["params"]["message"] for request in site.calls("message/stream")]


async def test_the_answer_is_its_text_and_a_context_follows_its_task(tmp_path):
    words = [event("thought", {"subject": "Hm"}), event("text-content", "Hel"), event("text-content", "lo"), OVER]
    with server(words, words) as site:
        for _ in range(2):
            async with anya2a.connect(site.url, db=tmp_path / "log.db") as agent:
                reply = await agent.ask("Hi", context="mine")
            assert (reply.state, reply.text, len(reply.artifacts)) == ("completed", "Hello", 1)
    assert [message.get("taskId") for message in sent(site)] == [None, "t"]


@pytest.mark.parametrize(("answer", "outcome"), [("yes", "proceed_once"), ("perhaps", "cancel")])
async def test_a_confirmation_is_a_question(answer, outcome):
    asking = [event("tool-call-confirmation", {"request": CALL, "status": "awaiting_approval"}), OVER]
    running = event("tool-call-update", {"request": CALL, "status": "executing"}, "input-required")
    with server(asking, [running, event("text-content", "Done"), OVER]) as site:
        async with anya2a.connect(site.url) as agent:
            asked = await agent.ask("Touch a")
            assert "touch a" in asked.question
            reply = await agent.ask(answer, task=asked.task_id)
    assert (reply.state, reply.text) == ("completed", "Done")
    assert sent(site)[1]["parts"] == [{"kind": "data", "data": {"callId": "call-1", "outcome": outcome}}]


async def test_half_an_answer_is_a_failure():
    with server([event("text-content", "Hel")]) as site:
        async with anya2a.connect(site.url) as agent:
            reply = await agent.ask("Hi")
    assert (reply.state, reply.text, "cut off" in reply.reason) == ("failed", "Hel", True)
