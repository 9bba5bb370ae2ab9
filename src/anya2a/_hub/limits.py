"""How many turns may be running at once."""

from collections.abc import Mapping

from msgspec import Struct

from anya2a._hub.agents.hosted import Hosted
from anya2a._model.access import Principal
from anya2a._model.stored import Cap


class TaskLimits(Struct, frozen=True):
    #: For each account that has no limit of its own.
    usual: int | None = None
    accounts: Mapping[str, int] = {}
    #: For a group's members together.
    groups: Mapping[str, int] = {}

    def of_account(self, owner: str) -> int | None:
        return self.accounts.get(owner, self.usual)

    def of_caller(self, principal: Principal) -> list[Cap]:
        caps = [Cap("group", each, self.groups[each]) for each in principal.groups if each in self.groups]
        return [Cap("account", principal.id, most), *caps] if (most := self.of_account(principal.id)) else caps

    def of_turn(self, principal: Principal, hosted: Hosted) -> list[Cap]:
        has_caps = self.usual or self.accounts or self.groups or hosted.most_running
        return [*self.of_caller(principal), *of_agent(hosted)] if has_caps else []


def of_agent(hosted: Hosted) -> list[Cap]:
    return [Cap("agent", hosted.id, hosted.most_running)] if hosted.most_running else []
