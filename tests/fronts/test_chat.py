"""Agents as models, through the official `openai` client."""

import openai
import pytest

from tests.support.accounts import AUTH, configured, token_of
from tests.support.caller import bearer, fetch
from tests.support.configs import scripted
from tests.support.hubs import ECHO
from tests.support.standin import StandIn, counted


@pytest.fixture(scope="module")
def old():
    with StandIn("0.1") as agent:
        yield agent


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, old):
    providers = [scripted(), scripted("echo", target=ECHO), {"type": "a2a", "name": "old", "baseUrl": old.url}]
    with configured(tmp_path_factory.mktemp("chat"), providers, auth=AUTH) as running:
        yield running
        assert "Traceback" not in running.output


@pytest.fixture
def client(gateway, request):
    with openai.OpenAI(base_url=f"{gateway.url}v1", api_key=token_of(request.node.name)) as opened:
        yield opened


def alternating(*texts):
    return [{"role": ("user", "assistant")[number % 2], "content": text} for number, text in enumerate(texts)]


def ask(client, *texts, model="scripted"):
    return client.chat.completions.create(model=model, messages=alternating(*texts)).choices[0].message.content


def pieces(client, *texts, model="scripted"):
    chunks = list(client.chat.completions.create(model=model, messages=alternating(*texts), stream=True))
    assert chunks[-1].choices[0].finish_reason == "stop"
    return [chunk.choices[0].delta.content for chunk in chunks if chunk.choices[0].delta.content]


def test_each_agent_is_a_model(client):
    assert [model.id for model in client.models.list()] == ["scripted", "echo", "old"]
    assert client.models.retrieve("old/default").id == "old"
    with pytest.raises(openai.NotFoundError):
        ask(client, "hello", model="gpt")


def test_two_streamed_turns_reach_an_old_agent_in_one_session(client, old):
    first = pieces(client, "count 3", model="old")
    assert first == ["0 ", "1 ", "2 "]
    assert "".join(pieces(client, "count 3", "".join(first).strip(), "count 2", model="old")) == counted(2)
    (_, _, session), (parts, _, again) = old.received[-2:]
    assert session and (parts, again) == ([("text", "count 2")], session)


def test_an_edited_history_starts_a_new_context_with_the_transcript(client):
    assert ask(client, "one") == "one"
    edited = ask(client, "one", "something else", "two")
    assert edited == "The conversation so far:\n\nuser: one\n\nassistant: something else\n\nThe user now says:\n\ntwo"
    assert ask(client, "one", "one", "history") == "user: one | agent: one"
    # The context has moved on, so asking again from the same point is an edit too.
    assert ask(client, "one", "one", "history").startswith("The conversation so far")


def test_the_same_words_from_another_caller_are_another_conversation(client, gateway):
    ask(client, "mine")
    other = client.with_options(api_key=token_of("another"))
    assert ask(other, "mine", "mine", "history").startswith("The conversation so far")
    assert ask(client, "mine", "mine", "history") == "user: mine | agent: mine"


@pytest.mark.parametrize(
    ("opening", "question", "closing"),
    [("ask", "Which one?", "You chose tea."), ("wait-for-answer", "May I?", "You said tea.")],
)
def test_the_next_message_answers_a_question(client, opening, question, closing):
    assert ask(client, opening) == question
    assert ask(client, opening, question, "tea") == closing


def test_files_go_both_ways(client):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAEC"}}
    file = {"type": "file", "file": {"file_data": "AAEC", "filename": "a](b).txt"}}
    answer = ask(client, [{"type": "text", "text": "Look"}, image, file], model="echo")
    assert answer.split("\n\n") == [
        "Look",
        "![file](data:image/png;base64,AAEC)",
        "[a__b_.txt](data:application/octet-stream;base64,AAEC)",
    ]


def test_a_failure_is_an_error_and_the_message_is_not_sent_again(client, gateway):
    with pytest.raises(openai.APIStatusError, match="quota spent"):
        ask(client, "fail")
    assert fetch(f"{gateway.base('scripted')}rest/tasks", headers=client.auth_headers).json["totalSize"] == 1
    with pytest.raises(openai.APIError, match="quota spent"):
        pieces(client, "fail")


@pytest.mark.parametrize(
    "messages",
    [None, [], ["hi"], alternating("a", "b"), alternating(""), alternating(5), alternating([{"type": "image_url"}])],
    ids=str,
)
def test_a_bad_request_says_why(client, messages):
    with pytest.raises(openai.BadRequestError, match="must be"):
        client.chat.completions.create(model="scripted", messages=messages)


@pytest.mark.parametrize("base", ["", "v1/v1/", "api/a2a/echo/", "api/a2a/nobody/"])
@pytest.mark.parametrize(("verb", "path"), [("GET", "models"), ("POST", "chat/completions")])
def test_a_wrong_base_url_gets_a_hint_once_signed_in(gateway, base, verb, path):
    known, unknown = (fetch(gateway.url + base + path, verb, headers=bearer(token)) for token in (token_of("a"), None))
    assert known.status == 404 and "/v1" in known.json["error"]["message"]
    assert (unknown.status, unknown.json) == (401, fetch(f"{gateway.url}nothing").json)
