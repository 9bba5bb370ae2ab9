"""Random sends, repeats, answers, cancels, crashes and restarts, on two hubs that share a log."""

import asyncio
import itertools
import random
from collections import Counter
from contextlib import AsyncExitStack, suppress

import pytest

from anya2a import Error, State
from anya2a._model.phases import MOVES, Move, Phase
from anya2a._model.questions import question_in
from anya2a._model.task import Query
from tests.support.databases import sql
from tests.support.hubs import function, opened, say, until

STEPS = 150


def test_every_phase_but_the_last_can_end_and_is_reached_from_the_first():
    assert [phase for phase, moves in MOVES.items() if moves.get(Move.END) is not Phase.ENDED] == [Phase.ENDED]
    assert {to for moves in MOVES.values() for to in moves.values()} == set(Phase) == set(MOVES)
    assert MOVES[Phase.ENDED] == {}


class Trial:
    def __init__(self, db, seed):
        self.db, self.dice = db, random.Random(seed)
        self.hubs, self.calls = [None, None], set()
        self.numbers = itertools.count()
        #: Each message that was sent, the tasks that accepted it, and how often the agent got it.
        self.sent, self.accepted, self.heard = [], {}, Counter()
        #: Each question that a caller saw, and each question with the answer that the agent got to it.
        self.seen, self.exchanges = [], []
        self.faults = Counter()

    async def agent(self, turn):
        """Asks a few questions, each either by waiting or by returning."""
        self.heard[turn.text] += 1
        if turn.is_answer:
            self.exchanges.append((turn.saved["asked"], turn.text))
        await asyncio.sleep(self.dice.uniform(0, 0.02))
        while self.dice.random() < 0.6:
            question = f"q{next(self.numbers)}"
            if self.dice.random() < 0.5:
                await turn.save({"asked": question})
                return await turn.status("input-required", question)
            if answer := await turn.ask(question, timeout=self.dice.choice([0.02, 0.3])):
                self.heard[answer.text] += 1
                self.exchanges.append((question, answer.text))
        return "done"

    async def start(self, which):
        stack = AsyncExitStack()
        tasks = await stack.enter_async_context(opened(self.db, function(self.agent), recover=True, lease=1))
        self.hubs[which] = tasks, stack

    async def restart(self, which):
        tasks, stack = self.hubs[which]
        await tasks.hub.scheduler.drain(0)
        await stack.aclose()
        await self.start(which)

    async def crash(self, which):
        """It stops with nothing settled and nothing handed over, and its lease runs out by itself."""
        tasks, stack = self.hubs[which]
        scheduler = tasks.hub.scheduler
        scheduler.closing = True
        scheduler.lease._ended.set()
        for supervisor in scheduler._supervisors:
            supervisor.cancel()
        scheduler.feeds.close()
        await stack.aclose()
        await self.start(which)

    async def deliver(self, tasks, request):
        with suppress(Error):
            events = tasks.stream(request)
            task = await anext(events)
            self.accepted.setdefault(request.message.text, set()).add(task.id)
            async for event in events:
                if question_id := question_in(event.metadata):
                    self.seen.append((task.id, question_id, event.status.message.text))

    async def cancel(self, tasks, task_id):
        with suppress(Error):
            await tasks.cancel(task_id)

    async def step(self):
        dice, which, name = self.dice, self.dice.randrange(2), f"m{next(self.numbers)}"
        tasks = self.hubs[which][0]
        [action] = dice.choices(["send", "repeat", "answer", "cancel", "crash", "restart"], [8, 5, 14, 2, 0.7, 0.7])
        if action in ("crash", "restart"):
            self.faults[action] += 1
            return await getattr(self, action)(which)
        if action == "cancel" and self.seen:
            call = self.cancel(tasks, dice.choice(self.seen[-8:])[0])
        elif action == "repeat" and self.sent:
            call = self.deliver(tasks, dice.choice(self.sent[-5:]))
        else:
            request = say(name, context=dice.choice([None, "one", "two"]), key=name)
            if action == "answer" and self.seen:
                task_id, question_id, question = dice.choice(self.seen[-4:])
                request = say(f"{name} for {question}", task=task_id, question=question_id, key=name)
            self.sent.append(request)
            call = self.deliver(tasks, request)
        self.calls.add(asyncio.create_task(call))
        return await asyncio.sleep(dice.choice([0, 0, 0.01, 0.03]))

    async def at_rest(self):
        return not sql(self.db, "SELECT id FROM tasks WHERE holder IS NOT NULL OR phase IN ('queued', 'running')")


@pytest.mark.parametrize("seed", range(3))
async def test_no_task_is_stuck_no_message_runs_twice_and_no_answer_reaches_another_question(either_db, seed):
    trial = Trial(either_db, seed)
    await asyncio.gather(trial.start(0), trial.start(1))
    try:
        for number in range(STEPS):
            await (trial.crash(0) if number == STEPS // 2 else trial.step())
        await asyncio.wait_for(asyncio.gather(*trial.calls), 60)
        await until(trial.at_rest, 60)
        stored = {task.id: task for task in (await trial.hubs[0][0].list(Query(page_size=STEPS))).tasks}
    finally:
        for _, stack in trial.hubs:
            await stack.aclose()

    assert set(trial.heard.values()) == {1}
    assert trial.exchanges and [pair for pair in trial.exchanges if not pair[1].endswith(f" for {pair[0]}")] == []
    said = Counter(each.text for task in stored.values() for each in task.history if each.role == "user")
    assert set(said.values()) == {1}
    for text, (task_id, *others) in trial.accepted.items():
        task = stored[task_id]
        assert (others, text in [each.text for each in task.history]) == ([], True)
        assert text in trial.heard or task.status.state in (State.CANCELED, State.FAILED)
    for task in stored.values():
        assert task.status.state is not State.FAILED or "interrupted" in task.status.message.text
    resting = sql(either_db, "SELECT DISTINCT phase, state, question IS NOT NULL, place FROM tasks")
    ends = [("ended", state, False, None) for state in ("completed", "canceled", "failed")]
    assert set(resting) <= {("suspended", "input-required", True, None), *ends}
    assert sql(either_db, "SELECT * FROM inbox WHERE kind = 'answer'") == []
