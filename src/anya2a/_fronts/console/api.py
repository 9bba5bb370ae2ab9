"""`/console/api`: what the page reads. Each route answers for its caller's account alone, unless that is an operator.

The page sends messages, edits personas and reads the audit trail through the gateway's public routes.
"""

from typing import Any, get_args

from anya2a._fronts.console import agents, lists, task
from anya2a._fronts.console.asked import Asked, route
from anya2a._fronts.site import Handler
from anya2a._http.routes import Route
from anya2a._model.audit import Action
from anya2a._wire.bindings.table import DIALECTS


async def _session(asked: Asked) -> Any:
    return {
        "owner": asked.view.principal.id,
        "operator": asked.view.is_operator,
        "auth": asked.site.accounts.required,
        "url": asked.request.base_url,
        "maxBody": asked.request.max_body,
        "now": asked.view.now(),
        "dialects": [*DIALECTS],
        "actions": get_args(Action),
    }


ROUTES: list[Route[Handler]] = [route("session", _session), *agents.ROUTES, *lists.ROUTES, *task.ROUTES]
