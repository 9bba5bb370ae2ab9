"""Checking the log's unfinished tasks against the code at hand."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from anya2a._config.files import no_config
from anya2a._hub.check import fault_in, unfinished
from anya2a._hub.hub import Hub
from anya2a._model import ids
from anya2a._model.errors import UsageError
from anya2a._model.stored import Record
from anya2a._wiring.agents import add_agent_of, source_of
from anya2a._wiring.words import provider_for


@dataclass
class Findings:
    checked: int = 0
    broken: list[tuple[Record, str]] = field(default_factory=list)
    #: By agent, the tasks for which there is no code here.
    skipped: Counter[str] = field(default_factory=Counter)


async def check_tasks(hub: Hub, named: Sequence[str]) -> Findings:
    """The code may be in another checkout than the gateway's, so an agent's id is enough, except in the shared log."""
    given = [source_of(provider_for(each), no_config()) for each in named]
    hub.serve([*hub.agents.sources.values(), *given])
    found, scheduler = Findings(), hub.scheduler
    async for record in unfinished(scheduler):
        if not hub.agents.get(record.agent):
            add_agent_of(hub, record)
        hosted = hub.agents.get(record.agent)
        is_given = any(record.agent in source.agents for source in given)
        if not (
            hosted and (is_given or not scheduler.shared_log or hosted.owns(record.project, record.definition, True))
        ):
            found.skipped[ids.short(record.agent)] += 1
            continue
        found.checked += 1
        try:
            hosted.agent()
        except UsageError as error:
            found.broken.append((record, error.message))
        else:
            if fault := await fault_in(scheduler, record, hosted):
                found.broken.append((record, fault))
    return found
