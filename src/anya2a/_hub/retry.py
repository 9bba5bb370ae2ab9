"""A new task from one that failed, which takes over what that one had finished.

Steps that failed run again. A `once` never does without the operator's word, also in a child that is run again, whose
own steps go with it. A task can be retried only once, or two retries might each run a `once` that the first did not.
So a retry is refused if it would only raise again the error of a `once` that the task failed with.
"""

from collections.abc import Collection, Iterator, Mapping

from msgspec.structs import replace

from anya2a._hub.audit import Actor, is_audited
from anya2a._hub.events import snapshots
from anya2a._hub.events.journal import appending
from anya2a._hub.events.stamps import new_id, placed, saying, stamped
from anya2a._hub.scheduler import Scheduler
from anya2a._model import exact
from anya2a._model.errors import UsageError, is_cut_off_once
from anya2a._model.idempotency import digest
from anya2a._model.phases import Phase
from anya2a._model.steps import RECORD, Entry, Kept, progress_in, short_id
from anya2a._model.stored import Cap, Record
from anya2a._model.stored_errors import led_to, read_error
from anya2a._model.task import State
from anya2a._store.admissions import Conflict, SendKey, Terms
from anya2a._store.log import Log
from anya2a._store.records import Append

_NO_AGENT = "This gateway does not have the task's agent, or you may no longer use it."


class AlreadyRetried(UsageError):
    def __init__(self, failed: str, retry: str) -> None:
        super().__init__(f"Task {failed} was retried already, as {retry}. If that one failed, retry it.")
        self.retry = retry


class Undecided(UsageError):
    """The task failed with the error of these onces, and the operator has said nothing of any."""

    def __init__(self, failed: str, onces: list[Kept]) -> None:
        self._failed, self._onces = failed, onces
        super().__init__(self.advice())

    def advice(self, flags: str = "") -> str:
        """`flags` are those with which a command finds the log and the config."""
        what = " and ".join(f"the once {each.name!r} {fate_of(each)}" for each in self._onces)
        command = f"anya2a tasks retry {self._failed}{flags}"
        rerun = "".join(f" --rerun {each.id}" for each in self._onces)
        result = "".join(f" --result {each.id}=JSON" for each in self._onces)
        return (
            f"The task failed because {what}. A plain retry would fail in the same way. Find out what really happened."
            f" Then whoever holds the log can run it again with `{command}{rerun}`, or put its result in place of JSON"
            f" in `{command}{result}`."
        )


def fate_of(once: Kept) -> str:
    """Of one that did not finish. A replay stores an error for one that it finds cut off."""
    error = read_error(once.body) if once.state == "failed" and once.body else None
    return "was cut off, and may have acted" if error is None or is_cut_off_once(error) else "raised an error"


class Retries:
    """An account retries as it would send: with the rights that it has now, and within its limits.

    Whoever holds the database retries in the owner's place, with the rights that the task had.
    """

    def __init__(self, scheduler: Scheduler, actor: Actor) -> None:
        self._scheduler, self._log, self._audit = scheduler, scheduler.log, scheduler.audit
        self._actor, self._principal = actor, actor.principal
        self._holds_database = actor.principal.by == "database"

    async def retry_of(self, failed: Record) -> str | None:
        """The id of the task that it was retried as."""
        if failed.state is not State.FAILED or not failed.durable:
            return None
        return await self._log.steps.retry_under(_key_of(failed).digest)

    async def obstacle(self, failed: Record) -> str | None:
        """Why the caller cannot retry it, or not without a word on a `once`."""
        if why := await self._refusal(failed):
            return why
        onces = await self._fatal_onces(failed, await _kept_of(self._log, failed))
        return Undecided(failed.id, onces).message if onces else None

    async def _fatal_onces(self, failed: Record, kept: list[Kept]) -> list[Kept]:
        """Its own whose errors it failed with. There are none to decide on once it has been retried."""
        raised = [each for each in kept if each.kind == "once" and each.state == "failed"]
        if not raised or await self.retry_of(failed):
            return []
        _, cause = (await self._log.steps.endings([failed.id])).get(failed.id, ({}, None))
        return [each for each in raised if cause and each.body and led_to(each.body, cause)]

    async def _refusal(self, failed: Record) -> str | None:
        if failed.state is not State.FAILED:
            return f"Only a task that failed can be retried, and this one is {failed.state}."
        if not failed.durable:
            return "This task is not durable, so a retry could keep none of its work. Send its message again."
        if failed.turn > 1:
            return "This task failed in a later turn, after asking with turn.status. Send its message again."
        if self._holds_database:
            return None
        if failed.owner != self._principal.id:
            return "Only the task's own account can retry it."
        if failed.parent:  # Its caller's retry would run it as well, and each might run the same once.
            return "Another task called this one. Retry the first task of its tree."
        if await self._scheduler.agents.find(failed.agent, self._principal) != [failed.agent]:
            return _NO_AGENT
        return None if self._scheduler.agent_for(failed) else _NO_AGENT

    async def retry(
        self, failed: Record, rerun: Collection[str] = (), results: Mapping[str, object] = {}
    ) -> tuple[Record, list[Kept]]:
        """The new task, queued for any process that has its agent, and each `once` that will raise again in it."""
        scheduler, about = self._scheduler, (failed.agent, failed.id, failed.owner)
        if (rerun or results) and not self._holds_database:
            raise UsageError("Only a command on the database can run a once again, or give its result.")
        if why := await self._refusal(failed):
            if why == _NO_AGENT:
                self._audit.refuse(self._actor, "retry", "not allowed", *about)
            raise UsageError(why)
        scheduler.check_open()
        kept = await _kept_of(self._log, failed)
        dropped = {_once_named(kept, name).id for name in rerun}
        given = {_once_named(kept, name).id: b'["",%b]' % exact.dumps(value) for name, value in results.items()}
        fatal = await self._fatal_onces(failed, kept)
        if fatal and not any(each.id in dropped or each.id in given for each in fatal):
            raise Undecided(failed.id, fatal)
        kept = _decided(kept, dropped, given)
        record, change = await self._opening(failed)
        hosted = None if self._holds_database else scheduler.agent_for(failed)
        terms = Terms(
            key=_key_of(failed),
            may_start=False,
            kept=kept,
            caps=scheduler.limits.of_turn(self._principal, hosted) if hosted else (),
            act=self._audit.act(self._actor, "retry", *about) if is_audited(self._principal, failed.owner) else None,
        )
        outcome = await self._log.admissions.new_task(record, change, terms, new_context=False)
        if isinstance(outcome, Conflict):
            raise AlreadyRetried(failed.id, await self.retry_of(failed) or "")
        if isinstance(outcome, Cap):
            self._audit.refuse(self._actor, "retry", "too many tasks running", *about)
            raise outcome.refusal()
        if hosted:
            scheduler.attend(record)
        return record, [each for each in _onces(kept) if each.state != "done"]

    async def _opening(self, failed: Record) -> tuple[Record, Append]:
        now, durable = self._log.now(), failed.replayed_with
        record = replace(
            failed,
            **dict.fromkeys(("name", "parent", "root", "question", "place", "due", "holder", "deadline")),
            id=new_id(),
            rights=failed.rights if self._holds_database else exact.dumps(self._principal),
            depth=1 if self._holds_database else failed.depth,
            phase=Phase.QUEUED,
            state=State.SUBMITTED,
            updated=now,
            started=now,
            opening=2,
            head=2,
            epoch=1,
            durable=exact.dumps(replace(durable, first=durable.first or failed.id, trace={})),
            wake=0,
            crashes=0,
        )
        request, change = await snapshots.request_of(self._log, failed), Append(0)
        appending(change, replace(request, message=placed(request.message, record), key=None))
        appending(change, stamped(saying(State.SUBMITTED), record, now))
        return record, change


def _key_of(failed: Record) -> SendKey:
    return SendKey(digest("retry", failed.id), "")


async def _kept_of(log: Log, record: Record) -> list[Kept]:
    steps: dict[str, list[Entry]] = {}
    for entry in await log.steps.of_turn(record.id, record.turn):
        if entry.kind != "note" or entry.key.startswith(RECORD):
            steps.setdefault(entry.key, []).append(entry)
    kept: dict[str, Kept] = {}
    for key, entries in steps.items():
        first, done = entries[0], next((each for each in entries if each.state == "done"), None)
        step = Kept(key, first.kind, first.name, "done", done.body if done else None)
        if first.kind == "once" and first.state != "canceled":
            ended = done or next((each for each in entries if each.state == "failed"), None)
            step = replace(step, id=short_id(record.replayed_with.first or record.id, key))
            kept[key] = replace(step, state=ended.state, body=ended.body) if ended else replace(step, state="begun")
        elif first.kind == "call" and first.state == "begun":
            if call := await _kept_call(log, step, first, has_reply=done is not None):
                kept[key] = call
        elif done and (first.kind != "ask" or done.body != b"null"):  # A question that timed out is asked again.
            kept[key] = step
    used = {(each.name, each.body) for each in kept.values()}
    inherited = await log.steps.kept(record.id)
    unused = [
        each for each in inherited if each.key not in kept and not (each.given and (each.name, each.body) in used)
    ]
    return [*kept.values(), *unused]


async def _kept_call(log: Log, step: Kept, begun: Entry, *, has_reply: bool) -> Kept | None:
    child = await log.task(progress_in(begun).child or "")
    if child and child.state is State.COMPLETED:
        return step if has_reply else replace(step, state="begun", body=begun.body)
    if child and child.durable and child.turn == 1:
        first = child.replayed_with.first or child.id
        return replace(step, state="begun", body=None, id=first, within=await _kept_of(log, child))
    return None


def _onces(kept: list[Kept]) -> Iterator[Kept]:
    for each in kept:
        yield from [each] if each.kind == "once" else _onces(each.within)


def _once_named(kept: list[Kept], name: str) -> Kept:
    """By its id, or by its name if only one with that name is unfinished, or only one has it."""
    onces = {each.id: each for each in _onces(kept)}
    named = [each for each in onces.values() if name in (each.id, each.name)]
    found = [each for each in named if each.state != "done"] or named
    if len(found) != 1:
        known = ", ".join(f"{each.id} ({each.name})" for each in (found or list(onces.values()))[:20]) or "none"
        why = "More than one once is" if found else "No once is"
        raise UsageError(f"{why} called {name!r}. Choose from: {known}.")
    return found[0]


def _decided(kept: list[Kept], dropped: set[str], given: Mapping[str, bytes]) -> list[Kept]:
    return [
        replace(each, state="done", body=given[each.id], given=True)
        if each.id in given
        else replace(each, within=_decided(each.within, dropped, given))
        for each in kept
        if each.id not in dropped
    ]
