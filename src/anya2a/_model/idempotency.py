"""Keys that make a send safe to repeat."""

import hashlib
import re
from collections.abc import Mapping

from anya2a._model import exact
from anya2a._model.errors import AgentError, Code
from anya2a._model.task import Send

KEY_HEADER = "Idempotency-Key"
#: A card that lists this extension promises that sends with the same key are one task.
KEYS_EXTENSION = "urn:anya2a:idempotency-key"
KEY_RULE = "An idempotency key is 1 to 255 printable ASCII characters."

_KEY = re.compile(r"[!-~]([ -~]{0,253}[!-~])?")


def is_key(text: object) -> bool:
    return isinstance(text, str) and _KEY.fullmatch(text) is not None


def key_in(headers: Mapping[str, str]) -> str | None:
    """The header names are in lower case. The IETF's draft puts a key in quotes, and most clients do not."""
    if not (stated := headers.get("idempotency-key", "").strip()):
        return None
    key = stated[1:-1] if len(stated) > 2 and stated[0] == stated[-1] == '"' else stated
    if not is_key(key):
        raise AgentError(f"Invalid params: {KEY_RULE}", code=Code.INVALID_PARAMS)
    return key


def digest(*values: object) -> str:
    return hashlib.sha256(exact.dumps(values)).hexdigest()[:32]


def fingerprint(request: Send) -> str:
    """What must be equal for a send to be a repeat. Ids that a client mints anew at each attempt are left out."""
    message = request.message
    context = None if message.task_id or request.task_name else message.context_id
    return digest(
        message.parts, message.task_id, context, message.reference_task_ids, message.metadata, request.question
    )
