"""When to try again, and how long to wait."""

import random
import time
from email.utils import parsedate_to_datetime

from msgspec import Struct

from anya2a._model.errors import UsageError

#: An agent that asks for a longer wait than this is taken to have said no.
_LONGEST_RETRY_AFTER = 60.0


class Retry(Struct, frozen=True, kw_only=True):
    """A retry policy. Reads are retried; a message is sent again only if the agent cannot have accepted it."""

    #: Attempts after the first.
    count: int = 3
    #: Seconds before the first retry. Each later wait is twice the last, up to `longest_delay`.
    first_delay: float = 0.25
    longest_delay: float = 8.0
    #: Up to this share of each wait is added at random.
    jitter: float = 0.25
    #: Also send a message again after a broken connection, 502 or 504, although the agent may then act twice.
    resend: bool = False

    def __post_init__(self) -> None:
        numbers = (self.count, self.first_delay, self.longest_delay, self.jitter)
        if not all(isinstance(number, int | float) and 0 <= number < 1e9 for number in numbers) or self.jitter > 1:
            raise UsageError("A retry's count and delays must be numbers, 0 or more, and its jitter from 0 to 1.")


def delay(policy: Retry, retries_so_far: int) -> float:
    base = min(policy.first_delay * 2.0 ** min(retries_so_far, 64), policy.longest_delay)
    return base * (1 + policy.jitter * random.random())  # noqa: S311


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
