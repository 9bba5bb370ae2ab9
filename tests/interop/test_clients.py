"""Real clients of every version call the gateway, with an agent on the official 1.0 SDK behind it."""

import uuid

import pytest

import anya2a
from tests.interop.callers import File, Seen
from tests.support.peers import ClientError, PeerAgent, numbers
from tests.support.processes import Gateway

#: How each client reports a task that is not found, and one that cannot be canceled.
ERRORS = {
    "py-1.0": ("TaskNotFoundError", "TaskNotCancelableError"),
    "py-1.0-rest": ("TaskNotFoundError", "TaskNotCancelableError"),
    "js-1.0": ("TaskNotFoundError", "TaskNotCancelableError"),
    "js-1.0-rest": ("TaskNotFoundError", "TaskNotCancelableError"),
    "py-0.3": (-32001, -32002),
    "py-0.3-rest": (404, 409),
    "js-0.3": ("TaskNotFoundError", "TaskNotCancelableError"),
    "js-0.3-rest": ("TaskNotFoundError", "TaskNotCancelableError"),
    "py-0.2": (-32001, -32002),
    "a2a-min": (-32001, -32002),
}


def clients(*names):
    return pytest.mark.parametrize("name", names)


every_client = clients(*ERRORS)


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    with PeerAgent("py-1.0", tmp_path_factory.mktemp("agent")) as agent:
        yield agent


@pytest.fixture(scope="module")
def url(agent, tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("gateway"), f"scripted={agent.url}") as gateway:
        yield gateway.base("scripted")


@pytest.fixture
def client(name, callers):
    return callers(name)


@every_client
def test_a_blocking_send_waits_for_the_answer_and_get_repeats_it(client, url, agent):
    count = agent.count(3)
    sent = client.send(url, count.text)
    assert (sent.state, sent.text) == ("completed", "1 2 3 ")
    assert client.get(url, sent.id) == sent
    assert agent.times_heard(count.text) == 1


@every_client
def test_chunks_arrive_while_the_agent_works(client, url, agent):
    count = agent.count(4, stops=[2])
    stream = client.stream(url, count.text)
    seen = Seen().read(stream, until=numbers(2))
    assert (seen.state, seen.parts) == ("working", ("1 ", "2 "))
    count.go_on_from(2)
    seen.read(stream)
    assert (seen.state, seen.parts) == ("completed", ("1 ", "2 ", "3 ", "4 "))


@every_client
def test_a_message_stays_a_message_where_the_version_has_one(client, url):
    seen = client.send(url, "greet")
    assert (seen.state, seen.text) == ("completed" if client.version == "0.1" else None, "Hello.")


@every_client
def test_a_message_completes_the_task_that_a_stream_has_shown(client, url):
    seen = Seen().read(client.stream(url, "greet"))
    assert (seen.state, seen.parts) == ("completed", ("Hello.",))


@every_client
def test_text_files_and_data_go_both_ways(client, url):
    data = {"city": "Zürich", "days": [1, 2.5], "metric": True}
    seen = client.send(url, "mirror", "héllo ✓", File(b"\x00\xfb\xffab", "a.bin", "image/png"), data)
    filename = None if client.name == "js-0.3-rest" else "a.bin"  # Its copy of the proto has no such field.
    assert seen.parts == ("héllo ✓", File(b"ba\xff\xfb\x00", filename, "image/png"), data)


@every_client
@pytest.mark.parametrize("streams", [False, True], ids=["blocking", "streaming"])
def test_a_question_is_answered_in_the_same_task(client, url, streams):
    def say(text, **ids):
        return Seen().read(client.stream(url, text, **ids)) if streams else client.send(url, text, **ids)

    asked = say("ask")
    assert (asked.state, asked.note) == ("input-required", "Which city?")
    assert say("Oslo", task=asked.id) == Seen(asked.id, "completed", "", ("Sunny in Oslo.",))


@every_client
def test_a_failed_task_gives_its_reason(client, url):
    for seen in (client.send(url, "fail"), Seen().read(client.stream(url, "fail"))):
        assert (seen.state, seen.note) == ("failed", "It broke.")


@every_client
def test_a_task_is_canceled(client, url):
    asked = client.send(url, "ask")
    assert client.cancel(url, asked.id).state == "canceled"
    assert client.get(url, asked.id).state == "canceled"


@every_client
def test_a_stream_ends_when_its_task_is_canceled(client, url, agent):
    stream = client.stream(url, agent.count(4, stops=[2]).text)
    seen = Seen().read(stream, until=numbers(2))
    with anya2a.connect_sync(url) as other:
        other.cancel(seen.id)
    seen.read(stream)
    assert (seen.state, seen.text) == ("canceled", numbers(2))


@clients(*[name for name in ERRORS if name not in ("py-0.2", "a2a-min")])
def test_a_subscription_gives_the_task_so_far_and_then_the_rest(client, url, agent):
    count = agent.count(6, stops=[3])
    with anya2a.connect_sync(url) as other:
        task = next(event.task_id for event in other.stream(count.text) if event.text == "3 ")
    subscription = client.subscribe(url, task)
    seen = Seen().read(subscription, until=numbers(3))
    assert (seen.state, seen.text) == ("working", numbers(3))
    count.go_on_from(3)
    seen.read(subscription)
    assert (seen.state, seen.text) == ("completed", numbers(6))


@clients(*[name for name in ERRORS if "1.0" in name])
def test_tasks_are_listed_newest_first(client, url):
    context = str(uuid.uuid4())
    first, second = (client.send(url, text, context=context) for text in ("ask", "fail"))
    assert client.list(url, context) == [second, first]


@every_client
def test_errors_are_the_clients_own(client, url):
    with pytest.raises(ClientError) as not_found:
        client.get(url, "no-such-task")
    failed = client.send(url, "fail")
    with pytest.raises(ClientError) as not_cancelable:
        client.cancel(url, failed.id)
    assert (not_found.value.reported, not_cancelable.value.reported) == ERRORS[client.name]
