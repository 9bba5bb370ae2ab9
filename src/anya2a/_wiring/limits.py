"""From the config's limits to those that the gateway and its hub keep."""

from anya2a._accounts.quotas import Quotas, Share
from anya2a._config.server import Server
from anya2a._hub.limits import TaskLimits

#: Each account's limits, where the config sets none. One person's tools stay well below them.
_REQUESTS_PER_SECOND, _STREAMS, _TASKS = 50, 100, 100


def quotas_of(settings: Server) -> Quotas:
    limits, usual = settings.limits, Share(_REQUESTS_PER_SECOND, _STREAMS) if settings.auth.on else Share()
    usual = Share(limits.requests_per_second or usual.rate, limits.streams or usual.streams)
    accounts = {
        name: Share(own.requests_per_second or usual.rate, own.streams or usual.streams)
        for name, own in limits.accounts.items()
    }
    groups = {name: Share(own.requests_per_second, own.streams) for name, own in limits.groups.items()}
    return Quotas(usual, accounts, groups)


def task_limits_of(settings: Server) -> TaskLimits:
    limits = settings.limits
    return TaskLimits(
        limits.tasks or (_TASKS if settings.auth.on else None),
        {name: own.tasks for name, own in limits.accounts.items() if own.tasks},
        {name: own.tasks for name, own in limits.groups.items() if own.tasks},
    )
