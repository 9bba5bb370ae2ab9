"""The pure layers: the fold, reconciling snapshots, and finding the answer."""

from dataclasses import dataclass

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from anya2a import Artifact, DataPart, FilePart, Message, State, TextPart, UsageError
from anya2a._client.follow.progress import Progress, remainder
from anya2a._model import ids
from anya2a._model.answer import Answer, reply_of
from anya2a._model.fold import fold
from anya2a._model.stored import Batch
from anya2a._model.task import ArtifactUpdate, Send, Status, StatusUpdate, Task
from anya2a._model.transcript import transcript
from anya2a._store.records import freeze
from tests.support import strategies

BLANK = Task("t", "c", Status(State.SUBMITTED))
FILE = FilePart(b"x")


def parts(*items):
    return tuple(TextPart(item) if isinstance(item, str) else item for item in items)


def chunk(*items, id="a", append=True):
    return ArtifactUpdate(Artifact(id, parts(*items)), append)


def status(state, *items):
    return StatusUpdate(Status(State(state), Message(parts(*items)) if items else None))


@given(strategies.log_events, st.integers(0, 10))
def test_folding_from_a_snapshot_matches_a_full_replay(events, cut):
    assert fold(events[cut:], fold(events[:cut], BLANK)) == fold(events, BLANK)


@given(strategies.log_events)
def test_events_are_stored_exactly(events):
    assert [freeze(event)[0] for event in events] == events


def test_nothing_follows_a_terminal_state():
    task = fold([status("canceled"), status("completed"), chunk("late"), status("working")], BLANK)
    assert (task.status.state, task.artifacts) == ("canceled", ())


def test_text_chunks_join_and_other_parts_keep_their_place():
    task = fold([chunk("a"), chunk("b", "c"), chunk(FILE), chunk("d"), chunk("e")], BLANK)
    assert task.artifacts[0].parts == parts("ab", "c", FILE, "de")


@pytest.mark.parametrize(
    ("have", "now", "rest"),
    [
        ((), ("a",), ("a",)),
        (("ab",), ("a", "b"), ()),
        (("a", "b"), ("abc", "d"), ("c", "d")),
        (("a", FILE), ("a", "", FILE, "b"), ("b",)),
        (("ab",), ("a",), None),
        (("ab",), ("ac",), None),
        (("a", FILE), ("ab", FILE), None),
    ],
)
def test_remainder(have, now, rest):
    assert remainder(parts(*have), parts(*now)) == (rest and parts(*rest))


@given(
    st.lists(st.sampled_from(["a", "b", "ab", "", FILE]), max_size=12),
    st.lists(st.integers(0, 12), max_size=4),
    st.integers(0, 12),
)
def test_any_mix_of_chunks_and_snapshots_gives_the_content_once(items, snapshots, streamed):
    progress = Progress(BLANK)
    updates = [update for item in items[:streamed] for update in progress.update(chunk(item))]
    for count in [*snapshots, len(items)]:
        updates += progress.snapshot(replace(BLANK, artifacts=(Artifact("a", parts(*items[:count])),)))
    delivered = [part for update in updates if isinstance(update, ArtifactUpdate) for part in update.artifact.parts]
    assert remainder(delivered, parts(*items)) == remainder(parts(*items), delivered) == ()


@pytest.mark.parametrize("said", [[], [status("working", "42")], [chunk("42")]])
def test_a_notice_is_shown_and_is_never_the_answer(said):
    notice = Message(parts("Waiting for the agent"), metadata={"anya2a": {"notice": "waiting"}})
    waits = StatusUpdate(Status(State.WORKING, notice))
    updates = [waits, *said, waits, status("completed")]
    answer = Answer()
    events = [event for update in (BLANK, *updates) for event in answer.add(update)]
    assert [event.note for event in events].count("Waiting for the agent") == 2
    assert answer.reply().text == reply_of(fold(updates, BLANK)).text == ("42" if said else "")


def test_parts_are_not_compared_each_with_each():
    compared = []

    @dataclass(unsafe_hash=True)
    class Counted:
        number: int

        def __eq__(self, other):
            compared.append(None)
            return self.number == other.number

    def rows():
        return [DataPart({"row": [Counted(number)]}) for number in range(1000)]

    updates = [chunk("rows"), *map(chunk, rows()), status("completed", *rows(), FILE)]
    said = transcript("t", "c", [Batch(0, 0, [Send(Message(parts("go"), "user")), *updates])])
    progress = Progress(BLANK)
    for update in updates:
        progress.update(update)
    assert progress.content(fold([chunk("rows", *rows())], BLANK)) == []
    assert len(compared) <= 5000
    assert said[-1][1].parts == parts("rows", *rows(), FILE)


def test_a_follow_up_gives_only_its_own_text():
    answer = Answer()
    for event in (fold([chunk("earlier ")], BLANK), chunk("earlier later", append=False), status("completed")):
        answer.add(event)
    assert (answer.reply().text, answer.reply().artifacts[0].text) == ("later", "earlier later")


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("a", "a/default"),
        ("b/x", "b/x"),
        ("b~x", "b/x"),
        ("y", "b/y"),
        ("x", "could mean"),
        ("z", "no agent"),
        ("c", "c/x"),
    ],
)
def test_agent_ids(name, meant):
    known = ["a/default", "b/a", "b/x", "b/y", "c/x"]
    if "/" in meant:
        assert ids.resolve(name, known) == meant
    else:
        with pytest.raises(UsageError, match=meant):
            ids.resolve(name, known)
