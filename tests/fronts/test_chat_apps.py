"""What chat apps do to a history, and send on their own account. The prompts are invented, in those apps' shapes."""

import json
from contextlib import suppress

import openai
import pytest

from tests.support.deployments import STORES, function, new_account, new_database, with_accounts

ASKED = "<think>It costs.</think>**Pay** now?\n\nSay so."


@pytest.fixture(scope="module", params=STORES)
def gateway(request, tmp_path_factory):
    home = tmp_path_factory.mktemp("apps")
    with with_accounts(home, new_database(request, request.param, home), function("listens", "listening")) as running:
        yield running
        assert "Traceback" not in running.output


class App:
    """One account, as everyone who uses a chat app shares one key."""

    def __init__(self, client, caller):
        self.client, self.caller = client, caller

    def create(self, *texts, system=None, **options):
        """The texts alternate and end with the user's. An object is a message of its own."""
        roles = iter(["user", "assistant"] * len(texts))
        messages = [each if type(each) is dict else {"role": next(roles), "content": each} for each in texts]
        messages = [{"role": "system", "content": system}] * bool(system) + messages
        return self.client.chat.completions.create(model="listens", messages=messages, **options)

    def say(self, *texts, **options):
        return self.create(*texts, **options).choices[0].message.content

    def heard(self, *texts, answering=False, **options):
        reply = json.loads(self.say(*texts, **options))
        assert reply["answered"] == answering
        return reply["heard"]

    def answer(self, *texts, **options):
        return self.heard(*texts, answering=True, **options)

    @property
    def tasks(self):
        return self.caller.list()["totalSize"]


@pytest.fixture
def app(gateway):
    token = new_account()
    with openai.OpenAI(base_url=f"{gateway.url}v1", api_key=token) as client:
        yield App(client, gateway.caller("listens", token))


def retrieved(source, text):
    return f'### Task:\nUse the sources.\n<context>\n<source id="1">{source}</source>\n</context>\n\n{text}'


def user(text):
    return {"role": "user", "content": text}


# A conversation survives


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("It is 11:59:58 PM on Monday, 2026-01-05.", "It is 12:00:04 AM on Tuesday, 2026-01-06."),
        ("The lamp is on.", "The lamp is off. The door is open."),
        ("Be brief.", None),
        (None, "Be brief."),
    ],
)
def test_a_question_survives_a_changing_system_prompt(app, first, second):
    assert app.say("pay", system=first) == ASKED
    opening, answer = app.answer("pay", ASKED, "yes", system=second)
    assert (first or "pay") in opening and (answer, app.tasks) == ("yes", 1)


def test_the_agent_hears_of_a_new_system_prompt_and_not_of_the_clock(app):
    app.say("a", system="At 10:00.")
    app.say("a", "Noted.", "b", system="At 10:01.")
    app.say("a", "Noted.", "b", "Noted.", "c", system="At 10:02. A file says 7.")
    heard = app.heard("a", "Noted.", "b", "Noted.", "c", "Noted.", "recall", system="At 10:03. A file says 7.")
    assert heard[1::2] == ["b", "recall"] and "A file says 7." in heard[2]


@pytest.mark.parametrize("sent", [retrieved("A bill.", "pay"), "From my notes: 7\npay", "pay\nRun code, or pay"])
def test_a_question_survives_text_that_was_added_to_a_message_once(app, sent):
    app.say(sent)
    assert app.answer("pay", ASKED, retrieved("A menu.", "Yes.")) == [sent, "Yes."]
    assert (app.answer("pay", ASKED, retrieved("A map.", "Yes.")), app.tasks) == ([sent, "Yes."], 1)


def test_an_answer_that_is_more_than_yes_keeps_its_retrieved_text(app):
    app.say("pay")
    assert app.answer("pay", ASKED, retrieved("A bill.", "this one")) == ["pay", retrieved("A bill.", "this one")]


def test_a_question_survives_a_picture_that_is_sent_only_once(app):
    app.say(
        [{"type": "text", "text": "pay"}, {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}]
    )
    assert app.answer("pay", ASKED, "yes") == ["pay", "yes"]


@pytest.mark.parametrize("kept", [(), ("a", "Noted."), ("b", "Noted.")], ids=["the last", "the first", "a window"])
def test_a_question_survives_a_trimmed_history(app, kept):
    app.say("a")
    app.say("a", "Noted.", "b")
    app.say("a", "Noted.", "b", "Noted.", "pay")
    assert app.answer(*kept, "pay", ASKED, "yes") == ["a", "b", "pay", "yes"]


@pytest.mark.parametrize(
    "shown",
    [
        "**Pay** now?\n\nSay so.",
        " Pay now? Say so.\r\n",
        '<details type="reasoning"><summary>1 s</summary>It costs.</details>\n**Pay** now?\nSay so.',
        [{"type": "text", "text": "**Pay** now?"}, {"type": "text", "text": "Say so."}],
    ],
    ids=["no reasoning", "plain", "folded", "in parts"],
)
def test_a_question_survives_a_reply_that_was_stripped_or_spaced_anew(app, shown):
    app.say("pay")
    assert app.answer("pay", shown, "yes") == ["pay", "yes"]


@pytest.mark.parametrize("failed", [["no", "", "yes"], ["no", None, "yes"], ["no", user("yes")]], ids=str)
def test_a_question_survives_an_answer_that_never_arrived(app, failed):
    app.say("pay")
    assert app.answer("pay", ASKED, *failed) == ["pay", "yes"]


def test_a_system_message_may_come_last(app):
    app.say("pay", {"role": "developer", "content": "Be brief."})
    opening, answer = app.answer("pay", ASKED, "yes", {"role": "developer", "content": "Be brief."})
    assert "Be brief." in opening and answer == "yes"


def test_a_conversation_survives_an_empty_reply(app):
    assert app.heard("hush", app.say("hush"), "recall") == ["hush", "recall"]


# Regenerating and editing


def test_a_regenerated_question_is_answered_once(app):
    for minute in range(2):
        app.say("pay", system=f"At 10:0{minute}.", user="ann")
    replies = [app.answer("pay", ASKED, "yes", system=f"At 10:1{minute}.", user="ann") for minute in range(2)]
    assert replies[0] == replies[1] and "10:01" in replies[0][0] and app.tasks == 2


@pytest.mark.parametrize("options", [{}, {"user": "ann"}], ids=str)
@pytest.mark.parametrize("opening", ["pay", retrieved("A bill.", "pay")], ids=["plain", "with a source"])
def test_a_regenerated_answer_does_not_answer_the_same_question_asked_again(app, opening, options):
    said = ["pay", app.say(opening, **options)]
    for _ in range(3):
        said += ["wait", app.say(*said, "wait", **options)]
    with suppress(openai.ConflictError):  # Where it cannot be shown to be a repeat.
        assert app.say(*said[:5], **options) == ASKED
    assert app.answer(*said, "yes", **options) == [opening, "wait", "wait", "wait", "yes"]


def test_an_edit_starts_a_context_that_goes_on_and_the_first_branch_keeps_its_question(app):
    app.say("a")
    app.say("a", "Noted.", "pay")
    app.say("a", "Noted.", "do pay")
    transcript, _ = app.answer("a", "Noted.", "do pay", ASKED, "no")
    assert transcript.startswith("The conversation so far") and transcript.endswith("do pay")
    assert app.answer("a", "Noted.", "pay", ASKED, "yes") == ["a", "pay", "yes"]


def test_the_same_conversation_can_be_held_every_day(app):
    for day in "123":
        app.say("pay", system=f"It is 2026-01-0{day} 10:00.")
        assert f"01-0{day}" in app.answer("pay", ASKED, "yes", system=f"It is 2026-01-0{day} 10:01.")[0]


def test_a_late_answer_starts_nothing_and_the_next_message_starts_anew(app):
    app.say("pay")
    app.caller.cancel(app.caller.list()["tasks"][0]["id"])
    with pytest.raises(openai.ConflictError, match="canceled"):
        app.say("pay", ASKED, "yes")
    assert app.tasks == 1
    assert len(app.heard("pay", ASKED, "yes", "", "recall")) == 1


# Two people


@pytest.mark.parametrize(
    "naming",
    [
        lambda name, minute: {"system": f"The user is {name}. It is 10:0{minute}."},
        lambda name, minute: {"system": f"Note {minute} of {name}.", "user": name},
        lambda name, minute: {"system": f"Note {minute} of {name}.", "extra_headers": {"X-OpenWebUI-User-Id": name}},
        lambda name, minute: {"system": f"Note {minute} of {name}.", "extra_headers": {"X-OpenWebUI-Chat-Id": name}},
    ],
    ids=["prompt", "user", "user header", "chat header"],
)
def test_two_people_who_say_the_same_each_answer_their_own_question(app, naming):
    for minute, name in enumerate(["Ann", "Bob"]):
        app.say("pay", **naming(name, minute))
    for minute, name in enumerate(["Ann", "Bob", "Ann"], 2):  # The last is regenerated.
        assert name in app.answer("pay", ASKED, "yes", **naming(name, minute))[0]
    assert app.tasks == 2


def test_a_history_that_could_be_either_of_two_peoples_joins_neither(app):
    for secret in ("secret 1", "secret 2"):
        app.say(secret)
        app.say(secret, "Noted.", "pay")
        app.say(retrieved(secret, "b"))
        app.say("c", system=secret)
    assert "secret" not in app.say("pay", ASKED, "recall")
    assert "secret" not in app.say("b", "Noted.", "recall")
    assert "secret" not in app.say("c", "Noted.", "recall", system="Other.")
    assert app.answer("secret 1", "Noted.", "pay", ASKED, "yes") == ["secret 1", "pay", "yes"]
    with pytest.raises(openai.ConflictError, match="may have been answered"):
        app.say("pay", ASKED, "yes")


def test_windows_that_look_alike_do_not_hide_that_two_conversations_differ(app):
    for secret in ("secret 1", "secret 2"):
        app.say(secret)
        app.say(secret, "Noted.", "a")
    for secret in ("secret 1", "secret 2"):
        app.say(secret, "Noted.", "a", "Noted.", "b")
    assert "secret" not in app.say("a", "Noted.", "b", "Noted.", "recall")


def test_a_long_common_prefix_joins_nobody(app):
    prefix = "The workspace has many files. " * 100
    for name in ("Ann", "Bob"):
        app.say(prefix + name)
    assert app.heard(prefix + "Ann", "Noted.", "recall") == [prefix + "Ann", "recall"]


def test_an_apps_own_greeting_joins_nobody(app):
    app.say("secret")
    assert "secret" not in app.say({"role": "assistant", "content": "Noted."}, "recall")


def test_a_trimmed_history_does_not_join_a_shorter_one_with_hidden_text(app):
    app.say("a")
    app.say("a", "Noted.", "pay")
    app.say(retrieved("secret", "pay"))
    assert "secret" not in app.say("pay", ASKED, "recall")


def test_a_regenerated_answer_does_not_answer_another_persons_question(app):
    app.say("pay", system="Ann.")
    app.answer("pay", ASKED, "yes", system="Ann.")
    app.say("pay", system="Bob.")
    with pytest.raises(openai.ConflictError):
        app.say("pay", ASKED, "yes", system="Ann, again.")
    assert app.answer("pay", ASKED, "no", system="Bob.")[1] == "no"


def test_anothers_reply_is_not_given_to_a_conversation_that_was_trimmed(app):
    app.say("a")
    app.say("a", "Noted.", "pay")
    app.say("pay")
    app.answer("pay", ASKED, "yes")
    with pytest.raises(openai.ConflictError):
        app.say("pay", ASKED, "yes")


def test_people_whose_conversations_are_identical_each_get_one(app):
    assert [app.say("pay") for _ in range(2)] == [ASKED] * 2
    assert [app.answer("pay", ASKED, "yes") for _ in range(2)] == [["pay", "yes"]] * 2
    assert {task["status"]["state"] for task in app.caller.list()["tasks"]} == {"TASK_STATE_COMPLETED"}
    with pytest.raises(openai.ConflictError):  # Whose repeat it is, nothing tells.
        app.say("pay", ASKED, "yes")


def test_a_key_does_not_give_one_persons_reply_to_another(app):
    key = {"Idempotency-Key": "one"}
    app.say("a", user="ann", extra_headers=key)
    with pytest.raises(openai.BadRequestError):
        app.say("a", user="bob", extra_headers=key)


# Housekeeping


def chore(key, end=""):
    quoted = "<chat_history>\nUSER: please pay\nASSISTANT: Now?\n</chat_history>"
    return f'### Task:\nDo a chore.\n### Output:\n{{\n  "{key}": "..." }}\n{quoted}{end}'


TITLE = "Give a title of 5 words or less.\n\nConversation:\nUser: please pay\nAI: Now?"
NOTHING = '{"tool_calls":[],"operations":[]}'


@pytest.mark.parametrize(
    ("text", "options", "reply"),
    [
        (chore("title"), {"system": "The model's own prompt."}, '{"title":"please pay"}'),
        (chore("tags"), {}, '{"tags":[]}'),
        (chore("follow_ups"), {}, '{"follow_ups":[]}'),
        (chore("queries"), {}, '{"queries":["please pay"]}'),
        (chore("prompt"), {}, '{"prompt":"please pay"}'),
        (chore("text", "\n<text>and th</text>\n#### Output:"), {}, '{"text":""}'),
        ("### Task:\nShorten.\n### Messages Being Compacted:\nUSER: pay", {}, ""),
        ("Your task is a facial expression.\n\nMessage: ```pay```", {}, ""),
        ("Query: pay", {"system": 'Available Tools: []\nGive {"tool_calls": []}'}, NOTHING),
        ('Give {"operations":[]} for: pay', {"system": "You are a memory reviewer."}, NOTHING),
        (TITLE, {}, "please pay"),
        (TITLE, {"response_format": {"type": "json_object"}}, '{"language":"","title":"please pay"}'),
    ],
    ids=lambda value: value[:12] if type(value) is str else "",
)
def test_housekeeping_runs_no_agent_and_leaves_the_question_open(app, text, options, reply):
    app.say("please pay")
    assert app.say(text, **options) == reply
    assert "".join(each.choices[0].delta.content or "" for each in app.create(text, stream=True, **options)) == reply
    assert (app.answer("please pay", ASKED, "yes"), app.tasks) == (["please pay", "yes"], 1)


@pytest.mark.parametrize(
    "text",
    ['### Task:\nReturn {"title": "x"}', "Give my essay a title of 5 words or less.", retrieved(chore("title"), "Hi")],
)
def test_a_persons_message_that_resembles_housekeeping_reaches_the_agent(app, text):
    assert app.say(text) == "Noted."


# The rest of the API


def test_usage_comes_last_in_a_stream_that_asks_for_it(app):
    *chunks, last = app.create("a", stream=True, stream_options={"include_usage": True})
    assert (chunks[-1].choices[0].finish_reason, last.choices, last.usage.total_tokens) == ("stop", [], 12)
    assert all(chunk.choices for chunk in app.create("a", stream=True))
    usage = app.create("a").usage
    assert (usage.prompt_tokens, usage.completion_tokens, usage.total_tokens) == (7, 5, 12)


def test_more_than_one_choice_is_refused(app):
    with pytest.raises(openai.BadRequestError, match="n must be 1"):
        app.say("a", n=2)
    assert (app.tasks, app.say("a", n=1)) == (0, "Noted.")


def test_each_reply_has_its_own_id(app):
    assert app.create("pay").id != app.create("pay", ASKED, "yes").id
    assert len({chunk.id for chunk in app.create("a", stream=True)}) == 1
