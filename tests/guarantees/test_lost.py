"""What was accepted is kept and finished, whatever happens to the disk, the agent or the config."""

import os
import resource
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from mcp import Client, StdioServerParameters

import anya2a
from tests.support.accounts import rpc
from tests.support.bridges import text_from
from tests.support.caller import Caller, Outcome, Refusal, fetch
from tests.support.configs import configure, remote, scripted
from tests.support.databases import sql
from tests.support.deployments import (
    STORES,
    TASK_LIMIT,
    Deployed,
    Job,
    function,
    holding,
    in_background,
    new_account,
    new_database,
    persona,
    program,
    settled,
    with_accounts,
)
from tests.support.flushes import Flushes
from tests.support.fronts import chat
from tests.support.model import HANG, ScriptedModel
from tests.support.processes import ANYA2A, ROOT, Server, eventually, run_cli, scratch_env
from tests.support.standin import StandIn
from tests.support.unreliable import Redeployed

#: Seconds after which a lease that was not renewed has run out, and another gateway has noticed.
PAST_A_LEASE = 13
WAITING = "Waiting for the agent"


@pytest.fixture(params=STORES)
def db(request, tmp_path):
    return new_database(request, request.param, tmp_path)


@pytest.fixture(scope="module")
def model():
    with ScriptedModel() as running:
        yield running


@pytest.fixture(scope="module", params=STORES)
def replicas(request, tmp_path_factory, model):
    home = tmp_path_factory.mktemp("replicas")
    providers = [*map(function, ("pays", "appends", "confirms", "reports_while_asking")), persona(model)]
    with (
        with_accounts(home, new_database(request, request.param, home), *providers, drain=0.1) as one,
        one.replica() as two,
    ):
        yield one, two


@pytest.fixture(scope="module")
def blocked(request, tmp_path_factory):
    """On each database: a gateway and a mounted app, each with a function that blocks, and a gateway to take over.

    It is the module's first fixture and its last, so that the other tests run while the leases would run out.
    """
    found = {}
    with ExitStack() as stack:
        agent = stack.enter_context(StandIn("1.0"))
        for store in STORES:
            home = configure(tmp_path_factory.mktemp("busy"), remote(agent), function("blocks_its_loop", name="slow"))
            db, job = new_database(request, store, home), Job(home)
            gateway, other = (stack.enter_context(Deployed(home, db)) for _ in range(2))
            host = stack.enter_context(Server([sys.executable, ROOT / "tests/agents/host_app.py", db], home))
            for context, base in (("served", gateway.base("slow")), ("mounted", f"{host.url}agents/api/a2a/slow/")):
                in_background(Caller(base, "1.0").send, str(job), context=context, wait=False)
            job.wait_for(2)
            found[store] = SimpleNamespace(gateway=gateway, other=other, job=job, since=time.monotonic())
        yield found


def test_a_function_that_blocks_delays_no_relay_and_is_named(blocked):
    gateway = blocked["sqlite"].gateway
    assert in_background(gateway.caller("remote").send, "hello").result(15).text == "hello"
    eventually(lambda: "blocks_its_loop" in gateway.output, what="the function's name on stderr")


# The disk


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    """While it has the file open, no other program flushes merely because it closes the file."""
    home = configure(tmp_path_factory.mktemp("traced"), scripted())
    flushes = Flushes(home / "trace")
    with Deployed(home, home / "log.db", prefix=flushes.prefix) as gateway:
        gateway.caller("scripted").send("The first write to a new file is flushed anyway.")
        yield gateway, flushes


def test_a_caller_is_told_nothing_before_it_is_flushed(traced):
    gateway, flushes = traced
    caller = gateway.caller("scripted")
    for _ in range(5):
        asked = flushes.during(caller.send, "ask")
        flushes.during(caller.send, "tea", task=asked.id)
        held = flushes.during(caller.send, "hold", wait=False)
        eventually(lambda held=held: caller.get(held.id).text)
        flushes.during(caller.cancel, held.id)


@pytest.mark.parametrize("writer", ["send", "keys", "program"])
def test_commands_and_programs_flush_too(traced, tmp_path, writer):
    gateway, flushes = traced[0], Flushes(tmp_path / "trace")
    script = "import anya2a\nwith anya2a.connect_sync('scripted') as agent: agent.ask('hello')"
    command = {
        "send": [*ANYA2A, "send", "scripted", "hello"],
        "keys": [*ANYA2A, "keys", "create", "ann"],
        "program": [sys.executable, "-c", script],
    }[writer]
    env = scratch_env(tmp_path, ANYA2A_DB=str(gateway.db))
    subprocess.run([*flushes.prefix, *command], cwd=gateway.cwd, env=env, check=True, capture_output=True)
    assert flushes.count


async def test_a_bridge_flushes_too(traced, tmp_path):
    gateway, flushes = traced[0], Flushes(tmp_path / "trace")
    strace, *arguments = *flushes.prefix, *ANYA2A, "mcp", "--db", str(gateway.db)
    bridge = StdioServerParameters(command=strace, args=arguments, cwd=gateway.cwd, env=scratch_env(tmp_path))
    async with Client(bridge) as client:
        for _ in range(3):
            before = flushes.count
            await text_from(client, "send_message", agent_id="scripted", message="hello")
            assert flushes.count > before


def assert_refuses(gateway, cause):
    with pytest.raises(Refusal, match=cause) as refusal:
        gateway.caller("scripted").send("Keep this.")
    assert refusal.value.code == -32603
    eventually(lambda: fetch(f"{gateway.url}readyz").status == 503, 5, "unreadiness")
    eventually(lambda: cause in gateway.output.replace(str(gateway.cwd), ""), 5, "the cause on stderr")


def test_a_deleted_log_accepts_nothing(tmp_path):
    with Deployed(configure(tmp_path, scripted()), tmp_path / "log.db") as gateway:
        gateway.caller("scripted").send("hello")
        for path in tmp_path.glob("log.db*"):
            path.unlink()
        assert_refuses(gateway, "deleted")


def test_a_read_only_log_accepts_nothing_and_can_be_read(tmp_path):
    # Root writes to any file, unless it gives that right up.
    as_a_user = [program("setpriv"), "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    with Deployed(configure(tmp_path, scripted()), tmp_path / "log.db", prefix=as_a_user) as gateway:
        kept = gateway.caller("scripted").send("kept").id
        gateway.stop()
        gateway.db.chmod(0o400)
        gateway.start()
        assert gateway.caller("scripted").get(kept).text == "kept"
        assert_refuses(gateway, "read-only")


@contextmanager
def full_disk(gateway):
    if isinstance(gateway.db, Path):
        size = gateway.db.with_name("log.db-wal").stat().st_size
        resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
        yield
        resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        return
    define = "CREATE OR REPLACE FUNCTION public.write() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN {}; END$$".format
    sql(gateway.db, define("RETURN NULL"))
    trigger = "CREATE OR REPLACE TRIGGER write BEFORE INSERT OR UPDATE ON {} EXECUTE FUNCTION public.write()".format
    for (table,) in sql(gateway.db, "SELECT tablename FROM pg_tables WHERE schemaname = 'anya2a'"):
        sql(gateway.db, trigger(table))
    sql(gateway.db, define("RAISE disk_full USING MESSAGE = 'could not extend file: No space left on device'"))
    yield
    sql(gateway.db, define("RETURN NULL"))


def test_a_full_disk_pauses_running_turns_and_refuses_new_ones(tmp_path, db):
    job = Job(tmp_path)
    with (
        Redeployed() as agent,
        Deployed(configure(tmp_path, scripted(), function("pays"), remote(agent)), db) as gateway,
    ):
        relay, local = gateway.caller("remote"), gateway.caller("pays")
        relayed, paid = holding(relay), holding(local, str(job))
        with full_disk(gateway):
            agent.write("more ")
            job.release()
            time.sleep(2)
            assert not agent.calls("CancelTask")
            assert (relay.get(relayed).text, local.get(paid).text) == ("first ", "first ")
        agent.release()
        ends = [(task.state, task.text) for task in (settled(relay, relayed), settled(local, paid))]
        assert ends == [("completed", "first more second"), ("completed", "first second")]
        assert (agent.calls("CancelTask"), len(agent.received), job.notes) == ([], 1, ["paid"])

        with full_disk(gateway):
            assert_refuses(gateway, "full")
        eventually(lambda: fetch(f"{gateway.url}readyz").status == 200, what="readiness")
        assert gateway.caller("scripted").send("room again").text == "room again"


def test_another_programs_write_lock_does_not_hold_up_a_stop(tmp_path):
    with StandIn("1.0") as agent:
        configure(tmp_path, scripted(), remote(agent), drain=0.1)
        with Deployed(tmp_path, tmp_path / "log.db") as gateway:
            holding(gateway.caller("scripted"))
            relayed = holding(gateway.caller("remote"))
            with closing(sqlite3.connect(gateway.db)) as other:
                other.execute("BEGIN IMMEDIATE")
                gateway.process.send_signal(signal.SIGTERM)
                gateway.process.wait(18)  # The manual allows `drain` and 10 seconds.
            assert relayed in gateway.cli("tasks", "list", "--json")
            assert not agent.calls("CancelTask")


# An agent that is away, or has moved


def test_a_task_waits_for_an_agent_that_is_away(tmp_path, db):
    with Redeployed() as agent, Deployed(configure(tmp_path, remote(agent, timeout=1)), db) as gateway:
        caller = gateway.caller("remote")
        kept, dropped = holding(caller), holding(caller)
        agent.leave()
        eventually(lambda: (task := caller.get(kept)).state != "working" or WAITING in task.say)
        time.sleep(2)  # Twice its `timeout`.
        assert (caller.get(kept).state, WAITING in caller.get(kept).say) == ("working", True)
        canceled = caller.cancel(dropped)
        assert canceled.state == "canceled" and canceled.say and WAITING not in canceled.say

        agent.release()
        agent.come_back()
        task = settled(caller, kept)
        assert (task.state, task.text, task.say, len(agent.received)) == ("completed", "first second", "", 2)
        with anya2a.connect_sync(gateway.base("remote")) as client:
            assert "".join(event.text for event in client.watch(kept)) == "first second"


def test_a_program_with_a_log_stops_waiting_and_its_task_goes_on(db):
    with Redeployed() as agent, anya2a.connect_sync(agent.url, db=db, timeout=1) as client:
        events = client.stream("hold")
        task_id = next(event for event in events if event.text).task_id
        agent.leave()
        with pytest.raises(anya2a.Error) as caught:
            list(events)
        assert client.get(task_id).state == "working"
        assert (type(caught.value), caught.value.task_id) == (anya2a.OutcomeUnknown, task_id)
        agent.release()
        agent.come_back()
        assert (settled(client, task_id).state, len(agent.received)) == ("completed", 1)
        assert "".join(event.text for event in client.watch(task_id)) == "first second"


def removed(gateway, task_id):
    return rpc(gateway.base("remote"), "GetTask", {"id": task_id}).json.get("error", {}).get("code") == -32001


def test_an_agent_keeps_its_tasks_when_its_address_and_credential_change(tmp_path, db):
    with Redeployed() as agent, Deployed(configure(tmp_path, remote(agent)), db, env={"TOKEN": "new"}) as gateway:
        caller = gateway.caller("remote")
        finished, running = caller.send("hello").id, holding(caller)
        gateway.stop()
        agent.move()
        configure(tmp_path, remote(agent, auth={"scheme": "bearer", "envVar": "TOKEN"}), retention=0.5)
        gateway.start()
        events = caller.subscribe(running)
        opening = next(events)
        agent.release()
        task = Outcome([opening, *events])
        assert (task.state, task.text, len(agent.received)) == ("completed", "first second", 2)
        assert agent.seen[-1].headers["Authorization"] == "Bearer new"
        eventually(lambda: removed(gateway, finished), what="the removal of the old task")


def test_an_agent_named_on_the_command_line_keeps_its_tasks_when_it_moves(tmp_path):
    with Redeployed() as agent:
        with Deployed(tmp_path, None, f"remote={agent.url}") as gateway:
            running = holding(gateway.caller("remote"))
            gateway.stop()
        agent.move()
        agent.release()
        with Deployed(tmp_path, None, f"remote={agent.url}") as gateway:
            task = settled(gateway.caller("remote"), running)
        assert (task.state, task.text) == ("completed", "first second")


def test_another_project_with_the_same_names_takes_over_and_removes_nothing(tmp_path, db):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    with StandIn("1.0") as agent, StandIn("1.0") as other, Deployed(configure(tmp_path, remote(agent)), db) as ours:
        caller = ours.caller("remote")
        finished, running = caller.send("hello").id, holding(caller)
        ours.stop()
        with Deployed(configure(elsewhere, remote(other), retention=0.5), db) as theirs:
            own = theirs.caller("remote").send("theirs").id
            eventually(lambda: removed(theirs, own), what="a pass of retention")
        assert not [each for each in (agent, other) if each.calls("SubscribeToTask", "GetTask", "CancelTask")]
        agent.release()
        ours.start()
        assert (caller.get(finished).text, settled(caller, running).text) == ("hello", "first second")


def test_a_running_task_whose_agent_has_left_the_config_is_failed_with_a_reason(tmp_path, db):
    with StandIn("1.0") as agent, Deployed(configure(tmp_path, scripted(), remote(agent)), db) as gateway:
        running = holding(gateway.caller("remote"))
        gateway.stop()
        configure(tmp_path, scripted())
        # It gives a replica one second to take the task, and not 30.
        hurried = "from anya2a._hub import old_tasks; old_tasks._LAPSES = 0.1; import anya2a.__main__"
        gateway.command[: len(ANYA2A)] = [sys.executable, "-c", hurried]
        gateway.start()
        state = f"SELECT state FROM tasks WHERE id = '{running}'"
        eventually(lambda: sql(db, state) == [("failed",)], 90, "the task's end")
        shown = run_cli(tmp_path, "tasks", "get", running, "--db", str(db))
        assert (shown.stdout, "its agent was removed from the config" in shown.stderr) == ("first \n", True)


# Conversations


def test_turns_in_one_context_run_one_at_a_time_in_order(replicas, tmp_path):
    token, job = new_account(), Job(tmp_path)
    callers = [gateway.caller("appends", token) for gateway in replicas]
    tasks = [callers[at % 2].send(f"{job} {item}", context="list", wait=False).id for at, item in enumerate("abcd")]
    apart = Job(tmp_path).release()
    assert callers[0].send(f"{apart} z", context="another").text == "z"
    job.wait_for(1)
    states = [callers[0].get(task).state for task in tasks]
    job.release()
    assert [settled(callers[0], task).text for task in tasks] == ["a", "a b", "a b c", "a b c d"]
    assert states == ["working", "submitted", "submitted", "submitted"]

    asking = callers[0].send(f"{job} ask", context="list")
    assert callers[1].send(f"{job} e", context="list").text == "a b c d e"
    assert callers[1].send("yes", task=asking.id).text == "yes"


def test_a_personas_turn_waits_for_the_one_before(replicas, model):
    caller = replicas[0].caller("persona", new_account())
    model.add(["first ", HANG], "Second.")
    first = caller.send("One", context="talk", wait=False).id
    eventually(lambda: caller.get(first).text)
    second = caller.send("Two", context="talk", wait=False).id
    time.sleep(0.5)  # It would have started by now.
    waited = caller.get(second).state
    caller.cancel(first)
    assert (settled(caller, second).text, waited) == ("Second.", "submitted")


def test_turns_that_wait_in_line_survive_a_restart(replicas, tmp_path):
    caller, job = replicas[0].caller("appends", new_account()), Job(tmp_path)
    tasks = [caller.send(f"{job} {item}", context="list", wait=False).id for item in "abc"]
    job.wait_for(1)
    for gateway in reversed(replicas):
        gateway.stop()
    job.release()
    for gateway in replicas:
        gateway.start()
    ends = [(task.state, task.text) for task in (settled(caller, each) for each in tasks)]
    assert (ends, job.notes) == ([("failed", ""), ("completed", "b"), ("completed", "b c")], ["a", "b", "c"])


def test_a_chat_that_got_429_can_still_answer_its_question(replicas, tmp_path):
    gateway, token, job, busy = replicas[0], new_account(), Job(tmp_path), Job(tmp_path)
    said = [str(job), chat(gateway, "confirms", token, str(job)).text, "yes"]
    caller = gateway.caller("pays", token)
    tasks = [holding(caller, str(busy)) for _ in range(TASK_LIMIT)]
    assert chat(gateway, "confirms", token, *said).status == 429
    busy.release()
    for task in tasks:
        settled(caller, task)
    assert (chat(gateway, "confirms", token, *said).text, job.notes) == ("Charged: yes.", ["charged yes"])


def test_a_progress_report_does_not_withdraw_a_question(replicas, tmp_path):
    caller, job = replicas[0].caller("reports_while_asking", new_account()), Job(tmp_path)
    asked = caller.send(str(job))
    job.release().wait_for(1)
    task = caller.get(asked.id)
    assert (task.state, task.say) == ("input-required", "May I?")
    assert caller.send("yes", task=asked.id).text == "You said yes."


@pytest.mark.parametrize("store", STORES)
def test_a_function_that_blocks_keeps_its_task(blocked, store):
    setup = blocked[store]
    time.sleep(max(0, setup.since + PAST_A_LEASE - time.monotonic()))
    setup.job.release()
    caller = setup.other.caller("slow")
    ends = {task["contextId"]: settled(caller, task["id"]) for task in caller.list()["tasks"]}
    assert {way: (task.state, task.text) for way, task in ends.items()} == {
        "served": ("completed", "done"),
        "mounted": ("completed", "on the host's loop"),
    }
    assert len(setup.job.notes) == 2
