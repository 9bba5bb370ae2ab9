"""No retry, late answer or loop runs a side effect twice."""

import json
import re
import uuid
from contextlib import suppress

import pytest

import anya2a
from tests.support.accounts import rpc
from tests.support.caller import Refusal
from tests.support.configs import configure, remote, scripted
from tests.support.deployments import (
    STORES,
    TASK_LIMIT,
    Job,
    function,
    holding,
    in_background,
    new_account,
    new_database,
    persona,
    settled,
    with_accounts,
)
from tests.support.fronts import FRONTS, chat, mcp_call, over_mcp
from tests.support.model import ScriptedModel, call
from tests.support.processes import free_port, run_cli
from tests.support.site import Site
from tests.support.unreliable import KEY_EXTENSION, HangsUp, Redeployed

ASKERS = ("asks_twice_alive", "asks_twice_by_status")
MOST_AGENTS = 8


@pytest.fixture(scope="module")
def agent():
    with Redeployed() as running:
        yield running


@pytest.fixture(scope="module")
def rude():
    with HangsUp() as running:
        yield running


@pytest.fixture(scope="module")
def model():
    with ScriptedModel() as running:
        yield running


@pytest.fixture(scope="module", params=STORES)
def gateway(request, tmp_path_factory, agent):
    """For what the database decides."""
    home = tmp_path_factory.mktemp("stored")
    providers = [*map(function, ("pays", "confirms", *ASKERS)), function("pays", name="also_pays")]
    providers += [remote(agent, retry={"count": 0})]
    with with_accounts(home, new_database(request, request.param, home), *providers) as running:
        yield running


@pytest.fixture(scope="module")
def fronts(tmp_path_factory, agent, rude, model):
    """For what each front and each kind of agent must do."""
    home = tmp_path_factory.mktemp("fronts")
    providers = [scripted(), *map(function, ("pays", "confirms", "forwards")), remote(agent), remote(rude, "rude")]
    providers += [persona(model, tools=["remote"])]
    providers += [{"type": "command", "name": "depth", "command": ["printenv", "ANYA2A_DEPTH"], "shared": True}]
    with with_accounts(home, home / "log.db", *providers, tasks=100, grpcPort=0) as running:
        yield running


@pytest.fixture
def token():
    return new_account()


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


def new_key():
    return {"Idempotency-Key": uuid.uuid4().hex}


def connected(gateway, name, token):
    return anya2a.connect_sync(gateway.base(name), auth=anya2a.auth.bearer(token))


def refusal_of(send, *arguments, **keywords):
    with pytest.raises(Refusal) as caught:
        send(*arguments, **keywords)
    return caught.value


# Idempotency keys


def test_sends_under_one_key_are_one_task_at_once_on_any_replica_and_after_a_restart(gateway, token, job):
    key = new_key()
    with gateway.replica() as other:
        callers = [each.caller("pays", token, key) for each in (gateway, other)]
        sends = [in_background(each.send, str(job), streaming=way) for each in callers * 2 for way in (False, True)]
        job.wait_for(1)
        first = callers[1].send(str(job), wait=False)
        job.release()
        tasks = [send.result(30) for send in sends]
        other.kill()
        other.start()
        tasks += [callers[1].send(str(job), streaming=way) for way in (False, True)]
    assert job.notes == ["paid"]
    assert {(task.id, task.state, task.text) for task in tasks} == {(first.id, "completed", "first second")}


def test_a_key_is_for_one_message_of_one_account_to_one_agent(gateway, token, job):
    key, text = new_key(), str(job.release())
    caller = gateway.caller("pays", token, key)
    caller.send(text)
    assert refusal_of(caller.send, f"{text} twice").code == -32602
    assert refusal_of(caller.send, text, context="another").code == -32602
    assert len(job.notes) == 1
    gateway.caller("pays", new_account(), key).send(text)
    gateway.caller("also_pays", token, key).send(text)
    for _ in range(2):  # A repeated messageId alone proves nothing.
        gateway.caller("pays", token).send(text, message_id="the same")
    assert len(job.notes) == 5


@pytest.mark.parametrize("name", ASKERS)
def test_an_answer_repeated_under_its_key_does_not_answer_the_next_question(gateway, token, job, name):
    caller, keyed = gateway.caller(name, token), gateway.caller(name, token, new_key())
    task = caller.send(str(job)).id
    replies = [keyed.send("yes", task=task) for _ in range(2)]
    assert job.notes == ["Run ls? yes"]
    assert {(reply.state, reply.say) for reply in replies} == {("input-required", "Delete the branch?")}
    assert caller.send("no", task=task).text == "done"


def test_a_repeat_is_answered_at_the_accounts_limit(gateway, token, job):
    callers = [gateway.caller("pays", token, new_key()) for _ in range(TASK_LIMIT)]
    tasks = [holding(caller, str(job)) for caller in callers]
    assert chat(gateway, "pays", token, str(job)).status == 429
    assert callers[0].send(str(job), wait=False).id == tasks[0]
    job.release()


def test_a_message_that_was_not_delivered_frees_its_key(gateway, agent, token):
    caller = gateway.caller("remote", token, new_key())
    before = len(agent.received)
    agent.leave()
    try:
        assert caller.send("hello").state == "failed"
    finally:
        agent.come_back()
    assert [caller.send("hello").text for _ in range(2)] == ["hello"] * 2
    assert len(agent.received) == before + 1


@pytest.mark.parametrize("front", FRONTS)
def test_every_front_takes_a_key(fronts, token, job, front):
    send, key = FRONTS[front], new_key()
    for _ in range(2):
        assert "second" in send(fronts, "pays", token, str(job.release()), key)
    assert job.notes == ["paid"]
    refused = {"a2a": "error -32602", "grpc": "error INVALID_ARGUMENT", "chat": "error 400", "mcp": "error"}
    assert send(fronts, "pays", token, f"{job} twice", key).startswith(refused[front.partition("-")[0]])
    assert job.notes == ["paid"]


@pytest.mark.parametrize("own_log", [False, True], ids=["through a gateway", "in its own log"])
def test_a_program_and_the_command_take_a_key(fronts, token, job, tmp_path, own_log):
    text, config = str(job.release()), fronts.cwd / "agents.json"
    target, flags = ("pays", ["--config", config]) if own_log else (fronts.base("pays"), [])
    flags = flags or ["-H", f"Authorization: Bearer {token}"]
    for _ in range(2):
        done = run_cli(tmp_path, "send", target, text, "--idempotency-key", "command's", *flags)
        assert done.stdout.strip() == "first second", done.stderr
    with anya2a.connect_sync("pays", config=config) if own_log else connected(fronts, "pays", token) as client:
        first = client.ask(text, idempotency_key="program's")
        again = client.stream(text, idempotency_key="program's")
        assert ("".join(event.text for event in again), again.reply.task_id) == ("first second", first.task_id)
    assert job.notes == ["paid"] * 2


def test_the_gateways_card_says_that_it_honours_keys(fronts, token):
    for name in ("pays", "remote"):
        with connected(fronts, name, token) as client:
            assert KEY_EXTENSION in [extension.uri for extension in client.card().extensions]


def test_our_client_resends_under_its_own_key_to_an_agent_that_honours_keys():
    with HangsUp(honours_keys=True) as agent, anya2a.connect_sync(agent.url) as client:
        assert [client.ask("hello").text for _ in range(2)] == ["hello"] * 2
    first, second = agent.keys[::2]
    assert first and first != second and agent.keys == [first, first, second, second]


# An agent that reads a message and hangs up


@pytest.mark.parametrize("front", FRONTS)
def test_every_front_says_that_the_outcome_is_unknown(fronts, rude, token, front):
    before = len(rude.keys)
    said = FRONTS[front](fronts, "rude", token, "Pay the bill").lower()
    assert "outcome unknown" in said and "could not be reached" not in said
    assert len(rude.keys) == before + 1


@pytest.mark.parametrize("db", [None, "log.db"])
async def test_python_says_that_the_outcome_is_unknown(db):
    with HangsUp() as agent:
        async with anya2a.connect(agent.url, db=db) as client, anya2a.Toolset(client) as tools:
            result = await tools.call(tools.definitions()[0]["function"]["name"], {"query": "Pay the bill"})
            assert result.is_error and "outcome unknown" in result.text.lower()
            with pytest.raises(anya2a.Unreachable) as caught:
                await client.ask("Pay the bill")
        assert (type(caught.value), len(agent.keys)) == (anya2a.OutcomeUnknown, 2)


def test_the_command_says_that_the_outcome_is_unknown(rude, tmp_path):
    done = run_cli(tmp_path, "send", rude.url, "Pay the bill")
    assert done.returncode and "outcome unknown" in done.stderr.lower()


# Late and repeated answers


@pytest.mark.parametrize("own_log", [False, True], ids=["through a gateway", "in its own log"])
@pytest.mark.parametrize("state", ["completed", "canceled"])
def test_sending_to_a_task_that_has_ended_starts_nothing(fronts, token, own_log, state):
    with anya2a.connect_sync(scripted(), db="log.db") if own_log else connected(fronts, "scripted", token) as client:
        task = client.ask("ask").task_id
        ended = client.ask("yes", task=task) if state == "completed" else client.cancel(task)
        with pytest.raises(anya2a.AgentError, match=state) as caught:
            client.ask("yes", task=task)
        assert (caught.value.code, "context" in caught.value.message) == (-32004, True)
        assert len(client.list()) == 1
        assert client.ask("more", context=ended.context_id).text == "more"


async def test_a_model_that_answers_an_ended_task_is_told_how_it_ended(fronts, token):
    caller = fronts.caller("scripted", token)
    late = {"task_id": caller.send("hello").id}
    bridged = mcp_call(fronts, token, "send_message", {"agent_id": "scripted", "message": "yes", **late})
    async with anya2a.Toolset(fronts.base("scripted"), auth=anya2a.auth.bearer(token)) as tools:
        called = await tools.call(tools.definitions()[0]["function"]["name"], {"query": "yes", **late})
    assert caller.list()["totalSize"] == 1
    for is_error, text in ((bridged["isError"], bridged["content"][0]["text"]), (called.is_error, called.text)):
        assert is_error and "completed" in text and "context" in text


def test_a_chats_answer_sent_again_gets_the_first_reply(gateway, token, job):
    said = [str(job), chat(gateway, "confirms", token, str(job)).text, "yes"]
    assert [chat(gateway, "confirms", token, *said).text for _ in range(2)] == ["Charged: yes."] * 2
    assert (job.notes, gateway.caller("confirms", token).list()["totalSize"]) == (["charged yes"], 1)


def test_a_chats_answer_to_a_canceled_task_is_refused(gateway, token, job):
    caller, asked = gateway.caller("confirms", token), chat(gateway, "confirms", token, str(job))
    caller.cancel(caller.list()["tasks"][0]["id"])
    assert chat(gateway, "confirms", token, str(job), asked.text, "yes").status == 409
    assert (job.notes, caller.list()["totalSize"]) == ([], 1)


@pytest.mark.parametrize("name", ASKERS)
def test_a_repeated_mcp_answer_approves_nothing(gateway, token, job, name):
    def send(asked=None, answer=None):
        responses = {key: {"action": "accept", "content": {"answer": answer}} for key in asked["inputRequests"]}
        return start(requestState=asked["requestState"], inputResponses=responses)

    def start(**more):
        return mcp_call(gateway, token, "send_message", {"agent_id": name, "message": str(job)}, elicits=True, **more)

    first = start()
    second = send(first, "yes")
    assert "Delete the branch?" in json.dumps(second["inputRequests"])
    send(first, "yes")
    assert job.notes == ["Run ls? yes"]
    assert "[completed]" in send(second, "no")["content"][0]["text"]
    assert job.notes == ["Run ls? yes", "Delete the branch? no"]


@pytest.mark.parametrize("name", ASKERS)
def test_an_answer_that_names_its_question_reaches_no_other(gateway, token, job, name):
    caller = gateway.caller(name, token)

    def open_question():
        return rpc(caller.base, "GetTask", {"id": task}, token).json["result"].get("metadata", {}).get("anya2a")

    def answer(text, question):
        params = caller.params([text], task=task)
        params["message"]["metadata"] = {"anya2a": question}
        return rpc(caller.base, "SendMessage", params, token).json

    task = caller.send(str(job)).id
    first = open_question()
    assert "result" in answer("yes", first)
    stale = answer("yes", first)
    assert (job.notes, stale.get("error", {}).get("code")) == (["Run ls? yes"], -32004)
    assert open_question()["question"] != first["question"]
    answer("no", open_question())
    assert job.notes == ["Run ls? yes", "Delete the branch? no"]


@pytest.mark.parametrize("own_log", [False, True], ids=["through a gateway", "in its own log"])
def test_a_program_can_name_the_question_that_it_answers(gateway, token, job, own_log):
    name = ASKERS[0]
    with anya2a.connect_sync(function(name), db=gateway.db) if own_log else connected(gateway, name, token) as client:
        first = client.ask(str(job))
        second = client.ask("yes", task=first.task_id, question=first.question_id)
        with pytest.raises(anya2a.AgentError) as caught:
            client.ask("yes", task=first.task_id, question=first.question_id)
        assert (caught.value.code, client.get(first.task_id).question_id) == (-32004, second.question_id)
        assert client.ask("no", task=first.task_id, question=second.question_id).question_id is None
    assert job.notes == ["Run ls? yes", "Delete the branch? no"]


def test_the_command_names_the_question_that_it_answers(job, tmp_path):
    configure(tmp_path, function(ASKERS[1]))
    asked = json.loads(run_cli(tmp_path, "send", ASKERS[1], str(job), "--json").stdout)
    answer = ("send", ASKERS[1], "yes", "--task", asked["taskId"], "--question", asked["questionId"])
    assert [run_cli(tmp_path, *answer).returncode for _ in range(2)] == [3, 1]
    assert job.notes == ["Run ls? yes"]


async def test_a_tool_names_the_question_that_it_answers(job, tmp_path):
    async with anya2a.Toolset(function(ASKERS[0]), db=tmp_path / "log.db") as tools:
        name = tools.definitions()[0]["function"]["name"]
        asked = await tools.call(name, {"query": str(job)})
        answer = {"query": "yes", **dict(re.findall(r'(task_id|question_id)="(.+?)"', asked.text))}
        assert [(await tools.call(name, answer)).is_error for _ in range(2)] == [False, True]
    assert job.notes == ["Run ls? yes"]


def test_an_error_from_a_nested_call_does_not_reopen_the_question(fronts, agent, token, job):
    caller = fronts.caller("confirms", token)
    task = caller.send(f"{job} {agent.url}").id
    for _ in range(2):
        with suppress(Refusal):
            caller.send("yes", task=task)
    assert (job.notes, caller.get(task).state) == (["charged yes"], "failed")


@pytest.mark.parametrize("name", ASKERS)
def test_an_answer_that_is_refused_for_its_webhook_does_not_run(gateway, token, job, name):
    async def take(request):
        return 204

    caller = gateway.caller(name, token)
    task = caller.send(str(job)).id
    with Site(take) as receiver:
        for number in range(10):
            hook = {"taskId": task, "id": str(number), "url": receiver.url}
            assert "result" in rpc(caller.base, "CreateTaskPushNotificationConfig", hook, token).json
        params = caller.params(["yes"], task=task)
        params["configuration"] = {"taskPushNotificationConfig": {"id": "eleventh", "url": receiver.url}}
        assert rpc(caller.base, "SendMessage", params, token).json["error"]["code"] == -32602
        settled(caller, task)
        caller.send("no", task=task)
    assert job.notes == ["Run ls? no"]


# Loops


def test_a_gateway_that_relays_to_itself_stops(tmp_path, token):
    url = f"http://127.0.0.1:{(port := free_port())}/api/a2a/mirror/"
    interface = {"url": f"{url}jsonrpc", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
    card = {"name": "Mirror", "supportedInterfaces": [interface], "capabilities": {"streaming": True}}
    mirror = {"type": "a2a", "name": "mirror", "baseUrl": url, "card": card, "retry": {"count": 0}}
    mirror["auth"] = {"scheme": "bearer", "envVar": "TOKEN"}
    # The account's limit ends the test if the depth limit does not.
    with with_accounts(tmp_path, tmp_path / "log.db", mirror, tasks=30, env={"TOKEN": token}, port=port) as gateway:
        said = FRONTS["a2a"](gateway, "mirror", token, "hello")
        assert gateway.caller("mirror", token).list()["totalSize"] == MOST_AGENTS
        assert "loop" in said


def test_a_function_that_calls_itself_stops(fronts, token, job):
    said = FRONTS["a2a"](fronts, "forwards", token, f"{job} forwards")
    assert (len(job.notes), "loop" in said) == (MOST_AGENTS, True)


@pytest.mark.parametrize("front", ["a2a", "chat", "mcp"])
def test_a_message_that_has_come_too_far_is_refused(fronts, token, job, front):
    said = FRONTS[front](fronts, "pays", token, str(job.release()), {"Anya2a-Depth": str(MOST_AGENTS + 1)})
    assert (said.startswith("error"), "loop" in said, job.notes) == (True, True, [])


def test_a_command_that_is_too_deep_sends_nothing(fronts, token, job, tmp_path):
    arguments = "send", fronts.base("pays"), job.release(), "-H", f"Authorization: Bearer {token}"
    done = run_cli(tmp_path, *arguments, env={"ANYA2A_DEPTH": str(MOST_AGENTS + 1)})
    assert (bool(done.returncode), "loop" in done.stderr, job.notes) == (True, True, [])


@pytest.mark.parametrize("name", ["remote", "forwards", "persona", "depth"])
def test_every_kind_of_agent_passes_the_depth_on(fronts, agent, model, token, job, name):
    if name == "persona":
        model.add(lambda _: call(model.requests[-1]["tools"][0]["function"]["name"], query="hello"), "Done.")
    before = len(agent.seen)
    said = over_mcp(fronts, name, token, f"{job} {agent.url}", {"Anya2a-Depth": "2"})
    sends = [request for request in agent.seen[before:] if request.rpc == "SendStreamingMessage"]
    [depth] = [said.split()[0]] if name == "depth" else [request.headers.get("Anya2a-Depth") for request in sends]
    assert depth in (("3", "4") if name == "persona" else ("3",))  # A persona's tool is a relay, which counts too.
