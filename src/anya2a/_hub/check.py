"""Replaying unfinished tasks against the code at hand, up to where each stands, with nothing run, said or stored."""

import asyncio
from collections.abc import AsyncIterator

from msgspec.structs import replace

from anya2a._hub.agents.hosted import Hosted
from anya2a._hub.events import snapshots
from anya2a._hub.events.feed import Feeds
from anya2a._hub.events.journal import Journal
from anya2a._hub.scheduler import Scheduler
from anya2a._hub.turn import LiveTurn
from anya2a._model.errors import Mismatch
from anya2a._model.origin import ORIGIN, Origin
from anya2a._model.phases import Phase
from anya2a._model.stored import Record
from anya2a._store.records import Claim, Context

_PAGE = 500
#: Seconds that one replay may take.
_LONGEST = 60


async def unfinished(scheduler: Scheduler) -> AsyncIterator[Record]:
    """Every account's durable tasks that have begun and not ended."""
    task_ids = await scheduler.log.unfinished_durable()
    for first in range(0, len(task_ids), _PAGE):
        for record in await scheduler.log.tasks(task_ids[first : first + _PAGE]):
            if record.durable and (record.holder or record.phase is Phase.SUSPENDED):
                yield record


async def fault_in(scheduler: Scheduler, record: Record, hosted: Hosted) -> str | None:
    """Why this code could not carry the task on, if it could not."""
    if not hosted.is_durable():
        return "Its function is no longer durable."
    log = scheduler.log
    record = replace(record, epoch=0)  # No task has this epoch, so the log would refuse whatever was added.
    claim = Claim(record, Context(record.id, await log.context_saved(record)), await log.saved(record.id))
    # Not one of the hub's own feeds, whose tasks it would take over when they are due.
    journal = Journal(log, Feeds(log).using(record.id), record, lambda: None)
    turn = LiveTurn(scheduler, journal, hosted, claim, await snapshots.request_of(log, record))
    turn.is_replay = turn.is_check = True

    async def replay() -> None:
        ORIGIN.set(Origin(record.principal, record.depth, record.id, record.root or record.id))
        await hosted.run(turn)

    try:
        await asyncio.wait_for(asyncio.create_task(replay(), name="anya2a-check"), _LONGEST)
    except Mismatch as mismatch:
        return mismatch.why
    except TimeoutError:
        return f"Its replay did not get to where it waits within {_LONGEST} s."
    except Exception as error:
        return f"Its replay raised {(error.__cause__ or error)!r}."
    finally:
        turn.stop()
        journal.close()
    return None
