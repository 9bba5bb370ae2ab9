"""When to try again, and how long to wait."""

import random
import time
from email.utils import parsedate_to_datetime

from anya2a._model.retry import Retry, backoff

#: An agent that asks for a longer wait than this is taken to have said no.
_LONGEST_RETRY_AFTER = 60.0


def delay(policy: Retry, retries_so_far: int) -> float:
    return backoff(policy, retries_so_far, random.random())  # noqa: S311


def next_delay(policy: Retry, retries_so_far: int, asked: float = 0) -> float | None:
    """Seconds to wait before another attempt, given those that the server `asked` for. None if there is to be none."""
    allowed = retries_so_far < policy.count and asked <= _LONGEST_RETRY_AFTER
    return max(asked, delay(policy, retries_so_far)) if allowed else None


def retry_after(header: str | None) -> float:
    """The seconds that a Retry-After header asks for."""
    try:
        return float(header) if header and header[0].isdigit() else http_time(header) - time.time()
    except ValueError:
        return 0


def http_time(text: str | None) -> float:
    """Raises ValueError if it is not an HTTP date."""
    return parsedate_to_datetime(text or "").timestamp()
