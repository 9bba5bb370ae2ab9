"""What the answer is, as a table. Each row is also read after a relay, after a relay's restart, and from the task."""

from itertools import chain

import pytest
from msgspec.structs import replace

from anya2a import Artifact, DataPart, FilePart, Message, State, TextPart
from anya2a._model import habits
from anya2a._model.answer import Answer, reply_of
from anya2a._model.draft import Draft, merged
from anya2a._model.fold import fold
from anya2a._model.task import ArtifactUpdate, Status, StatusUpdate, Task

BLANK = Task("t", "c", Status(State.SUBMITTED))
FILE = FilePart(b"x")
THOUGHT = TextPart("I should multiply. ", metadata={"adk_thought": True})
CALL = DataPart({"name": "multiply"}, metadata={"adk_type": "function_call"})
TOOL = StatusUpdate(Status(State.WORKING), {"agno_event_type": "tool_call_started"})


def parts(*items):
    return tuple(TextPart(item) if isinstance(item, str) else item for item in items)


def chunk(*items, id="a", append=True, metadata=None):
    return ArtifactUpdate(Artifact(id, parts(*items), metadata=metadata), append)


def whole(*items, id="a"):
    return chunk(*items, id=id, append=False)


def status(state, *items, id="", role="agent"):
    return StatusUpdate(Status(State(state), Message(parts(*items), role, id) if items else None))


def working(*texts, id=""):
    return [status("working", *(text if isinstance(text, tuple) else [text]), id=id) for text in texts]


def agno(*texts, category="content"):
    return [Message(parts(text), id="m", metadata={"agno_content_category": category}) for text in texts]


def done(*items):
    return status("completed", *items)


#: The updates, the answer, and what a pipe is given. There `|` parts the pieces, and `^` is where the turn's last
#: update comes.
CASES = {
    "in the closing status": ([done("42")], "42", "^42"),
    "in an artifact and the closing status": ([chunk("42"), done("42")], "42", "42^"),
    "deltas, then whole": ([chunk("O"), chunk("K"), whole("OK"), done("OK")], "OK", "O|K^"),
    "deltas, then whole in parts": ([chunk("O"), chunk("K"), whole("O", "K"), done("O", "K")], "OK", "O|K^"),
    "two artifacts": ([chunk("a"), chunk("b", id="b"), done()], "a\nb", "a|\nb^"),
    "only data": ([chunk(DataPart({"t": 21})), done()], '{"t":21}', '^{"t":21}'),
    "a file, and words in the closing status": ([chunk(FILE), done("attached")], "attached", "^attached"),
    "a file, and words in a message": ([chunk(FILE), Message(parts("attached")), done()], "attached", "^attached"),
    "a failure": ([status("failed", "quota spent")], "quota spent", "^"),
    "half, then a failure": ([chunk("half"), status("failed", "quota spent")], "half", "half^"),
    "a question": ([status("input-required", THOUGHT, "Which?")], "Which?", "^"),
    "a tool call as the question": ([status("input-required", CALL)], '{"name":"multiply"}', "^"),
    "only a tool's record": ([whole(CALL), done()], '{"name":"multiply"}', '^{"name":"multiply"}'),
    "nothing": ([done()], "", "^"),
    "reasoning in a part": ([whole(THOUGHT, "42"), done()], "42", "42^"),
    "reasoning in an artifact of its own": ([whole(THOUGHT, id="r"), whole("42"), done()], "42", "42^"),
    "reasoning marked on its first chunk": (
        [chunk("I", id="r", metadata={"block_type": "reasoning"}), chunk(" think", id="r"), done("42")],
        "42",
        "^42",
    ),
    "reasoning in messages": ([*agno("Hm", category="reasoning"), *agno("4", "2"), done()], "42", "4|2^"),
    "only reasoning": ([*working(THOUGHT), whole(THOUGHT, ""), done()], "", "^"),
    "in a working status": ([*working("42"), done()], "42", "^42"),
    "in a message": ([Message(parts("42")), done()], "42", "^42"),
    "in a working status, then an artifact": ([*working("42"), whole("42"), done()], "42", "42^"),
    "progress, then the closing status": ([*working("thinking"), done("42")], "42", "^42"),
    "progress, then an artifact": ([*working("Looking it up", "Step 2 of 2"), whole("42"), done()], "42", "42^"),
    "progress, then a whole message": ([*working("Searching...", "It is 42."), done()], "It is 42.", "^It is 42."),
    "progress that grows dots": ([*working("Wait.", "Wait..", "Wait...", "It is."), done()], "It is.", "^It is."),
    "whole messages": (
        [*working("Let me check.", "It is 42."), done()],
        "Let me check.\nIt is 42.",
        "^Let me check.\nIt is 42.",
    ),
    "whole messages with no stops": ([*working("step 1", "step 2"), done()], "step 1\nstep 2", "^step 1\nstep 2"),
    "a message twice": ([*working("It is 42.", "It is 42."), done()], "It is 42.", "^It is 42."),
    "an echo of the user": ([status("working", "6 x 7?", role="user"), *working("42"), done()], "42", "^42"),
    "halves of a word": ([*working("4", "2"), done()], "42", "^42"),
    "tokens in statuses": ([*working("It", " is", " 4", "2", "."), done()], "It is 42.", "It is| 4|2|.^"),
    "tokens that begin alike": ([*working("1", "12", " ha", " ha"), done()], "112 ha ha", "112 ha| ha^"),
    "tokens of code": ([*working("Use", " fmt", ".", "Println"), done()], "Use fmt.Println", "Use fmt|.|Println^"),
    "tokens with no spaces": ([*working("答案", "是", "四十二"), done()], "答案是四十二", "答案是|四十二^"),
    "tokens around a tool": ([*agno("Wait", "."), TOOL, *agno("42"), done()], "Wait.\n42", "Wait|.|\n42^"),
    "progress, then tokens": ([*working("Searching..."), *agno("4", "2"), done()], "42", "4|2^"),
    "tokens around progress": ([*working("It", " is", "Checking...", " 42"), done()], "It is 42", "It is| 42^"),
    "tokens, then an artifact": ([*working("It", " is"), whole("It is\n"), done()], "It is\n", "It is|\n^"),
    "tokens, then a part of them": ([*working("Hm.", " It", " is"), whole("It is"), done()], "It is", "Hm. It| is^"),
    "tokens, then chunks of them": (
        [*working("Hm.", " It", " is"), chunk("It"), chunk(" is 42"), done()],
        "It is 42",
        "Hm. It| is| 42^",
    ),
    "tokens, then another answer": ([*working("I", " wonder"), done("42")], "42", "I wonder^42"),
    "tokens, then all in the closing status": ([*working("It", " is"), done("It is")], "It is", "It is^"),
    "tokens, the last in the closing status": ([*working("It", " is"), done(" 42")], "It is 42", "It is^ 42"),
    "tokens, then a sign-off": ([*working("It", " is"), done("Task completed.")], "It is", "It is^"),
    "tokens, then a failure": ([*working("It", " is"), status("failed", "quota spent")], "It is", "It is^"),
    "tokens, each run of them repeated whole": (
        [*working(THOUGHT, "One", " moment", (THOUGHT, "One moment", CALL), "It", " is", "It is"), done()],
        "One moment\nIt is",
        "One moment|\nIt| is^",
    ),
    "snapshots under one id": (
        [*working("The ", "The ans", "The answer", id="m"), done()],
        "The answer",
        "The ans|wer^",
    ),
    "snapshots under new ids": ([*working("It", "It is", "It is 4", "It is 42"), done()], "It is 42", "It is 4|2^"),
    "snapshots that change": (
        [*working("It", "It is 41", "It is 42", id="m"), done()],
        "It is 42",
        "It is 41|It is 42^",
    ),
    "a rewrite to a part": (
        [chunk("Wait."), chunk("It is 42."), whole("It is 42."), done()],
        "It is 42.",
        "Wait.|It is 42.^",
    ),
    "a rewrite that goes on": (
        [chunk("Wait. It is for"), whole("It is forty"), done()],
        "It is forty",
        "Wait. It is for|ty^",
    ),
    "a rewrite to other words": ([chunk("draft"), whole("final"), done()], "final", "draft|final^"),
    "whole again under another id": ([chunk("It "), chunk("is"), whole("It is", id="b"), done()], "It is", "It |is^"),
    "a new id for each chunk": (
        [*(chunk(text, id=text) for text in ("It", " is 4", "2")), done()],
        "It is 42",
        "It| is 4|2^",
    ),
    "a new id for each snapshot": (
        [*(whole(text, id=text) for text in ("I", "It", "It is", "It is 41", "It is 42")), done()],
        "It is 42",
        "I|t| is| 41|It is 42^",
    ),
    "two named artifacts that begin alike": (
        [*(ArtifactUpdate(Artifact(text, parts(text), text)) for text in ("Paris", "Paris is big")), done()],
        "Paris\nParis is big",
        "Paris|\nParis is big^",
    ),
    "snapshots under new ids that change": (
        [*working("It", "It is", "It is 41, I think", "It is 42", "It is 42."), done()],
        "It is 42.",
        "It is 41, I think|It is 42|.^",
    ),
    "snapshots under new ids that shrink": (
        [*working("It", "It is 42 or", "It is 42"), done()],
        "It is 42",
        "^It is 42",
    ),
    "whole messages that begin alike": (
        [*working("It is 41 here.", "It is 42 there."), done()],
        "It is 41 here.\nIt is 42 there.",
        "^It is 41 here.\nIt is 42 there.",
    ),
    "a working status, then a sign-off": ([*working("It is 42."), done("Done.")], "It is 42.", "^It is 42."),
    "a message, then a sign-off": ([Message(parts("42")), done("Task completed successfully.")], "42", "^42"),
    "a file and a message, then a sign-off": ([chunk(FILE), *working("42"), done("All done!")], "42", "^42"),
    "tokens, then another sign-off": ([*working("It", " is"), done("Response generated.")], "It is", "It is^"),
    "a sign-off in a working status": ([*working("It is 42.", "Done."), done()], "It is 42.", "^It is 42."),
    "progress, then only a sign-off": ([*working("Working on it", "Dimming..."), done("Done.")], "Done.", "^Done."),
    "a promise, then only a sign-off": ([*working("I'll dim them."), done("Done.")], "Done.", "^Done."),
    "tokens, then an afterword": (
        [*working("It", " is 42."), done("Fertig.")],
        "It is 42.\nFertig.",
        "It is 42.^\nFertig.",
    ),
    "an opener, then a message": ([*working("Processing your request.", "It is."), done()], "It is.", "^It is."),
    "an opener, then tokens": ([*working("Working on it", "It", " is"), done()], "It is", "It is^"),
    "an opener, then a number": ([*working("Thinking", "42"), done()], "42", "^42"),
    "tokens that begin like an opener": ([*working("Thinking", " helps"), done()], "Thinking helps", "Thinking helps^"),
    "an answer that begins like an opener": (
        [*working("Checking the oil is easy."), done("Done.")],
        "Checking the oil is easy.",
        "^Checking the oil is easy.",
    ),
    "a message, then progress": ([*working("It is 42. ", "Finalizing..."), done()], "It is 42. ", "^It is 42. "),
    "a number, then progress": ([*working("42", "Saving..."), done()], "42", "^42"),
    "an answer that trails off": ([*working("Hm.", "Maybe..."), done()], "Hm.\nMaybe...", "^Hm.\nMaybe..."),
    "only progress": ([*working("Searching...", "Reading..."), done()], "Reading...", "^Reading..."),
}


def read(updates):
    answer = Answer.within("t", "c")
    steps = [[event for event in answer.add(update) if event.text] for update in updates]
    held = ""
    for event in (event for step in steps for event in step):
        held = event.text if event.replaces else held + event.text
    assert held == answer.text
    return answer, [[event.unsaid for event in step if event.unsaid] for step in steps]


def relayed(updates, draft=None):
    draft = draft or Draft("-1")
    return [each for update in updates for each in draft.add(update)]


@pytest.mark.parametrize("case", CASES)
def test_the_answer_is_found_and_said_once_and_early(case):
    updates, text, piped = CASES[case]
    answer, (*early, last) = read(updates)
    assert (answer.reply().text, "|".join(chain(*early)) + "^" + "|".join(last)) == (text, piped)


@pytest.mark.parametrize("case", CASES)
def test_a_relay_changes_no_answer_and_none_of_the_agents_artifacts(case):
    updates, text, piped = CASES[case]
    once = relayed(updates)
    for passed in (once, relayed(once, Draft("-2"))):
        answer, pieces = read(passed)
        assert (answer.reply().text, "".join(chain(*pieces))) == (text, piped.replace("|", "").replace("^", ""))
        task, theirs = fold(passed, BLANK), fold(updates, BLANK)
        assert reply_of(task).text == text
        if any(part is not THOUGHT for each in theirs.artifacts for part in each.parts):
            assert task.artifacts == theirs.artifacts
        assert reply_of(replace(task, history=())).text == text


@pytest.mark.parametrize("case", [case for case in CASES if case != "tokens around a tool"])
def test_the_agents_own_task_gives_the_same_answer(case):
    """A task keeps no trace of a status that had no message."""
    updates, text, _ = CASES[case]
    assert reply_of(fold(updates, BLANK)).text == text


@pytest.mark.parametrize(
    "case", ["tokens in statuses", "tokens, then a part of them", "snapshots under one id", "whole messages"]
)
def test_a_relay_may_restart_at_any_point(case):
    updates, text, _ = CASES[case]
    for cut in range(len(updates)):
        before, draft = relayed(updates[:cut]), Draft("-1")
        draft.resume(fold(before, BLANK))
        after = [*before, *relayed(updates[cut:], draft)]
        assert [each.text for each in fold(after, BLANK).artifacts] == [read(after)[0].text] == [text]


def bare(*texts, omits="yes"):
    return [replace(whole(text), omits_append=omits) for text in texts]


def assert_artifact(updates, text):
    once = relayed(updates)
    assert read(updates)[0].text == read(once)[0].text == fold(once, BLANK).artifacts[0].text == text
    assert {update.omits_append for update in once} == {"no"}


@pytest.mark.parametrize("omits", ["yes", "maybe"])
@pytest.mark.parametrize(
    "tokens",
    [
        "It| is| is|.",
        "It| costs| |1|0|0|0| euros",
        "Par|is| is| sun|ny",
        "1|1|0|0| euros",
        "i|Phone| it| is",
        "un|believ|able|!",
        "It| is| sunny. |It| is| warm.|\n|It is dry.",
        "It is sunny. |It is warm. |Take a hat.",
        "巴黎|今天|是晴天|。|明天会下雨。",
        "巴黎今天|天气晴朗|。|明天下雨",
        "It| is|",
    ],
)
def test_chunks_that_plainly_lack_append_are_all_joined(tokens, omits):
    assert_artifact(bare(*tokens.split("|"), omits=omits), tokens.replace("|", ""))
    assert_artifact(bare(*tokens.split("|"), tokens.replace("|", ""), omits=omits), tokens.replace("|", ""))


@pytest.mark.parametrize("texts", [("Roses are red\n", "Violets are blue\n"), ("今天天气很好。", "明天会下雨。")])
def test_a_chunk_that_could_go_on_is_joined_only_if_its_append_is_surely_missing(texts):
    assert_artifact(bare(*texts), "".join(texts))
    assert_artifact(bare(*texts, omits="maybe"), texts[-1])


@pytest.mark.parametrize(
    ("updates", "text"),
    [
        ([whole("It"), chunk(" is"), *bare(" 42.")], "It is 42."),
        ([whole("Wait."), chunk(" It"), chunk(" is"), *bare(" It is")], " It is"),
        ([whole("Wait"), chunk(" a bit. "), *bare("It is 42.")], "It is 42."),
        ([replace(whole("It"), last_chunk=True), *bare(" is")], " is"),
        (bare(" It", " It is"), " It is"),
        (bare("It ", "It is ", "It is 41 ", "It was 42"), "It was 42"),
        (bare("It", " is", " 41", "It is 42."), "It is 42."),
        (bare("draft", "final"), "final"),
        (bare("1", "2", "3"), "3"),
        (bare("Searching...", "It", " is"), "It is"),
        (bare("Let me check.", "It is 42."), "It is 42."),
        (bare("# Plan\nGo by bus\n", "# Plan\nGo by train\n"), "# Plan\nGo by train\n"),
        ([whole("Count: 9"), whole(" 10 items")], " 10 items"),
        ([*bare("It", " is"), whole(" 42")], " 42"),
    ],
)
def test_a_replacement_is_told_from_a_chunk(updates, text):
    assert_artifact(updates, text)


def test_reasoning_is_kept_and_shown_apart():
    answer = Answer.within()
    events = [event for update in (whole(THOUGHT, "42", CALL), done()) for event in answer.add(update)]
    assert [(event.kind, event.note or event.text) for event in events[:2]] == [
        ("reasoning", THOUGHT.text),
        ("text", "42"),
    ]
    assert (answer.reply().artifacts[0].parts, answer.attached) == (parts(THOUGHT, "42", CALL), [])


def test_beside_an_artifact_a_file_in_a_status_is_delivered_and_data_is_progress():
    answer, _ = read([*working(DataPart({"percent": 50}), FILE), whole("42"), done()])
    assert answer.attached == [FILE]


@pytest.mark.parametrize(
    ("updates", "question", "artifacts"),
    [
        ([Message(parts("Which?"))], "Which?", []),
        (working("Searching...", "Name a city."), "Name a city.", []),
        (working("Which", " one?"), "Which one?", ["Which one?"]),
        ([whole("A or B."), *working("Which", " one?")], "Which one?", ["A or B."]),
        ([whole("A or B."), *working("Saved the list.")], "The agent needs more input.", ["A or B."]),
        (working("Searching..."), "The agent needs more input.", []),
    ],
)
def test_what_is_said_before_a_bare_pause_is_its_question(updates, question, artifacts):
    updates = [*updates, status("input-required")]
    passed = relayed(updates)
    replies = [
        read(updates)[0].reply(),
        read(passed)[0].reply(),
        *(reply_of(fold(it, BLANK)) for it in (updates, passed)),
    ]
    assert {(reply.question, reply.text) for reply in replies} == {(question, "".join(artifacts) or question)}
    assert [each.text for each in fold(passed, BLANK).artifacts] == artifacts


@pytest.mark.parametrize(
    ("asked", "said", "text"),
    [
        ("6 x 7?", ["6 x 7?", "It is 42."], "It is 42."),
        ("6 x 7?", ["6 x 7?", " It", " is"], " It is"),
        ("go", ["go", "42"], "42"),
        ("Hello", ["Hello", " there"], "Hello there"),
        ("Say this", ["Say this"], "Say this"),
    ],
)
def test_an_echo_in_the_agents_role_is_left_out_unless_it_is_the_answer(asked, said, text):
    start, updates = replace(BLANK, history=(Message(parts(asked), "user"),)), [*working(*said), done()]
    assert reply_of(fold(updates, start)).text == read(relayed(updates, Draft("-1", asked)))[0].text == text


def test_a_reply_of_several_messages_is_read_in_the_same_way():
    reply = merged([*agno("Hm", category="reasoning"), *(Message(parts(text)) for text in ("Wait...", "It", " is"))])
    assert [(part.text, bool(part.metadata)) for part in reply.parts] == [("It is", False), ("Hm", True)]


@pytest.mark.parametrize(
    ("case", "found"),
    [
        ("deltas, then whole", []),
        ("progress, then an artifact", []),
        ("in the closing status", []),
        ("in a working status", [habits.IN_MESSAGES]),
        ("tokens in statuses", [habits.TOKENS]),
        ("snapshots under one id", [habits.SNAPSHOTS]),
        ("a rewrite to a part", [habits.REWRITTEN]),
        ("reasoning in a part", [habits.REASONING]),
        ("an echo of the user", [habits.ECHO, habits.IN_MESSAGES]),
        ("whole again under another id", [habits.REPEATED]),
        ("a new id for each chunk", [habits.CHUNK_IDS]),
        ("a new id for each snapshot", [habits.SNAPSHOT_IDS, habits.REWRITTEN]),
        ("a working status, then a sign-off", [habits.IN_MESSAGES]),
        ("nothing", [habits.NO_ANSWER]),
    ],
)
def test_each_habit_is_named(case, found):
    assert list(read(CASES[case][0])[0].habits) == found
