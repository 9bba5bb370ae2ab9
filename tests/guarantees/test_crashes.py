"""SIGKILL at random moments, with the real 10-second lease."""

import http.client
import random
import threading
import time
from contextlib import ExitStack, suppress

from tests.support.caller import Caller, Outcome
from tests.support.hubs import SCRIPTED
from tests.support.processes import Gateway, eventually
from tests.support.shapes import DIALECTS, SETTLED
from tests.support.site import Site, open_stream
from tests.support.standin import StandIn, counted

CHUNKS = 60


def call(caller, text, seen):
    with suppress(OSError, http.client.HTTPException):
        for event in caller.stream(text):
            seen.append(event)


def settled(caller, task_id):
    task = caller.get(task_id)
    return task if task.state in SETTLED else None


def test_nothing_that_a_caller_saw_is_lost_and_every_task_ends(tmp_path):
    dice = random.Random(2)
    with ExitStack() as stack:
        agents = {dialect: stack.enter_context(StandIn(dialect)) for dialect in DIALECTS}
        agents["polled"] = stack.enter_context(StandIn("1.0", streaming=False))
        served = [f"{name}={agent.url}" for name, agent in agents.items()]
        gateway = stack.enter_context(Gateway(tmp_path, f"local={SCRIPTED}", *served))
        calls = []
        for _ in range(5):
            threads = []
            for name in dice.sample([*agents, "local"] * 3, 24):
                caller, seen = Caller(gateway.base(name), dice.choice(DIALECTS)), []
                # The pause is unique, so that an agent's messages can be told apart.
                text = f"count {CHUNKS} 0.01{len(calls):03}"
                calls.append((name, caller, seen))
                threads.append(threading.Thread(target=call, args=(caller, text, seen)))
                threads[-1].start()
                time.sleep(dice.uniform(0, 0.04))
            gateway.kill()
            for thread in threads:
                thread.join()
            gateway.start()

        endings = set()
        for name, caller, seen in calls:
            if not seen:
                continue
            before = Outcome(seen)
            task = eventually(lambda caller=caller, before=before: settled(caller, before.id), 30)
            assert task.text.startswith(before.text)
            if task.state == "completed":
                assert task.text == counted(CHUNKS)
            else:
                assert task.state == "failed"
                assert ("interrupted" if name == "local" else "Outcome unknown") in task.say
                assert name == "local" or not before.text  # With a chunk seen, the agent's id was stored.
                assert counted(CHUNKS).startswith(task.text)
            endings.add((name == "local", before.state in SETTLED, task.state))
        assert {(False, False, "completed"), (True, False, "failed")} <= endings

        for name in [*agents, "local"]:  # Also those whose callers never learned an id.
            caller = Caller(gateway.base(name), "1.0")
            for state in ("TASK_STATE_SUBMITTED", "TASK_STATE_WORKING"):
                eventually(lambda caller=caller, state=state: not caller.list(status=state)["totalSize"])
        for agent in agents.values():
            texts = [parts[0][1] for parts, _, _ in agent.received]
            assert len(texts) == len(set(texts))


def test_a_crash_before_the_agent_gives_its_id_is_an_unknown_outcome(tmp_path):
    async def silent(request):
        if request.method == "GET":
            return {"name": "Silent", "url": site.url, "protocolVersion": "0.3.0", "capabilities": {"streaming": True}}
        await open_stream(request)
        return await site.loop.create_future()

    with Site(silent) as site, Gateway(tmp_path, site.url) as gateway:
        caller = Caller(gateway.url, "1.0")
        task_id = caller.send("pay the bill", wait=False).id
        eventually(lambda: site.calls("message/stream"))
        gateway.kill()
        gateway.start()
        task = Outcome(caller.subscribe(task_id))
        assert (task.state, task.say[:15]) == ("failed", "Outcome unknown")
        assert len(site.calls("message/stream", "message/send")) == 1


def test_a_stream_goes_on_from_its_last_event_id_after_a_clean_restart(tmp_path):
    with StandIn("0.3") as agent, Gateway(tmp_path, agent.url) as gateway:
        caller = Caller(gateway.url, "1.0")
        events = caller.stream("hold")
        seen = [next(events) for _ in range(3)]
        assert gateway.stop() == 0
        seen += events
        agent.release()
        gateway.start()
        seen += caller.subscribe(seen[0]["id"], {"Last-Event-ID": str(seen[-1]["cursor"])})
        assert (Outcome(seen).state, Outcome(seen).text) == ("completed", "first second")
